"""Copies a capture file that is still being written, so that all answers are about the same packets."""

import time
from collections.abc import Sequence
from pathlib import Path

from capsift.cache import IndexFolder, fingerprint
from capsift.settings import MB

SNAPSHOT_PART = "snapshot"
_QUIET_S = 10
"""Once a file has not been written for this long, it is read instead of its copy."""


def with_snapshot(files: Sequence[Path], cache: IndexFolder) -> list[Path]:
    """Return the files to read. A file that is still being written is replaced by its copy, if one was taken."""
    # Each copy lies in a cache folder, beside an empty marker file whose name tells which file it is a copy of.
    folders_by_marker = {marker.name: marker.parent for marker in cache.finished(SNAPSHOT_PART, "*.origin")}
    chosen = []
    for file in files:
        folder = folders_by_marker.get(_marker_name(file))
        if folder and time.time() - file.stat().st_mtime < _QUIET_S:
            chosen.append(folder / file.name)
        else:
            chosen.append(file)
    return chosen


def _marker_name(file: Path) -> str:
    """Return the name of a file's marker. It is made from the whole path, since files of a set may share a name."""
    return f"{fingerprint(str(file))}.origin"


def take_snapshot(files: Sequence[Path], cache: IndexFolder) -> list[Path]:
    """Copy the file that was written last, as it is now. Returns the files with the copy in its place."""
    newest = max(files, key=lambda file: file.stat().st_mtime_ns)
    size = newest.stat().st_size

    def copy(draft: Path) -> None:
        (draft / _marker_name(newest)).touch()
        with newest.open("rb") as source, (draft / newest.name).open("wb") as target:
            for start in range(0, size, MB):
                target.write(source.read(min(MB, size - start)))

    # The file is not named as a source of the part, which would make the copy stale as soon as the file grows.
    folder = cache.part(SNAPSHOT_PART, [], copy, (str(newest), size))
    return [folder / file.name if file == newest else file for file in files]
