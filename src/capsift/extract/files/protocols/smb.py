"""Files read and written over SMB, from tshark's exporter."""

from collections import Counter
from collections.abc import Container, Iterator
from pathlib import Path
from typing import NamedTuple

from capsift.extract.files.extractors import FILE_EXTRACTORS, CaptureExtractor, FileSearch
from capsift.extract.files.smb_coverage import OpenFile, transferred_files
from capsift.extract.files.transfer import TransferredFile
from capsift.extract.files.tshark_exporter import (
    COPY_NUMBER,
    ExportedFile,
    ExporterRun,
    exported_files,
    name_in_traffic,
)

_SMB_AS_PDML = ["-Y", "smb or smb2", "-T", "pdml", "-J", "frame tcp smb smb2"]


class _Copy(NamedTuple):
    """One exported copy of a file. The exporter writes another each time that the file was opened."""

    original_name: str
    number: int
    """Which copy it is, counted from 0."""


def files(search: FileSearch) -> Iterator[TransferredFile]:
    return exported_files(search, "smb", ["smb", "smb2"], _read_export)


def _read_export(export: ExporterRun) -> Iterator[ExportedFile]:
    """Run the export, and match each exported file with the SMB opens of that name, to tell whether it is complete."""
    openings_by_name = _run_for_openings(export)
    copies = {path: _identify_copy(name_in_traffic(path), openings_by_name) for path in export.paths()}
    copy_counts = Counter(copy.original_name for copy in copies.values())
    for path, copy in copies.items():
        candidates = openings_by_name.get(copy.original_name, [])
        # With one copy for each opening, the nth copy is the nth opening's. Otherwise it could come from any of them.
        is_one_to_one = copy_counts[copy.original_name] == len(candidates)
        if is_one_to_one and copy.number < len(candidates):
            candidates = [candidates[copy.number]]
        yield _exported_file(path, candidates)


def _run_for_openings(export: ExporterRun) -> dict[str, list[OpenFile]]:
    """Run the export, and return by file name each time that the file was opened and then read or written."""
    openings_by_name: dict[str, list[OpenFile]] = {}
    for opening in transferred_files(export.run(_SMB_AS_PDML)):
        name = opening.name.strip("\\ \0")
        openings_by_name.setdefault(name, []).append(opening)
    return openings_by_name


def _identify_copy(name: str, opened_names: Container[str]) -> _Copy:
    """Split an exported name such as `a(1).txt` into `a.txt` and 1, unless a file was really opened by that name."""
    numbered = COPY_NUMBER.search(name)
    if name in opened_names or not numbered:
        return _Copy(name, 0)
    return _Copy(COPY_NUMBER.sub("", name), int(numbered[1]))


def _exported_file(path: Path, openings: list[OpenFile]) -> ExportedFile:
    """Describe a copy that came from one of these openings. It counts as complete only if all of them are whole."""
    name = name_in_traffic(path)
    if not openings:
        # Its opening was not captured, so its size is unknown.
        return ExportedFile(path, name, frame=None, complete=False)
    size = path.stat().st_size
    return ExportedFile(
        path,
        name,
        openings[0].frame,
        complete=all(opening.is_whole(size) for opening in openings),
        size_is_stated=all(opening.size for opening in openings),
    )


FILE_EXTRACTORS.add("smb", CaptureExtractor(files), order=30)
