"""The folder beside the stored session, with a file for each large download."""

import os
from pathlib import Path

from capsift import file_replacement, paths, progress
from capsift.proxy.interface import LargeBody

_CHUNK = 1 << 20


def folder_of(session_file: Path) -> Path:
    return session_file.with_name(f"{session_file.stem}-bodies")


def save(body: LargeBody, file: Path) -> None:
    """Copy the body to the file, a part at a time. The file is whole or absent."""
    paths.private_dir(file.parent)  # creates it
    body.stream.seek(body.start)
    with file_replacement.replacing(file) as draft, draft.open("wb") as target:
        for copied in range(0, body.size, _CHUNK):
            progress.checkpoint()
            target.write(body.stream.read(min(_CHUNK, body.size - copied)))


def total_size(folder: Path) -> int:
    if not folder.exists():
        return 0
    with os.scandir(folder) as files:
        return sum(file.stat().st_size for file in files)
