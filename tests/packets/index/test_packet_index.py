"""What open_capture says of packets, and what the tables hold."""

import gzip

import pytest

from capsift.errors import NotFound
from capsift.packets.overview import Decryption, overview
from lab.make_pcap import ACK, CLIENT, RST, SERVER, SYN, Connection, Network
from tests.support.files import EXAMPLES, corpus
from tests.support.indexes import frames_of, index_of, opened, select, wireshark

pytestmark = pytest.mark.tshark

SESSION = EXAMPLES / "session.pcapng"


def test_the_overview_counts_decrypted_sessions_and_recommends_calls(shared):
    overview = shared.open_capture(SESSION, keylog=EXAMPLES / "keys.log")
    assert (overview["format"], overview["packets"], overview["connections"]) == ("pcapng", 462, {"tcp": 10})
    assert overview["tls"] == {"sessions": 10, "decrypted": 5, "not_decrypted": {"the handshake did not finish": 5}}
    assert {"list_requests", "analyze_protocol(protocol=websocket)"} <= set(overview["next"])
    assert overview["coverage"] == []


def test_it_says_why_sessions_stayed_closed(capsift, tmp_path):
    overview = capsift.open_capture(SESSION)
    assert overview["tls"]["not_decrypted"] == {"no key log was given": 10}
    assert overview["next"][0] == "open_capture(source, keylog=...)"
    keylog = tmp_path / "other.log"
    keylog.write_text(f"CLIENT_RANDOM {'a' * 64} {'b' * 96}\n")
    assert capsift.open_capture(SESSION, keylog=keylog)["coverage"] == [
        "The key log decrypts nothing in this capture.",
        "10 TLS or QUIC sessions were not decrypted: the key log has no matching secret.",
    ]
    lines = (line.split() for line in (EXAMPLES / "keys.log").read_text().splitlines() if line[:1] != "#")
    keylog.write_text("".join(f"{label} {random} {secret[::-1]}\n" for label, random, secret in lines))
    reasons = capsift.open_capture(SESSION, keylog=keylog)["tls"]["not_decrypted"]
    assert reasons["the logged secret is wrong, or packets are missing"] == 5


@pytest.mark.parametrize(
    ("name", "kind", "sessions"),
    [("tls12-dsb.pcapng", "tls", 2), ("browser-h2-h3-amazon.cap.gz", "quic", 4), ("tls13-rfc8446.pcap", "tls", 2)],
)
def test_embedded_gzipped_and_plain_keys_decrypt(shared, name, kind, sessions):
    with index_of(shared, opened(shared, corpus(f"pcap/{name}"))) as index:
        assert getattr(overview(index.summary, ()), kind) == Decryption(sessions, sessions, {})


@pytest.mark.parametrize(
    "cut", [lambda data: data[:2500], lambda data: gzip.compress(data, 0)[:2515]], ids=["plain", "gzip"]
)
def test_a_capture_that_breaks_off_gives_its_packets_and_says_so(capsift, tmp_path, cut):
    (capture := tmp_path / "cut.pcapng").write_bytes(cut((EXAMPLES / "grpc.pcapng").read_bytes()))
    overview = capsift.open_capture(capture)
    assert 0 < overview["packets"] < 31
    assert overview["coverage"] == [
        f"cut.pcapng is cut short or damaged, and was read up to its packet {overview['packets']}."
    ]


@pytest.mark.parametrize(
    "content",
    [
        b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + bytes(40),
        b"%PDF-1.7\n1 0 obj\n<<>>\nendobj\n%%EOF\n",
        b"some notes\nabout a capture\n",
        b"-----BEGIN CERTIFICATE-----\nMIIB\n-----END CERTIFICATE-----\n",
        b"ID3\x03" + bytes(6) + b"\xff\xfb\x90\x00" + bytes(2000),
        gzip.compress(b"some notes\n"),
        bytes(4096),
        bytes.fromhex("d4c3b2a10200"),
    ],
    ids=["png", "pdf", "text", "pem", "mp3", "gzip", "zeros", "header"],
)
def test_what_is_no_capture_is_refused_even_if_wireshark_would_read_it(capsift, tmp_path, content):
    (file := tmp_path / "file.pcap").write_bytes(content)
    assert capsift.error("open_capture", file).startswith("UnsupportedFormat: file.pcap ")


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    net = Network()
    client, server = "10.0.0.1", "10.0.0.9"
    Connection(net, 0, client, server, 1).segment(CLIENT, SYN)
    refused = Connection(net, 1, client, server, 2)
    refused.segment(CLIENT, SYN)
    refused.segment(SERVER, RST | ACK)
    reset = Connection(net, 2, client, server, 443).open()
    reset.send(CLIENT, b"SSH-2.0-OpenSSH_9.2\r\n")
    reset.segment(SERVER, RST)
    odd = Connection(net, 3, client, server, 5432).open()
    odd.get("db.test", "/", b"four")
    odd.close()
    Connection(net, 4, client, server, 8000).send(SERVER, b"the handshake came before the capture")
    question = b"\x00\x07\x01\x00\x00\x01" + bytes(6) + b"\x04lost\x04test\x00\x00\x01\x00\x01"
    for at in (5, 6):
        net.udp(at, client, 40000, server, 53, question)
    net.udp(6.5, server, 53, client, 40000, b"\x00\x07\x81\x82" + bytes(8))
    net.udp(7, client, 40001, server, 53, question)
    net.write(path := tmp_path_factory.mktemp("small") / "small.pcap")
    return path


def test_connections_know_their_client_state_and_protocol(shared, small):
    query = "SELECT client, server_port, state, protocol, rtt FROM connections WHERE transport = 'tcp'"
    assert select(shared, small, query) == [
        ("10.0.0.1", 1, "unanswered", "tcp", None),
        ("10.0.0.1", 2, "refused", "tcp", None),
        ("10.0.0.1", 443, "reset", "ssh", pytest.approx(0.0202, abs=1e-5)),
        ("10.0.0.1", 5432, "closed", "http", pytest.approx(0.0202, abs=1e-5)),
        ("10.0.0.1", 8000, "open", "tcp", None),
    ]


def test_a_lookup_is_a_query_its_repeats_and_its_response(shared, small):
    assert select(shared, small, "SELECT name, type, attempts, rcode, rtt FROM dns") == [
        ("lost.test", "A", 2, "SERVFAIL", 1.5),
        ("lost.test", "A", 1, None, None),
    ]


def test_tshark_is_not_left_to_put_a_long_body_together(capsift, tmp_path):
    net = Network()
    link = Connection(net, 0, "10.0.0.1", "10.0.0.9", 80).open()
    link.get("files.test", "/large", bytes(4_800_000))
    net.write(capture := tmp_path / "download.pcap")
    with index_of(capsift, capture) as index:
        assert index.rows('SELECT frame FROM details WHERE "http.response.code" NOT NULL') == [(6,)]
    assert capsift.analyze_protocol(capture, "http")["p50_ms"] > 500  # to the body's end


def test_decode_as_stays_with_the_capture(capsift, small):
    name = opened(capsift, small, decode_as=["tcp.port==8000,ftp"])
    assert capsift.analyze_protocol(name, "ftp")["packets"] == 1


def test_an_excerpt_keeps_the_embedded_secrets_and_maps_its_frames_back(shared):
    with index_of(shared, corpus("pcap/tls12-dsb.pcapng")) as index:
        with index.excerpt(frames_of(index, 1)) as excerpt:
            printed = wireshark("tshark", "-r", excerpt.file, "-Yhttp", "-Tfields", "-eframe.number")
            assert [excerpt.original(int(number)) for number in printed.split()] == list(index.matching("http"))[2:]
        for frame in (0, 18):
            with pytest.raises(NotFound, match="frames run from 1 to 17"):
                index.check_frame(frame)
