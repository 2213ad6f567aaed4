"""Gives the bytes of frames, and the IP packets in them."""

from collections.abc import Iterable
from functools import cached_property

from capsift.packets.index.packet_index import PacketIndex
from capsift.packets.tshark import programs

from .dissection import parse_hex_dump
from .ip_packets import Hosts, IpPacket, packets_between

# An ICMP error quotes the start of the packet that caused it.
_QUOTES_AND_FRAGMENTS = "icmp || icmpv6 || ip.flags.mf == 1 || ip.frag_offset > 0 || ipv6.fraghdr"
# Each dump then follows a line that holds only the frame's number.
_NUMBERED_DUMPS = ("-P", "-x", "-o", 'gui.column.format:"number","%m"')


class FrameBytes:
    def __init__(self, index: PacketIndex) -> None:
        self._index = index
        self._captured: dict[int, bytes] = {}

    def load(self, frames: Iterable[int]) -> None:
        """Read several frames at once, which is far quicker than one by one."""
        wanted = set(frames) - self._captured.keys()
        if wanted:
            self._captured.update(self._index.frame_bytes(wanted))

    def captured(self, frame: int, along_with: Iterable[int] = ()) -> bytes:
        """Return the frame's captured bytes. If they have to be read, the frames in `along_with` are read too."""
        if frame not in self._captured:
            self.load([frame, *along_with])
        return self._captured.get(frame, b"")

    def ip_packets(self, frame: int, hosts: Hosts) -> list[IpPacket]:
        """Return the frame's IP packets between these hosts.

        If its raw bytes have none, and it has ICMP or a fragment, they are sought in what tshark derived from it.
        """
        packets = packets_between(hosts, self.captured(frame))
        if packets:
            return packets
        for data in self._derived.get(frame, []):
            packets += packets_between(hosts, data)
        return packets

    @cached_property
    def _derived(self) -> dict[int, list[bytes]]:
        """By frame, the bytes that tshark decrypted or reassembled, for every frame with ICMP or an IP fragment."""
        index = self._index
        arguments = ["-r", str(index.whole()), *index.arguments, "-Y", _QUOTES_AND_FRAGMENTS, *_NUMBERED_DUMPS]
        derived = {}
        for frame, lines in _dumps_by_frame(programs.lines(index.settings, arguments)).items():
            derived_sources = parse_hex_dump("\n".join(lines))[1:]  # the first is the frame itself
            derived[frame] = [bytes(source.data) for source in derived_sources]
        return derived


def _dumps_by_frame(output: Iterable[bytes]) -> dict[int, list[str]]:
    """Split tshark's output at the lines that hold only a frame's number."""
    dumps: dict[int, list[str]] = {}
    current_dump: list[str] = []
    for line in output:
        if line.strip().isdigit():
            current_dump = []
            dumps[int(line)] = current_dump
        else:
            current_dump.append(line.decode(errors="replace"))
    return dumps
