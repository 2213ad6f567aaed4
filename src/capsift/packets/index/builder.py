"""Builds the index of a capture, which may be a set of rotated files.

The headers of each file are read in bulk, and the frames that need more are cut into shards that tshark dissects in
parallel. A file's rows are cached separately, so adding a file to a set does not read the others again.
"""

import math
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from contextvars import copy_context
from pathlib import Path

import msgspec

from capsift import progress
from capsift.cache import IndexFolder, fingerprint
from capsift.packets.tshark import capabilities
from capsift.packets.tshark.options import TsharkOptions
from capsift.settings import MB, Settings

from . import file_dissector, table_builder
from .database import Database
from .file_layout import VERSION, Layout
from .file_task import FileTask
from .layout_builder import layout_of, layout_part
from .shard_executor import Workers, workers
from .shard_indexer import probe_tshark
from .summary import SourceFile, summarize
from .tls import save_sessions
from .tshark_arguments import traffic_rules
from .tshark_fields import DETAIL_FIELDS, PACKET_FIELDS

SUMMARY_FILE = "summary.json"
_MIN_BYTES_TO_PROBE_IN_BACKGROUND = 8 * MB


def variant(settings: Settings, options: TsharkOptions) -> object:
    """Return the cache key for everything but the capture files that decides the index's content."""
    return VERSION, capabilities.tshark_identity(settings), options.arguments, PACKET_FIELDS, DETAIL_FIELDS


def rows_part(source: Path) -> str:
    """Return the name under which the cache holds the rows of one file."""
    return f"rows-{fingerprint(str(source))}"


def build(settings: Settings, sources: Sequence[Path], options: TsharkOptions, cache: IndexFolder, draft: Path) -> None:
    """Write the tables and their summary into `draft`."""
    with ThreadPoolExecutor(1) as spare_core:
        # Scanning and cutting use only one core, so tshark's capabilities are probed meanwhile. An error in the probe
        # can be ignored: it is raised again when the answer is needed.
        if sum(source.stat().st_size for source in sources) >= _MIN_BYTES_TO_PROBE_IN_BACKGROUND:
            spare_core.submit(copy_context().run, probe_tshark, settings)
        layouts = [layout_of(settings, source, cache) for source in sources]
        layouts.sort(key=_start_time)
        _drop_parts_of_removed_files(sources, cache)
        with workers(settings) as pool:
            folders = _dissect_files(settings, layouts, options, cache, pool)
    progress.report("joining", 1)
    _join_files(settings, layouts, folders, options, draft)


def _start_time(layout: Layout) -> float:
    """Return the sort key of a file: the time of its first packet. A file without packets goes last."""
    return math.inf if layout.facts.started is None else layout.facts.started


def _join_files(
    settings: Settings, layouts: list[Layout], folders: list[Path], options: TsharkOptions, draft: Path
) -> None:
    """Join the rows of all files, which are in `folders`, into the tables and their summary."""
    files, rows = _read_dissected_files(layouts, folders)
    with tempfile.TemporaryDirectory(dir=draft) as spill, closing(Database(Path(spill))) as db:
        table_builder.join(db, rows, draft)
        save_sessions(settings, db, _keylogs(options, layouts), draft)
        shard_count = sum(len(file_rows.shard_folders) for file_rows in rows)
        summary = summarize(db, draft, files, shard_count, traffic_rules(settings, layouts, options))
    (draft / SUMMARY_FILE).write_bytes(msgspec.json.encode(summary))


def _read_dissected_files(
    layouts: list[Layout], folders: list[Path]
) -> tuple[list[SourceFile], list[table_builder.FileRows]]:
    """Return each file's entry for the summary, and where its rows are. Frames are numbered on from file to file."""
    files = []
    rows = []
    frames_before = 0
    for layout, folder in zip(layouts, folders, strict=True):
        dissected = file_dissector.read_dissected(folder)
        files.append(_source_file(layout, dissected, frames_before))
        rows.append(_file_rows(layout, dissected, frames_before, folder))
        frames_before += dissected.frames
    return files, rows


def _source_file(layout: Layout, dissected: file_dissector.DissectedFile, frames_before: int) -> SourceFile:
    return SourceFile(
        path=str(layout.source),
        frames=dissected.frames,
        frames_before=frames_before,
        format=layout.facts.format,
        link_types=layout.facts.link_types,
        application=layout.facts.application,
        breaks_off=dissected.breaks_off,
    )


def _file_rows(
    layout: Layout, dissected: file_dissector.DissectedFile, frames_before: int, folder: Path
) -> table_builder.FileRows:
    return table_builder.FileRows(
        frames=dissected.frames,
        frames_before=frames_before,
        shard_folders=[folder / str(shard) for shard in range(dissected.shards)],
        bulk_files=layout.row_files(),
        repeats=layout.repeats,
        openings=layout.facts.openings,
    )


def _keylogs(options: TsharkOptions, layouts: list[Layout]) -> list[Path]:
    keylogs = [layout.embedded_keylog for layout in layouts if layout.embedded_keylog]
    if options.keylog:
        keylogs.append(options.keylog)
    return keylogs


def _drop_parts_of_removed_files(sources: Sequence[Path], cache: IndexFolder) -> None:
    """Delete what is cached for files that have left the set, such as the oldest file of a ring buffer."""
    wanted = set(map(layout_part, sources)) | set(map(rows_part, sources))
    for pattern in ("layout-*", "rows-*"):
        for part in list(cache.path.glob(pattern)):
            if part.is_dir() and part.name not in wanted:
                cache.drop(part.name)


def _dissect_files(
    settings: Settings, layouts: list[Layout], options: TsharkOptions, cache: IndexFolder, pool: Workers
) -> list[Path]:
    """Return the folder that holds each file's rows."""
    tasks = _tasks(settings, layouts, options)
    # These threads only cut files and wait. One more than the workers keeps them all busy.
    threads = ThreadPoolExecutor(pool.shards_at_once + 1)
    try:
        futures = [threads.submit(copy_context().run, _cached_rows, task, cache, pool) for task in tasks]
        return [future.result() for future in futures]
    finally:
        threads.shutdown(cancel_futures=True)


def _tasks(settings: Settings, layouts: list[Layout], options: TsharkOptions) -> Iterator[FileTask]:
    total_frames = sum(layout.facts.frames for layout in layouts)
    previous = None
    for layout in layouts:
        yield FileTask(settings, layout, previous, options, total_frames)
        previous = layout


def _cached_rows(task: FileTask, cache: IndexFolder, pool: Workers) -> Path:
    """Return the folder with one file's rows, dissecting the file unless they are cached."""
    was_cached = True

    def build_rows(draft: Path) -> None:
        nonlocal was_cached
        was_cached = False
        file_dissector.dissect_file(task, pool, draft)

    progress.checkpoint()
    # In a set, the rows depend on the previous file too: tshark is first shown its packets whose flows continue.
    inputs = [layout.source for layout in task.layouts] + list(task.options.key_files)
    folder = cache.part(rows_part(task.layout.source), inputs, build_rows, variant(task.settings, task.options))
    if was_cached:  # otherwise the dissection has counted these frames towards the progress
        pool.count_done(task.layout.facts.frames)
    return folder
