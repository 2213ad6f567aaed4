"""Has tshark dissect one frame, after no more of the capture than that frame depends on."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from capsift.packets.index.packet_index import Excerpt, PacketIndex
from capsift.packets.reassembly.excerpts import needs_whole_capture, with_context
from capsift.packets.tshark import fields, programs

from .tree import dumped

_QUICK_ANYWAY = 4000
_SET_UP_ELSEWHERE = re.compile(r":(?:s?rtp|rtcp|t38|quic)(?::|$)")
_MAY_NAME_A_FRAME = re.compile(
    rb'name="([\w.-]*(?:frame|_in|_to|_for|segment|fragment|req|resp?)[\w.-]*)"[^>]* show="\d+"'
)
_EXTRAS = re.compile(rb'name="(?:frame\.comment|\w+\.trailer)"')
_SAME_CONNECTION = "SELECT frame FROM packets WHERE frame <= ? AND transport = 'tcp' AND stream = ?"
_SAME_HOSTS = "SELECT frame FROM packets WHERE frame <= ? AND list_sort([src, dst]) = list_sort([?::TEXT, ?::TEXT])"


class Dissected(NamedTuple):
    """What tshark says of a frame, not yet masked."""

    pdml: bytes
    dump: str
    renumber: dict[str, dict[int, int]]

    @property
    def has_extras(self) -> bool:
        """A comment or a trailer, of which the index knows nothing."""
        return bool(_EXTRAS.search(self.pdml))

    def sources(self) -> list[bytes]:
        return [bytes(data) for _, data in dumped(self.dump)]


def dissect(index: PacketIndex, frame: int) -> Dissected:
    index.check_frame(frame)
    with _leading_up_to(index, frame) as excerpt:
        number = excerpt.local(frame)
        arguments = ["-r", str(excerpt.file), *index.arguments, "-c", str(number), "-Y", f"frame.number == {number}"]
        # PDML lacks the bytes, so two runs are needed. They go side by side.
        with programs.started(index.settings, "tshark", [*arguments, "-x"]) as dump:
            pdml = programs.run(index.settings, "tshark", [*arguments, "-T", "pdml"]).checked().stdout
            bytes_shown = dump.finish().checked().stdout.decode(errors="replace")
    renumber = {} if isinstance(excerpt.frames, range) else _numbers(index, excerpt, frame, pdml)
    return Dissected(pdml, bytes_shown, renumber)


@contextmanager
def _leading_up_to(index: PacketIndex, frame: int) -> Iterator[Excerpt]:
    if frame > _QUICK_ANYWAY and not needs_whole_capture(index):
        query = "SELECT protocols, transport, stream, src, dst, ip_version FROM packets WHERE frame = ?"
        protocols, transport, stream, source, destination, ip_version = index.rows(query, [frame])[0]
        if protocols.startswith("eth:ethertype:arp") or (ip_version and not _SET_UP_ELSEWHERE.search(protocols)):
            if transport == "tcp" and "ftp-data" not in protocols:
                earlier = index.rows(_SAME_CONNECTION, [frame, stream])
            else:
                earlier = index.rows(_SAME_HOSTS, [frame, source, destination])
            # The first frame and the one before give the relative times their values.
            with with_context(index, [1, frame - 1, frame, *(number for (number,) in earlier)]) as excerpt:
                yield excerpt
            return
    yield Excerpt(index.whole(), range(1, index.summary.packets + 1))


def _numbers(index: PacketIndex, excerpt: Excerpt, frame: int, pdml: bytes) -> dict[str, dict[int, int]]:
    frames = dict(enumerate(excerpt.frames, 1))
    candidates = {name.decode() for name in _MAY_NAME_A_FRAME.findall(pdml) if not name.startswith(b"frame.")}
    numbers = {name: frames for name in candidates if fields.field_type(index.settings, name) == "FT_FRAMENUM"}
    transport, stream = index.rows("SELECT transport, stream FROM packets WHERE frame = ?", [frame])[0]
    local = re.findall(rb'name="%b\.stream"[^>]* show="(\d+)"' % str(transport).encode(), pdml)
    return {**numbers, "frame.number": frames, f"{transport}.stream": {int(n): stream for n in local[-1:]}}
