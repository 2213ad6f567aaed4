"""Finds the packet captures that a folder or a glob stands for."""

import glob
from contextlib import suppress
from pathlib import Path

from capsift import paths
from capsift.errors import FileNotFound, PermissionDenied, UnsupportedFormat
from capsift.formats import detection, unsupported_files
from capsift.settings import Settings


def packet_files(settings: Settings, source: str) -> list[Path]:
    """Return the packet captures in a folder or matching a glob, sorted. For any other source, the list is empty.

    Raises FileNotFound if a folder or glob has no packet capture, or UnsupportedFormat if the folder is known to be
    another program's log.
    """
    path = Path(source)
    is_glob = glob.has_magic(source) and not path.exists()  # a file's own name may hold `[` or `*`
    if path.is_dir():
        candidates = list(paths.folder(settings, path).iterdir())
    elif is_glob:
        candidates = [Path(name) for name in glob.iglob(source)]  # noqa: PTH207
    else:
        return []
    captures = _packet_captures_among(settings, candidates)
    if captures:
        return sorted(captures)
    if path.is_dir():
        description = unsupported_files.of_folder(path.name, [candidate.name for candidate in candidates])
        if description:
            raise UnsupportedFormat(f"{path.name} is {description}")
    raise FileNotFound(f"{source} holds no pcap or pcapng file. Name one capture; list_captures(directory) shows them.")


def _packet_captures_among(settings: Settings, candidates: list[Path]) -> set[Path]:
    """Return the paths that are packet captures, leaving out hidden files and those that may not be read."""
    captures = set()
    for candidate in candidates:
        if candidate.name.startswith("."):
            continue
        with suppress(PermissionDenied):
            file = paths.allowed(settings, candidate)
            if file.is_file() and detection.kind_of(file) == "packets":
                captures.add(file)
    return captures
