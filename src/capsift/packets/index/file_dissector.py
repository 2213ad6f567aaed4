"""Divides the frames of one capture file that tshark must see into shards, and has those indexed.

A shard is a smaller capture for one run of tshark. Shards save time and memory, because tshark uses one core and keeps
what it has read. If their results show that the cutting changed how tshark dissected them, they are indexed again as
one.

*The scan* is capsift's own earlier pass over the file, which made its `Layout`.
"""

import math
import tempfile
from contextlib import closing
from pathlib import Path

import msgspec

from capsift.settings import MB

from .database import Database
from .file_task import FileTask
from .shard_cutter import make_shards, whole_file_shard
from .shard_executor import Workers
from .shard_indexer import Shard, ShardResult
from .stored_tables import shard_table, with_all_details

# A smaller shard is not worth the time that tshark takes to start. The upper limits keep its memory near 300 MB.
MIN_FRAMES = 5_000
MAX_FRAMES = 75_000
MAX_BYTES = 128 * MB

# A protocol stack with a layer that sets up the media of a call, such as `eth:ethertype:ip:udp:sip:sdp`.
_ANNOUNCES_MEDIA = ".*:(sdp|h245|rtsp|skinny|mgcp|megaco)(:.*)?"


class DissectedFile(msgspec.Struct):
    """A file whose shards have been dissected. Their folders are stored beside it, named 0, 1 and so on."""

    shards: int
    frames: int
    breaks_off: bool


def read_dissected(folder: Path) -> DissectedFile:
    return msgspec.json.decode((folder / "dissected.json").read_bytes(), type=DissectedFile)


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
    (whole,) = workers.index([whole_file_shard(task, folder)], task.total_frames)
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
    shards = make_shards(task, selection, most_shards, workers, folder)
    results = workers.index(shards, task.total_frames)
    if not all(map(_was_read_whole, shards, results)):
        workers.count_done(-task.layout.facts.frames)  # the progress goes back, since all is done again
        return None
    if len(shards) > 1 and _could_differ_from_one_pass(task, results):
        workers.count_done(-selection.frame_count)
        as_one_shard = make_shards(task, selection, 1, workers, folder)
        return workers.index(as_one_shard, task.total_frames)
    return results


def _was_read_whole(shard: Shard, result: ShardResult) -> bool:
    return not result.breaks_off and result.frames == shard.frames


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
