"""Has tshark print fields for chosen frames. Its output is kept, so a further page does not run it again."""

from array import array
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from capsift import progress
from capsift.cache import fingerprint
from capsift.errors import CapsiftError
from capsift.packets.capture import PacketCapture
from capsift.packets.tshark import field_catalogue, field_output
from capsift.packets.tshark.field_and_filter_validation import check_filter

from .frame_redaction import FrameRedaction
from .frame_search import matching_frames
from .packet_list_cells import Cell, Column
from .redaction_factory import CaptureRedaction
from .search_pattern import Pattern

_MIN_FRAMES_TO_READ = 4096
_GROWTH_FACTOR = 4
_MAX_FRAMES_IN_FILTER = 1000
_COLUMN_PREFIX = "_ws.col."
# Each column's old name, and the new one that Wireshark 4.2 gave it. Older versions accept a new name too, but print
# nothing for it. So tshark is asked for every name that it accepts, and the one with a value is used.
_COLUMN_ALIASES = {
    "source": ["_ws.col.Source", "_ws.col.def_src"],
    "destination": ["_ws.col.Destination", "_ws.col.def_dst"],
    "protocol": ["_ws.col.Protocol", "_ws.col.protocol"],
    "info": ["_ws.col.Info", "_ws.col.info"],
}


class PacketQuery(NamedTuple):
    display_filter: str
    columns: Sequence[Column]
    pattern: Pattern | None


class PacketRow(NamedTuple):
    frame: int
    cells: list[Cell]
    """One for each column. Bytes are hex digits, and text is cut at 2,000 characters."""


class FieldListing:
    """The rows of one packet query, cached on disk.

    The cache folder has three files: tshark's lines (`rows`), and each line's frame (`frames`) and start (`offsets`).
    """

    def __init__(self, packets: PacketCapture, query: PacketQuery, through: int | None = None) -> None:
        """`through` is the last frame that will be asked for, so that tshark need not read the whole capture.

        Raises InvalidParameter for a display filter that does not compile.
        """
        self._packets = packets
        self._query = query
        self._settings = packets.index.settings
        self._last_frame = packets.index.summary.packets
        if through is not None:
            self._last_frame = min(self._last_frame, _frames_to_read(through))
        self._printed_fields = self._fields_to_print()
        search = query.pattern.pattern if query.pattern else None
        key = fingerprint(query.display_filter, self._printed_fields, search, self._last_frame)
        self._folder = packets.index.part(f"listing-{key}", self._build)
        self.frames = array("Q", (self._folder / "frames").read_bytes())
        """The frames that have a row, in order."""

    def rows(self, first: int, count: int, redaction: CaptureRedaction) -> Iterator[PacketRow]:
        """Yield up to `count` masked rows, starting at index `first` of `frames`."""
        offsets = array("Q", (self._folder / "offsets").read_bytes())
        end = min(first + count, len(self.frames))
        with (self._folder / "rows").open("rb") as file:
            redactions = redaction.of_frames(self.frames[first:end])
            for position, frame_redaction in zip(range(first, end), redactions, strict=True):
                file.seek(offsets[position])
                line = file.read(offsets[position + 1] - offsets[position])
                yield self._row(self.frames[position], line.decode(errors="replace"), frame_redaction)

    def _row(self, frame: int, line: str, redaction: FrameRedaction) -> PacketRow:
        printed = dict(zip(self._printed_fields, line.split("\t"), strict=False))
        cells = []
        for column in self._query.columns:
            texts = [printed.get(name, "") for name in _aliases(column.field)]
            text = max(texts, key=len)  # all but one of them are empty
            cells.append(column.cell(text, redaction))
        return PacketRow(frame, cells)

    def _fields_to_print(self) -> list[str]:
        """Return the fields to print: the frame number, then each column under every name that this tshark accepts."""
        every_alias = [alias for aliases in _COLUMN_ALIASES.values() for alias in aliases]
        refused = set(every_alias) - set(field_catalogue.supported(self._settings, every_alias))
        names = ["frame.number"]
        for column in self._query.columns:
            names += _aliases(column.field)
        return [name for name in dict.fromkeys(names) if name not in refused]

    def _build(self, draft: Path) -> None:
        search_matches = None
        last_frame = self._last_frame
        if self._query.pattern:
            search_matches = matching_frames(self._packets, self._query.pattern)
            last_frame = min(last_frame, max(search_matches, default=1))
        frames = array("Q")
        offsets = array("Q", [0])
        with (draft / "rows").open("wb") as rows:
            for line in self._run_tshark(self._display_filter(search_matches), last_frame):
                frame = int(line.partition(b"\t")[0])
                progress.report("listing", frame / last_frame)
                if search_matches is None or frame in search_matches:
                    rows.write(line)
                    frames.append(frame)
                    offsets.append(offsets[-1] + len(line))
        (draft / "frames").write_bytes(frames)
        (draft / "offsets").write_bytes(offsets)

    def _display_filter(self, search_matches: set[int] | None) -> str:
        """Return the caller's filter, narrowed to the frames that the search matched if those are few."""
        given = self._query.display_filter
        if search_matches is None or len(search_matches) > _MAX_FRAMES_IN_FILTER:
            return given
        numbers = ",".join(map(str, search_matches)) or "0"  # a set in a filter cannot be empty
        among_matches = f"frame.number in {{{numbers}}}"
        if not given:
            return among_matches
        return f"({given}) and {among_matches}"

    def _run_tshark(self, display_filter: str, last_frame: int) -> Iterator[bytes]:
        index = self._packets.index
        arguments = ["-r", str(index.whole()), *index.arguments, "-c", str(max(last_frame, 1))]
        arguments += [*field_output.AS_FIELDS, *field_output.selected(self._printed_fields)]
        if display_filter:
            arguments += ["-Y", display_filter]
        try:
            yield from field_output.lines(self._settings, arguments)
        except CapsiftError:
            # If the caller's filter is the cause, checking it raises a better message.
            if self._query.display_filter:
                check_filter(self._settings, self._query.display_filter)
            raise


def _frames_to_read(through: int) -> int:
    """Round `through` up to one of a few sizes, so that neighbouring pages share one run of tshark."""
    frames = _MIN_FRAMES_TO_READ
    while frames < through:
        frames *= _GROWTH_FACTOR
    return frames


def _aliases(field: str) -> list[str]:
    """Return the names that different versions of Wireshark have for the field."""
    if not field.startswith(_COLUMN_PREFIX):
        return [field]
    return _COLUMN_ALIASES.get(field.removeprefix(_COLUMN_PREFIX).lower(), [field])
