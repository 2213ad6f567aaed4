"""Masks partial datagrams: IP fragments, and the packets that ICMP errors quote.

Such bytes may start or end within a secret. So fragments are reassembled first, and a TCP or UDP payload is masked as
the same bytes are in its connection. A payload that may hold a login but is not found there is hidden whole.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from capsift.framing.half_stream import HalfStream, Range
from capsift.packets.capture import PacketCapture
from capsift.packets.index.query_steps import with_tables
from capsift.packets.reassembly.connections import WIRE, Connection
from capsift.redaction.redactor import Redactor
from capsift.redaction.truncated_secrets import Remnants

from .connection_redaction import ConnectionRedaction
from .frame_loader import FrameBytes
from .ip_packets import ICMP, ICMPV6, TCP, UDP, Hosts, IpPacket
from .masked_bytes import SECRET, MaskedBytes
from .segment_parser import TransportSegment

_NEIGHBOURS = 256
"""How many of the hosts' packets before and after a fragment are searched for the datagram's other fragments."""
_CHECKSUM_OFFSETS = {ICMP: 2, TCP: 16, UDP: 6, ICMPV6: 2}
_CHECKSUM_SIZE = 2

# The pairs of hosts that may have sent fragments: those with an IP packet that shows no transport layer. tshark shows
# a transport layer only in the fragment that completes a datagram. If the datagram is a tunnel's, that last fragment
# has the inner addresses in `src` and `dst`, and the fragmenting hosts in `outer_src` and `outer_dst`.
# Frames whose IP header is damaged or cut are left out. They have MAC addresses in `src` and `dst`.
_FRAGMENTING_HOSTS = """
SELECT DISTINCT src, dst FROM packets
WHERE ip_version NOT NULL AND transport IS NULL AND src IS DISTINCT FROM src_mac AND dst IS DISTINCT FROM dst_mac
"""
_HOSTS_OF_FRAMES = """
SELECT frame, protocols, src, dst, outer_src, outer_dst, quoted_src, quoted_dst FROM packets
WHERE ip_version NOT NULL AND frame BETWEEN $first AND $last AND list_contains($frames, frame)
"""
# The hosts' packets around `$frame`, which is among them.
_SAME_HOSTS = "SELECT frame FROM packets WHERE ($source, $destination) IN ((src, dst), (outer_src, outer_dst))"
_NEIGHBOURING_FRAMES = with_tables(
    earlier=f"{_SAME_HOSTS} AND frame <= $frame ORDER BY frame DESC LIMIT {_NEIGHBOURS}",
    later=f"{_SAME_HOSTS} AND frame > $frame ORDER BY frame LIMIT {_NEIGHBOURS}",
    select="FROM earlier UNION ALL FROM later ORDER BY frame",
)
# The streams between two endpoints, whichever is the client.
_STREAMS = """
SELECT stream FROM connections WHERE transport = ?
    AND list_sort([(client, client_port), (server, server_port)]) = list_sort([(?::TEXT, ?::INT), (?::TEXT, ?::INT)])
"""


class PartialDatagram(NamedTuple):
    """A fragment or a quoted packet in one frame, with its masked bytes."""

    masked: Sequence[MaskedBytes] = ()
    """Its own payload. For a fragment, also that payload joined with the adjacent fragments'."""
    covers_secret: bool = False
    """Whether the whole datagram has a secret, though perhaps in another fragment."""
    readable_layers: frozenset[str] | None = None
    """If a quoted payload is hidden whole, the protocols below it, which may still be shown."""


class _AddressRow(NamedTuple):
    """A row of `_HOSTS_OF_FRAMES`."""

    frame: int
    protocols: str
    src: str | None
    dst: str | None
    outer_src: str | None
    outer_dst: str | None
    quoted_src: str | None
    quoted_dst: str | None


class _FrameHosts(NamedTuple):
    protocols: str
    fragmenting_hosts: list[Hosts]
    """Those of the frame's inner and outer pairs of hosts that may have sent fragments. It is usually empty."""
    quoted_hosts: Hosts | None


class _Masked(NamedTuple):
    masked: MaskedBytes
    is_hidden_whole: bool = False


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
        self._frame_hosts: dict[int, _FrameHosts] = {}
        self._fragments: dict[tuple[Hosts, int], PartialDatagram] = {}
        """By hosts and frame."""

    def load(self, frames: Sequence[int]) -> None:
        """Look up the frames that will be passed to `partial_datagrams`."""
        if not frames:
            return
        parameters = {"first": min(frames), "last": max(frames), "frames": list(frames)}
        for row in map(_AddressRow._make, self._packets.index.rows(_HOSTS_OF_FRAMES, parameters)):
            self._frame_hosts[row.frame] = self._hosts_in(row)
        wanted = [frame for frame, hosts in self._frame_hosts.items() if hosts.fragmenting_hosts or hosts.quoted_hosts]
        self._frame_bytes.load(wanted)

    def _hosts_in(self, row: _AddressRow) -> _FrameHosts:
        inner_and_outer = (_known_hosts(row.src, row.dst), _known_hosts(row.outer_src, row.outer_dst))
        fragmenting_hosts = [hosts for hosts in inner_and_outer if hosts and hosts in self._fragmenting_hosts]
        return _FrameHosts(row.protocols, fragmenting_hosts, _known_hosts(row.quoted_src, row.quoted_dst))

    def partial_datagrams(self, frame: int) -> Iterator[PartialDatagram]:
        """Yield the frame's fragments, then the packet that it quotes. The frame must have been given to `load`."""
        frame_hosts = self._frame_hosts.get(frame)
        if not frame_hosts:
            return
        for hosts in frame_hosts.fragmenting_hosts:
            yield self._masked_fragment(frame, hosts)
        if frame_hosts.quoted_hosts:
            packets = self._frame_bytes.ip_packets(frame, frame_hosts.quoted_hosts)
            if packets:
                innermost = packets[-1]
                yield self._mask_quote(frame_hosts.quoted_hosts, innermost, frame_hosts.protocols)

    def _masked_fragment(self, frame: int, hosts: Hosts) -> PartialDatagram:
        """Return the frame's fragment between these hosts. The result is empty if it has none."""
        if (hosts, frame) not in self._fragments:
            fragment = self._fragment_in(frame, hosts)
            if fragment:
                self._mask_fragments(hosts, self._fragments_of_datagram(frame, hosts, fragment.identification))
        return self._fragments.get((hosts, frame), PartialDatagram())

    def _mask_quote(self, hosts: Hosts, packet: IpPacket, protocols: str) -> PartialDatagram:
        masked, is_hidden_whole = self._mask_ip_payload(
            hosts, packet.protocol, packet.payload, packet.offset, packet.ends_its_datagram
        )
        # The quoted checksum also covers what the quote left out.
        covers_secret = masked.has_secret or self._original_has_secret(hosts, packet)
        readable_layers = None
        if is_hidden_whole:
            below_payload, _, _ = protocols.rpartition(":tcp" if packet.protocol == TCP else ":udp")
            readable_layers = frozenset({"frame", "_ws", "tcp", "udp", *below_payload.split(":")})
        return PartialDatagram([masked], covers_secret, readable_layers)

    def _original_has_secret(self, hosts: Hosts, packet: IpPacket) -> bool:
        """Return whether the original datagram, of which only the start is quoted, holds a secret."""
        segment = TransportSegment.parse(hosts, packet.protocol, packet.payload)
        if packet.ends_its_datagram or packet.offset or not segment:
            return False
        for redaction, stream in self._half_streams(segment) or []:
            for start, end in _original_ranges(segment, packet, stream):
                if redaction.spans(stream, start, end):
                    return True
        return False

    def _fragment_in(self, frame: int, hosts: Hosts) -> IpPacket | None:
        for packet in self._frame_bytes.ip_packets(frame, hosts):
            if packet.is_fragment:
                return packet
        return None

    def _fragments_of_datagram(self, frame: int, hosts: Hosts, identification: int) -> dict[int, IpPacket]:
        """Return the fragments of this frame's datagram, by frame."""
        for datagram in _split_into_datagrams(self._fragments_near(frame, hosts, identification)):
            if frame in datagram:
                return datagram
        return {}

    def _fragments_near(self, frame: int, hosts: Hosts, identification: int) -> Iterator[tuple[int, IpPacket]]:
        """Yield the hosts' fragments with this identification around the frame, each with its own frame."""
        neighbours = self._packets.index.values(_NEIGHBOURING_FRAMES, {"frame": frame, **hosts._asdict()})
        self._frame_bytes.load(neighbours)
        for neighbour in neighbours:
            packet = self._fragment_in(neighbour, hosts)
            if packet and packet.identification == identification:
                yield neighbour, packet

    def _mask_fragments(self, hosts: Hosts, fragments: dict[int, IpPacket]) -> None:
        """Mask the fragments of one datagram together, and store the result for each of their frames."""
        runs = _unbroken_runs(fragments)
        masked_runs = [self._mask_joined(hosts, run) for run in runs]
        covers_secret = any(masked_run.has_secret for masked_run in masked_runs)
        for run, masked_run in zip(runs, masked_runs, strict=True):
            for frame, masked_fragment in _divided_among_fragments(masked_run, run):
                self._fragments[hosts, frame] = PartialDatagram([masked_fragment, masked_run], covers_secret)

    def _mask_joined(self, hosts: Hosts, run: dict[int, IpPacket]) -> MaskedBytes:
        """Join the payloads of consecutive fragments, and mask them."""
        packets = list(run.values())
        first = packets[0]
        data = b""
        for packet in packets:
            overlap = len(data) - (packet.offset - first.offset)
            data += packet.payload[overlap:]
        is_end = packets[-1].ends_its_datagram
        masked, _ = self._mask_ip_payload(hosts, first.protocol, data, first.offset, is_end)
        for frame in run:
            masked = self._with_carried_payloads(masked, frame)
        if masked.has_secret and first.offset == 0:
            masked = _without_checksum(masked, first.protocol)
        return masked

    def _with_carried_payloads(self, masked: MaskedBytes, frame: int) -> MaskedBytes:
        """Also hide the secrets of any connection that the frame carries, as when the datagram is a tunnel's."""
        for connection in self._packets.payloads.carrying(frame):
            for stream, piece in connection.carried_by(frame):
                payload = self._of_connection(connection).masked(stream, piece.start, piece.end)
                start = masked.data.rfind(payload.data)
                if start >= 0:
                    masked = masked.also_hiding(start, payload.mask)
        return masked

    def _mask_ip_payload(self, hosts: Hosts, protocol: int, data: bytes, offset: int, is_end: bool) -> _Masked:
        """Mask `data`, which lies at this offset of an IP payload. `is_end` says that the payload ends with it."""
        is_start = offset == 0
        if protocol == TCP and not is_start:  # without the TCP header, its place in the connection is unknown
            return _Masked(MaskedBytes(data, SECRET * len(data)))
        searched = MaskedBytes.from_spans(data, self._redactor.spans(data))
        segment = TransportSegment.parse(hosts, protocol, data) if is_start else None
        if segment:
            return self._mask_segment(segment, searched, is_end)
        return _Masked(self._hiding_cut_secrets(searched, is_start, is_end))

    def _mask_segment(self, segment: TransportSegment, searched: MaskedBytes, is_end: bool) -> _Masked:
        """Mask a segment's payload as it is masked in its connection. If it is not found there, hide a possible login.

        `searched` is the segment, header included, with the secrets that a search finds already hidden.
        """
        if not segment.payload:
            return _Masked(searched)
        streams = self._half_streams(segment)
        if streams is None:  # the index keeps no bytes of this connection, as for ciphertext
            return _Masked(self._hiding_cut_secrets(searched, is_start=True, is_end=is_end))
        mask = _mask_in_streams(segment, streams)
        if mask is not None:
            return _Masked(searched.also_hiding(segment.header_size, mask))
        # The capture lacks these bytes, or their whole connection.
        if segment.may_hold_login:
            whole_payload = SECRET * len(segment.payload)
            return _Masked(searched.also_hiding(segment.header_size, whole_payload), is_hidden_whole=True)
        return _Masked(self._hiding_cut_secrets(searched, is_start=True, is_end=is_end))

    def _hiding_cut_secrets(self, masked: MaskedBytes, is_start: bool, is_end: bool) -> MaskedBytes:
        """Also hide the part of a secret at each edge of the data where the datagram goes on."""
        data = masked.data
        if not is_start:
            masked = masked.also_hiding(0, SECRET * self._remnants.size_at_start(data))
        if not is_end:
            size = self._remnants.size_at_end(data)
            masked = masked.also_hiding(len(data) - size, SECRET * size)
        return masked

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


def _known_hosts(source: str | None, destination: str | None) -> Hosts | None:
    return Hosts(source, destination) if source and destination else None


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


def _split_into_datagrams(fragments: Iterable[tuple[int, IpPacket]]) -> Iterator[dict[int, IpPacket]]:
    """Divide fragments that share an identification among their datagrams. Yield each datagram's fragments by frame.

    Identifications are reused. Other bytes at an offset that is already filled begin another datagram.
    """
    datagram: dict[int, IpPacket] = {}
    for frame, packet in fragments:
        if any(other.offset == packet.offset and other != packet for other in datagram.values()):
            yield datagram
            datagram = {}
        datagram[frame] = packet
    yield datagram


def _divided_among_fragments(masked_run: MaskedBytes, run: dict[int, IpPacket]) -> Iterator[tuple[int, MaskedBytes]]:
    """Yield each frame of a run of fragments, with its payload under its share of the run's mask."""
    run_offset = min(packet.offset for packet in run.values())
    for frame, packet in run.items():
        start = packet.offset - run_offset
        yield frame, MaskedBytes(packet.payload, masked_run.mask[start : start + len(packet.payload)])


def _unbroken_runs(fragments: dict[int, IpPacket]) -> list[dict[int, IpPacket]]:
    """Return the fragments in order of offset, split into runs wherever one is missing."""
    runs: list[dict[int, IpPacket]] = []
    end = 0
    for frame, packet in sorted(fragments.items(), key=lambda item: item[1].offset):
        if not runs or packet.offset > end:
            runs.append({})
        runs[-1][frame] = packet
        end = max(end, packet.offset + len(packet.payload))
    return runs


def _without_checksum(masked: MaskedBytes, protocol: int) -> MaskedBytes:
    """Hide the transport checksum in a first fragment. tshark shows it as plain data, so it has no field to hide."""
    if protocol not in _CHECKSUM_OFFSETS or len(masked.data) < _CHECKSUM_OFFSETS[protocol] + _CHECKSUM_SIZE:
        return masked
    return masked.also_hiding(_CHECKSUM_OFFSETS[protocol], SECRET * _CHECKSUM_SIZE)
