"""Divides the frames of one capture file that tshark must see into shards, and has those indexed.

A shard is a smaller capture for one run of tshark. Shards save time and memory, because tshark uses one core and keeps
what it has read. If their results show that the cutting changed how tshark dissected them, they are indexed again as
one.

In a set of rotated files, each shard starts with a warm-up: the packets of the previous file whose flows continue.
tshark then knows the handshakes of those flows. The rows of the warm-up are dropped.

*The scan* is capsift's own earlier pass over the file, which made its `Layout`.
"""

import math
import tempfile
from array import array
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import msgspec

from capsift.packets.tshark.options import TsharkOptions
from capsift.settings import MB, Settings

from .database import Database
from .file_layout import Layout, concatenate
from .frame_byte_ranges import ByteRanges, byte_ranges
from .shard_executor import Workers
from .shard_indexer import WARM_UP_FRAME, Shard, ShardResult
from .table_builder import shard_table, with_all_details
from .tshark_arguments import traffic_rules
from .tshark_fields import unlikely_layers

if TYPE_CHECKING:
    from capsift.packets.bulk.shard_assignment import Assignment, Selection

# A smaller shard is not worth the time that tshark takes to start. The upper limits keep its memory near 300 MB.
MIN_FRAMES = 5_000
MAX_FRAMES = 75_000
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
    total_frames: int
    """The number of frames in the whole set, for reporting progress."""

    @property
    def layouts(self) -> list[Layout]:
        if self.previous:
            return [self.previous, self.layout]
        return [self.layout]

    @property
    def has_calls(self) -> bool:
        """Whether the scan saw the signalling of a VoIP call, such as SIP."""
        return any(layout.facts.call_buckets for layout in self.layouts)

    @property
    def needs_one_pass(self) -> bool:
        """Whether the dissection of one pair of hosts may depend on another's packets, which rules out shards."""
        # A file is irregular if some of its frames are not packets, or if its keys affect several pairs of hosts.
        return self.options.keys_span_hosts or any(layout.facts.irregular for layout in self.layouts)

    @property
    def may_decrypt(self) -> bool:
        """Whether tshark may find more in ciphertext. Any option may be a key, or give a port another meaning."""
        # An irregular file may hold keys other than TLS's, such as WireGuard's.
        may_embed_keys = any(layout.embedded_keylog or layout.facts.irregular for layout in self.layouts)
        return bool(self.options.arguments) or may_embed_keys


def shard_count(frames: int, size: int, worker_count: int) -> int:
    """Return how many shards to make of this many frames and bytes.

    For many frames it is a multiple of `worker_count`, so that no worker idles while the last shards run.
    """
    needed = math.ceil(max(frames / MAX_FRAMES, size / MAX_BYTES))
    in_full_rounds = math.ceil(needed / worker_count) * worker_count
    most_worthwhile = frames // MIN_FRAMES
    preferred = min(in_full_rounds, most_worthwhile)
    return max(preferred, needed, 1)


def dissect_file(task: FileTask, workers: Workers, draft: Path) -> None:
    """Write the rows of each shard into `draft`, and a `DissectedFile` beside them."""
    with tempfile.TemporaryDirectory(dir=draft, ignore_cleanup_errors=True) as scratch:
        dissected, results = _dissect(task, workers, Path(scratch))
        for number, result in enumerate(results):
            result.folder.rename(draft / str(number))
    (draft / "dissected.json").write_bytes(msgspec.json.encode(dissected))


def _dissect(task: FileTask, workers: Workers, folder: Path) -> tuple[DissectedFile, list[ShardResult]]:
    facts = task.layout.facts
    if not facts.is_foreign:
        results = _dissect_selection(task, workers, folder)
        if results is not None:
            return DissectedFile(len(results), facts.frames, facts.breaks_off), results
    # Either the file is foreign (pcapng cannot hold its packets, so it cannot be cut), or tshark and the scan disagree
    # on its frames. So tshark reads the whole file, and tshark's count of frames is the one that is kept.
    (whole,) = workers.index([_whole_file_shard(task, folder)], task.total_frames)
    return DissectedFile(1, whole.frames, facts.breaks_off or whole.breaks_off), [whole]


def _dissect_selection(task: FileTask, workers: Workers, folder: Path) -> list[ShardResult] | None:
    """Dissect the frames that need it. Returns None if tshark finds other frames in the file than the scan did."""
    from capsift.packets.bulk.shard_assignment import Selection

    selection = Selection(task.layout, task.previous, task.may_decrypt)
    workers.count_done(task.layout.facts.frames - selection.frame_count)
    if task.needs_one_pass:
        most_shards = 1
    else:
        most_shards = shard_count(selection.frame_count, selection.byte_count, workers.shards_at_once)
    shards = _make_shards(task, selection, most_shards, workers, folder)
    results = workers.index(shards, task.total_frames)
    if not all(map(_was_read_whole, shards, results)):
        workers.count_done(-task.layout.facts.frames)  # the progress goes back, since all is done again
        return None
    if len(shards) > 1 and _could_differ_from_one_pass(task, results):
        workers.count_done(-selection.frame_count)
        as_one_shard = _make_shards(task, selection, 1, workers, folder)
        return workers.index(as_one_shard, task.total_frames)
    return results


def _was_read_whole(shard: Shard, result: ShardResult) -> bool:
    return not result.breaks_off and result.frames == shard.frames


class _ShardFrames(NamedTuple):
    """The frames of one shard, each counted within its file."""

    warm_up: list[int]
    of_this_file: list[int]

    def numbers(self) -> "array[int]":
        """Return the number that each frame's row is to get."""
        return array("I", [WARM_UP_FRAME] * len(self.warm_up) + self.of_this_file)


def _make_shards(task: FileTask, selection: "Selection", most: int, workers: Workers, folder: Path) -> list[Shard]:
    """Divide the selected frames into at most `most` shards, whose files go into the folder."""
    warm_up, of_this_file = selection.divide(most)
    count = max(of_this_file.shards, default=0) + 1  # there may be too few pairs of hosts to fill `most`
    shard_frames = list(map(_ShardFrames, _frames_by_shard(warm_up, count), _frames_by_shard(of_this_file, count)))
    cluster_can_read_files = all(workers.cluster_sees(layout.plain) for layout in task.layouts)
    if cluster_can_read_files:
        shard_ranges = [_byte_ranges_of(task, frames) for frames in shard_frames]
        return _shards_of(task, shard_ranges, shard_frames, folder)
    # One pass in the file's order is kinder to a disk than a pass of small reads for each shard.
    shard_files = _write_shard_files(task, warm_up, of_this_file, count, folder)
    return _shards_of(task, shard_files, shard_frames, folder)


def _shards_of(
    task: FileTask, sources: Sequence[Path | tuple[ByteRanges, ...]], shard_frames: list[_ShardFrames], folder: Path
) -> list[Shard]:
    """Return a shard for each source. The numbers of its frames are written to a file in the folder."""
    template = _whole_file_shard(task, folder)
    shards = []
    for number, source in enumerate(sources):
        frame_numbers = shard_frames[number].numbers()
        numbers_file = folder / f"{number}.numbers"
        numbers_file.write_bytes(frame_numbers)
        shards.append(template._replace(source=source, frames=len(frame_numbers), frame_numbers=numbers_file))
    return shards


def _frames_by_shard(assignment: "Assignment", count: int) -> list[list[int]]:
    frames_by_shard: list[list[int]] = [[] for _ in range(count)]
    for frame, shard in zip(assignment.frames, assignment.shards, strict=True):
        frames_by_shard[shard].append(frame)
    return frames_by_shard


def _byte_ranges_of(task: FileTask, frames: _ShardFrames) -> tuple[ByteRanges, ...]:
    """Return one shard as byte ranges, which a worker of the cluster copies out itself."""
    in_this_file = byte_ranges(task.layout, frames.of_this_file)
    if task.previous:
        return byte_ranges(task.previous, frames.warm_up), in_this_file
    return (in_this_file,)


def _write_shard_files(
    task: FileTask, warm_up: "Assignment", of_this_file: "Assignment", count: int, folder: Path
) -> list[Path]:
    files = [folder / f"{number}.own" for number in range(count)]
    task.layout.distribute(files, of_this_file.frames, of_this_file.shards)
    if task.previous:
        _prepend_warm_up(task.settings, task.previous, warm_up, files)
    return files


def _prepend_warm_up(settings: Settings, previous: Layout, warm_up: "Assignment", shard_files: list[Path]) -> None:
    """Start each shard's file with the frames of the previous file that were assigned to that shard."""
    warm_up_files = [file.with_suffix(".before") for file in shard_files]
    previous.distribute(warm_up_files, warm_up.frames, warm_up.shards)
    for warm_up_file, file in zip(warm_up_files, shard_files, strict=True):
        joined = file.with_suffix(".both")
        concatenate(settings, [warm_up_file, file], joined)
        joined.replace(file)


def _whole_file_shard(task: FileTask, folder: Path) -> Shard:
    ports: set[int] = set()
    for layout in task.layouts:
        ports |= layout.facts.ports
    has_other_links = any(layout.facts.has_other_links for layout in task.layouts)
    return Shard(
        # A worker on another machine needs no more of the settings, and gets none of the operator's secrets.
        settings=Settings(db_path=task.settings.db_path, tshark_path=task.settings.tshark_path),
        source=task.layout.file,
        arguments=traffic_rules(task.settings, task.layouts, task.options) + task.options.arguments,
        unlikely_layers=unlikely_layers(ports, has_other_links),
        frames=task.layout.facts.frames,
        frame_numbers=None,
        parent=folder,
    )


def _could_differ_from_one_pass(task: FileTask, results: list[ShardResult]) -> bool:
    """Return whether the shards' results show any sign that cutting changed how tshark dissected them."""
    folders = [result.folder for result in results]
    packets = shard_table(folders, "packets")
    flows = shard_table(folders, "udp_flows")
    details = with_all_details(shard_table(folders, "details"))
    # DuckDB's `file_index` is the shard that a row came from. The calls that the scan found are all in shard 0.
    in_shard_without_known_calls = "file_index != 0" if task.has_calls else "true"
    signs = (
        # A shard's UDP stream numbers, which count from 0, have a gap: tshark gave out a number that no row shows.
        f"SELECT 1 FROM {flows} GROUP BY file_index HAVING count(*) <= max(stream)",
        # A VoIP call on an unusual port, whose media may lie in any shard.
        f"SELECT 1 FROM {packets} WHERE {in_shard_without_known_calls} AND protocols SIMILAR TO '{_ANNOUNCES_MEDIA}'",
        # An FTP transfer with a third host.
        f'SELECT 1 FROM ({details}) WHERE coalesce("ftp.passive.nat", "ftp.active.nat")[1]::BOOLEAN',
    )
    with closing(Database()) as db:
        return any(db.rows(f"{sign} LIMIT 1") for sign in signs)
