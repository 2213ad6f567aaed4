"""The packet index: one tshark pass, kept as Parquet and asked with SQL. docs/packets.md describes the tables."""

import inspect
import re
import tempfile
from array import array
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import msgspec

from capsift import paths, progress
from capsift.cache import IndexFolder, fingerprint
from capsift.errors import NotFound
from capsift.model import Options
from capsift.packets.tshark import fields, programs
from capsift.packets.tshark.options import TsharkOptions, dissection
from capsift.settings import Settings

from . import builder, tables
from .builder import IndexSummary, SourceFile
from .coverage import coverage_notes
from .database import DamagedTable, Database
from .layout import Layout, append, layout_of

Row = TypeVar("Row")
Parameters = Sequence[Any] | Mapping[str, Any]
_TABLE = re.compile(rf"\b({'|'.join(tables.PUBLIC + tables.PRIVATE)})\b")


class Excerpt(NamedTuple):
    """Some frames as a capture of their own, with the embedded secrets. Its stream numbers start again from 0."""

    file: Path
    frames: Sequence[int]
    """Frame n of the excerpt is frame `frames[n - 1]` of the capture."""

    def original(self, frame: int) -> int:
        return self.frames[frame - 1]

    def local(self, frame: int) -> int:
        return bisect_right(self.frames, frame)


class PacketIndex:
    """For one call in one thread. The tables are built at first need and kept on disk."""

    def __init__(self, settings: Settings, sources: Sequence[Path], options: Options, cache: IndexFolder) -> None:
        self.settings, self.sources, self.options, self.cache = settings, list(sources), options, cache
        self._views: set[str] = set()

    @cached_property
    def dissection(self) -> TsharkOptions:
        return dissection(self.settings, self.options, self.cache)

    @property
    def inputs(self) -> list[Path]:
        """Every file that an answer depends on: the `sources` of a cached part."""
        return [*self.sources, *self.dissection.key_files]

    @property
    def variant(self) -> object:
        """What else it depends on: the `variant` of a cached part."""
        return builder.variant(self.settings, self.dissection)

    @property
    def arguments(self) -> tuple[str, ...]:
        """Keys, decode-as rules and preferences, for every run of tshark on this capture or an excerpt of it."""
        return (*self.summary.rules, *self.dissection.arguments)

    @cached_property
    def folder(self) -> Path:
        def build(draft: Path) -> None:
            builder.build(self.settings, self.sources, self.dissection, self.cache, draft)

        try:
            return self.cache.part("packets", self.inputs, build, self.variant)
        except DamagedTable:
            raise self.dropped() from None

    @cached_property
    def summary(self) -> IndexSummary:
        return msgspec.json.decode((self.folder / "summary.json").read_bytes(), type=IndexSummary)

    def coverage(self) -> list[str]:
        return coverage_notes(self.summary, self.options)

    def table_file(self, name: str) -> Path:
        return self.folder / f"{name}.parquet"

    @cached_property
    def db(self) -> Database:
        return Database()

    def rows(self, sql: str, parameters: Parameters = ()) -> list[tuple[Any, ...]]:
        """Run SQL of our own over the tables. Captured text and a caller's values go in `parameters`."""
        try:
            for name in set(_TABLE.findall(sql)) - self._views:
                tables.offer(self.db, self.folder, name)
                self._views.add(name)
            return self.db.rows(sql, parameters)
        except DamagedTable:
            raise self.dropped() from None

    def dropped(self) -> DamagedTable:
        """Drop tables that could not be read, and give the error that says so."""
        self.close()
        for part in ("packets", *map(builder.rows_part, self.sources)):
            self.cache.drop(part)
        return DamagedTable(
            "The packet index could not be read or written, and has been dropped. Check the disk, then call again."
        )

    def records(self, sql: str, parameters: Parameters = ()) -> list[dict[str, Any]]:
        found = self.rows(sql, parameters)
        columns = self.db.columns
        return [dict(zip(columns, row, strict=True)) for row in found]

    def select(self, row_type: Callable[..., Row], sql: str, parameters: Parameters = ()) -> list[Row]:
        """The rows as instances of a NamedTuple, Struct or dataclass.

        Each field is filled from the column of its name. Other columns are ignored.
        """
        found = self.rows(sql, parameters)
        field_names = inspect.signature(row_type).parameters
        positions = {name: position for position, name in enumerate(self.db.columns) if name in field_names}
        typed_rows = []
        for row in found:
            cells = {name: row[position] for name, position in positions.items()}
            typed_rows.append(row_type(**cells))
        return typed_rows

    def values(self, sql: str, parameters: Parameters = ()) -> list[Any]:
        """The first column of each row."""
        return [row[0] for row in self.rows(sql, parameters)]

    def value(self, sql: str, parameters: Parameters = ()) -> Any:
        """The first column of the first row, or None if there is no row."""
        found = self.values(sql, parameters)
        return found[0] if found else None

    def check_frame(self, frame: int) -> None:
        count = self.summary.packets
        if not 1 <= frame <= count:
            held = f"frames run from 1 to {count}" if count else "the capture holds no packet"
            raise NotFound(f"There is no frame {frame}: {held}.")

    @contextmanager
    def excerpt(self, frames: Iterable[int]) -> Iterator[Excerpt]:
        """These frames in a file that lasts for the block. Only they are read, however large the capture.

        A foreign capture cannot be cut, and is given whole.
        """
        wanted = array("Q", sorted(set(frames)))
        for frame in (*wanted[:1], *wanted[-1:]):
            self.check_frame(frame)
        if self.is_foreign:
            yield Excerpt(self.whole(), range(1, self.summary.packets + 1))
            return
        with tempfile.TemporaryDirectory(dir=paths.private_dir(self.cache.path), prefix="excerpt-") as name:
            pieces = []
            for number, file in enumerate(self.summary.files):
                first, last = (bisect_right(wanted, file.frames_before + count) for count in (0, file.frames))
                if first < last or not number or self._layout(file).embedded_keylog:
                    pieces.append(Path(name, str(number)))
                    self._layout(file).write(pieces[-1], (frame - file.frames_before for frame in wanted[first:last]))
            if len(pieces) > 1:
                append(self.settings, pieces, Path(name, "all"))
            yield Excerpt(Path(name, "all") if len(pieces) > 1 else pieces[0], wanted)

    @property
    def is_foreign(self) -> bool:
        """It is in a format that tshark reads, but whose packets pcapng cannot hold."""
        return len(self.sources) == 1 and self._layout(self.summary.files[0]).facts.is_foreign

    def as_records(self) -> Path:
        """The capture as one file from which `Records` reads the bytes of each frame."""
        if self.is_foreign:
            return self._layout(self.summary.files[0]).plain
        return self.whole()

    def whole(self) -> Path:
        """The capture as one file, for a pass over all of it. A set is joined at first need, and kept."""
        if len(self.sources) == 1:
            return self._layout(self.summary.files[0]).file

        def build(draft: Path) -> None:
            files = []
            for number, file in enumerate(self.summary.files):
                files.append(self._layout(file).file)
                if file.breaks_off:  # mergecap would stop there
                    files[-1] = draft / f"whole.{number}.mended"
                    self._layout(file).write(files[-1], range(1, file.frames + 1))
            append(self.settings, files, draft / "whole")
            for leftover in list(draft.glob("whole.*")):
                leftover.unlink()

        return self.cache.part("whole", self.sources, build) / "whole"

    def matching(self, display_filter: str) -> Sequence[int]:
        """The frames that a display filter keeps. It takes a pass of tshark, once for each filter."""

        def build(draft: Path) -> None:
            fields.check_filter(self.settings, display_filter)
            found = array("Q")
            arguments = ["-r", str(self.whole()), *self.arguments, "-Y", display_filter, "-T", "fields"]
            for line in programs.lines(self.settings, [*arguments, "-e", "frame.number"]):
                found.append(int(line))
                progress.report("filtering", found[-1] / self.summary.packets)
            (draft / "frames").write_bytes(found)

        folder = self.cache.part(f"filter-{fingerprint(display_filter)}", self.inputs, build, self.variant)
        return array("Q", (folder / "frames").read_bytes())

    def _layout(self, file: SourceFile) -> Layout:
        return layout_of(self.settings, Path(file.path), self.cache)

    def close(self) -> None:
        if db := vars(self).pop("db", None):
            db.close()
        self._views.clear()
