"""The lab's packet recordings, judged by the server's own log."""

import hashlib
import json
import re
from contextlib import closing
from pathlib import Path

import pytest
from hpack.huffman import HuffmanEncoder
from hpack.huffman_constants import REQUEST_CODES, REQUEST_CODES_LENGTH

from capsift.content.decoder_input import Content
from capsift.content.decoders.grpc import grpc_frames
from capsift.sources import resolver
from tests.support import lab
from tests.support.client import column, command, rows
from tests.support.files import EXAMPLES, corpus, truth
from tests.support.wire import all_pages, dumped_bytes

pytestmark = pytest.mark.tshark

TRUTHS = {"session": "truth.json", "plain": "plain.truth.json", "grpc": "grpc.truth.json"}
OPTIONS = {"session": {"keylog": EXAMPLES / "keys.log"}}


@pytest.fixture(scope="module")
def recorded(shared):
    def opened(name):
        return shared.open_capture(EXAMPLES / f"{name}.pcapng", name=f"lab-{name}", **OPTIONS.get(name, {}))["name"]

    return opened


def exchanges(capsift, capture):
    with closing(resolver.open_capture(capsift.settings, str(capture))) as opened:
        return list(opened.store.exchanges())


def sha256(data):
    return hashlib.sha256(data).hexdigest()


@pytest.mark.parametrize("name", ["session", "plain"])
def test_all_56_exchanges_have_the_bodies_that_the_server_saw(shared, recorded, name):
    found = exchanges(shared, recorded(name))
    seen = [
        (e.method, e.target.host, e.target.path, e.status, *(sha256(m.body.data) for _, m in e.sides())) for e in found
    ]
    keys = ("method", "host", "path", "status", "request_sha256", "response_sha256")
    assert sorted(seen) == sorted(tuple(e[key] for key in keys) for e in truth(TRUTHS[name])["exchanges"])
    assert len(found) == 56
    assert all(e.request_frames and e.response_frames and e.timings for e in found)
    assert shared.list_requests(recorded(name))["coverage"] == []


def test_grpc_calls_have_their_messages_and_trailers(shared, recorded):
    for found, logged in zip(exchanges(shared, recorded("grpc")), truth("grpc.truth.json")["exchanges"], strict=True):
        for message, key in ((found.request, "requests"), (found.response, "responses")):
            frames, _ = grpc_frames(Content.of(message))
            plain = [sha256(frame.payload) for frame in frames if not frame.flags]
            assert len(frames) == len(logged[key]) and set(plain) <= {each["sha256"] for each in logged[key]}
        assert dict(found.response.headers + found.response.trailers)["grpc-status"] == str(logged["grpc_status"])


@pytest.mark.parametrize("name", TRUTHS)
def test_every_origin_and_use_is_found_and_none_is_false(shared, recorded, name):
    errors, uses = lab.trace_errors(shared, recorded(name), truth(TRUTHS[name]), from_har=False)
    assert (errors, uses > 0) == ([], True)


def test_it_exports_as_a_har_with_the_same_bodies(shared, recorded, tmp_path):
    shared.export_session(recorded("session"), format="har", path=tmp_path / "lab.har")
    assert len(json.loads((tmp_path / "lab.har").read_bytes())["log"]["entries"]) == 56
    before, after = (
        [(e.url, e.request.body.data, e.response.body.data, len(e.messages)) for e in exchanges(shared, capture)]
        for capture in (recorded("session"), tmp_path / "lab.har")
    )
    assert before == after


def coded_leaks(data, known):
    """Secrets in raw bytes, as they are or in HPACK's Huffman code."""
    huffman = HuffmanEncoder(REQUEST_CODES, REQUEST_CODES_LENGTH)
    bits = "".join(f"{byte:08b}" for byte in data)
    secrets = [value for value in known["values"] if value["secret"]]
    coded = {v["name"]: "".join(f"{b:08b}" for b in huffman.encode(v["value"].encode()))[:-8] for v in secrets}
    return lab.leaks(data.decode("latin-1"), known) + [name for name, code in coded.items() if code[:80] in bits]


def streams(capsift, capture, protocol):
    query = (
        "FROM tls WHERE decrypted AND alert IS NULL"
        if protocol == "tls"
        else "FROM connections WHERE client_payload > 0"
    )
    with closing(resolver.open_capture(capsift.settings, capture)) as opened:
        return [stream for (stream,) in opened.packets.index.rows(f"SELECT stream {query}")]


@pytest.mark.parametrize(("name", "protocol"), [("session", "tls"), ("plain", "tcp"), ("grpc", "tcp")])
@pytest.mark.one_wireshark
def test_streams_show_no_secret(shared, recorded, name, protocol):
    capture, known, revealed = recorded(name), truth(TRUTHS[name]), []
    for stream in streams(shared, capture, protocol):
        for way in (protocol, "http"):
            text = "".join(row[-1] for row in all_pages(shared.follow_stream, capture, way, stream))
            assert lab.leaks(text, known) == []
        for reveal in (False, True):
            dump = "\n".join(
                row[-1]
                for row in all_pages(shared.follow_stream, capture, protocol, stream, format="hex", reveal=reveal)
            )
            leaked = coded_leaks(dumped_bytes(dump), known)
            assert reveal or leaked == []
            revealed += leaked
    assert len(set(revealed)) > len([value for value in known["values"] if value["secret"]]) / 2


@pytest.mark.parametrize("name", TRUTHS)
def test_rows_and_fields_show_no_secret(shared, recorded, name):
    capture, known = recorded(name), truth(TRUTHS[name])
    texts = "_ws.col.Info http.request.line http.response.line http.file_data http.authbasic http2.header.value"
    texts += " urlencoded-form.value json.value.string http.cookie_pair protobuf.field.value.string"
    raw = "tcp.payload tcp.segment_data http2.headers http2.data.data http2.body.reassembled.data data.data"
    shown = all_pages(shared.list_packets, capture, fields=texts.split())
    assert lab.leaks(json.dumps(shown, ensure_ascii=False), known) == []
    cells = re.findall(r'"([0-9a-f*]+)', json.dumps(all_pages(shared.list_packets, capture, fields=raw.split())))
    assert coded_leaks(bytes.fromhex("".join(cells).replace("*", "0")), known) == []


@pytest.mark.parametrize(
    ("name", "wanted"),
    [
        ("session", 'http2.header.name == "authorization"'),
        ("session", 'http2.data.data contains "lemon43"'),
        ("plain", "http.authbasic"),
        ("plain", "websocket.mask == 1"),
        ("grpc", 'http2.header.name == "authorization"'),
    ],
)
def test_trees_and_dumps_show_no_secret(shared, recorded, name, wanted):
    capture, known = recorded(name), truth(TRUTHS[name])
    frame = column(shared.list_packets(capture, filter=wanted), "frame")[0]
    text = "\n".join(all_pages(shared.get_packet, capture, frame, bytes=True))
    assert "<REDACTED" in text and " ** " in text
    assert lab.leaks(text, known) + coded_leaks(dumped_bytes(text), known) == []


@pytest.mark.one_wireshark
def test_the_first_call_of_a_fresh_process_masks_too(capsift):
    """The calls share a store only for what it holds about tshark."""
    for call in [("list-packets", "--search", "lemon43", "--fields", "http.file_data"), ("follow-stream", "tcp", 0)]:
        done = command(call[0], EXAMPLES / "plain.pcapng", *call[1:], "--json")
        assert "<REDACTED" in done.stdout
        assert lab.leaks(done.stdout + done.stderr, truth("plain.truth.json")) == []
        capsift.close_capture(EXAMPLES / "plain.pcapng")
        assert not list(Path(capsift.settings.db_path).rglob("payloads.db"))


def test_without_keys_the_sessions_are_in_coverage(capsift):
    listed = capsift.list_requests(EXAMPLES / "session.pcapng")
    assert listed["total"] == 0
    assert "not decrypted: no key log was given" in listed["coverage"][0]
    assert "no decrypted TLS data" in capsift.error("follow_stream", EXAMPLES / "session.pcapng", "tls", 1)


@pytest.mark.parametrize(
    ("file", "requests", "responses"),
    [
        ("http-redirects.pcapng", 48, 48),
        ("http-retransmissions.pcap", 42, 42),
        ("http-out-of-order.pcap", 5, 0),
        ("http2-h2c-upgrade.pcap", 2, 2),
        ("http-exported-pdus.pcapng", 2, 2),
        ("tls12-dsb.pcapng", 2, 2),
        ("grpc-missing-headers.pcapng", 0, 0),
    ],
)
@pytest.mark.one_wireshark
def test_public_captures(shared, file, requests, responses):
    found = exchanges(shared, corpus(f"pcap/{file}"))
    assert (sum(bool(e.method) for e in found), sum(bool(e.status) for e in found)) == (requests, responses)
    assert len(found) == max(requests, 1)


def test_a_browser_s_http2_and_http3(shared):
    keylog = corpus("pcap/keys/browser-h2-h3-amazon.keylog.gz")
    capture = shared.open_capture(corpus("pcap/browser-h2-h3-amazon.cap.gz"), name="browser", keylog=keylog)["name"]
    found = exchanges(shared, capture)
    assert (
        sorted(e.http_version for e in found if e.status and e.response.body.complete)
        == ["HTTP/2"] * 9 + ["HTTP/3"] * 6
    )
    first = next(e for e in found if e.http_version == "HTTP/3")
    assert rows(shared.follow_stream(capture, "http3", 0, substream=0))[0]["text"].startswith(
        f"{first.method} https://"
    )
    assert set(column(shared.follow_stream(capture, "quic", 0), "substream")) >= {0, 2, 3}


def test_a_proto_file_names_the_fields_of_a_captured_call(shared):
    schema = corpus("pcap/proto/person_search_service.proto")
    shown = shared.get_request(corpus("pcap/grpc-protobuf.pcapng"), 0, "response_body", proto_file=schema)
    assert '"name": "Jason"' in json.dumps(shown)
