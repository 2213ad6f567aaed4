"""Workers only speed a job up: its results are the same whatever becomes of them."""

import os
import sys
from functools import partial

import pytest

from capsift.workers import pool
from capsift.workers.worker import Job
from tests.support.part_readers import Endless, NotingItsProcess

PARTS = 6


def processes_by_part(folder, fatal_part=None):
    job = Job(partial(NotingItsProcess, os.getpid(), fatal_part), PARTS, folder)
    numbers, processes = zip(*pool.results_in_order(job, tuple[int, int], most_workers=1), strict=True)
    assert numbers == tuple(range(PARTS))
    return ["parent" if process == os.getpid() else "worker" for process in processes]


def test_a_worker_reads_what_it_claims_and_then_ends(tmp_path, workers, only_workers_read):
    assert processes_by_part(tmp_path) == ["worker"] * PARTS
    assert [worker.poll() is not None for worker in workers] == [True]


def test_what_a_dead_worker_leaves_is_still_read(tmp_path, only_workers_read):
    assert processes_by_part(tmp_path, fatal_part=4) == ["worker"] * 4 + ["parent"] * 2


@pytest.mark.parametrize("python", ["no-such-python", ""])
def test_all_is_read_where_no_worker_can_start(tmp_path, workers, monkeypatch, python):
    monkeypatch.setattr(sys, "executable", python)
    assert processes_by_part(tmp_path) == ["parent"] * PARTS


def test_a_busy_worker_ends_when_its_parent_is_gone(tmp_path):
    with pool._started_worker(Job(Endless, 1, tmp_path)) as worker:
        worker.stdin.close()  # as the system does when the parent is killed
        assert worker.wait(60) == 1
