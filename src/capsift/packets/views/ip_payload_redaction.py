"""Masks a part of an IP packet's payload, which may start or end within a secret.

A TCP or UDP payload is masked as the same bytes are in its connection. One that may hold a login but is not found there
is hidden whole.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from capsift.framing.half_stream import HalfStream, Range
from capsift.packets.capture import PacketCapture
from capsift.packets.reassembly.connections import WIRE, Connection
from capsift.redaction.redactor import Redactor
from capsift.redaction.truncated_secrets import Remnants

from .connection_redaction import ConnectionRedaction
from .ip_packets import TCP, Hosts, IpPacket
from .masked_bytes import SECRET, MaskedBytes
from .segment_parser import TransportSegment

# The streams between two endpoints, whichever is the client.
_STREAMS = """
SELECT stream FROM connections WHERE transport = ?
    AND list_sort([(client, client_port), (server, server_port)]) = list_sort([(?::TEXT, ?::INT), (?::TEXT, ?::INT)])
"""


class MaskedPayload(NamedTuple):
    masked: MaskedBytes
    is_hidden_whole: bool = False


class IpPayloadRedaction:
    def __init__(
        self,
        packets: PacketCapture,
        redactor: Redactor,
        remnants: Remnants,
        of_connection: Callable[[Connection], ConnectionRedaction],
    ) -> None:
        self._packets = packets
        self._redactor = redactor
        self._remnants = remnants
        self._of_connection = of_connection

    def mask(self, hosts: Hosts, protocol: int, data: bytes, offset: int, is_end: bool) -> MaskedPayload:
        """Mask `data`, which lies at this offset of an IP payload. `is_end` says that the payload ends with it."""
        is_start = offset == 0
        if protocol == TCP and not is_start:  # without the TCP header, its place in the connection is unknown
            return MaskedPayload(MaskedBytes(data, SECRET * len(data)))
        searched = MaskedBytes.from_spans(data, self._redactor.spans(data))
        segment = TransportSegment.parse(hosts, protocol, data) if is_start else None
        if segment:
            return self._mask_segment(segment, searched, is_end)
        return MaskedPayload(self._hiding_cut_secrets(searched, is_start, is_end))

    def _mask_segment(self, segment: TransportSegment, searched: MaskedBytes, is_end: bool) -> MaskedPayload:
        """Mask a segment's payload as it is masked in its connection. If it is not found there, hide a possible login.

        `searched` is the segment, header included, with the secrets that a search finds already hidden.
        """
        if not segment.payload:
            return MaskedPayload(searched)
        streams = self._half_streams(segment)
        if streams is None:  # the index keeps no bytes of this connection, as for ciphertext
            return MaskedPayload(self._hiding_cut_secrets(searched, is_start=True, is_end=is_end))
        mask = _mask_in_streams(segment, streams)
        if mask is not None:
            return MaskedPayload(searched.also_hiding(segment.header_size, mask))
        # The capture lacks these bytes, or their whole connection.
        if segment.may_hold_login:
            whole_payload = SECRET * len(segment.payload)
            return MaskedPayload(searched.also_hiding(segment.header_size, whole_payload), is_hidden_whole=True)
        return MaskedPayload(self._hiding_cut_secrets(searched, is_start=True, is_end=is_end))

    def _hiding_cut_secrets(self, masked: MaskedBytes, is_start: bool, is_end: bool) -> MaskedBytes:
        """Also hide the part of a secret at each edge of the data where the datagram goes on."""
        data = masked.data
        if not is_start:
            masked = masked.also_hiding(0, SECRET * self._remnants.size_at_start(data))
        if not is_end:
            size = self._remnants.size_at_end(data)
            masked = masked.also_hiding(len(data) - size, SECRET * size)
        return masked

    def with_carried_payloads(self, masked: MaskedBytes, frame: int) -> MaskedBytes:
        """Also hide the secrets of any connection that the frame carries, as when the datagram is a tunnel's."""
        for connection in self._packets.payloads.carrying(frame):
            for stream, piece in connection.carried_by(frame):
                payload = self._of_connection(connection).masked(stream, piece.start, piece.end)
                start = masked.data.rfind(payload.data)
                if start >= 0:
                    masked = masked.also_hiding(start, payload.mask)
        return masked

    def original_has_secret(self, hosts: Hosts, packet: IpPacket) -> bool:
        """Return whether the original datagram, of which only the start is quoted, holds a secret."""
        is_only_the_start = packet.offset == 0 and not packet.ends_its_datagram
        if not is_only_the_start:
            return False
        segment = TransportSegment.parse(hosts, packet.protocol, packet.payload)
        if not segment:
            return False
        for redaction, stream in self._half_streams(segment) or []:
            for start, end in _original_ranges(segment, packet, stream):
                if redaction.spans(stream, start, end):
                    return True
        return False

    def _half_streams(self, segment: TransportSegment) -> list[tuple[ConnectionRedaction, HalfStream]] | None:
        """Return the sender's half stream in each connection between the segment's endpoints.

        Returns None if there are such connections, but the index keeps none of their bytes, as for ciphertext and DNS.
        """
        numbers = self._packets.index.values(_STREAMS, [segment.transport, *segment.source, *segment.destination])
        streams = []
        for number in numbers:
            connection = self._packets.payloads.get(segment.transport, number)
            if connection:
                redaction = self._of_connection(connection)
                sender = 0 if connection.ends[0] == segment.source else 1
                streams.append((redaction, redaction.connection.half_stream(WIRE, sender)))
        if numbers and not streams:
            return None
        return streams


def _original_ranges(quoted: TransportSegment, packet: IpPacket, stream: HalfStream) -> Iterator[Range]:
    """Yield each range of the stream that may be the whole payload of a quoted segment.

    A range has the size that the quoted IP header gives, or reaches to the end of the packet that was captured at that
    place, whichever is longer.
    """
    payload_size = packet.size - quoted.header_size
    for start in quoted.places_in(stream):
        end = max(start + payload_size, stream.piece_at(start).end)
        yield start, min(end, len(stream))


def _mask_in_streams(segment: TransportSegment, streams: list[tuple[ConnectionRedaction, HalfStream]]) -> bytes | None:
    """Return the payload's mask, merged from each place where the streams hold it. None if they do not."""
    payload = segment.payload
    masked = MaskedBytes(payload, bytes(len(payload)))
    is_found = False
    for redaction, stream in streams:
        for start in segment.places_in(stream):
            if stream.starts_with(payload, start):
                masked = masked.also_hiding(0, redaction.masked(stream, start, start + len(payload)).mask)
                is_found = True
    return masked.mask if is_found else None
