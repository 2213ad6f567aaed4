"""Checks every path that a caller gives, and knows the folders where capsift keeps its own files."""

import errno
import os
import tempfile
from functools import cache
from pathlib import Path

import platformdirs

from capsift import input_tracking
from capsift.errors import FileExists, FileNotFound, InvalidParameter, PermissionDenied
from capsift.settings import IN_MEMORY, Settings


def allowed(settings: Settings, path: str | Path) -> Path:
    """Return the path with links resolved. Raises PermissionDenied if it is outside the allowed folders."""
    try:
        resolved = Path(path).expanduser().resolve()
    except (ValueError, RuntimeError):
        raise InvalidParameter(f"{str(path)[:200]!r} is not a usable path.") from None
    roots = [Path(folder).expanduser().resolve() for folder in settings.allowed_dirs]
    if roots and not any(resolved.is_relative_to(root) for root in roots):
        raise PermissionDenied(
            f"{path} is outside the allowed folders ({', '.join(map(str, roots))}). "
            "Move it there, or start capsift with other --allowed-dirs."
        )
    return resolved


def readable(settings: Settings, path: str | Path) -> Path:
    """Return the resolved path of a regular file that may be read. Raises a CapsiftError that says why not."""
    resolved = allowed(settings, path)
    # The unresolved path is watched, since a link may come to point at another file.
    input_tracking.watch_file(Path(path).expanduser().absolute())
    if resolved.is_dir():
        raise InvalidParameter(f"{path} is a folder. Name a file in it; list_captures(directory) shows the captures.")
    if not resolved.exists():
        raise FileNotFound(f"There is no file at {resolved}. Check the path; an absolute one is safest.")
    if not resolved.is_file():
        raise InvalidParameter(f"{path} is a device or a pipe. Save its content to a file first.")
    return resolved


def folder(settings: Settings, path: str | Path) -> Path:
    """Return the resolved path of a folder that may be read. Raises a CapsiftError that says why not."""
    resolved = allowed(settings, path)
    if not resolved.is_dir():
        raise FileNotFound(f"There is no folder at {resolved}. Check the path; an absolute one is safest.")
    return resolved


def writable(settings: Settings, path: str | Path, overwrite: bool = False) -> Path:
    """Return the resolved path of a file that may be written. Raises a CapsiftError that says why not."""
    if settings.read_only:
        raise PermissionDenied("capsift was started with --read-only and writes no files. Leave out the path.")
    resolved = allowed(settings, path)
    if resolved.exists() and not resolved.is_file():
        raise InvalidParameter(f"{path} is a folder or a device. Name a file to write.")
    if resolved.exists() and not overwrite:
        raise FileExists(f"{path} exists. Choose another name, or pass overwrite=true.")
    if not resolved.parent.is_dir():
        raise FileNotFound(f"There is no folder at {resolved.parent}. Create it, or choose another path.")
    return resolved


def command_name(program: str) -> str:
    """Return a program's name or path with `~` expanded.

    It stays a string, since `Path` would shorten `./chrome` to `chrome`, which is then looked for on PATH.
    """
    return os.path.expanduser(program)  # noqa: PTH111


def private_dir(path: Path) -> Path:
    """Create the folder for its owner alone, unless it exists, and return it."""
    path.mkdir(mode=0o700, parents=True, exist_ok=True)
    return path


def cache_dir(settings: Settings) -> Path:
    """Return the folder for what can be rebuilt: indexes and downloads. It holds raw secrets."""
    return _create_store_dir(_cache_path(settings))


def data_dir(settings: Settings) -> Path:
    """Return the folder for what cannot be rebuilt: cases, the live session, declared secrets, the masking key."""
    return _create_store_dir(_data_path(settings))


def is_own(settings: Settings, path: Path) -> bool:
    """Return whether the path lies in the cache or among the stored user data."""
    return path.is_relative_to(_cache_path(settings)) or path.is_relative_to(_data_path(settings))


def store_not_writable(path: Path, error: OSError) -> PermissionDenied:
    return PermissionDenied(
        f"capsift cannot keep its files in {path}: {error.strerror}. "
        f"Name a writable folder with --db-path (CAPSIFT_DB_PATH), or use --db-path {IN_MEMORY} to keep nothing."
    )


def _create_store_dir(path: Path) -> Path:
    try:
        return private_dir(path)
    except OSError as error:
        if error.errno == errno.ENOSPC:
            raise
        raise store_not_writable(path, error) from None


def _cache_path(settings: Settings) -> Path:
    root = _chosen_root(settings.db_path)
    if root:
        return root / "cache"
    return platformdirs.user_cache_path("capsift", appauthor=False)


def _data_path(settings: Settings) -> Path:
    root = _chosen_root(settings.db_path) or platformdirs.user_data_path("capsift", appauthor=False)
    # On Windows the cache lies inside the data folder, so user data gets a folder of its own.
    return root / "data"


def _chosen_root(db_path: str) -> Path | None:
    """Return the folder that the setting `db_path` stands for, or None if it is not set."""
    if not db_path:
        return None
    if db_path == IN_MEMORY:
        return Path(_temporary_root().name)
    path = Path(db_path).expanduser().resolve()
    # `db_path` may come from CHARLES_DB_PATH, which names the database file of another tool, charles-mcp.
    # That file is left alone, and a folder beside it is used.
    names_a_file = path.is_file() or (path.suffix and not path.is_dir())
    if names_a_file:
        return path.with_name(path.name + ".capsift")
    return path


@cache
def _temporary_root() -> tempfile.TemporaryDirectory[str]:
    """Return a folder that is removed when the process exits. tshark and DuckDB need real files."""
    return tempfile.TemporaryDirectory(prefix="capsift-", ignore_cleanup_errors=True)
