"""Writes files into the user's folders atomically, readable by their owner alone. Replacing one needs `overwrite`.

A file is drafted in capsift's own cache and moved into place when it is complete, so a process that is killed leaves
nothing in the user's folder. A target on another file system is first copied to a hidden file beside it. If the process
is killed then, the next call removes that file along with the abandoned draft.
"""

import errno
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from capsift import cache, file_locks, file_replacement, paths
from capsift.errors import FileExists
from capsift.settings import Settings

_STAGING_NOTE = "staged-in"
"""A file in the draft's workspace that names the folder which holds the hidden copy."""


@contextmanager
def writing(settings: Settings, target: Path, overwrite: bool, *, irreplaceable: bool = False) -> Iterator[Path]:
    """Yield a draft that becomes `target` if the block succeeds. See `publish` for `irreplaceable`."""
    with drafting(settings, target) as draft:
        draft.touch(0o600)
        yield draft
        publish(settings, draft, target, overwrite, irreplaceable=irreplaceable)


@contextmanager
def drafting(settings: Settings, target: Path) -> Iterator[Path]:
    """Yield a path with the target's name in an empty private folder. The caller may write other files beside it."""
    remove_abandoned(settings)
    workspace = paths.private_dir(_drafts_folder(settings)) / secrets.token_hex(8)
    try:
        with file_locks.locked(_lock_file(workspace)):
            yield paths.private_dir(workspace / "files") / target.name
    finally:
        _remove_workspace(workspace)


def publish(
    settings: Settings, draft: Path, target: Path, overwrite: bool, *, irreplaceable: bool = False
) -> list[Path]:
    """Move every file in the draft's folder to the target's folder, and return their new paths.

    If a name is taken and `overwrite` is false, raises FileExists and gives no file its intended name. Files that are
    `irreplaceable`, such as a recording, are then saved under other names, which the error gives.
    """
    drafts = sorted(draft.parent.iterdir())
    try:
        destinations = [paths.writable(settings, target.parent / file.name, overwrite) for file in drafts]
        _move_all(drafts, destinations, overwrite)
    except FileExists:
        if not irreplaceable:
            raise
        saved = [_move_to_free_name(file, target.parent) for file in drafts if file.exists()]
        raise FileExists(
            f"Another file appeared at {target} meanwhile, and was left as it is. "
            f"The recording is in {', '.join(map(str, saved))}."
        ) from None
    return destinations


def remove_abandoned(settings: Settings) -> None:
    """Remove the drafts of processes that were killed."""
    for workspace in list(_drafts_folder(settings).glob("*/")):
        if not file_locks.is_locked(_lock_file(workspace)):
            _remove_workspace(workspace)


def _drafts_folder(settings: Settings) -> Path:
    return paths.cache_dir(settings) / "drafts"


def _lock_file(workspace: Path) -> Path:
    """Return the path of the file that is locked for as long as the workspace is in use."""
    return workspace.with_suffix(".lock")


def _staged_copy(workspace: Path, folder: Path) -> Path:
    return folder / f".capsift-{workspace.name}.part"


def _remove_workspace(workspace: Path) -> None:
    """Remove a workspace, its lock file, and any hidden copy that it left in the user's folder."""
    with suppress(OSError, ValueError):
        folder = Path(os.fsdecode((workspace / _STAGING_NOTE).read_bytes()))
        _staged_copy(workspace, folder).unlink()
    cache.remove(workspace)
    with suppress(OSError):
        _lock_file(workspace).unlink()


def _move_all(drafts: list[Path], destinations: list[Path], overwrite: bool) -> None:
    """Move each draft to its destination. If a name is taken, those already moved are moved back."""
    moved = []
    try:
        for draft, destination in zip(drafts, destinations, strict=True):
            _move(draft, destination, overwrite)
            moved.append((draft, destination))
    except FileExists:
        for draft, destination in moved:
            shutil.move(destination, draft)
        raise


def _move_to_free_name(draft: Path, folder: Path) -> Path:
    """Move `session.har` to the first of `session-2.har`, `session-3.har`, … that is free, and return that path."""
    for number in count(2):
        destination = folder / f"{draft.stem}-{number}{draft.suffix}"
        with suppress(FileExists):
            _move(draft, destination, overwrite=False)
            break
    return destination


def _move(draft: Path, destination: Path, overwrite: bool) -> None:
    try:
        _rename(draft, destination, overwrite)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        _copy_to_other_file_system(draft, destination, overwrite)


def _copy_to_other_file_system(draft: Path, destination: Path, overwrite: bool) -> None:
    workspace = draft.parent.parent  # a draft is at <workspace>/files/<name>
    (workspace / _STAGING_NOTE).write_bytes(os.fsencode(destination.parent))
    staged = _staged_copy(workspace, destination.parent)
    staged.touch(0o600, exist_ok=False)
    try:
        shutil.copyfile(draft, staged)
        _rename(staged, destination, overwrite)
    finally:
        staged.unlink(missing_ok=True)


def _claim_name(destination: Path) -> None:
    """Create an empty file to be renamed over, or raise FileExists. A rename alone would replace an existing file."""
    try:
        destination.touch(0o600, exist_ok=False)
    except FileExistsError:
        raise FileExists(f"{destination} exists. Choose another name, or pass overwrite=true.") from None


def _rename(draft: Path, destination: Path, overwrite: bool) -> None:
    file_replacement.sync(draft)
    with suppress(PermissionError):  # FAT and some network shares keep no modes
        draft.chmod(0o600)
    if not overwrite:
        _claim_name(destination)
    try:
        file_replacement.retry_while_in_use(lambda: draft.replace(destination))
    except BaseException as error:
        is_empty_claim_left = not overwrite and draft.exists()
        if is_empty_claim_left:
            destination.unlink(missing_ok=True)
        if isinstance(error, OSError):
            error.filename = str(destination)  # the message should name the user's file, not the draft
        raise
