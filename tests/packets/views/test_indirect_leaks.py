"""Secrets that could show through a checksum, an IP fragment, an ICMP error's quote, a NULL cipher or a cut label."""

import gzip
import random
import ssl
import struct
import zlib

import pytest

from tests.packets.fragments import IP_START, fragment_last
from tests.support.client import column
from tests.support.indexes import opened
from tests.support.wire import CLIENT, Wire, all_pages, request, response

pytestmark = pytest.mark.tshark

PASSWORD = b"quince-walnut"
TCP_CHECKSUM = 50
CHECKSUM = b"\xbe\xef"


def quote(wire, packet, through=None):
    """An ICMP error that quotes the packet up to the end of these bytes, or whole."""
    end = packet.index(through) + len(through) if through else len(packet)
    wire.ip("192.0.2.254", "10.0.0.1", 1, b"\3\1" + CHECKSUM + bytes(4) + packet[IP_START:end])
    return wire.last_frame


def sign_last(wire):
    """Give the last segment a checksum, and its frame a check sequence."""
    packet = wire.packets[-1]
    packet = (packet[:TCP_CHECKSUM] + CHECKSUM + packet[TCP_CHECKSUM + 2 :]).ljust(60, b"\0")
    wire.packets[-1] = packet + struct.pack("<I", zlib.crc32(packet))
    return wire.last_frame


def record(plaintext, mac_size=20):
    sealed = plaintext + random.Random(plaintext).randbytes(mac_size)
    return b"\x17\3\3" + len(sealed).to_bytes(2) + sealed


def add_null_handshake(link):
    """A real Client Hello, and a Server Hello that picks TLS_RSA_WITH_NULL_SHA256."""
    outgoing = ssl.MemoryBIO()
    with pytest.raises(ssl.SSLWantReadError):
        ssl.create_default_context().wrap_bio(ssl.MemoryBIO(), outgoing, server_hostname="app.test").do_handshake()
    hello = b"\2\0\0\x26\3\3" + bytes(range(32)) + b"\0\0\x3b\0"
    change_cipher = b"\x14\3\3\0\1\1"
    return link.client(outgoing.read()).server(b"\x16\3\3\0\x2a" + hello + change_cipher).client(change_cipher)


def add_logins(wire, frames):
    ftp = wire.tcp(21).talk(b"220 hi", b"USER ann", b"331 more", b"PASS " + PASSWORD)
    login = wire.packets[-1]
    frames["quoted"] = quote(wire, login, b"quin")
    ftp.talk(b"230 in", b"CWD /pub/docs")
    frames["ordinary quote"] = quote(wire, wire.packets[-1], b"/pub")
    ftp.client(b"PASS never-captured\r\n")
    frames["only quoted"] = quote(wire, wire.packets.pop())

    telnet = wire.tcp(23).server(b"login: ").client(b"a")
    frames["ordinary key"] = sign_last(wire)
    telnet.client(b"nn\r\n").server(b"Password: ").client(b"Z")
    frames["key"] = sign_last(wire)
    frames["quoted key"] = quote(wire, wire.packets[-1][:55])
    frames["quoted header"] = quote(wire, wire.packets[-2][:54])
    telnet.client(b"ebra9\r\n", size=1).server(b"\r\nWelcome\r\n$ ")


def add_fragments(wire, frames):
    note = b"note for all: pw=" + PASSWORD + b" and so on"  # its 24th byte is the password's 7th
    for name, hosts, keep in [
        ("udp", {}, (0, 1)),
        ("udp6", {"server": "2001:db8::1", "client": "2001:db8::2"}, (1, 0)),
        ("first alone", {}, (0,)),
        ("last alone", {}, (1,)),
    ]:
        wire.udp(514, (CLIENT, note), **hosts)
        fragment_last(wire, 32, keep)
        frames[name] = range(wire.last_frame - len(keep) + 1, wire.last_frame + 1)
    wire.tcp(21).talk(b"220 hi", b"USER bob", b"331 more", b"PASS medlar-sloe")
    fragment_last(wire, 32)
    frames["tcp"] = range(wire.last_frame - 1, wire.last_frame + 1)


def add_null_ciphers(wire, frames):
    login = request(
        "/login", b"user=ann&password=damson-pear", headers={"Content-Type": "application/x-www-form-urlencoded"}
    )
    packed = gzip.compress(b'{"access_token": "greengage42plum"}', compresslevel=0)
    answer = response(packed, headers={"Content-Encoding": "gzip", "Content-Type": "application/json"})
    link = add_null_handshake(wire.tcp(443)).client(record(login[:-5], 32), record(login[-5:], 32))
    frames["null"] = link.stream, wire.last_frame
    link.server(record(answer, 32))
    link = wire.tcp(995, handshake=False).server(record(b"+OK hi\r\n")).client(record(b"USER ann\r\n"))
    link.server(record(b"+OK\r\n")).client(record(b"PASS rowan-fig\r\n"))
    frames["null without handshake"] = link.stream, wire.last_frame
    link.server(record(b"+OK\r\n"))
    frames["ciphertext"] = wire.tcp(443, handshake=False).server(record(b"", 900)).stream


@pytest.fixture(scope="module")
def scene(tmp_path_factory):
    wire, frames = Wire(), {}
    add_logins(wire, frames)
    add_fragments(wire, frames)
    add_null_ciphers(wire, frames)
    notes = {f"X-{size}": "ab " * 60 + "-" * size + "pw=Zebra9 and more of it" * 2 for size in range(10, 60)}
    wire.tcp().client(request("/", headers=notes), size=60_000)
    frames["cut"] = wire.last_frame
    wire.packets.append(wire.packets[-1][: IP_START + 10])
    frames["no addresses"] = wire.last_frame
    return wire.write(tmp_path_factory.mktemp("wire") / "indirect.pcap"), frames


@pytest.fixture(scope="module")
def capture(shared, scene):
    return opened(shared, scene[0], preferences=["tcp.check_checksum:TRUE"])


@pytest.fixture(scope="module")
def frames(scene):
    return scene[1]


@pytest.fixture(scope="module")
def listing(shared, capture):
    names = "tcp.checksum tcp.checksum_calculated icmp.checksum eth.fcs eth.trailer _ws.expert.message _ws.col.Info "
    names += "tcp.payload udp.payload data.data ip.reassembled.data ftp.request.arg syslog.msg tls.app_data"
    return {
        row[0]: dict(zip(names.split(), row[1:], strict=True))
        for row in all_pages(shared.list_packets, capture, fields=names)
    }


def shown(shared, capture, frame):
    """The tree, and the text of the hex dumps without their line breaks."""
    lines = all_pages(shared.get_packet, capture, frame, bytes=True)
    dumped = [line[55:] for line in lines if line[:4].isalnum() and line[4:6] == "  "]
    return "\n".join([*lines, "".join(dumped)])


def holds_none(text, *words):
    return not [word for word in words if word in text or word.encode().hex() in text]


def test_the_checksums_of_a_typed_key_are_hidden(shared, capture, frames, listing):
    key = listing[frames["key"]]
    assert (
        key["tcp.checksum"] == key["tcp.checksum_calculated"] == (key["eth.fcs"] or key["eth.trailer"]) == "<REDACTED>"
    )
    assert "should be <REDACTED>" in str(key["_ws.expert.message"])
    assert listing[frames["ordinary key"]]["tcp.checksum"] == "0xbeef"

    tree = shown(shared, capture, frames["key"])
    assert "Checksum: <REDACTED> incorrect, should be <REDACTED>" in tree
    assert "Header Checksum: 0x0000" in tree
    assert holds_none(tree, "beef", "be ef", "should be 0x", "Calculated Checksum: 0x0", "sequence: 0x")
    assert "0030  ff ff ** ** 00 00 ** 00 00 00 00 00 ** ** ** **" in tree
    experts = str(shared.get_session_stats(capture, "expert"))
    assert "Bad checksum" in experts and "0x" not in experts


def test_a_quoted_packet_is_masked_as_its_original(shared, capture, frames, listing):
    tree = shown(shared, capture, frames["quoted"])
    assert "PASS ****" in tree and holds_none(tree + str(listing[frames["quoted"]]), "quin", "beef")
    assert "CWD /pub" in shown(shared, capture, frames["ordinary quote"])
    assert listing[frames["ordinary quote"]]["icmp.checksum"] == "0xbeef"
    assert "** **" in shown(shared, capture, frames["quoted key"])
    for name in ("quoted key", "quoted header"):
        assert listing[frames[name]]["tcp.checksum"] == listing[frames[name]]["icmp.checksum"] == "<REDACTED>"


def test_a_quote_without_its_original_is_hidden_unread(shared, capture, frames, listing):
    tree = shown(shared, capture, frames["only quoted"])
    assert "Destination Port: 21" in tree
    assert holds_none(tree + str(listing[frames["only quoted"]]), "never-", "-captured")


@pytest.mark.parametrize(
    ("name", "readable"),
    [("udp", "and so on"), ("udp6", "note for"), ("first alone", "note for"), ("last alone", "so on"), ("tcp", "PASS")],
)
def test_a_secret_that_fragments_part_is_masked(shared, capture, frames, listing, name, readable):
    text = "".join(shown(shared, capture, frame) + str(listing[frame]) for frame in frames[name])
    assert readable in text
    assert holds_none(text, "quince", "walnut", "medlar", "sloe")


def test_a_damaged_ip_header_is_not_taken_for_a_fragment(frames, listing):
    assert "Malformed" in str(listing[frames["no addresses"]])


def test_logins_under_a_null_cipher_are_found(shared, capture, frames):
    found = shared.extract_credentials(capture, reveal=True)["credentials"]
    assert {"damson-pear", "rowan-fig"} <= {login["secret"] for login in found}
    assert "no decrypted TLS data" in shared.error("follow_stream", capture, "tls", frames["ciphertext"])


@pytest.mark.parametrize(("name", "readable"), [("null", "user=ann"), ("null without handshake", "USER ann")])
def test_secrets_under_a_null_cipher_are_masked(shared, capture, frames, listing, name, readable):
    stream, frame = frames[name]
    for protocol in ("tcp", "tls"):
        text = "".join(column(shared.follow_stream(capture, protocol, stream), "text"))
        assert readable in text and holds_none(text, "damson", "pear", "greengage", "rowan")
    assert holds_none(shown(shared, capture, frame) + str(listing), "damson", "pear", "greengage", "rowan")


def test_no_first_letters_of_a_secret_show_at_a_cut(shared, capture, frames):
    revealed = "\n".join(all_pages(shared.get_packet, capture, frames["cut"], layers="http", reveal=True))
    assert "pw=Ze  [" in revealed or "pw=Ze\n" in revealed
    masked = "\n".join(all_pages(shared.get_packet, capture, frames["cut"], layers="http"))
    assert "pw=Z" not in masked and "and mo" in masked
