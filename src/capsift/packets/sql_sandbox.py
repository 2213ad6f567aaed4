"""Runs a caller's SQL where it can read a few Parquet files and do nothing else.

DuckDB's own limits miss much: `repeat('x', 2e9)` ignores both the memory limit and an interrupt. So queries run in a
child process, `sql_worker`, which ends itself when it passes a limit. It is kept for the next query, since loading
DuckDB takes longer than most queries, and it ends with its parent.
"""

import atexit
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import msgspec

from capsift import progress
from capsift.errors import ExecutionError, InvalidParameter, LimitExceeded

from . import sql_worker
from .sql_worker import OUT_OF_MEMORY, OUT_OF_TIME, Query, Result, Window

__all__ = ["Result", "Window", "run"]

MAX_SECONDS = 30.0
MAX_MB = 1024
_EXIT_WAIT_S = 0.05

_idle_workers: "list[subprocess.Popen[bytes]]" = []


def run(sql: str, tables: Mapping[str, Sequence[Path]], window: Window) -> Result:
    """Run the query in a sandboxed process. `tables` has the files of each table that it may read.

    Raises InvalidParameter if the query is refused or faulty, and LimitExceeded if it passes a limit.
    """
    files = {name: list(map(str, parts)) for name, parts in tables.items()}
    worker = _take_worker()
    line = _ask_worker(worker, Query(sql, files, window, MAX_SECONDS, MAX_MB))
    # A worker that gave no answer has ended by now, and its exit status tells why.
    if worker.returncode == OUT_OF_TIME:
        raise LimitExceeded(f"The query ran for more than {MAX_SECONDS:g} s. Filter before joining, or aggregate.")
    if worker.returncode == OUT_OF_MEMORY:
        raise LimitExceeded(f"The query needs more than {MAX_MB} MB. Select fewer rows or columns.")
    if not line.endswith(b"\n"):
        raise ExecutionError(f"The query ended DuckDB with status {worker.returncode}. Try a simpler one.")
    result = msgspec.json.decode(line, type=Result)
    if result.error:
        raise InvalidParameter(result.error)
    return result


def _ask_worker(worker: "subprocess.Popen[bytes]", query: Query) -> bytes:
    """Send the query and return the line that answers it. The line is incomplete if the worker died.

    A worker that answered is kept for the next query, unless another is already idle. Any other is stopped and waited
    for, which sets its `returncode`.
    """
    assert worker.stdin and worker.stdout
    line = b""
    try:
        with progress.on_cancel(worker.kill), suppress(OSError):
            worker.stdin.write(msgspec.json.encode(query) + b"\n")
            worker.stdin.flush()
            line = worker.stdout.readline()
    finally:
        if line.endswith(b"\n") and not _idle_workers:
            _idle_workers.append(worker)
        else:
            _stop_worker(worker)
    return line


def _take_worker() -> "subprocess.Popen[bytes]":
    """Return the idle worker if it is still alive, or else start a new one."""
    with suppress(IndexError):  # there is none, or another thread was quicker
        worker = _idle_workers.pop()
        if worker.poll() is None:
            return worker
        _stop_worker(worker)
    return subprocess.Popen(
        [sys.executable, "-P", "-m", sql_worker.__name__],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
    )


def _stop_worker(worker: "subprocess.Popen[bytes]") -> None:
    with suppress(OSError), worker:  # leaving the block closes its pipes and waits for its end
        with suppress(subprocess.TimeoutExpired):
            worker.wait(_EXIT_WAIT_S)  # let a worker that passed a limit exit with the status that names it
        worker.kill()


@atexit.register
def _stop_idle_workers() -> None:
    while _idle_workers:
        _stop_worker(_idle_workers.pop())
