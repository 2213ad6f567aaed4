"""Takes payloads out of tshark: TCP and UDP as captured, TLS and QUIC as decrypted.

tshark has no field for decrypted bytes, but gives them as `data.data` when the protocol inside is switched off. Its own
reassembly is used only for TLS, where nothing after a lost segment can be decrypted anyway.
"""

from binascii import unhexlify
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from capsift.packets.tshark import fields
from capsift.settings import Settings

from .connections import TLS, WIRE, Endpoint, Transport
from .half_stream import ACK, FIN, RST, SYN, Segment
from .segment_store import Recorded, SegmentWriter

_CARRIED_BY_TLS = "http http2 http3 smtp imap pop ftp ftp-data ldap mqtt sip dns".split()
_SEQUENCE_SPACE = 1 << 32


class Printed(NamedTuple):
    """A line of tshark's output. Repeats are joined by commas."""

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
    data: bytes
    quic_connection: bytes
    stream_ids: bytes
    stream_ends: bytes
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
    "tcp.ack_raw tcp.flags tcp.len tcp.payload udp.srcport udp.dstport udp.payload data.data quic.connection.number "
    "quic.stream.stream_id quic.stream.fin quic.stream.off quic.stream.offset quic.stream.len quic.stream.length "
    "quic.stream_data exported_pdu.src_port exported_pdu.dst_port exported_pdu.exported_pdu"
).split()


def arguments(settings: Settings, inside_tls: Iterable[str], decrypting: bool) -> list[str]:
    """They follow the capture's own. `inside_tls` are further protocols that the capture has there."""
    switched_off = sorted({*_CARRIED_BY_TLS, *inside_tls} - {"tls", "tcp", "ip", "ipv6", "eth"})
    # Without TLS to decrypt, `data.data` would only print each payload again, and any dissector that takes a download
    # for its own protocol would reassemble it in quadratic time. A field of TLS keeps that column empty.
    names = [name if decrypting or name != "data.data" else "tls.segment.error" for name in _FIELDS]
    options = [f"--disable-protocol={name}" for name in switched_off]
    options += ["-otcp.reassemble_out_of_order:TRUE", f"-otcp.desegment_tcp_streams:{str(decrypting).upper()}"]
    return [*fields.accepted(settings, options), "-T", "fields", *fields.selected(names)]


def _last(repeats: bytes) -> bytes:
    """In a tunnel, the innermost."""
    return repeats.rpartition(b",")[2]


def _bytes(digits: bytes) -> bytes:
    return b"" if digits == b"<MISSING>" else unhexlify(digits.replace(b":", b""))


def _flags(repeats: bytes) -> list[bool]:
    return [flag in (b"1", b"True") for flag in repeats.split(b",")]


class Recorder:
    """Sorts lines into connections."""

    def __init__(self, writer: SegmentWriter, clients: Mapping[tuple[Transport, int], Endpoint]) -> None:
        """`clients` is by transport and stream. Where it has none, the end that speaks first is the client."""
        self._writer, self._clients = writer, clients
        self._conversations: dict[frozenset[Endpoint], int] = {}

    def take(self, line: Printed, frame: int, transport: Transport, number: int) -> None:
        """`number` is the stream's in the whole capture; QUIC connections and exported PDUs are numbered here."""
        time = float(line.time or 0)
        if transport == "tcp" and line.sequence:
            self._tcp(line, frame, time, number)
        elif transport == "udp" and line.udp_payload:
            connection, sender = self._connection(line, "udp", number, frame, line.udp_source, line.udp_destination)
            self._append(connection, WIRE, sender, frame, time, _bytes(_last(line.udp_payload)))
        elif transport == "quic" and line.quic_connection:
            self._quic(line, frame, time)
        elif transport == "pdu" and line.pdu_source and line.pdu:
            ends = _ends(line, line.pdu_source, line.pdu_destination)
            number = self._conversations.setdefault(frozenset(ends), len(self._conversations))
            connection, sender = self._connection(line, "pdu", number, frame, line.pdu_source, line.pdu_destination)
            self._append(connection, WIRE, sender, frame, time, _bytes(line.pdu))

    def _connection(
        self, line: Printed, transport: Transport, number: int, frame: int, source: bytes, destination: bytes
    ) -> tuple[Recorded, int]:
        ends = _ends(line, source, destination)
        is_to_client = self._clients.get((transport, number)) == ends[1]
        client_first = (ends[1], ends[0]) if is_to_client else ends
        connection = self._writer.connection(transport, number, frame, client_first)
        # A QUIC client may change its address, so the sender is told by the other end.
        return connection, int(ends[1] != connection.ends[1] and ends[0] != connection.ends[0])

    def _append(self, connection: Recorded, layer: int, sender: int, frame: int, time: float, data: bytes) -> None:
        offset = connection.counters.get((layer, sender), 0)
        connection.counters[layer, sender] = offset + len(data)
        self._writer.put(connection, layer, sender, Segment(frame, time, offset, data))

    def _tcp(self, line: Printed, frame: int, time: float, number: int) -> None:
        flags, size = int(_last(line.flags) or b"0", 16), int(_last(line.tcp_length) or 0)
        connection, sender = self._connection(line, "tcp", number, frame, line.tcp_source, line.tcp_destination)
        if not size and not flags & (SYN | FIN | RST):
            return
        offset = _unwrapped(connection, sender, int(_last(line.sequence))) + bool(flags & SYN)
        ack = _unwrapped(connection, 1 - sender, int(_last(line.ack) or 0), moves=False) if flags & ACK else None
        payload = _bytes(_last(line.tcp_payload)) if size else b""
        self._writer.put(connection, WIRE, sender, Segment(frame, time, offset, payload, flags, ack, size))
        if line.data and b":data" in line.protocols.partition(b":tls")[2]:
            self._append(connection, TLS, sender, frame, time, b"".join(map(_bytes, line.data.split(b","))))

    def _quic(self, line: Printed, frame: int, time: float) -> None:
        number = int(_last(line.quic_connection))
        connection, sender = self._connection(line, "quic", number, frame, line.udp_source, line.udp_destination)
        for stream, offset, is_last, data in _stream_frames(line) if line.stream_ids else ():
            self._writer.put(connection, stream, sender, Segment(frame, time, offset, data, FIN * is_last))


def _ends(line: Printed, source_port: bytes, destination_port: bytes) -> tuple[Endpoint, Endpoint]:
    is_v6 = line.ipv6_source and (not line.ip_source or line.protocols.rfind(b":ipv6:") > line.protocols.rfind(b":ip:"))
    source, destination = (line.ipv6_source, line.ipv6_destination) if is_v6 else (line.ip_source, line.ip_destination)
    return (
        Endpoint(_last(source).decode(), int(_last(source_port) or 0)),
        Endpoint(_last(destination).decode(), int(_last(destination_port) or 0)),
    )


def _unwrapped(connection: Recorded, sender: int, sequence: int, *, moves: bool = True) -> int:
    """Sequence numbers wrap at 4 GB; the offset is the one nearest to the last."""
    latest = connection.counters.get((WIRE, sender), sequence)
    offset = latest + (sequence - latest + _SEQUENCE_SPACE // 2) % _SEQUENCE_SPACE - _SEQUENCE_SPACE // 2
    if moves:
        connection.counters[WIRE, sender] = offset
    return offset


def _stream_frames(line: Printed) -> Iterator[tuple[int, int, bool, bytes]]:
    """A frame has an offset and a length only where its flags say so, and in some versions no data if it is empty."""
    ids, chunks = line.stream_ids.split(b","), line.stream_data.split(b",")
    offsets, lengths, data = iter(line.stream_offsets.split(b",")), iter(line.stream_lengths.split(b",")), iter(chunks)
    flags = map(_flags, (line.stream_ends, line.stream_has_offset, line.stream_has_length))
    for stream, is_last, has_offset, has_length in zip(ids, *flags, strict=False):
        offset = int(next(offsets, b"") or 0) if has_offset else 0
        is_left_out = has_length and next(lengths, b"") == b"0" and len(chunks) < len(ids)
        yield int(stream), offset, is_last, b"" if is_left_out else _bytes(next(data, b""))
