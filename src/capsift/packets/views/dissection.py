"""Has tshark dissect one frame, after reading no more of the capture than that frame depends on."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from capsift.packets.index.packet_index import Excerpt, PacketIndex
from capsift.packets.reassembly.capture_excerpts import needs_whole_capture, whole_capture, with_context
from capsift.packets.tshark import field_catalogue, programs

_MAX_FRAMES_TO_READ_FROM_START = 4000
"""Up to this frame, reading from the start is as quick as cutting an excerpt."""
# Protocols whose dissection depends on signalling between other hosts, or on an earlier address.
_SET_UP_ELSEWHERE = re.compile(r":(?:s?rtp|rtcp|t38|quic)(?::|$)")
# A numeric field of PDML whose name suggests that it refers to another frame, such as `http.request_in`.
_MAY_NAME_A_FRAME = re.compile(
    rb'name="([\w.-]*(?:frame|_in|_to|_for|segment|fragment|req|resp?)[\w.-]*)"[^>]* show="\d+"'
)
_SAME_CONNECTION = "SELECT frame FROM packets WHERE frame <= ? AND transport = 'tcp' AND stream = ?"
_SAME_HOSTS = "SELECT frame FROM packets WHERE frame <= ? AND list_sort([src, dst]) = list_sort([?::TEXT, ?::TEXT])"
_DUMP_HEADING = re.compile(r"(.+) \(\d+ bytes?\):")
_DUMP_LINE = re.compile(r"[0-9a-f]{4,8}  ((?:[0-9a-f]{2} ){1,16})")

Renumbering = dict[str, dict[int, int]]
"""By field name: the capture's frame or stream number for each number that tshark gave in an excerpt."""


class ByteSource(NamedTuple):
    """The frame's bytes, or bytes that tshark made from it by decrypting, reassembling or unpacking."""

    name: str
    data: bytearray


class Dissection(NamedTuple):
    """What tshark says of a frame, not yet masked."""

    pdml: bytes
    sources: list[ByteSource]
    renumbering: Renumbering
    """Empty if tshark read the capture itself."""


def dissect(index: PacketIndex, frame: int) -> Dissection:
    """Return tshark's full dissection of a frame. Raises NotFound if the capture has no such frame."""
    index.check_frame(frame)
    with _excerpt_for(index, frame) as excerpt:
        number = excerpt.local(frame)  # tshark numbers the excerpt's frames from 1
        arguments = ["-r", str(excerpt.file), *index.arguments, "-c", str(number), "-Y", f"frame.number == {number}"]
        is_whole_capture = isinstance(excerpt.frames, range)  # as `whole_capture` gives them
        if is_whole_capture:
            pdml, sources = _pdml_and_bytes(index, arguments)
            return Dissection(pdml, sources, renumbering={})
        # `_renumbering` needs the fields' types, so another thread loads them while tshark dissects.
        with field_catalogue.loading_field_types(index.settings):
            pdml, sources = _pdml_and_bytes(index, arguments)
    return Dissection(pdml, sources, _renumbering(index, excerpt, frame, pdml))


def _pdml_and_bytes(index: PacketIndex, arguments: list[str]) -> tuple[bytes, list[ByteSource]]:
    """PDML, tshark's XML output, lacks the raw bytes. A second tshark prints those at the same time."""
    with programs.started(index.settings, "tshark", [*arguments, "-x"]) as dumping:
        pdml = programs.run(index.settings, "tshark", [*arguments, "-T", "pdml"]).checked().stdout
        hex_dump = dumping.finish().checked().stdout.decode(errors="replace")
    return pdml, parse_hex_dump(hex_dump)


@contextmanager
def _excerpt_for(index: PacketIndex, frame: int) -> Iterator[Excerpt]:
    related = _related_frames(index, frame)
    if related is None:
        yield whole_capture(index)
        return
    # tshark measures a frame's relative times from the capture's first frame and from the previous frame.
    with with_context(index, [1, frame - 1, frame, *related]) as excerpt:
        yield excerpt


def _related_frames(index: PacketIndex, frame: int) -> list[int] | None:
    """Return the earlier frames that tshark needs to dissect this one, or None if it should read from the start."""
    if frame <= _MAX_FRAMES_TO_READ_FROM_START or needs_whole_capture(index):
        return None
    query = "SELECT protocols, transport, stream, src, dst, ip_version FROM packets WHERE frame = ?"
    protocols, transport, stream, source, destination, ip_version = index.rows(query, [frame])[0]
    if not _depends_only_on_its_hosts(protocols, is_ip=bool(ip_version)):
        return None
    needs_control_connection = "ftp-data" in protocols  # only by that does tshark recognise FTP's data
    if transport == "tcp" and not needs_control_connection:
        return index.values(_SAME_CONNECTION, [frame, stream])
    return index.values(_SAME_HOSTS, [frame, source, destination])


def _depends_only_on_its_hosts(protocols: str, is_ip: bool) -> bool:
    if protocols.startswith("eth:ethertype:arp"):
        return True
    return is_ip and not _SET_UP_ELSEWHERE.search(protocols)


def _renumbering(index: PacketIndex, excerpt: Excerpt, frame: int, pdml: bytes) -> Renumbering:
    """Return how to turn the frame and stream numbers in the excerpt's PDML back into the capture's."""
    return _frame_renumbering(index, excerpt, pdml) | _stream_renumbering(index, frame, pdml)


def _frame_renumbering(index: PacketIndex, excerpt: Excerpt, pdml: bytes) -> Renumbering:
    """Return the renumbering of the frame's own number, and of each field that refers to another frame."""
    frames = dict(enumerate(excerpt.frames, 1))
    renumbering = {"frame.number": frames}
    for name in {match.decode() for match in _MAY_NAME_A_FRAME.findall(pdml)}:
        if not name.startswith("frame.") and field_catalogue.field_type(index.settings, name) == "FT_FRAMENUM":
            renumbering[name] = frames
    return renumbering


def _stream_renumbering(index: PacketIndex, frame: int, pdml: bytes) -> Renumbering:
    """Return the renumbering of `tcp.stream` or `udp.stream`.

    A tunnelled frame has several streams, and the index knows only the innermost.
    """
    transport, stream = index.rows("SELECT transport, stream FROM packets WHERE frame = ?", [frame])[0]
    stream_field = f"{transport}.stream"
    streams_in_excerpt = re.findall(rb'name="%b"[^>]* show="(\d+)"' % re.escape(stream_field).encode(), pdml)
    if not streams_in_excerpt:
        return {}
    innermost = int(streams_in_excerpt[-1])
    return {stream_field: {innermost: stream}}


def parse_hex_dump(hex_dump: str) -> list[ByteSource]:
    """Return the byte sources in the output of `tshark -x` for one frame.

    Each has a heading such as `Decrypted TLS (3 bytes):`, and then lines such as `0000  47 45 54    GET`.
    """
    sources: list[ByteSource] = []
    for line in hex_dump.splitlines():
        digits = _DUMP_LINE.match(line)
        if digits:
            if not sources:  # tshark prints no heading if the frame is the only source
                sources.append(ByteSource("Frame", bytearray()))
            sources[-1].data.extend(bytes.fromhex(digits[1]))
            continue
        heading = _DUMP_HEADING.fullmatch(line)
        if heading:
            sources.append(ByteSource(heading[1], bytearray()))
    return sources
