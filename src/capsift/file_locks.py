"""Locks that threads and processes share through a file."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from capsift import progress


@contextmanager
def locked(lock_file: Path) -> Iterator[None]:
    """Hold a lock across threads and processes. The wait can be cancelled."""
    from filelock import FileLock, Timeout

    lock = FileLock(lock_file, mode=0o600)
    while not lock.is_locked:
        try:
            lock.acquire(timeout=0.2, poll_interval=0.02)
        except Timeout:
            progress.checkpoint()
    try:
        yield
    finally:
        lock.release()


def is_locked(lock_file: Path) -> bool:
    from filelock import FileLock, Timeout

    try:
        with FileLock(lock_file, mode=0o600, timeout=0):
            return False
    except Timeout:
        return True
