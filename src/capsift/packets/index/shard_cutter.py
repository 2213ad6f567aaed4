"""Cuts the selected frames of a capture file into shards: as files, or as byte ranges for a cluster.

In a set of rotated files, each shard starts with a warm-up: the packets of the previous file whose flows continue.
tshark then knows the handshakes of those flows. The rows of the warm-up are dropped.
"""

from array import array
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from capsift.settings import Settings

from .file_concatenation import concatenate
from .file_layout import Layout
from .file_task import FileTask
from .frame_byte_ranges import ByteRanges, byte_ranges
from .shard_executor import Workers
from .shard_indexer import WARM_UP_FRAME, Shard
from .tshark_arguments import traffic_rules
from .tshark_fields import unlikely_layers

if TYPE_CHECKING:
    from capsift.packets.bulk.shard_assignment import Assignment, Selection


class _ShardFrames(NamedTuple):
    """The frames of one shard, each counted within its file."""

    warm_up: list[int]
    of_this_file: list[int]

    def numbers(self) -> "array[int]":
        """Return the number that each frame's row is to get."""
        return array("I", [WARM_UP_FRAME] * len(self.warm_up) + self.of_this_file)


def make_shards(task: FileTask, selection: "Selection", most: int, workers: Workers, folder: Path) -> list[Shard]:
    """Divide the selected frames into at most `most` shards, whose files go into the folder."""
    warm_up, of_this_file = selection.divide(most)
    count = max(of_this_file.shards, default=0) + 1  # there may be too few pairs of hosts to fill `most`
    shard_frames = list(map(_ShardFrames, _frames_by_shard(warm_up, count), _frames_by_shard(of_this_file, count)))

    sources: Sequence[Path | tuple[ByteRanges, ...]]
    cluster_can_read_files = all(workers.cluster_sees(layout.plain) for layout in task.layouts)
    if cluster_can_read_files:
        sources = [_byte_ranges_of(task, frames) for frames in shard_frames]
    else:
        # One pass in the file's order is kinder to a disk than a pass of small reads for each shard.
        sources = _write_shard_files(task, warm_up, of_this_file, count, folder)
    return _shards_of(task, sources, shard_frames, folder)


def _shards_of(
    task: FileTask, sources: Sequence[Path | tuple[ByteRanges, ...]], shard_frames: list[_ShardFrames], folder: Path
) -> list[Shard]:
    """Return a shard for each source. The numbers of its frames are written to a file in the folder."""
    template = whole_file_shard(task, folder)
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


def whole_file_shard(task: FileTask, folder: Path) -> Shard:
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
