"""The files that tshark's own exporters put together: SMB, TFTP and DICOM."""

import re
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from .. import fields, programs
from ..index import PacketIndex
from ..streams.connections import Endpoint
from ..streams.reading import with_context
from .transfer import Transfer

_EXPORTERS = {"smb": ("smb", "smb2"), "tftp": ("tftp",), "dicom": ("dicom",)}
_PREFERENCES = ("-otcp.reassemble_out_of_order:TRUE", "-odicom.export_minsize:512")
_NAMES = ("smb2.filename", "smb.file", "tftp.source_file", "tftp.destination_file")
_DICOM_FRAME = re.compile(r"(\d{6,})-\d+-")
_SIZES = ("smb2.eof", "smb.end_of_file")
_FRAMES = """
SELECT frame FROM packets SEMI JOIN (FROM packets WHERE regexp_matches(protocols, ?)) USING (transport, stream)
"""
_PACKET = """
SELECT time, transport, stream, client, client_port, server, server_port, lost_segments
FROM packets JOIN connections USING (transport, stream) WHERE frame = ?
"""


class _Mention(NamedTuple):
    frame: int
    size: int


def transfers(index: PacketIndex, scratch: Path) -> Iterator[tuple[Transfer, bytes]]:
    present = [name for name, layers in _EXPORTERS.items() if any(each in index.summary.protocols for each in layers)]
    if not present:
        return
    pattern = f":({'|'.join(layer for name in present for layer in _EXPORTERS[name])})(:|$)"
    frames = [frame for (frame,) in index.rows(_FRAMES, [pattern])]
    if not frames:
        return
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        mentions = _export(index, frames, {name: Path(folder, name) for name in present})
        for source in present:
            for file in sorted(Path(folder, source).glob("*")):
                if 0 < file.stat().st_size <= index.settings.max_body_bytes:
                    yield _described(index, source, file, mentions), file.read_bytes()


def _export(index: PacketIndex, frames: list[int], folders: dict[str, Path]) -> dict[str, _Mention]:
    """The exporters tell nothing but a name, so the same run notes where each name occurs, and with what size."""
    names, sizes = (fields.supported(index.settings, group) for group in (_NAMES, _SIZES))
    arguments = [f"--export-objects={source},{folder}" for source, folder in folders.items()]
    arguments += [*fields.accepted(index.settings, _PREFERENCES), *fields.AS_FIELDS]
    mentions: dict[str, _Mention] = {}
    with with_context(index, frames) as excerpt:
        columns = fields.selected(["frame.number", *names, *sizes])
        for line in programs.lines(index.settings, ["-r", excerpt.file, *index.arguments, *arguments, *columns]):
            frame, *cells = line.decode(errors="replace").split("\t")
            named = [_key(name) for cell in cells[: len(names)] for name in cell.split(fields.JOINT) if name]
            size = max((int(cell) for cell in cells[len(names) :] if cell.isdecimal()), default=0)
            for name in named:
                first = mentions.get(name) or _Mention(excerpt.original(int(frame)), 0)
                mentions[name] = _Mention(first.frame, size if size and len(set(named)) == 1 else first.size)
    for file in folders["dicom"].glob("*") if "dicom" in folders else ():
        if named_by := _DICOM_FRAME.match(file.name):
            mentions[file.name] = _Mention(excerpt.original(int(named_by[1])), 0)
    return mentions


def _key(name: str) -> str:
    return re.split(r"[/\\]", name.strip(" \0"))[-1]


def _described(index: PacketIndex, source: str, file: Path, mentions: dict[str, _Mention]) -> Transfer:
    name = unquote(file.name).lstrip("\\")
    # A second file of one name gets "(1)".
    spellings = (name, re.sub(r"\(\d+\)(?=\.[^.]*$|$)", "", name))
    mention = next((mentions[key] for key in map(_key, spellings) if key in mentions), None)
    name = _DICOM_FRAME.sub("", name) if source == "dicom" else name
    if not mention:
        return Transfer(name, source, f"{source.upper()} traffic")
    time, transport, stream, client, client_port, server, server_port, lost = index.rows(_PACKET, [mention.frame])[0]
    origin = f"{transport} stream {stream}, between {Endpoint(client, client_port)} and {Endpoint(server, server_port)}"
    # SMB's exporter fills what it did not see with zeros, and says nothing.
    complete = source != "smb" or (not lost and file.stat().st_size >= mention.size)
    return Transfer(name, source, origin, [mention.frame], time, complete)
