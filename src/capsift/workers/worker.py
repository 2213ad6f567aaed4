"""A worker process: `python -m capsift.workers.worker`.

It reads a pickled `Job` from its input, and ends when that input closes. The processes of a job share a folder. Each
claims the next part by creating a file there, and a worker leaves its results there.
"""

import gc
import os
import pickle
import sys
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

import msgspec

from capsift.component_failures import FailureLog

Result = TypeVar("Result")

_ALLOCATIONS_BETWEEN_COLLECTIONS = 50_000


@dataclass(frozen=True)
class Job(Generic[Result]):
    make_reader: Callable[[], Callable[[int], Result]]
    """Gives a function that reads the part with a given number. Each process calls it once, so it must be picklable.

    A reader gets its parts in rising order. It may therefore leave out of a result what its earlier results held.
    """
    part_count: int
    folder: Path
    """An empty folder for the job's files."""

    def result_file(self, part_number: int) -> Path:
        return self.folder / f"{part_number}.result"

    def claim_parts(self) -> Iterator[int]:
        """Yield the number of each part that no other process has taken, and take it at that moment."""
        for number in range(self.part_count):
            try:
                (self.folder / f"{number}.claim").touch(exist_ok=False)
            except FileExistsError:
                continue
            yield number


def _watch_parent() -> None:
    """End this process once its input closes, which it does however the parent ends."""
    # On Windows, loading a library would hang while a thread waits on the standard input. So the thread waits on a
    # duplicate of the pipe, and the standard input becomes the null device.
    pipe = os.dup(sys.stdin.fileno())
    os.dup2(os.open(os.devnull, os.O_RDONLY), sys.stdin.fileno())

    def exit_at_end() -> None:
        os.read(pipe, 1)
        os._exit(1)

    threading.Thread(target=exit_at_end, daemon=True).start()


def main() -> int:
    """Read parts until none is left, and return the exit status.

    If a decoder or another component raises an error, it stops with 1. The parent then reads that part itself, and so
    can report the error.
    """
    gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS)
    job: Job[object] = pickle.load(sys.stdin.buffer)
    _watch_parent()
    read = job.make_reader()
    gc.freeze()  # what exists by now lives to the end, so the garbage collector need not examine it
    with FailureLog() as failures:
        for number in job.claim_parts():
            result = read(number)
            if failures.notes:
                return 1
            draft = job.folder / f"{number}.draft"
            draft.write_bytes(msgspec.msgpack.encode(result))
            draft.rename(job.result_file(number))
    return 0


if __name__ == "__main__":
    os._exit(main())  # there is nothing to flush, and a thread is still reading the input
