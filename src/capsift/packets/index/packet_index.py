"""The packet index: the rows of all frames, kept as Parquet and queried with SQL. docs/sql.md describes the tables.

The index also gives the frames themselves: as bytes, as an excerpt for tshark, or as one whole file.

A capture is one file or a set of rotated files. It is *foreign* if tshark reads it but pcapng cannot hold its packets.
"""

import copy
import inspect
import re
import tempfile
from array import array
from bisect import bisect_right
from collections.abc import Callable, Collection, Generator, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, TypeVar
from weakref import WeakSet

import msgspec

from capsift import paths, progress
from capsift.cache import KEEPS_CHANGING, IndexFolder, KeepsChanging, fingerprint, identity
from capsift.errors import NotFound
from capsift.open_options import Options
from capsift.packets.tshark import field_and_filter_validation, programs
from capsift.packets.tshark.options import TsharkOptions, build_options
from capsift.settings import Settings

from . import builder, stored_tables, table_builder
from .coverage_notes import coverage_notes
from .database import DamagedTable, Database, Parameters
from .file_layout import Layout
from .frame_copies import join_files, write_frames
from .layout_builder import layout_of
from .pcap_records import Records
from .snapshots import take_snapshot, with_snapshot
from .summary import IndexSummary, SourceFile

Row = TypeVar("Row")

# Finds the index's tables in a query: `details` and `packets` in `FROM details JOIN packets USING (frame)`.
_TABLE_NAME = re.compile(rf"\b({'|'.join(table_builder.PUBLIC + table_builder.PRIVATE)})\b")


class Excerpt(NamedTuple):
    """Some frames as a capture of their own, with the embedded keys. Its stream numbers start again from 0."""

    file: Path
    frames: Sequence[int]
    """Frame n of the excerpt is frame `frames[n - 1]` of the capture."""

    def original(self, frame: int) -> int:
        """Return the capture's number for this frame of the excerpt."""
        return self.frames[frame - 1]

    def local(self, frame: int) -> int:
        """Return the excerpt's number for this frame of the capture."""
        return bisect_right(self.frames, frame)


class PacketIndex:
    """The tables of a packet capture, built at first need and kept on disk.

    An instance belongs to one call in one thread.
    """

    def __init__(self, settings: Settings, sources: Sequence[Path], options: Options, cache: IndexFolder) -> None:
        self.settings = settings
        self.sources = list(sources)
        self._files = with_snapshot(sources, cache)
        """What is read: the sources, except that a copy stands in for one that is still being written."""
        self.options = options
        self.cache = cache
        self._db: Database | None = None
        self._attached_tables: set[str] = set()
        self._filters_duplicates = False
        self._open_databases: WeakSet[Database] = WeakSet()
        """Shared with the copies that `with_own_database` makes."""

    @cached_property
    def tshark_options(self) -> TsharkOptions:
        return build_options(self.settings, self.options, self.cache)

    @property
    def inputs(self) -> list[Path]:
        """The user's capture files and key files."""
        return [*self.sources, *self.tshark_options.key_files]

    @property
    def _files_and_key_files(self) -> list[Path]:
        """Whatever is cached for the capture is stale once one of these changes."""
        return [*self._files, *self.tshark_options.key_files]

    @property
    def variant(self) -> object:
        """The cache key for everything else that results depend on, such as tshark's version and options."""
        return builder.variant(self.settings, self.tshark_options)

    @property
    def arguments(self) -> tuple[str, ...]:
        """Keys, decode-as rules and preferences, for every run of tshark on this capture or an excerpt of it."""
        return self.summary.rules + self.tshark_options.arguments

    @cached_property
    def folder(self) -> Path:
        """The folder that holds the tables. Reading this builds them, if they are not cached."""
        try:
            return self._build_from_stable_files()
        except DamagedTable:
            raise self.drop_damaged() from None

    def _build_from_stable_files(self) -> Path:
        """Build the tables. If a file is still being written, they are built from a copy of it."""
        try:
            return self._build_tables()
        except KeepsChanging:
            self._files = take_snapshot(self.sources, self.cache)
            return self._build_tables()

    def _build_tables(self) -> Path:
        def build(draft: Path) -> None:
            before = identity(self._files)
            builder.build(self.settings, self._files, self.tshark_options, self.cache, draft)
            if identity(self._files) != before:
                raise KeepsChanging(KEEPS_CHANGING)

        return self.cache.part("packets", self._files_and_key_files, build, self.variant)

    def part(self, name: str, build: Callable[[Path], None], variant: object = None) -> Path:
        """Return the cache folder with this name, calling `build` to fill it if necessary.

        It is rebuilt whenever the tables are, and when `variant` (anything else that decides its content) changes.
        """
        tables_folder_name = self.folder.name
        return self.cache.part(name, self._files_and_key_files, build, (tables_folder_name, variant))

    @cached_property
    def summary(self) -> IndexSummary:
        return msgspec.json.decode((self.folder / builder.SUMMARY_FILE).read_bytes(), type=IndexSummary)

    def coverage(self) -> list[str]:
        """Return notes on what could not be analysed."""
        summary = self.summary  # this comes first, since building the tables may put a copy into `_files`
        growing = [file.name for file in self._files if file not in self.sources]
        return coverage_notes(summary, self.options, growing)

    def table_files(self, name: str) -> list[Path]:
        return stored_tables.table_files(self.folder, name)

    @property
    def db(self) -> Database:
        if self._db is None or self._db.is_closed:
            self._db = Database()
            self._attached_tables = set()
            self._open_databases.add(self._db)
        return self._db

    def with_own_database(self) -> "PacketIndex":
        """Return a copy with a separate database, for queries that create tables. Closing this index closes it too."""
        other = copy.copy(self)
        other._db = None
        return other

    def without_duplicates(self) -> "PacketIndex":
        """Return a copy with a separate database, whose tables lack the frames that are copies of earlier ones.

        Use the copy to count or time packets. Use the original index to show, mask or write frames.
        """
        has_duplicates = self.summary.quality.duplicates > 0
        other = self.with_own_database()
        other._filters_duplicates = has_duplicates
        return other

    def attach(self, name: str) -> None:
        """Make a table available in `db`. `rows` does this for the tables that its query names."""
        db = self.db
        if name not in self._attached_tables:
            stored_tables.attach(db, self.folder, name, with_duplicates=not self._filters_duplicates)
            self._attached_tables.add(name)

    def leave_out(self, name: str, condition: str) -> None:
        """Hide the rows of a table that meet the SQL condition from later queries. Call it once for a table."""
        self.execute(f"ALTER VIEW {name} RENAME TO unfiltered_{name}")
        self.execute(f"CREATE VIEW {name} AS FROM unfiltered_{name} WHERE ({condition}) IS NOT TRUE")

    def rows(self, sql: str, parameters: Parameters = ()) -> list[tuple[Any, ...]]:
        """Run SQL of our own over the tables. Captured text and a caller's values go in `parameters`."""
        with self._using_tables_of(sql):
            return self.db.rows(sql, parameters)

    def arrays(self, sql: str, parameters: Parameters = ()) -> dict[str, Any]:
        """Return each column as a numpy array. The query must give no NULLs."""
        with self._using_tables_of(sql):
            return self.db.arrays(sql, parameters)

    @contextmanager
    def _using_tables_of(self, sql: str) -> Iterator[None]:
        """Attach the tables that the SQL names. If the block finds one damaged, the cached tables are all deleted."""
        try:
            for name in _TABLE_NAME.findall(sql):
                self.attach(name)
            yield
        except DamagedTable:
            raise self.drop_damaged() from None

    def execute(self, sql: str, parameters: Parameters = ()) -> None:
        """Run statements of our own for their effect, such as creating a table."""
        self.rows(sql, parameters)

    def records(self, sql: str, parameters: Parameters = ()) -> list[dict[str, Any]]:
        """Return the rows as dictionaries by column name."""
        rows = self.rows(sql, parameters)
        columns = self.db.columns
        return [dict(zip(columns, row, strict=True)) for row in rows]

    def select(self, row_type: Callable[..., Row], sql: str, parameters: Parameters = ()) -> list[Row]:
        """Return the rows as instances of a NamedTuple, Struct or dataclass.

        Each field is filled from the column of its name. Other columns are ignored.
        """
        rows = self.rows(sql, parameters)
        field_names = inspect.signature(row_type).parameters
        positions = {name: position for position, name in enumerate(self.db.columns) if name in field_names}
        typed_rows = []
        for row in rows:
            cells = {name: row[position] for name, position in positions.items()}
            typed_rows.append(row_type(**cells))
        return typed_rows

    def values(self, sql: str, parameters: Parameters = ()) -> list[Any]:
        """Return the first column of each row."""
        return [row[0] for row in self.rows(sql, parameters)]

    def value(self, sql: str, parameters: Parameters = ()) -> Any:
        """Return the first column of the first row, or None if there is no row."""
        values = self.values(sql, parameters)
        return values[0] if values else None

    def drop_damaged(self) -> DamagedTable:
        """Drop the tables, which could not be read, and return the error that says so."""
        self.close()
        self.cache.drop("packets")
        for file in self._files:
            self.cache.drop(builder.rows_part(file))
        return DamagedTable(
            "The packet index could not be read or written, and has been dropped. Check the disk, then call again."
        )

    def check_frame(self, frame: int) -> None:
        """Raise NotFound unless the capture has this frame."""
        count = self.summary.packets
        if not count:
            raise NotFound(f"There is no frame {frame}: the capture holds no packet.")
        if not 1 <= frame <= count:
            raise NotFound(f"There is no frame {frame}: frames run from 1 to {count}.")

    @contextmanager
    def excerpt(self, frames: Iterable[int]) -> Iterator[Excerpt]:
        """Write these frames to a file that lasts for the block. Only they are read, however large the capture.

        A foreign capture cannot be cut, and is given whole.
        """
        wanted = array("Q", sorted(set(frames)))
        if wanted:
            self.check_frame(wanted[0])
            self.check_frame(wanted[-1])
        if self.is_foreign:
            yield Excerpt(self.whole(), range(1, self.summary.packets + 1))
            return
        with tempfile.TemporaryDirectory(dir=paths.private_dir(self.cache.path), prefix="excerpt-") as folder:
            file = write_frames(self.settings, self.cache, self.summary.files, wanted, Path(folder))
            yield Excerpt(file, wanted)

    def frame_bytes(self, frames: Collection[int]) -> Iterator[tuple[int, bytes]]:
        """Yield the number and the captured bytes of each of these frames, in order."""
        if self.is_foreign:  # it cannot be cut, so all of it is read
            for frame, data in enumerate(_bytes_of_records(self.as_records()), start=1):
                if frame in frames:
                    yield frame, data
        else:
            with self.excerpt(frames) as excerpt, closing(_bytes_of_records(excerpt.file)) as records:
                yield from zip(excerpt.frames, records, strict=False)

    @property
    def is_foreign(self) -> bool:
        """Whether it is in a format that tshark reads, but whose packets pcapng cannot hold."""
        return len(self.sources) == 1 and self.layout(self.summary.files[0]).facts.is_foreign

    def as_records(self) -> Path:
        """Return the capture as one pcap or pcapng file, for reading the frames' bytes with `Records`.

        For a foreign capture this is a copy with a dummy link type, which tshark could not dissect.
        """
        if self.is_foreign:
            return self.layout(self.summary.files[0]).plain
        return self.whole()

    def whole(self) -> Path:
        """Return the capture as one file for tshark. A set of files is joined on first use, and cached."""
        if len(self.sources) == 1:
            return self.layout(self.summary.files[0]).file
        return self._joined()

    def for_merging(self) -> Path:
        """Return the capture as one file with no truncated or damaged end, where mergecap would stop all its inputs."""
        # Only a single file needs this check, since `whole` mends the files of a set as it joins them.
        if self.summary.files[0].breaks_off:
            return self._joined()
        return self.whole()

    def _joined(self) -> Path:
        """Return a cached file with the frames of all the capture's files, each read up to any damage."""

        def build(draft: Path) -> None:
            join_files(self.settings, self.cache, self.summary.files, draft / "whole")

        return self.part("whole", build) / "whole"

    def matching(self, display_filter: str) -> Sequence[int]:
        """Return the frames that a display filter keeps. It takes a pass of tshark, once for each filter.

        Raises InvalidParameter if the filter does not compile.
        """

        def build(draft: Path) -> None:
            field_and_filter_validation.check_filter(self.settings, display_filter)
            frames = array("Q")
            arguments = ["-r", str(self.whole()), *self.arguments, "-Y", display_filter]
            for line in programs.lines(self.settings, [*arguments, "-T", "fields", "-e", "frame.number"]):
                frames.append(int(line))
                progress.report("filtering", frames[-1] / self.summary.packets)
            (draft / "frames").write_bytes(frames)

        folder = self.part(f"filter-{fingerprint(display_filter)}", build)
        return array("Q", (folder / "frames").read_bytes())

    def layout(self, file: SourceFile) -> Layout:
        return layout_of(self.settings, Path(file.path), self.cache)

    def plain_files(self) -> list[Path]:
        """Return each of the capture's files as uncompressed pcap or pcapng."""
        return [self.layout(file).plain for file in self.summary.files]

    def close(self) -> None:
        """Close the databases. A further query opens a new one."""
        while self._open_databases:
            self._open_databases.pop().close()
        # Forget the cached properties: the index may be dropped before its next use, and must then be built again.
        for name in ("folder", "summary", "tshark_options"):
            vars(self).pop(name, None)


def _bytes_of_records(path: Path) -> Generator[bytes, None, None]:
    """Yield the captured bytes of each frame in a pcap or pcapng file."""
    with path.open("rb") as file:
        for _offset, _size, _link_type, data in Records(file):
            yield data
