"""Payloads that are taken straight from the file are the same as those that tshark prints."""

import gzip
import struct
from contextlib import closing

import pytest

from capsift.packets.reassembly import payload_references, segment_recorder
from capsift.packets.reassembly.tshark_payloads import TsharkReader
from tests.support.files import EXAMPLES, corpus
from tests.support.indexes import index_of, wireshark
from tests.support.wire import ACK, CLIENT, RST, SERVER, Wire, request, response

pytestmark = pytest.mark.tshark

EVERY_CONNECTION = "SELECT transport, stream FROM connections"
ETHERNET, IPV4_END, IPV6_END = 14, 34, 54
V6 = {"client": "2001:db8::2", "server": "2001:db8::1"}


def recorded(index):
    """Each connection's ends and segments, in order, and then the connection of each frame."""
    found = []
    with closing(segment_recorder.record_some(index, EVERY_CONNECTION)) as store:
        for connection in store:
            segments = [list(connection._segments(layer, sender)) for layer in connection.layers for sender in (0, 1)]
            found.append((connection.label, connection.ends, connection.first_frame, segments))
        for frame in range(index.summary.packets + 2):
            found += [(frame, connection.label) for connection in store.carrying(frame)]
    return found


def compare(capsift, capture, monkeypatch):
    """Assert that both ways give the same. Returns the connections that had to be left to tshark."""
    left_to_tshark = set()
    record = TsharkReader.record

    def spy(reader, index, frames):
        left_to_tshark.update(frames.values())
        record(reader, index, frames)

    with index_of(capsift, capture) as index, monkeypatch.context() as patch:
        patch.setattr(TsharkReader, "record", spy)
        direct = recorded(index)
        patch.setattr(TsharkReader, "record", record)
        patch.setattr(payload_references, "record_plain", lambda _index, _writer, ends, _packets: set(ends))
        assert direct == recorded(index) != []
    return left_to_tshark


def talk(wire, edit=None, **addresses):
    """A TCP connection and a UDP exchange, with each frame edited."""
    first = wire.last_frame
    wire.tcp(**addresses).client(request("/"), b"x").server(response(b"y" * 2000)).close()
    wire.udp(7777, (CLIENT, b"a"), (CLIENT, b""), (SERVER, b"pong"), **addresses)
    if edit:
        wire.packets[first:] = map(edit, wire.packets[first:])


def padded(frame):
    return frame.ljust(60, b"\xee")


def with_two_vlans(frame):
    return frame[:12] + bytes.fromhex("88a80005 81000007") + frame[12:]


def with_ip_options(frame):
    length = struct.pack("!H", len(frame) - ETHERNET + 4)
    return frame[:ETHERNET] + b"\x46\0" + length + frame[18:IPV4_END] + b"\1\1\1\0" + frame[IPV4_END:]


def offloaded(frame):
    return frame[:16] + b"\0\0" + frame[18:]


def with_ipv6_options(frame):
    hop_by_hop = bytes([60, 0, 1, 4]) + bytes(4)
    for_destination = bytes([frame[20], 1, 1, 12]) + bytes(12)
    length = struct.pack("!H", len(frame) - IPV6_END + 24)
    return frame[:18] + length + b"\0" + frame[21:IPV6_END] + hop_by_hop + for_destination + frame[IPV6_END:]


def oddities():
    wire = Wire()
    for edit in (padded, with_two_vlans, with_ip_options, offloaded):
        talk(wire, edit)
    talk(wire, **V6)
    link = wire.tcp(first_sequence=2**32 - 3).client(b"wraps around").repeat_last()
    link.sequence[CLIENT] -= 1
    link.segment(CLIENT, b"\0", ACK)  # a keep-alive
    link.server(b"lost", lost=True).server(b"kept").segment(SERVER, b"why it was reset", RST | ACK)
    return wire


@pytest.mark.parametrize("form", ["pcap", "snapped", "gzip", "set"])
def test_odd_packets_need_no_tshark(shared, tmp_path, monkeypatch, form):
    wire = oddities()
    capture = tmp_path / "odd.pcap"
    if form == "pcap":
        wire.write(capture)
    elif form == "snapped":
        wireshark("editcap", "-s", "110", wire.write(tmp_path / "whole.pcap"), capture)
    elif form == "gzip":
        capture.write_bytes(gzip.compress(wire.write(tmp_path / "plain.pcap").read_bytes()))
    else:
        wire.write(tmp_path / "a.pcap", 0, 20)
        wire.write(tmp_path / "b.pcap", 20)
        capture = tmp_path
    monkeypatch.setattr(segment_recorder, "_BATCH_PACKETS", 30)
    assert compare(shared, capture, monkeypatch) == set()


def test_only_tunnels_fragments_and_ipv6_options_are_left_to_tshark(shared, tmp_path, monkeypatch):
    wire = Wire()
    talk(wire)
    wire.tcp().client(b"whole", b"a segment in two IP fragments")
    frame = wire.packets.pop()
    for flags_and_offset, part in ((0x2000, frame[IPV4_END:][:32]), (32 // 8, frame[IPV4_END:][32:])):
        fields = struct.pack("!3H", 20 + len(part), 7, flags_and_offset)
        wire.packets.append(frame[:16] + fields + frame[22:IPV4_END] + part)
    inner = Wire()
    inner.tcp(client="10.9.0.1").client(b"tunnelled")
    for frame in inner.packets:
        wire.ip("198.51.100.1", "198.51.100.2", 4, frame[ETHERNET:])
    talk(wire, with_ipv6_options, **V6)
    monkeypatch.setattr(segment_recorder, "_BATCH_PACKETS", 20)
    left_to_tshark = compare(shared, wire.write(tmp_path / "mixed.pcap"), monkeypatch)
    assert left_to_tshark == {("tcp", 1), ("tcp", 2), ("tcp", 3), ("udp", 1)}


def test_the_example(shared, monkeypatch):
    assert compare(shared, EXAMPLES / "plain.pcapng", monkeypatch) == set()


def test_a_public_capture_with_retransmissions(shared, monkeypatch):
    assert compare(shared, corpus("pcap/http-retransmissions.pcap"), monkeypatch) == set()
