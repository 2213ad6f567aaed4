"""Keeps the shared proxy running for as long as any process that uses it lives.

Each such process keeps a file of its own open and locked. The system releases it however the process ends, and the
addon looks for a file that is still held.
"""

import os
import secrets
import sys
import threading
from pathlib import Path
from typing import IO

from capsift import paths

_lock = threading.Lock()
_held: dict[Path, IO[bytes]] = {}
_OWN_NAME = f"{os.getpid()}-{secrets.token_hex(4)}.user"


def register_user(proxy_folder: Path) -> None:
    """Count this process as a user of the proxy that runs in this folder, until the process ends."""
    file = proxy_folder / "users" / _OWN_NAME
    with _lock:
        if file in _held and file.exists():
            return
        _forget_removed_files()
        paths.private_dir(file.parent)  # creates it
        _held[file] = _hold(file)


def _hold(file: Path) -> IO[bytes]:
    """Create the file, and return it open. It counts as held until it is closed."""
    if sys.platform == "win32":
        return file.open("wb")  # being open protects it from removal
    import fcntl

    # Lock it under another name first. The addon removes an unlocked `.user` file, as that of a dead process.
    draft = file.with_suffix(".part")
    opened = draft.open("wb")
    fcntl.flock(opened, fcntl.LOCK_EX)
    draft.replace(file)
    return opened


def _forget_removed_files() -> None:
    for file in list(_held):
        if not file.exists():
            _held.pop(file).close()
