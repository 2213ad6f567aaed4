"""Cuts one capture file into shards by pair of hosts, and has them indexed.

tshark uses one core, and its memory grows with what it has read. What it knows of a packet depends, with few
exceptions, only on earlier packets between the same two hosts. The exceptions that can be foreseen are kept together in
shard 0. Those that show only afterwards send the file through one pass instead.

In a set of rotated files, the packets of the file before whose flows go on are put in front of each shard. tshark then
knows their handshakes and sequence numbers, and their rows are dropped.
"""

import heapq
import math
import tempfile
from array import array
from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import msgspec

from capsift.packets.tshark import fields
from capsift.packets.tshark.options import TsharkOptions
from capsift.settings import MB, Settings

from .columns import unlikely_layers
from .database import Database, parquet
from .executor import Workers
from .flow_hash import BUCKETS
from .layout import Layout, append
from .shard import Indexed, Shard
from .tables import every_detail

# The smallest shard pays for tshark's start; the largest keeps it near 350 MB.
LEAST_FRAMES, MOST_FRAMES, MOST_BYTES = 10_000, 150_000, 128 * MB
LOOSE_BODIES = "-ohttp.desegment_body:FALSE"
"""tshark takes quadratic time to put an HTTP/1 body together: minutes for 200 MB."""
_MOST_RULES = 500
_ANNOUNCES_MEDIA = ".*:(sdp|h245|rtsp|skinny|mgcp|megaco)(:.*)?"


class Dissected(msgspec.Struct):
    """Beside it lie the shards' folders, named 0, 1 and so on."""

    shards: int
    frames: int
    breaks_off: bool


def read_dissected(folder: Path) -> Dissected:
    return msgspec.json.decode((folder / "dissected.json").read_bytes(), type=Dissected)


def rules(settings: Settings, layouts: Sequence[Layout], dissection: TsharkOptions) -> tuple[str, ...]:
    """The tshark arguments that the traffic itself calls for."""
    has_keys = dissection.keylog or dissection.keys_span_hosts or any(layout.embedded_keylog for layout in layouts)
    has_long_body = any(each.facts.has_long_flow if has_keys else each.facts.has_long_http_flow for each in layouts)
    preferences = [LOOSE_BODIES] if has_long_body else []
    return (*_http2_rules(layouts), *fields.accepted(settings, preferences))


def _http2_rules(layouts: Sequence[Layout]) -> tuple[str, ...]:
    """tshark finds cleartext HTTP/2 only on a port that it is told of."""
    seen = {(protocol, port) for layout in layouts for _, protocol, port in layout.facts.openings}
    ports = sorted(port for protocol, port in seen if protocol == "http2" and port != 443 and ("tls", port) not in seen)
    # Where HTTP/1 shares the port, its dissector hands over when it meets the preface.
    shared = {80, *(port for protocol, port in seen if protocol == "http")}
    return tuple(f"-dtcp.port=={port},{'http' if port in shared else 'http2'}" for port in ports[:_MOST_RULES])


class FileTask(NamedTuple):
    settings: Settings
    layout: Layout
    before: Layout | None
    dissection: TsharkOptions
    wanted_shards: int
    total_frames: int
    """Of the whole set, for progress."""

    @property
    def layouts(self) -> list[Layout]:
        return [self.before, self.layout] if self.before else [self.layout]


def shard_count(layout: Layout, width: int) -> int:
    """A multiple of the workers, so that none idles while the last shards run."""
    frames = layout.facts.frames
    needed = math.ceil(max(frames / MOST_FRAMES, layout.file.stat().st_size / MOST_BYTES))
    return max(min(math.ceil(needed / width) * width, frames // LEAST_FRAMES), needed, 1)


def dissect_file(task: FileTask, workers: Workers, draft: Path) -> None:
    whole_only = task.dissection.keys_span_hosts or any(layout.facts.irregular for layout in task.layouts)
    with tempfile.TemporaryDirectory(dir=draft, ignore_cleanup_errors=True) as name:
        shards = _cut(task, 1 if whole_only else task.wanted_shards, Path(name))
        results = workers.index(shards, task.total_frames)
        if len(shards) > 1 and _are_entangled(task, shards, results):
            workers.count(-sum(shard.size for shard in shards))
            shards = _cut(task, 1, Path(name))
            results = workers.index(shards, task.total_frames)
        for number, result in enumerate(results):
            result.folder.rename(draft / str(number))
    frames = task.layout.facts.frames if shards[0].numbers else results[0].frames
    breaks_off = task.layout.facts.breaks_off or any(result.breaks_off for result in results)
    (draft / "dissected.json").write_bytes(msgspec.json.encode(Dissected(len(results), frames, breaks_off)))


def _cut(task: FileTask, count: int, folder: Path) -> list[Shard]:
    layout, before = task.layout, task.before
    arguments = (*rules(task.settings, task.layouts, task.dissection), *task.dissection.arguments)
    # A worker on another machine needs no more of the settings than this, and gets none of the operator's secrets.
    settings = Settings(db_path=task.settings.db_path, tshark_path=task.settings.tshark_path)
    shard_of = _assignment(task, count)
    count = max(shard_of) + 1
    ports = {port for each in task.layouts for port in each.facts.ports}
    unlikely = unlikely_layers(ports, any(each.facts.has_other_links for each in task.layouts))
    if layout.facts.is_foreign or (count == 1 and not before and not task.settings.scheduler):
        return [Shard(settings, layout.file, arguments, unlikely, layout.facts.frames, None, folder)]
    files = [folder / f"{number}.own" for number in range(count)]
    numbers = [array("I") for _ in files]
    if before:
        going_on, calls = {0, *layout.flows()}, before.facts.calls
        routes = zip(before.buckets(), before.flows(), strict=True)
        warming = array("i", (shard_of[b] if flow in going_on or b in calls else -1 for b, flow in routes))
        before.deal([file.with_suffix(".before") for file in files], warming)
        numbers = [array("I", [0]) * warming.count(number) for number in range(count)]
    target_of = array("i", map(shard_of.__getitem__, layout.buckets()))
    layout.deal(files, target_of)
    for frame, number in enumerate(target_of, 1):
        numbers[number].append(frame)
    shards = []
    for file, frames in zip(files, numbers, strict=True):
        if before:
            append(task.settings, [file.with_suffix(".before"), file], file.with_suffix(".both"))
            file.with_suffix(".both").replace(file)
        file.with_suffix(".numbers").write_bytes(frames)
        shards.append(Shard(settings, file, arguments, unlikely, len(frames), file.with_suffix(".numbers"), folder))
    return shards


def _assignment(task: FileTask, count: int) -> list[int]:
    """The shard of each bucket. The largest buckets are placed first, each in the shard that holds least."""
    shard_of = [0] * BUCKETS
    if count == 1:
        return shard_of
    sizes = Counter(task.layout.buckets())
    together = {0}
    if any(layout.facts.calls for layout in task.layouts):
        together = together.union(*(layout.facts.calls | layout.facts.media for layout in task.layouts))
    loads = sorted((0 if number else sum(sizes[bucket] for bucket in together), number) for number in range(count))
    for bucket, size in sizes.most_common():
        if bucket not in together:
            load, shard_of[bucket] = loads[0]
            heapq.heapreplace(loads, (load + size, shard_of[bucket]))
    return shard_of


def _are_entangled(task: FileTask, shards: list[Shard], results: list[Indexed]) -> bool:
    """Whether one pass could have said something else."""
    if any(result.breaks_off or result.frames != shard.size for shard, result in zip(shards, results, strict=True)):
        return True
    packets, details, flows = (
        parquet(*(result.folder / f"{table}.parquet" for result in results), by_name=table == "details")
        for table in ("packets", "details", "flows")
    )
    expected_in = 0 if any(layout.facts.calls for layout in task.layouts) else -1
    signs = (
        # A flow in two shards, as when it was seen both inside a tunnel and outside.
        f"SELECT 1 FROM {flows} WHERE ends NOT NULL GROUP BY transport, ends HAVING min(file_index) < max(file_index)",
        # A stream number that was given out and never shown.
        f"SELECT 1 FROM {flows} GROUP BY file_index, transport HAVING count(*) <= max(stream)",
        f"SELECT 1 FROM {packets} WHERE file_index != {expected_in} AND protocols SIMILAR TO '{_ANNOUNCES_MEDIA}'",
        # An FTP transfer with a third host.
        f'SELECT 1 FROM ({every_detail(details)}) WHERE coalesce("ftp.passive.nat", "ftp.active.nat")[1]::BOOLEAN',
    )
    with closing(Database()) as db:
        return any(db.rows(f"{sign} LIMIT 1") for sign in signs)
