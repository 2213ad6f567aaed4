"""The files that tshark's own exporters put together: SMB, TFTP and DICOM."""

import re
import tempfile
from collections import Counter
from collections.abc import Container, Iterator
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from capsift.packets.index.packet_index import Excerpt, PacketIndex
from capsift.packets.reassembly.connections import Endpoint
from capsift.packets.reassembly.excerpts import with_context
from capsift.packets.tshark import fields, programs

from . import smb
from .transfer import Transfer

_EXPORTERS = {"smb": ("smb", "smb2"), "tftp": ("tftp",), "dicom": ("dicom",)}
_PREFERENCES = ("-otcp.reassemble_out_of_order:TRUE", "-odicom.export_minsize:512")
_TFTP_NAMES = ("tftp.source_file", "tftp.destination_file")
_DICOM_FRAME = re.compile(r"(\d{6,})-\d+-")
_COPY_NUMBER = re.compile(r"\((\d+)\)(?=\.[^.]*$|$)")
"""A second file of one name gets "(1)"."""
_FRAMES = """
SELECT frame FROM packets SEMI JOIN (FROM packets WHERE regexp_matches(protocols, ?)) USING (transport, stream)
"""
_PACKET = """
SELECT time, transport, stream, client, client_port, server, server_port, lost_segments
FROM packets JOIN connections USING (transport, stream) WHERE frame = ?
"""


class _Exported(NamedTuple):
    """An exporter tells nothing but a name. The rest comes from what the same run of tshark prints."""

    file: Path
    name: str
    frame: int | None
    """In the excerpt."""
    complete: bool = True
    size_is_stated: bool = True


def transfers(index: PacketIndex, scratch: Path) -> Iterator[tuple[Transfer, bytes]]:
    """Each exporter has a run of its own, so that one that crashes takes no other's files with it."""
    readers = {"smb": _smb_files, "tftp": _tftp_files, "dicom": _dicom_files}
    for source, layers in _EXPORTERS.items():
        if index.summary.protocols.keys().isdisjoint(layers):
            continue
        frames = [frame for (frame,) in index.rows(_FRAMES, [f":({'|'.join(layers)})(:|$)"])]
        if not frames:
            continue
        with tempfile.TemporaryDirectory(dir=scratch) as folder, with_context(index, frames) as excerpt:
            for exported in readers[source](index, excerpt, Path(folder)):
                if 0 < exported.file.stat().st_size <= index.settings.max_body_bytes:
                    yield _described(index, excerpt, source, exported), exported.file.read_bytes()


def _export(index: PacketIndex, excerpt: Excerpt, source: str, folder: Path, output: list[str]) -> Iterator[bytes]:
    """Run an exporter, and yield the lines that tshark prints meanwhile.

    Wireshark 4.6 crashes while it cleans up after a TFTP export. The files are whole by then, and `-l` has kept the
    output from being lost in a buffer.
    """
    arguments = ["-r", str(excerpt.file), *index.arguments, *fields.accepted(index.settings, _PREFERENCES)]
    arguments += ["-l", f"--export-objects={source},{folder}", *output]
    with programs.started(index.settings, "tshark", arguments) as tshark:
        for line in tshark.stdout:
            yield line.rstrip(b"\r\n")
        finished = tshark.finish()
    if not (finished.crashed and any(folder.iterdir())):
        finished.checked()


def _smb_files(index: PacketIndex, excerpt: Excerpt, folder: Path) -> Iterator[_Exported]:
    output = ["-Y", "smb or smb2", "-T", "pdml", "-J", "frame tcp smb smb2"]
    by_name: dict[str, list[smb.OpenFile]] = {}
    for opened in smb.transferred_files(_export(index, excerpt, "smb", folder, output)):
        by_name.setdefault(opened.name.strip("\\ \0"), []).append(opened)
    names = {file: unquote(file.name).lstrip("\\") for file in sorted(folder.iterdir())}
    originals = {name: _original_name(name, by_name) for name in names.values()}
    copies = Counter(original for original, _ in originals.values())
    for file, name in names.items():
        original, copy_number = originals[name]
        openings = by_name.get(original, [])
        if not openings:
            # Its opening was not captured, so its size is unknown.
            yield _Exported(file, name, None, complete=False)
            continue
        # Each opening gives one copy. If the counts differ, this copy could be any of them.
        if copies[original] == len(openings) and copy_number < len(openings):
            openings = [openings[copy_number]]
        complete = all(each.is_whole(file.stat().st_size) for each in openings)
        yield _Exported(file, name, openings[0].frame, complete, all(each.size for each in openings))


def _original_name(name: str, known: Container[str]) -> tuple[str, int]:
    """The name in the traffic, and which copy of that name this is, counting from 0."""
    numbered = _COPY_NUMBER.search(name)
    if name in known or not numbered:
        return name, 0
    return _COPY_NUMBER.sub("", name), int(numbered[1])


def _tftp_files(index: PacketIndex, excerpt: Excerpt, folder: Path) -> Iterator[_Exported]:
    columns = fields.selected(["frame.number", *fields.supported(index.settings, _TFTP_NAMES)])
    unescape = fields.unescaper(index.settings)
    first_frames: dict[str, int] = {}
    for line in _export(index, excerpt, "tftp", folder, [*fields.AS_FIELDS, *columns]):
        frame, *names = unescape(line).decode(errors="replace").split("\t")
        for name in filter(None, names):
            first_frames.setdefault(_base_name(name), int(frame))
    for file in sorted(folder.iterdir()):
        name = unquote(file.name).lstrip("\\")
        base = _base_name(name)
        yield _Exported(file, name, first_frames.get(base) or first_frames.get(_COPY_NUMBER.sub("", base)))


def _base_name(name: str) -> str:
    return re.split(r"[/\\]", name.strip(" \0"))[-1]


def _dicom_files(index: PacketIndex, excerpt: Excerpt, folder: Path) -> Iterator[_Exported]:
    """The exporter puts the frame in the name."""
    list(_export(index, excerpt, "dicom", folder, ["-q"]))
    for file in sorted(folder.iterdir()):
        numbered = _DICOM_FRAME.match(file.name)
        frame = int(numbered[1]) if numbered else None
        yield _Exported(file, _DICOM_FRAME.sub("", unquote(file.name)), frame)


def _described(index: PacketIndex, excerpt: Excerpt, source: str, exported: _Exported) -> Transfer:
    if exported.frame is None:
        return Transfer(exported.name, source, f"{source.upper()} traffic", complete=exported.complete)
    frame = excerpt.original(exported.frame)
    time, transport, stream, client, client_port, server, server_port, lost = index.rows(_PACKET, [frame])[0]
    origin = f"{transport} stream {stream}, between {Endpoint(client, client_port)} and {Endpoint(server, server_port)}"
    # Without a stated size, a last write that was lost would leave no hole.
    complete = exported.complete and (exported.size_is_stated or not lost)
    return Transfer(exported.name, source, origin, [frame], time, complete)
