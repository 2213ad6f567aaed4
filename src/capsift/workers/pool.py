"""Reads the parts of a job in this process and in workers, and gives their results in order.

The workers only speed the read up. If one fails or cannot start, this process reads what it would have.
"""

import os
import pickle
import subprocess
import sys
import time
from collections.abc import Generator, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, Generic

import msgspec

from capsift import progress
from capsift.codecs.codec import CODECS
from capsift.content.decoders import DECODERS
from capsift.threads import usable_cores

from . import worker
from .worker import Job, Result

# This process also has to take in all results. More workers would only wait for it.
_MAX_WORKERS = 5
_MAX_RESULTS_AHEAD = 12
_POLL_S = 0.002


def results_in_order(job: Job[Result], result_type: Any, most_workers: int) -> Generator[Result, None, None]:
    """Yield the result of each part. The workers end when the generator is closed.

    `result_type` is what msgspec decodes a worker's result as.
    """
    with ExitStack() as stack:
        processes = []
        with suppress(OSError):  # go on with the workers that did start
            for _ in range(_worker_count(most_workers)):
                processes.append(stack.enter_context(_started_worker(job)))
        results = _Results(job, result_type, processes)
        for number in range(job.part_count):
            yield results.take(number)


def is_built_in(component: object) -> bool:
    """Return whether a registered class or function is capsift's own. A worker lacks those that a program has added."""
    return component.__module__.startswith("capsift.")


def _worker_count(most_workers: int) -> int:
    can_start_python = bool(sys.executable) and not getattr(sys, "frozen", False)
    workers_would_read_alike = all(map(is_built_in, [*DECODERS.values(), *CODECS.values()]))
    if can_start_python and workers_would_read_alike:
        return min(usable_cores() - 1, most_workers, _MAX_WORKERS)
    return 0


@contextmanager
def _started_worker(job: Job[Result]) -> Iterator["subprocess.Popen[bytes]"]:
    """Start a worker, and kill it at the end. It shares no stream with this process, whose own may carry MCP."""
    import_path = os.pathsep.join(str(folder) for folder in sys.path if folder)
    process = subprocess.Popen(
        [sys.executable, "-P", "-m", worker.__name__],  # -P keeps the current folder off the import path
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        env={**os.environ, "PYTHONPATH": import_path},
        creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
    )
    assert process.stdin
    try:
        pickle.dump(job, process.stdin)
        process.stdin.flush()
        yield process
    finally:
        with suppress(OSError):
            process.stdin.close()
        process.kill()
        process.wait()


class _Results(Generic[Result]):
    """Gives each part's result, whichever process has read it."""

    def __init__(self, job: Job[Result], result_type: Any, workers: "list[subprocess.Popen[bytes]]") -> None:
        self._job = job
        self._workers = workers
        self._decoder: msgspec.msgpack.Decoder[Result] = msgspec.msgpack.Decoder(result_type)
        self._read = job.make_reader()
        self._unclaimed = job.claim_parts()
        self._own_results: dict[int, Result] = {}
        """The results that this process has read and not yet given out, by the part's number."""

    def take(self, number: int) -> Result:
        """Return the next part's result. While a worker is busy with that part, this process reads later ones."""
        while number not in self._own_results:
            progress.checkpoint()
            # This is asked before looking for the file: a worker could write the result and end in between.
            may_still_come = self._can_workers_deliver()
            if self._job.result_file(number).exists():
                return self._result_of_worker(number)
            if self._read_an_unclaimed_part():
                continue
            if not may_still_come:
                return self._read_afresh(number)
            time.sleep(_POLL_S)
        return self._own_results.pop(number)

    def _can_workers_deliver(self) -> bool:
        """Return whether a worker is still running, and none has failed. A failed one may have left a part unread."""
        exit_statuses = [process.poll() for process in self._workers]
        is_any_running = None in exit_statuses
        has_any_failed = any(status not in (None, 0) for status in exit_statuses)
        return is_any_running and not has_any_failed

    def _read_an_unclaimed_part(self) -> bool:
        """Read a part that no process has taken. Returns False if there is none, or too many results are waiting."""
        if len(self._own_results) >= _MAX_RESULTS_AHEAD:
            return False
        number = next(self._unclaimed, None)
        if number is None:
            return False
        self._own_results[number] = self._read(number)
        return True

    def _result_of_worker(self, number: int) -> Result:
        file = self._job.result_file(number)
        try:
            result = self._decoder.decode(file.read_bytes())
            file.unlink()
        except (OSError, msgspec.DecodeError):
            return self._read_afresh(number)
        return result

    def _read_afresh(self, number: int) -> Result:
        """Read a part that a worker has lost. It takes a new reader, since a reader needs its parts in order."""
        read = self._job.make_reader()
        return read(number)
