"""Cuts one capture file into shards by pair of hosts, and has them indexed.

tshark uses one core, and its memory grows with what it has read. Its dissection of a packet nearly always depends only
on earlier packets between the same two hosts, whose hash is called a *bucket*. Known exceptions, such as calls and
their media, are kept together in shard 0. If another shows in the results, the file is indexed again uncut.

In a set of rotated files, each shard starts with a warm-up: the packets of the previous file whose flows continue.
tshark then knows their handshakes and sequence numbers, and their rows are dropped.
"""

import heapq
import math
import tempfile
from array import array
from collections import Counter
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import msgspec

from capsift.packets.tshark.options import TsharkOptions
from capsift.settings import MB, Settings

from .columns import unlikely_layers
from .database import Database
from .executor import Workers
from .flow_hash import BUCKETS, UNKNOWN_BUCKET, UNKNOWN_FLOW
from .layout import NO_TARGET, Layout, concatenate
from .shard import WARM_UP_FRAME, Shard, ShardResult
from .tables import shard_table, with_all_details
from .traffic_rules import traffic_rules

# A smaller shard is not worth the time that tshark takes to start. The upper limits keep its memory near 350 MB.
MIN_FRAMES = 10_000
MAX_FRAMES = 150_000
MAX_BYTES = 128 * MB
_ANNOUNCES_MEDIA = ".*:(sdp|h245|rtsp|skinny|mgcp|megaco)(:.*)?"


class DissectedFile(msgspec.Struct):
    """A file whose shards have been dissected. Their folders are stored beside it, named 0, 1 and so on."""

    shards: int
    frames: int
    breaks_off: bool


def read_dissected(folder: Path) -> DissectedFile:
    return msgspec.json.decode((folder / "dissected.json").read_bytes(), type=DissectedFile)


class FileTask(NamedTuple):
    settings: Settings
    layout: Layout
    previous: Layout | None
    """The file before it in a set."""
    options: TsharkOptions
    wanted_shards: int
    total_frames: int
    """The number of frames in the whole set, for reporting progress."""

    @property
    def layouts(self) -> list[Layout]:
        if self.previous:
            return [self.previous, self.layout]
        return [self.layout]

    @property
    def has_calls(self) -> bool:
        return any(layout.facts.call_buckets for layout in self.layouts)


def shard_count(layout: Layout, width: int) -> int:
    """Return how many shards to cut the file into, for `width` workers.

    For a large file it is a multiple of `width`, so that no worker idles while the last shards run.
    """
    frames = layout.facts.frames
    needed = math.ceil(max(frames / MAX_FRAMES, layout.file.stat().st_size / MAX_BYTES))
    in_full_rounds = math.ceil(needed / width) * width
    worthwhile = min(in_full_rounds, frames // MIN_FRAMES)
    return max(worthwhile, needed, 1)


def dissect_file(task: FileTask, workers: Workers, draft: Path) -> None:
    """Write the rows of each shard into `draft`, and a `DissectedFile` beside them."""
    count = task.wanted_shards
    if task.options.keys_span_hosts or any(layout.facts.irregular for layout in task.layouts):
        count = 1
    with tempfile.TemporaryDirectory(dir=draft, ignore_cleanup_errors=True) as scratch:
        shards = _cut(task, count, Path(scratch))
        results = workers.index(shards, task.total_frames)
        if len(shards) > 1 and _could_differ_from_one_pass(task, shards, results):
            workers.count_done(-sum(shard.frames for shard in shards))
            shards = _cut(task, 1, Path(scratch))
            results = workers.index(shards, task.total_frames)
        for number, result in enumerate(results):
            result.folder.rename(draft / str(number))
    was_cut = shards[0].frame_numbers is not None
    frames = task.layout.facts.frames if was_cut else results[0].frames
    breaks_off = task.layout.facts.breaks_off or any(result.breaks_off for result in results)
    (draft / "dissected.json").write_bytes(msgspec.json.encode(DissectedFile(len(results), frames, breaks_off)))


def _cut(task: FileTask, count: int, folder: Path) -> list[Shard]:
    """Write at most `count` shards into the folder. If a single shard will do, the file is used without copying."""
    layout = task.layout
    whole_file = _whole_file_shard(task, folder)
    shard_of_bucket = _assign_buckets(task, count)
    count = max(shard_of_bucket) + 1
    # A cluster's workers see only the cache, so they need a copy there even of a whole file.
    needs_copy = count > 1 or task.previous or task.settings.scheduler
    if layout.facts.is_foreign or not needs_copy:
        return [whole_file]

    files = [folder / f"{number}.own" for number in range(count)]
    shard_of_frame = array("i", map(shard_of_bucket.__getitem__, layout.buckets()))
    layout.distribute(files, shard_of_frame)
    frame_numbers = [array("I") for _ in files]
    if task.previous:
        warm_up_sizes = _prepend_warm_up(task, task.previous, shard_of_bucket, files)
        frame_numbers = [array("I", [WARM_UP_FRAME]) * size for size in warm_up_sizes]
    for frame, number in enumerate(shard_of_frame, 1):
        frame_numbers[number].append(frame)

    shards = []
    for file, numbers in zip(files, frame_numbers, strict=True):
        numbers_file = file.with_suffix(".numbers")
        numbers_file.write_bytes(numbers)
        shards.append(whole_file._replace(file=file, frames=len(numbers), frame_numbers=numbers_file))
    return shards


def _whole_file_shard(task: FileTask, folder: Path) -> Shard:
    ports: set[int] = set()
    for layout in task.layouts:
        ports |= layout.facts.ports
    has_other_links = any(layout.facts.has_other_links for layout in task.layouts)
    return Shard(
        # A worker on another machine needs no more of the settings, and gets none of the operator's secrets.
        settings=Settings(db_path=task.settings.db_path, tshark_path=task.settings.tshark_path),
        file=task.layout.file,
        arguments=traffic_rules(task.settings, task.layouts, task.options) + task.options.arguments,
        unlikely_layers=unlikely_layers(ports, has_other_links),
        frames=task.layout.facts.frames,
        frame_numbers=None,
        parent=folder,
    )


def _prepend_warm_up(task: FileTask, previous: Layout, shard_of_bucket: list[int], files: list[Path]) -> list[int]:
    """Put the previous file's calls and continuing flows before each shard. Returns how many frames each gained."""
    continuing = set(task.layout.flows()) | {UNKNOWN_FLOW}
    call_buckets = previous.facts.call_buckets
    shard_of_frame = array("i")
    for bucket, flow in zip(previous.buckets(), previous.flows(), strict=True):
        if flow in continuing or bucket in call_buckets:
            shard_of_frame.append(shard_of_bucket[bucket])
        else:
            shard_of_frame.append(NO_TARGET)
    warm_ups = [file.with_suffix(".before") for file in files]
    previous.distribute(warm_ups, shard_of_frame)
    for warm_up, file in zip(warm_ups, files, strict=True):
        joined = file.with_suffix(".both")
        concatenate(task.settings, [warm_up, file], joined)
        joined.replace(file)
    return [shard_of_frame.count(number) for number in range(len(files))]


def _assign_buckets(task: FileTask, count: int) -> list[int]:
    """Return the shard of each bucket. The largest buckets are placed first, each in the shard that holds least."""
    shard_of_bucket = [0] * BUCKETS
    if count == 1:
        return shard_of_bucket
    sizes = Counter(task.layout.buckets())
    in_first_shard = {UNKNOWN_BUCKET}
    if task.has_calls:
        for layout in task.layouts:
            in_first_shard |= layout.facts.call_buckets | layout.facts.media_buckets
    # A heap of each shard's number of frames and its own number.
    loads = [(0, shard) for shard in range(1, count)]
    heapq.heappush(loads, (sum(sizes[bucket] for bucket in in_first_shard), 0))
    for bucket, size in sizes.most_common():
        if bucket not in in_first_shard:
            load, shard = loads[0]
            shard_of_bucket[bucket] = shard
            heapq.heapreplace(loads, (load + size, shard))
    return shard_of_bucket


def _could_differ_from_one_pass(task: FileTask, shards: list[Shard], results: list[ShardResult]) -> bool:
    """Return whether the shards' results show any sign that cutting the file changed how tshark dissected it."""
    for shard, result in zip(shards, results, strict=True):
        if result.breaks_off or result.frames != shard.frames:
            return True
    folders = [result.folder for result in results]
    packets = shard_table(folders, "packets")
    flows = shard_table(folders, "flows")
    details = with_all_details(shard_table(folders, "details"))
    # DuckDB's `file_index` is the shard that a row came from.
    is_unforeseen = "file_index != 0" if task.has_calls else "true"
    signs = (
        # A flow in two shards, as when it was seen both inside a tunnel and outside.
        f"SELECT 1 FROM {flows} WHERE ends NOT NULL GROUP BY transport, ends HAVING min(file_index) < max(file_index)",
        # A stream number that was given out and never shown.
        f"SELECT 1 FROM {flows} GROUP BY file_index, transport HAVING count(*) <= max(stream)",
        # A call on an unusual port, whose media may lie in any shard.
        f"SELECT 1 FROM {packets} WHERE {is_unforeseen} AND protocols SIMILAR TO '{_ANNOUNCES_MEDIA}'",
        # An FTP transfer with a third host.
        f'SELECT 1 FROM ({details}) WHERE coalesce("ftp.passive.nat", "ftp.active.nat")[1]::BOOLEAN',
    )
    with closing(Database()) as db:
        return any(db.rows(f"{sign} LIMIT 1") for sign in signs)
