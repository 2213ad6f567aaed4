"""Reads the bodies that a HAR keeps in files beside it, and never a file outside its folder."""

import re
from contextlib import suppress
from pathlib import Path

from .read_context import ReadContext

# A leading slash or backslash, a drive or scheme, or a null character.
_NOT_RELATIVE = re.compile(r"^[/\\]|[:\0]")


def read_file_beside(context: ReadContext, name: str) -> bytes | None:
    """Return a body from the capture's own folder. Returns None, and adds a note, if it is not there.

    At most one byte more than the body limit is read, which lets the caller see that the body is too large.
    """
    attached = _path_inside(context.path.parent, name)
    if attached is None:
        context.note("Some attached bodies lie outside the capture's folder and were not read.")
        return None
    with suppress(OSError):
        if attached.is_file():
            with attached.open("rb") as file:
                return file.read(min(attached.stat().st_size, context.settings.max_body_bytes + 1))
        context.missing_files.append(str(attached))
    context.note("Some attached bodies were not found. Keep the HAR together with the files that were saved beside it.")
    return None


def _path_inside(folder: Path, name: str) -> Path | None:
    """Return the file with this relative name, or None if the name or a link leads out of the folder."""
    if _NOT_RELATIVE.search(name):  # resolving a Windows network path would already contact its host
        return None
    path = (folder / name).resolve()
    if path.is_relative_to(folder.resolve()):
        return path
    return None
