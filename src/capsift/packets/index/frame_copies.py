"""Copies some or all frames of a capture, which may be a set of files, into one new capture file."""

from bisect import bisect_right
from collections.abc import Sequence
from pathlib import Path

from capsift.cache import IndexFolder
from capsift.settings import Settings

from .file_concatenation import concatenate
from .layout_builder import layout_of
from .summary import SourceFile


def write_frames(
    settings: Settings, cache: IndexFolder, files: list[SourceFile], frames: Sequence[int], folder: Path
) -> Path:
    """Write these frames, in ascending order, as one capture in the folder, and return its path."""
    pieces: list[Path] = []
    for number, file in enumerate(files):
        layout = layout_of(settings, Path(file.path), cache)
        own_frames = _frames_in(file, frames)
        # The first file is always needed for its headers, and any file with embedded keys for its keys.
        if own_frames or number == 0 or layout.embedded_keylog:
            piece = folder / str(number)
            layout.write(piece, (frame - file.frames_before for frame in own_frames))
            pieces.append(piece)
    if len(pieces) == 1:
        return pieces[0]
    concatenate(settings, pieces, folder / "all")
    return folder / "all"


def _frames_in(file: SourceFile, frames: Sequence[int]) -> Sequence[int]:
    """Return those of the capture's frames, which must be in ascending order, that lie in this file."""
    start = bisect_right(frames, file.frames_before)
    end = bisect_right(frames, file.frames_before + file.frames)
    return frames[start:end]


def join_files(settings: Settings, cache: IndexFolder, files: list[SourceFile], target: Path) -> None:
    """Write the frames of all the files as one capture. Each file is read up to any damage."""
    pieces = []
    for number, file in enumerate(files):
        layout = layout_of(settings, Path(file.path), cache)
        if file.breaks_off:  # mergecap would stop there
            mended = target.with_name(f"{target.name}.{number}.mended")
            layout.write(mended, range(1, file.frames + 1))
            pieces.append(mended)
        else:
            pieces.append(layout.file)
    concatenate(settings, pieces, target)
    for leftover in list(target.parent.glob(f"{target.name}.*")):
        leftover.unlink()
