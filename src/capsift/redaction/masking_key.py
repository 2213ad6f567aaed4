"""Keeps the user's random key, from which the ids in placeholders are computed."""

import os
from pathlib import Path

from capsift import file_locks, file_replacement, paths
from capsift.settings import Settings

_KEY_BYTES = 32


def masking_key(settings: Settings) -> bytes:
    """Return the user's key from which placeholder ids are computed, and create it at first use.

    It outlives every index, so ids stay the same.
    """
    file = paths.data_dir(settings) / "masking.key"
    if not _holds_key(file):
        with file_locks.locked(file.with_suffix(".lock")):
            if not _holds_key(file):  # another process may have made it while we waited
                with file_replacement.replacing(file) as draft:
                    draft.write_bytes(os.urandom(_KEY_BYTES))
    return file.read_bytes()


def _holds_key(file: Path) -> bool:
    return file.exists() and file.stat().st_size == _KEY_BYTES
