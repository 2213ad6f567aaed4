"""Finds and masks a frame's partial datagrams: IP fragments, and the packets that ICMP errors quote.

Such bytes may start or end within a secret. So fragments are reassembled before they are masked.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from capsift.packets.capture import PacketCapture
from capsift.packets.index.query_steps import with_tables

from .frame_loader import FrameBytes
from .ip_fragments import joined_payload, split_into_datagrams, unbroken_runs
from .ip_packets import ICMP, ICMPV6, TCP, UDP, Hosts, IpPacket
from .ip_payload_redaction import IpPayloadRedaction
from .masked_bytes import SECRET, MaskedBytes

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


class DatagramRedaction:
    def __init__(self, packets: PacketCapture, frame_bytes: FrameBytes, payloads: IpPayloadRedaction) -> None:
        self._packets = packets
        self._frame_bytes = frame_bytes
        self._payloads = payloads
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
        masked, is_hidden_whole = self._payloads.mask(
            hosts, packet.protocol, packet.payload, packet.offset, packet.ends_its_datagram
        )
        # The quoted checksum also covers what the quote left out.
        covers_secret = masked.has_secret or self._payloads.original_has_secret(hosts, packet)
        readable_layers = None
        if is_hidden_whole:
            below_payload, _, _ = protocols.rpartition(":tcp" if packet.protocol == TCP else ":udp")
            readable_layers = frozenset({"frame", "_ws", "tcp", "udp", *below_payload.split(":")})
        return PartialDatagram([masked], covers_secret, readable_layers)

    def _fragment_in(self, frame: int, hosts: Hosts) -> IpPacket | None:
        for packet in self._frame_bytes.ip_packets(frame, hosts):
            if packet.is_fragment:
                return packet
        return None

    def _fragments_of_datagram(self, frame: int, hosts: Hosts, identification: int) -> dict[int, IpPacket]:
        """Return the fragments of this frame's datagram, by frame."""
        for datagram in split_into_datagrams(self._fragments_near(frame, hosts, identification)):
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
        runs = unbroken_runs(fragments)
        masked_runs = [self._mask_joined(hosts, run) for run in runs]
        covers_secret = any(masked_run.has_secret for masked_run in masked_runs)
        for run, masked_run in zip(runs, masked_runs, strict=True):
            for frame, masked_fragment in _divided_among_fragments(masked_run, run):
                self._fragments[hosts, frame] = PartialDatagram([masked_fragment, masked_run], covers_secret)

    def _mask_joined(self, hosts: Hosts, run: dict[int, IpPacket]) -> MaskedBytes:
        """Join the payloads of consecutive fragments, and mask them."""
        packets = list(run.values())
        first, last = packets[0], packets[-1]
        data = joined_payload(packets)
        masked, _ = self._payloads.mask(hosts, first.protocol, data, first.offset, last.ends_its_datagram)
        for frame in run:
            masked = self._payloads.with_carried_payloads(masked, frame)
        if masked.has_secret and first.offset == 0:
            masked = _without_checksum(masked, first.protocol)
        return masked


def _known_hosts(source: str | None, destination: str | None) -> Hosts | None:
    return Hosts(source, destination) if source and destination else None


def _divided_among_fragments(masked_run: MaskedBytes, run: dict[int, IpPacket]) -> Iterator[tuple[int, MaskedBytes]]:
    """Yield each frame of a run of fragments, with its payload under its share of the run's mask."""
    run_offset = min(packet.offset for packet in run.values())
    for frame, packet in run.items():
        start = packet.offset - run_offset
        yield frame, MaskedBytes(packet.payload, masked_run.mask[start : start + len(packet.payload)])


def _without_checksum(masked: MaskedBytes, protocol: int) -> MaskedBytes:
    """Hide the transport checksum in a first fragment. tshark shows it as plain data, so it has no field to hide."""
    if protocol not in _CHECKSUM_OFFSETS or len(masked.data) < _CHECKSUM_OFFSETS[protocol] + _CHECKSUM_SIZE:
        return masked
    return masked.also_hiding(_CHECKSUM_OFFSETS[protocol], SECRET * _CHECKSUM_SIZE)
