"""Masks the parts of datagrams that belong to no connection: IP fragments, and the packets that ICMP errors quote.

Such a part may start or end within a secret. So fragments are put together first, and a TCP or UDP payload takes its
mask from the place that it has in its connection. One that may hold a login and has no such place is hidden unread.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from capsift.packets.capture import PacketCapture
from capsift.packets.reassembly.connections import WIRE, Connection
from capsift.packets.reassembly.half_stream import HalfStream
from capsift.redaction.redactor import Redactor
from capsift.redaction.remnants import Remnants

from .connection_redaction import ConnectionRedaction
from .frame_bytes import FrameBytes
from .ip_packets import TCP, UDP, Hosts, IpPacket
from .masked_bytes import SECRET, MaskedBytes
from .transport_segment import TransportSegment

_NEIGHBOURS = 256
"""So many of the hosts' packets on each side of a fragment are searched for the others."""
_CHECKSUM_AT = {1: 2, TCP: 16, UDP: 6, 58: 2}
"""By IP protocol. 1 is ICMP and 58 ICMPv6."""

# Only the fragment that completes a datagram has a transport layer, and in a tunnel it has the inner addresses.
_FRAGMENTING_HOSTS = "SELECT DISTINCT src, dst FROM packets WHERE ip_version NOT NULL AND transport IS NULL"
_FACTS = """
SELECT frame, protocols, src, dst, outer_src, outer_dst, quoted_src, quoted_dst FROM packets
WHERE ip_version NOT NULL AND frame BETWEEN $first AND $last AND list_contains($frames, frame)
"""
_SAME_HOSTS = "SELECT frame FROM packets WHERE ($source, $destination) IN ((src, dst), (outer_src, outer_dst))"
_NEAR = f"""
({_SAME_HOSTS} AND frame <= $frame ORDER BY frame DESC LIMIT {_NEIGHBOURS})
UNION ALL ({_SAME_HOSTS} AND frame > $frame ORDER BY frame LIMIT {_NEIGHBOURS}) ORDER BY frame
"""
_STREAMS = """
SELECT stream FROM connections WHERE transport = ?
    AND list_sort([(client, client_port), (server, server_port)]) = list_sort([(?::TEXT, ?::INT), (?::TEXT, ?::INT)])
"""


class Parts(NamedTuple):
    """What a frame holds of datagrams that it does not carry whole."""

    masked: Sequence[MaskedBytes] = ()
    covers_secret: bool = False
    """Whether the whole datagram has a secret, though perhaps in another fragment."""
    readable_layers: frozenset[str] | None = None
    """If a quoted payload is hidden unread, the protocols below it."""


class _Facts(NamedTuple):
    protocols: str
    own_hosts: list[Hosts]
    quoted_hosts: Hosts | None


class _Masked(NamedTuple):
    data: MaskedBytes
    is_unread: bool = False


class DatagramRedaction:
    def __init__(
        self,
        packets: PacketCapture,
        frame_bytes: FrameBytes,
        redactor: Redactor,
        remnants: Remnants,
        of_connection: Callable[[Connection], ConnectionRedaction],
    ) -> None:
        self._packets = packets
        self._frame_bytes = frame_bytes
        self._redactor = redactor
        self._remnants = remnants
        self._of_connection = of_connection
        self._fragmenting_hosts = set(map(Hosts._make, packets.index.rows(_FRAGMENTING_HOSTS)))
        self._facts: dict[int, _Facts] = {}
        self._fragments: dict[tuple[Hosts, int], Parts] = {}
        """By hosts and frame."""

    def load(self, frames: Sequence[int]) -> None:
        """Look up the frames that `parts_of` will be asked for."""
        if not frames:
            return
        rows = self._packets.index.rows(_FACTS, {"first": min(frames), "last": max(frames), "frames": list(frames)})
        for frame, protocols, *addresses in rows:
            own, outer, quoted = map(Hosts, addresses[::2], addresses[1::2])
            own_hosts = [hosts for hosts in (own, outer) if hosts in self._fragmenting_hosts and all(hosts)]
            self._facts[frame] = _Facts(protocols, own_hosts, quoted if all(quoted) else None)
        self._frame_bytes.load(frame for frame, facts in self._facts.items() if facts.own_hosts or facts.quoted_hosts)

    def parts_of(self, frame: int) -> Iterator[Parts]:
        facts = self._facts.get(frame)
        if not facts:
            return
        for hosts in facts.own_hosts:
            if (hosts, frame) not in self._fragments and self._fragment_in(frame, hosts):
                self._mask_fragments(hosts, self._siblings(frame, hosts))
            yield self._fragments.get((hosts, frame), Parts())
        if facts.quoted_hosts:
            for packet in self._frame_bytes.ip_packets(frame, facts.quoted_hosts)[-1:]:
                yield self._quote(facts.quoted_hosts, packet, facts.protocols)

    def _quote(self, hosts: Hosts, packet: IpPacket, protocols: str) -> Parts:
        masked, is_unread = self._mask_run(
            hosts, packet.protocol, packet.payload, packet.offset, packet.ends_its_datagram
        )
        # The quoted checksum also covers what the quote left out.
        covers_secret = masked.has_secret or self._original_has_secret(hosts, packet)
        readable_layers = None
        if is_unread:
            below_payload, _, _ = protocols.rpartition(":tcp" if packet.protocol == TCP else ":udp")
            readable_layers = frozenset({"frame", "_ws", "tcp", "udp", *below_payload.split(":")})
        return Parts([masked], covers_secret, readable_layers)

    def _original_has_secret(self, hosts: Hosts, packet: IpPacket) -> bool:
        """Return whether there is one in the datagram of which the packet is only the start."""
        segment = TransportSegment.parse(hosts, packet.protocol, packet.payload)
        if packet.ends_its_datagram or packet.offset or not segment:
            return False
        for redaction, stream in self._half_streams(segment) or []:
            for start in segment.places_in(stream):
                end = max(start + packet.size - segment.header_size, stream.piece_at(start).end)
                if redaction.spans(stream, start, min(end, len(stream))):
                    return True
        return False

    def _fragment_in(self, frame: int, hosts: Hosts) -> IpPacket | None:
        for packet in self._frame_bytes.ip_packets(frame, hosts):
            if packet.is_fragment:
                return packet
        return None

    def _siblings(self, frame: int, hosts: Hosts) -> dict[int, IpPacket]:
        """Return the fragments of this frame's datagram, by frame."""
        neighbours = self._packets.index.values(_NEAR, {"frame": frame, **hosts._asdict()})
        self._frame_bytes.load(neighbours)
        own = self._fragment_in(frame, hosts)
        siblings: dict[int, IpPacket] = {}
        for neighbour in neighbours:
            packet = self._fragment_in(neighbour, hosts)
            if not own or not packet or packet.identification != own.identification:
                continue
            if any(other.offset == packet.offset and other != packet for other in siblings.values()):
                # A later datagram has the same identification.
                if frame in siblings:
                    break
                siblings = {}
            siblings[neighbour] = packet
        return siblings

    def _mask_fragments(self, hosts: Hosts, siblings: dict[int, IpPacket]) -> None:
        masked_by_frame = {}
        for run in _unbroken_runs(siblings):
            packets = list(run.values())
            start = packets[0].offset
            data = b""
            for packet in packets:
                data += packet.payload[len(data) - (packet.offset - start) :]
            masked = self._mask_run(hosts, packets[0].protocol, data, start, packets[-1].ends_its_datagram).data
            for frame in run:
                masked = self._with_carried_payloads(masked, frame)
            if masked.has_secret and start == 0:
                masked = _without_checksum(masked, packets[0].protocol)
            for frame, packet in run.items():
                mask = masked.mask[packet.offset - start :][: len(packet.payload)]
                masked_by_frame[frame] = [MaskedBytes(packet.payload, mask), masked]
        covers_secret = any(run.has_secret for _, run in masked_by_frame.values())
        for frame, parts in masked_by_frame.items():
            self._fragments[hosts, frame] = Parts(parts, covers_secret)

    def _with_carried_payloads(self, masked: MaskedBytes, frame: int) -> MaskedBytes:
        """A tunnel's datagram holds the payload of a connection between other hosts."""
        for connection in self._packets.payloads.carrying(frame):
            for stream, piece in connection.carried_by(frame):
                payload = self._of_connection(connection).masked(stream, piece.start, piece.end)
                start = masked.data.rfind(payload.data)
                if start >= 0:
                    masked = masked.also_hiding(start, payload.mask)
        return masked

    def _mask_run(self, hosts: Hosts, protocol: int, data: bytes, offset: int, is_end: bool) -> _Masked:
        """Mask the bytes at this offset of an IP payload. `is_end` says that none follow them."""
        masked = MaskedBytes.from_spans(data, self._redactor.spans(data))
        if offset and protocol == TCP:  # without its header, it has no place
            return _Masked(MaskedBytes(data, SECRET * len(data)))
        segment = None if offset else TransportSegment.parse(hosts, protocol, data)
        if segment and not segment.payload:
            return _Masked(masked)
        if segment:
            in_connection = self._mask_in_connection(segment)
            if in_connection is not None:
                return _Masked(
                    masked.also_hiding(segment.header_size, in_connection.data.mask), in_connection.is_unread
                )
        if offset:
            masked = masked.also_hiding(0, SECRET * self._remnants.size_at_start(data))
        if not is_end:
            size = self._remnants.size_at_end(data)
            masked = masked.also_hiding(len(data) - size, SECRET * size)
        return _Masked(masked)

    def _mask_in_connection(self, segment: TransportSegment) -> _Masked | None:
        """Return None for traffic in which no secrets are looked for, such as ciphertext and DNS."""
        payload = segment.payload
        streams = self._half_streams(segment)
        if streams is None:
            return None
        masked = MaskedBytes(payload, bytes(len(payload)))
        is_placed = False
        for redaction, stream in streams:
            for start in segment.places_in(stream):
                if stream.starts_with(payload, start):
                    masked = masked.also_hiding(0, redaction.masked(stream, start, start + len(payload)).mask)
                    is_placed = True
        if is_placed:
            return _Masked(masked)
        if segment.may_hold_login:
            return _Masked(MaskedBytes(payload, SECRET * len(payload)), is_unread=True)
        return None

    def _half_streams(self, segment: TransportSegment) -> list[tuple[ConnectionRedaction, HalfStream]] | None:
        """Return what its sender sent in each connection with these ends, or None if those were not recorded."""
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


def _unbroken_runs(fragments: dict[int, IpPacket]) -> list[dict[int, IpPacket]]:
    """Return the fragments in order, parted wherever one is missing."""
    runs: list[dict[int, IpPacket]] = []
    end = -1
    for frame, packet in sorted(fragments.items(), key=lambda item: item[1].offset):
        if packet.offset > end:
            runs.append({})
        runs[-1][frame] = packet
        end = max(end, packet.offset + len(packet.payload))
    return runs


def _without_checksum(masked: MaskedBytes, protocol: int) -> MaskedBytes:
    """tshark shows a first fragment's transport header as mere data."""
    if protocol not in _CHECKSUM_AT or len(masked.data) < _CHECKSUM_AT[protocol] + 2:
        return masked
    return masked.also_hiding(_CHECKSUM_AT[protocol], SECRET * 2)
