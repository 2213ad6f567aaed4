"""Replaces a file in one step, even if it is briefly in use on Windows."""

import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")
_IN_USE_WAIT_S = 5
_IN_USE_POLL_S = 0.005


@contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """Yield a private file beside `target` that takes its place only if the block succeeds.

    Use it for capsift's own files and for settings. Files that a user asks for are written by `output_files`.
    """
    handle, name = tempfile.mkstemp(dir=target.parent, prefix=".capsift-", suffix=".part")
    os.close(handle)
    draft = Path(name)
    try:
        yield draft
        sync(draft)
        draft.chmod(0o600)
        retry_while_in_use(lambda: draft.replace(target))
    finally:
        draft.unlink(missing_ok=True)


def sync(file: Path) -> None:
    """Flush the file to the disk."""
    with file.open("rb+") as written:
        os.fsync(written.fileno())


def retry_while_in_use(operation: Callable[[], T]) -> T:
    """Run the operation, retrying while its file is in use.

    Windows refuses to replace or remove a file that another process reads, and to read one being replaced.
    """
    deadline = time.monotonic() + _IN_USE_WAIT_S
    while True:
        try:
            return operation()
        except PermissionError:
            if sys.platform != "win32" or time.monotonic() > deadline:
                raise
        time.sleep(_IN_USE_POLL_S)
