"""Rows of fields for chosen frames. tshark's output is kept, so a further page does not run it again."""

import re
from array import array
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from capsift import progress
from capsift.cache import fingerprint
from capsift.content.text import looks_like_text
from capsift.errors import CapsiftError
from capsift.packets.capture import PacketCapture
from capsift.packets.index.records import Records
from capsift.packets.tshark import fields
from capsift.packets.tshark.secret_fields import is_secret_field
from capsift.redaction.marks import OwnText
from capsift.settings import Settings

from .frame_redaction import FrameRedaction, FrameRedactions

SUMMARY = {
    "time": "frame.time_relative",
    "source": "_ws.col.Source",
    "destination": "_ws.col.Destination",
    "protocol": "_ws.col.Protocol",
    "length": "frame.len",
    "info": "_ws.col.Info",
}
_FIRST_STRETCH = 4096
_MOST_NAMED_FRAMES = 1000
_LONGEST_CELL = 2000
_INTEGER_TYPE = re.compile(r"FT_(?:U?INT\d+|FRAMENUM)")
_HEX = re.compile(r"(?:[0-9a-f]{2})++")
_WITHOUT_SEPARATORS = str.maketrans("", "", ":.- ")
# The first two spare the summary a look at the catalogue. The last is printed in seconds whatever type it is given.
_FIXED_TYPES = {
    "frame.time_relative": "FT_RELATIVE_TIME",
    "frame.len": "FT_UINT32",
    "frame.time_epoch": "FT_RELATIVE_TIME",
}
_TEXT_AS_BYTES = frozenset({"http.file_data"})
"""Text in Wireshark 4.0, and bytes in later versions."""
_LINE_ESCAPES = str.maketrans({"\t": "\\t", "\r": "\\r", "\n": "\\n"})
# Wireshark 4.2 gave the columns new names. Older versions take those too, and print nothing.
_NEWER_COLUMNS = {"source": "def_src", "destination": "def_dst", "protocol": "protocol", "info": "info"}


class Query(NamedTuple):
    display_filter: str
    names: Sequence[str]
    pattern: Any
    """A compiled pattern over bytes, or None."""


class Listing:
    def __init__(self, content: PacketCapture, query: Query, through: int | None = None) -> None:
        """`through` is the last frame that will be asked for. It spares reading the rest."""
        self._content, self._query, settings = content, query, content.index.settings
        own = set(SUMMARY.values())
        fields.check_fields(settings, [name for name in query.names if name not in own])
        self._types = [_type_of(settings, name) for name in query.names]
        self._printed = list(dict.fromkeys(["frame.number", *(s for name in query.names for s in _spellings(name))]))
        self._last = content.index.summary.packets
        if through is not None:
            self._last = min(self._last, _stretch(through))
        asked = query.display_filter, self._printed, query.pattern and query.pattern.pattern, self._last
        self._folder = content.part(f"listing-{fingerprint(asked)}", self._build)
        self.frames = array("Q", (self._folder / "frames").read_bytes())

    def _build(self, draft: Path) -> None:
        index, (display_filter, _, pattern) = self._content.index, self._query
        holders = _holders(self._content, pattern) if pattern else None
        conditions = [f"({display_filter})"] if display_filter else []
        if holders is not None and len(holders) <= _MOST_NAMED_FRAMES:
            conditions.append(f"frame.number in {{{','.join(map(str, holders or [0]))}}}")
        last = min(self._last, max(holders, default=1)) if holders is not None else self._last
        arguments = ["-r", str(index.whole()), *index.arguments, "-c", str(max(last, 1)), *fields.AS_FIELDS]
        arguments += fields.selected(_known(self._content, self._printed))
        arguments += ["-Y", " and ".join(conditions) if pattern else display_filter] if conditions else []
        frames, offsets = array("Q"), array("Q", [0])
        with (draft / "rows").open("wb") as rows:
            for line in _lines(self._content, arguments, display_filter):
                frame = int(line.partition(b"\t")[0])
                progress.report("listing", frame / last)
                if holders is None or frame in holders:
                    frames.append(frame)
                    offsets.append(offsets[-1] + rows.write(line))
        (draft / "frames").write_bytes(frames)
        (draft / "offsets").write_bytes(offsets)

    def rows(self, first: int, count: int, veils: FrameRedactions) -> Iterator[list[Any]]:
        """From this place in `frames` on, masked."""
        offsets = array("Q", (self._folder / "offsets").read_bytes())
        printed = _known(self._content, self._printed)
        with (self._folder / "rows").open("rb") as file:
            for number in range(first, min(first + count, len(self.frames))):
                file.seek(offsets[number])
                line = file.read(offsets[number + 1] - offsets[number]).decode(errors="replace")
                cells, veil = dict(zip(printed, line.split("\t"), strict=False)), veils.of(self.frames[number])
                texts = (
                    max((cells.get(spelling, "") for spelling in _spellings(name)), key=len)
                    for name in self._query.names
                )
                row = zip(self._query.names, self._types, texts, strict=True)
                yield [self.frames[number], *(_cell(name, kind, text, veil) for name, kind, text in row)]


def _type_of(settings: Settings, name: str) -> str:
    if name in _FIXED_TYPES:
        return _FIXED_TYPES[name]
    if name in SUMMARY.values():
        return ""
    return fields.field_type(settings, name) or ""


def _stretch(through: int) -> int:
    """How many frames to read. It grows in steps, so that neighbouring pages share one run of tshark."""
    frames = _FIRST_STRETCH
    while frames < through:
        frames *= 4
    return frames


def _spellings(name: str) -> list[str]:
    newer = _NEWER_COLUMNS.get(name.removeprefix("_ws.col.").lower()) if name.startswith("_ws.col.") else None
    return [f"_ws.col.{name.removeprefix('_ws.col.').capitalize()}", f"_ws.col.{newer}"] if newer else [name]


def _known(content: PacketCapture, names: list[str]) -> list[str]:
    columns = [f"_ws.col.{name}" for old, new in _NEWER_COLUMNS.items() for name in (old.capitalize(), new)]
    lacking = set(columns) - set(fields.supported(content.index.settings, columns))
    return [name for name in names if name not in lacking]


def _lines(content: PacketCapture, arguments: list[str], display_filter: str) -> Iterator[bytes]:
    try:
        yield from fields.lines(content.index.settings, arguments)
    except CapsiftError:
        if display_filter:
            fields.check_filter(content.index.settings, display_filter)
        raise


def _holders(content: PacketCapture, pattern: Any) -> set[int]:
    """The frames in whose bytes, or in whose part of a reassembled or decrypted stream, a match begins."""
    found = set()
    with content.index.as_records().open("rb", buffering=1 << 18) as file:
        for frame, (_, _, _, data) in enumerate(Records(file), 1):
            if pattern.search(data):
                found.add(frame)
            if not frame & 0x3FFF:
                progress.report("searching", frame / content.index.summary.packets)
    for connection in content.payloads:
        for flow in (flow for layer in connection.layers for flow in connection.half_streams(layer) if flow):
            at = 0
            while at < len(flow) and (match := pattern.search(flow.data, at)) and match.start() < len(flow):
                piece = flow.piece_at(match.start())
                found.add(piece.frame)
                at = piece.end
    return found


def _cell(name: str, kind: str, text: str, veil: FrameRedaction) -> Any:
    values = [_value(name, kind, value, veil) for value in text.split(fields.JOINT)] if text else [None]
    return values[0] if len(values) == 1 else values


def _value(name: str, kind: str, text: str, veil: FrameRedaction) -> Any:
    if kind == "FT_BOOLEAN":
        return text in ("1", "True")
    if _INTEGER_TYPE.fullmatch(kind) and text.removeprefix("-").isdecimal():
        return int(text)
    if kind == "FT_RELATIVE_TIME":
        return round(float(text), 9)
    if is_secret_field(name):
        return veil.redactor.placeholder(text)
    # The protocol `data` is printed as its bytes.
    if kind.endswith(("BYTES", "PROTOCOL")) and _HEX.fullmatch(digits := text.translate(_WITHOUT_SEPARATORS)):
        data = bytes.fromhex(digits)
        if name in _TEXT_AS_BYTES and looks_like_text(data):
            return _text(name, data.decode(errors="replace").translate(_LINE_ESCAPES), veil)
        cut = f"… ({len(data)} bytes)" if len(data) > _LONGEST_CELL // 2 else ""
        return OwnText(veil.data(data).part(0, _LONGEST_CELL // 2).hex() + cut)
    return _text(name, text, veil)


def _text(name: str, text: str, veil: FrameRedaction) -> str:
    masked = veil.text(text, name=name)
    return masked if len(masked) <= _LONGEST_CELL else OwnText(f"{masked[:_LONGEST_CELL]}… ({len(text)} characters)")
