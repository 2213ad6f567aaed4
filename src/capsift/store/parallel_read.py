"""Turns the parts of a large HAR into rows on all cores, and gives them in the file's order."""

import tempfile
from collections.abc import Generator
from contextlib import closing
from functools import partial
from pathlib import Path

from msgspec import Struct

from capsift import progress
from capsift.component_failures import is_component_fault
from capsift.formats.har_file_parts import Part, parts_of, read_part
from capsift.formats.read_context import ReadContext
from capsift.redaction.collector import Evidence, SecretCollector
from capsift.settings import MB, Settings
from capsift.workers import pool
from capsift.workers.worker import Job

from .row_maker import RowMaker, Rows, content_bytes

BYTES_PER_WORKER = 16 * MB
"""A worker takes about as long to start as this much takes to read, so a smaller file gets none."""


class PartResult(Struct):
    """All that a part adds to a store. Its exchanges are numbered from 0."""

    rows: Rows
    evidence: Evidence
    """The secrets, and the signs of secrets, that were found in the part."""
    content_bytes: int
    """The size of the part's bodies and WebSocket messages."""
    notes: list[str]
    missing_files: list[str]


def results_of_parts(path: Path, scratch: Path, settings: Settings) -> Generator[tuple[Part, PartResult], None, None]:
    """Yield the file's parts with their results, from the first on and for as long as they are well-formed.

    Nothing is yielded for a file that is small or is no HAR. The workers keep their files in a folder within `scratch`,
    and end when the generator is closed.
    """
    size = path.stat().st_size
    if not BYTES_PER_WORKER <= size <= settings.max_capture_mb * MB:
        return
    parts = parts_of(path, settings)
    if len(parts) < 2:
        return
    with tempfile.TemporaryDirectory(dir=scratch, ignore_cleanup_errors=True) as folder:
        job = Job(partial(_PartReader, path, parts, settings), len(parts), Path(folder))
        most_workers = size // BYTES_PER_WORKER
        with closing(pool.results_in_order(job, PartResult | None, most_workers)) as results:
            for part, result in zip(parts, results, strict=True):
                if result is None:
                    return
                progress.report("reading", part.end / size)
                yield part, result


class _PartReader:
    """Reads parts by number. A result leaves out the bodies and headers that this reader's earlier results had."""

    def __init__(self, path: Path, parts: list[Part], settings: Settings) -> None:
        self._path = path
        self._parts = parts
        self._settings = settings
        self._collector = SecretCollector(settings)
        self._row_maker = RowMaker(self._collector)

    def __call__(self, number: int) -> PartResult | None:
        """Return the part's result, or None if this part and all later ones must be left to the ordinary HAR reader."""
        context = ReadContext(self._settings, self._path)
        try:
            exchanges = read_part(self._parts[number], context)
        except Exception as error:
            if not is_component_fault(error):
                raise
            return None  # the HAR reader will meet the same fault, and report it
        if exchanges is None:
            return None
        for index, exchange in enumerate(exchanges):
            exchange.index = index
        rows = self._row_maker.rows_of(exchanges)
        # Making the rows also showed each exchange to the collector, which queued it in its backlog.
        evidence = self._collector.examine(self._collector.take_backlog())
        return PartResult(rows, evidence, sum(map(content_bytes, exchanges)), context.notes, context.missing_files)
