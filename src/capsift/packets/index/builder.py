"""Builds the index of a capture. Each file's rows are cached apart, so a new file in a set costs only itself."""

import math
import tempfile
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from contextvars import copy_context
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

import msgspec

from capsift import progress
from capsift.cache import IndexFolder, fingerprint
from capsift.packets.tshark import fields
from capsift.packets.tshark.options import TsharkOptions
from capsift.settings import Settings

from . import shard_planner, stacks, tables
from .columns import DETAIL_FIELDS, PACKET_FIELDS
from .database import Database
from .executor import Workers, workers
from .layout import VERSION, Layout, layout_of, layout_part
from .shard_planner import FileTask
from .tls import save_sessions


class SourceFile(msgspec.Struct):
    path: str
    frames: int
    frames_before: int
    format: str
    link_types: str
    application: str
    breaks_off: bool


class SessionCount(NamedTuple):
    protocol: str
    """`tls`, `dtls` or `quic`."""
    not_decrypted: str | None
    """Why these sessions were not decrypted, or None if they were."""
    sessions: int


class IndexSummary(msgspec.Struct):
    """What is asked of an index at every call, and so is kept where no query is needed."""

    files: list[SourceFile]
    """In the order of their frames."""
    shards: int
    rules: tuple[str, ...]
    """tshark arguments that the traffic itself calls for."""
    packets: int
    bytes: int
    started: float | None
    ended: float | None
    snapped: int
    protected_wifi: int
    protocols: dict[str, int]
    """Packets that hold each protocol, the commonest first."""
    connections: dict[str, int]
    sessions: list[SessionCount]

    @property
    def has_decrypted_quic(self) -> bool:
        return any(protocol == "quic" and not reason for protocol, reason, _ in self.sessions)


def variant(settings: Settings, dissection: TsharkOptions) -> object:
    return VERSION, fields.tshark_identity(settings), dissection.arguments, PACKET_FIELDS, DETAIL_FIELDS


def build(
    settings: Settings, sources: Sequence[Path], dissection: TsharkOptions, cache: IndexFolder, draft: Path
) -> None:
    layouts = [layout_of(settings, source, cache) for source in sources]
    layouts.sort(key=lambda layout: math.inf if layout.facts.started is None else layout.facts.started)
    _drop_files_that_left(sources, cache)
    with workers(settings) as pool:
        folders = _dissect_all(settings, layouts, dissection, cache, pool)
    progress.report("joining", 1)
    dissected = [shard_planner.read_dissected(folder) for folder in folders]
    starts = list(accumulate((file.frames for file in dissected[:-1]), initial=0))
    pieces = [
        tables.Piece(folder / str(shard), number, starts[number])
        for number, folder in enumerate(folders)
        for shard in range(dissected[number].shards)
    ]
    files, openings = [], []
    for layout, file, start in zip(layouts, dissected, starts, strict=True):
        described = layout.facts.format, layout.facts.link_types, layout.facts.application
        files.append(SourceFile(str(layout.source), file.frames, start, *described, file.breaks_off))
        openings += [(start + frame, protocol) for frame, protocol, _ in layout.facts.openings]
    keylogs = [keylog for keylog in (dissection.keylog, *(each.embedded_keylog for each in layouts)) if keylog]
    with tempfile.TemporaryDirectory(dir=draft) as spill, closing(Database(Path(spill))) as db:
        tables.join(db, pieces, openings, draft)
        save_sessions(settings, db, keylogs, draft)
        summary = _summary(db, files, len(pieces), shard_planner.rules(settings, layouts, dissection))
    (draft / "summary.json").write_bytes(msgspec.json.encode(summary))


def rows_part(source: Path) -> str:
    return f"rows-{fingerprint(str(source))}"


def _drop_files_that_left(sources: Sequence[Path], cache: IndexFolder) -> None:
    """A ring buffer deletes its oldest file as it goes."""
    wanted = {name(source) for source in sources for name in (layout_part, rows_part)}
    for part in (*cache.path.glob("layout-*"), *cache.path.glob("rows-*")):
        if part.is_dir() and part.name not in wanted:
            cache.drop(part.name)


def _dissect_all(
    settings: Settings, layouts: list[Layout], dissection: TsharkOptions, cache: IndexFolder, pool: Workers
) -> list[Path]:
    total = sum(layout.facts.frames for layout in layouts)

    def dissect(layout: Layout, before: Layout | None) -> Path:
        task = FileTask(settings, layout, before, dissection, shard_planner.shard_count(layout, pool.width), total)
        sources = [*(each.source for each in task.layouts), *dissection.key_files]
        was_cached = True

        def build_rows(draft: Path) -> None:
            nonlocal was_cached
            was_cached = False
            shard_planner.dissect_file(task, pool, draft)

        progress.checkpoint()
        folder = cache.part(rows_part(layout.source), sources, build_rows, variant(settings, dissection))
        pool.count(layout.facts.frames if was_cached else 0)
        return folder

    # These threads only cut files and wait. One more than the workers keeps them all busy.
    threads = ThreadPoolExecutor(pool.width + 1)
    try:
        pairs = zip(layouts, [None, *layouts[:-1]], strict=True)
        futures = [threads.submit(copy_context().run, dissect, layout, before) for layout, before in pairs]
        return [future.result() for future in futures]
    finally:
        threads.shutdown(cancel_futures=True)


def _summary(db: Database, files: list[SourceFile], shards: int, rules: tuple[str, ...]) -> IndexSummary:
    totals = db.rows(
        "SELECT count(*), coalesce(sum(length), 0), min(time), max(time), count(*) FILTER (captured_length < length), "
        "count(*) FILTER (protocols LIKE '%wlan:data') FROM packets"
    )[0]
    protocols: Counter[str] = Counter()
    for stack, count in db.rows("SELECT protocols, count(*) FROM packets GROUP BY ALL ORDER BY ALL"):
        protocols.update(dict.fromkeys(stacks.layers_of(stack), count))
    packets, size, started, ended, snapped, protected_wifi = totals
    return IndexSummary(
        *(files, shards, rules, packets, size, started, ended, snapped, protected_wifi),
        protocols=dict(protocols.most_common()),
        connections=dict(db.rows("SELECT transport, count(*) FROM connections GROUP BY ALL ORDER BY ALL")),
        sessions=[
            SessionCount(*row)
            for row in db.rows("SELECT protocol, not_decrypted, count(*) FROM tls GROUP BY ALL ORDER BY 3 DESC, 1, 2")
        ],
    )
