"""Takes payloads out of tshark: QUIC as decrypted, and TCP and UDP that it must unwrap or put together."""

from binascii import unhexlify
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from capsift import progress
from capsift.framing.tcp_flags import FIN
from capsift.packets.index.packet_index import PacketIndex
from capsift.packets.index.tshark_arguments import SPEED_OPTIONS
from capsift.packets.tshark import capabilities, field_output, programs

from .capture_excerpts import with_context
from .connections import WIRE, Endpoint
from .segment_writer import ConnectionKey, OpenConnection, SegmentWriter

CARRIED_BY_TLS = frozenset("http http2 http3 smtp imap pop ftp ftp-data ldap mqtt sip dns".split())
"""Application protocols whose dissectors are switched off where only the payload's bytes are wanted."""
_LINES_PER_REPORT = 1024


class _Line(NamedTuple):
    """A line of tshark's output, with a value for each of `_FIELDS`. Repeats are joined by commas."""

    frame: bytes
    time: bytes
    protocols: bytes
    ip_source: bytes
    ip_destination: bytes
    ipv6_source: bytes
    ipv6_destination: bytes
    tcp_source: bytes
    tcp_destination: bytes
    sequence: bytes
    ack: bytes
    flags: bytes
    tcp_length: bytes
    tcp_payload: bytes
    udp_source: bytes
    udp_destination: bytes
    udp_payload: bytes
    quic_connection: bytes
    stream_ids: bytes
    stream_is_last: bytes
    stream_has_offset: bytes
    stream_offsets: bytes
    stream_has_length: bytes
    stream_lengths: bytes
    stream_data: bytes
    pdu_source: bytes
    pdu_destination: bytes
    pdu: bytes


_FIELDS = (
    "frame.number frame.time_epoch frame.protocols ip.src ip.dst ipv6.src ipv6.dst tcp.srcport tcp.dstport tcp.seq_raw "
    "tcp.ack_raw tcp.flags tcp.len tcp.payload udp.srcport udp.dstport udp.payload quic.connection.number "
    "quic.stream.stream_id quic.stream.fin quic.stream.off quic.stream.offset quic.stream.len quic.stream.length "
    "quic.stream_data exported_pdu.src_port exported_pdu.dst_port exported_pdu.exported_pdu"
).split()


class _QuicStreamFrame(NamedTuple):
    stream_id: int
    offset: int
    is_last: bool
    data: bytes


class TsharkReader:
    """Records a batch of connections, in one run of tshark."""

    def __init__(self, writer: SegmentWriter, ends: Mapping[ConnectionKey, tuple[Endpoint, Endpoint]]) -> None:
        """`ends` gives each connection's client and server. In any other connection, the client sends first."""
        self._writer = writer
        self._ends = ends
        self._pdu_conversations: dict[frozenset[Endpoint], int] = {}

    def record(self, index: PacketIndex, frames: Mapping[int, ConnectionKey]) -> None:
        """Record the payloads of these frames.

        `frames` gives each frame's connection, as a transport and a number. For QUIC and exported PDUs only the
        transport is used: their connections are numbered as tshark's output is read. (An exported PDU is an
        application's message that Wireshark saved without its packet's headers, as after decrypting it.)
        """
        if not frames:
            return
        arguments = [*index.arguments, *_arguments(index)]
        with with_context(index, list(frames)) as excerpt:
            for done, printed in enumerate(programs.lines(index.settings, ["-r", excerpt.file, *arguments])):
                line = _Line._make(printed.split(b"\t"))
                frame = excerpt.original(int(line.frame))  # tshark numbers the frames of the excerpt anew
                if frame in frames:
                    self._add_line(line, frame, frames[frame])
                if done % _LINES_PER_REPORT == 0:
                    progress.report("reading connections", done / len(excerpt.frames))

    def _add_line(self, line: _Line, frame: int, key: ConnectionKey) -> None:
        transport, _ = key
        time = float(line.time or 0)
        if transport == "tcp" and line.sequence:
            self._add_tcp(line, key, frame, time)
        elif transport == "udp" and line.udp_payload:
            connection, sender = self._connection(key, frame, _ends_of(line, line.udp_source, line.udp_destination))
            connection.append(WIRE, sender, frame, time, from_hex(_innermost(line.udp_payload)))
        elif transport == "quic" and line.quic_connection:
            self._add_quic(line, frame, time)
        elif transport == "pdu" and line.pdu_source and line.pdu:
            self._add_pdu(line, frame, time)

    def _connection(
        self, key: ConnectionKey, frame: int, packet_ends: tuple[Endpoint, Endpoint]
    ) -> tuple[OpenConnection, int]:
        """Return a packet's connection, opening it if it is new, and its sender: 0 for the client, 1 for the server."""
        connection = self._writer.open.get(key)
        if not connection:
            connection = self._writer.open_connection(key, frame, self._client_and_server(key, packet_ends))
        source, destination = packet_ends
        client, server = connection.ends
        # A QUIC client may change its address, so either end can tell the direction.
        if source == client or destination == server:
            return connection, 0
        return connection, 1

    def _client_and_server(
        self, key: ConnectionKey, packet_ends: tuple[Endpoint, Endpoint]
    ) -> tuple[Endpoint, Endpoint]:
        """Return the ends of a connection's first recorded packet, with the client first."""
        source, destination = packet_ends
        if key in self._ends:
            known_client, _ = self._ends[key]
            if known_client == destination:
                return destination, source
        return source, destination

    def _add_tcp(self, line: _Line, key: ConnectionKey, frame: int, time: float) -> None:
        connection, sender = self._connection(key, frame, _ends_of(line, line.tcp_source, line.tcp_destination))
        flags = int(_innermost(line.flags) or b"0", 16)
        size = _number(line.tcp_length)
        payload = from_hex(_innermost(line.tcp_payload)) if size else b""
        connection.add_tcp(sender, frame, time, _number(line.sequence), _number(line.ack), flags, size, payload)

    def _add_quic(self, line: _Line, frame: int, time: float) -> None:
        ends = _ends_of(line, line.udp_source, line.udp_destination)
        connection, sender = self._connection(("quic", _number(line.quic_connection)), frame, ends)
        for stream_frame in _quic_stream_frames(line):
            flags = FIN if stream_frame.is_last else 0
            connection.add(stream_frame.stream_id, sender, frame, time, stream_frame.offset, stream_frame.data, flags)

    def _add_pdu(self, line: _Line, frame: int, time: float) -> None:
        ends = _ends_of(line, line.pdu_source, line.pdu_destination)
        # Each new pair of ends gets the next number.
        number = self._pdu_conversations.setdefault(frozenset(ends), len(self._pdu_conversations))
        connection, sender = self._connection(("pdu", number), frame, ends)
        connection.append(WIRE, sender, frame, time, from_hex(line.pdu))


def _arguments(index: PacketIndex) -> list[str]:
    """Return the tshark arguments that print `_FIELDS`."""
    options = [f"--disable-protocol={name}" for name in sorted(CARRIED_BY_TLS)]
    # TCP reassembly is not needed, and takes quadratic time if a dissector mistakes a download for its own.
    options.append("-otcp.desegment_tcp_streams:FALSE")
    return [
        *capabilities.accepted(index.settings, [*options, *SPEED_OPTIONS]),
        "-T",
        "fields",
        *field_output.selected(_FIELDS),
    ]


def _innermost(repeats: bytes) -> bytes:
    """Return the last of a field's values. It has several in a tunnel."""
    return repeats.rpartition(b",")[2]


def _number(repeats: bytes) -> int:
    return int(_innermost(repeats) or 0)


def from_hex(digits: bytes) -> bytes:
    if digits == b"<MISSING>":  # how tshark prints a field of no bytes
        return b""
    return unhexlify(digits.replace(b":", b""))


def _booleans(repeats: bytes) -> list[bool]:
    return [value in (b"1", b"True") for value in repeats.split(b",")]


def _ends_of(line: _Line, source_port: bytes, destination_port: bytes) -> tuple[Endpoint, Endpoint]:
    """Return the source and the destination, by the innermost IP header."""
    ipv6_is_inner = line.protocols.rfind(b":ipv6:") > line.protocols.rfind(b":ip:")
    if line.ipv6_source and (ipv6_is_inner or not line.ip_source):
        return _endpoint(line.ipv6_source, source_port), _endpoint(line.ipv6_destination, destination_port)
    return _endpoint(line.ip_source, source_port), _endpoint(line.ip_destination, destination_port)


def _endpoint(addresses: bytes, ports: bytes) -> Endpoint:
    return Endpoint(_innermost(addresses).decode(), _number(ports))


def _quic_stream_frames(line: _Line) -> Iterator[_QuicStreamFrame]:
    """Yield a packet's QUIC STREAM frames.

    tshark prints one list for each field, and the lists differ in length: a frame has an offset or a length only if its
    flags say so, and some versions leave out empty data.
    """
    if not line.stream_ids:
        return
    stream_ids = line.stream_ids.split(b",")
    frames = zip(stream_ids, _offsets(line), _booleans(line.stream_is_last), _data(line, len(stream_ids)), strict=False)
    for stream_id, offset, is_last, data in frames:
        yield _QuicStreamFrame(int(stream_id), offset, is_last, data)


def _offsets(line: _Line) -> Iterator[int]:
    """Yield the offset of each STREAM frame. One that states none starts at 0."""
    stated_offsets = iter(line.stream_offsets.split(b","))
    for has_offset in _booleans(line.stream_has_offset):
        yield _number(next(stated_offsets, b"")) if has_offset else 0


def _data(line: _Line, frame_count: int) -> Iterator[bytes]:
    """Yield the data of each STREAM frame, even where tshark has printed nothing for an empty frame."""
    printed = line.stream_data.split(b",")
    omits_empty_data = len(printed) < frame_count
    chunks = iter(printed)
    stated_lengths = iter(line.stream_lengths.split(b","))
    for has_length in _booleans(line.stream_has_length):
        is_empty = has_length and next(stated_lengths, b"") == b"0"
        if is_empty and omits_empty_data:
            yield b""
        else:
            yield from_hex(next(chunks, b""))
