"""Divides the frames that tshark must see among shards, by pair of hosts. Each shard gets its own run of tshark.

tshark's dissection of a packet nearly always depends only on earlier packets between the same two hosts. The known
exception is a VoIP call and its media, which are kept together in shard 0.

A frame's *bucket* is the hash of its pair of hosts. All the frames of a bucket go to the same shard.
"""

import heapq
from typing import NamedTuple

import numpy as np

from capsift.packets.index.file_layout import BUCKETS, UNKNOWN_BUCKET, UNKNOWN_FLOW, Layout

from .frame_roles import frames_for_tshark
from .frames import Mask, Numbers


class Assignment(NamedTuple):
    """Some frames of one file, in ascending order, and the shard of each."""

    frames: list[int]
    shards: list[int]


class Selection:
    """The frames of a file that go to tshark.

    In a set of files it also has a warm-up: the previous file's frames that tshark needs to understand this file's.
    """

    def __init__(self, layout: Layout, previous: Layout | None, has_keys: bool) -> None:
        self._layout = layout
        self._previous = previous
        self._has_keys = has_keys
        self._chosen = frames_for_tshark(layout, has_keys)
        self.frame_count = int(self._chosen.sum())
        self.byte_count = int(np.frombuffer(layout.sizes(), np.uint32)[self._chosen].sum())

    def divide(self, count: int) -> tuple[Assignment, Assignment]:
        """Return the assignment of the warm-up and that of this file's frames, among at most `count` shards."""
        shard_of_bucket = self._assign_buckets(count)
        warm_up = Assignment([], [])
        if self._previous:
            warm_up = _assignment(self._previous, self._warm_up_frames(self._previous), shard_of_bucket)
        return warm_up, _assignment(self._layout, self._chosen, shard_of_bucket)

    def _warm_up_frames(self, previous: Layout) -> Mask:
        """Return which of the previous file's frames belong to a call, or to a flow that may continue in this file."""
        flows_of_this_file = np.frombuffer(self._layout.flows(), np.uint64)[self._chosen]
        flows = np.frombuffer(previous.flows(), np.uint64)
        may_continue = np.isin(flows, flows_of_this_file) | (flows == UNKNOWN_FLOW)
        is_call = np.isin(_buckets(previous), list(previous.facts.call_buckets))
        # The openings are the SYN, FIN and RST packets. A flow may open in the previous file and have its data here.
        chosen = frames_for_tshark(previous, self._has_keys, with_all_openings=True)
        chosen &= may_continue | is_call
        return chosen

    def _assign_buckets(self, count: int) -> Numbers:
        """Return the shard of each bucket. Those of calls and of unreadable frames go to shard 0."""
        frames_by_bucket = np.bincount(_buckets(self._layout)[self._chosen], minlength=BUCKETS)
        fixed_buckets = list(self._call_buckets() | {UNKNOWN_BUCKET})
        fixed_frames = int(frames_by_bucket[fixed_buckets].sum())
        frames_by_bucket[fixed_buckets] = 0  # so they are not placed again
        return _balance(frames_by_bucket, initial_loads=[fixed_frames] + [0] * (count - 1))

    def _call_buckets(self) -> set[int]:
        """Return the buckets of calls and of what may be their media, or none if there is no call."""
        all_facts = [layout.facts for layout in (self._previous, self._layout) if layout]
        buckets: set[int] = set()
        if any(facts.call_buckets for facts in all_facts):
            for facts in all_facts:
                buckets |= facts.call_buckets | facts.media_buckets
        return buckets


def _balance(frames_by_bucket: Numbers, initial_loads: list[int]) -> Numbers:
    """Return the shard of each bucket, placing the largest first, each in the shard that holds the fewest frames.

    `initial_loads` says how many frames each shard holds already. An empty bucket gets shard 0.
    """
    shard_of_bucket = np.zeros(len(frames_by_bucket), np.int64)
    largest_first = np.argsort(-frames_by_bucket, kind="stable")[: np.count_nonzero(frames_by_bucket)]
    loads = [(load, shard) for shard, load in enumerate(initial_loads)]
    heapq.heapify(loads)
    for bucket in largest_first.tolist():
        load, shard = loads[0]  # a heap's first item is its least
        shard_of_bucket[bucket] = shard
        heapq.heapreplace(loads, (load + int(frames_by_bucket[bucket]), shard))
    return shard_of_bucket


def _buckets(layout: Layout) -> Numbers:
    return np.frombuffer(layout.buckets(), np.uint16).astype(np.int64)


def _assignment(layout: Layout, chosen: Mask, shard_of_bucket: Numbers) -> Assignment:
    frames = np.flatnonzero(chosen) + 1  # frames count from 1
    return Assignment(frames.tolist(), shard_of_bucket[_buckets(layout)[chosen]].tolist())
