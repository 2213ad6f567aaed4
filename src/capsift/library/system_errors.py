"""Turns failures of the system, such as a full disk, into capsift's own errors."""

import errno
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from capsift import cache, errors, paths
from capsift.settings import Settings
from capsift.sources.source import Source

_DENIED = (errno.EACCES, errno.EPERM, errno.EROFS)
_STORE_FAILURES = ("SQLITE_IOERR", "SQLITE_CORRUPT", "SQLITE_NOTADB", "SQLITE_CANTOPEN")


@contextmanager
def explained(settings: Settings, sources: Iterable[Source] = ()) -> Iterator[None]:
    """Raise a CapsiftError for each failure in the block that has a known cause.

    If the cause is a damaged index, the indexes of `sources` are dropped, to be built again at their next use.
    """
    try:
        yield
    except Exception as error:
        sources = list(sources)
        if sources and cache.is_damage(error):
            for source in sources:
                source.drop_indexes()
            raise cache.DamagedIndex(
                "The capture's index could not be read, and has been dropped. Check the disk, then call again."
            ) from error
        known = explain(error, settings)
        if known is None or known is error:
            raise
        raise known from error


def explain(error: Exception, settings: Settings) -> errors.CapsiftError | None:
    """Return the error that tells the user the cause and what to do. None for a fault in capsift itself."""
    if isinstance(error, errors.CapsiftError):
        return error
    if isinstance(error, MemoryError):
        return errors.LimitExceeded(
            "The job needs more memory than there is. Lower max_body_mb, or use a smaller capture."
        )
    if isinstance(error, OSError):
        return _explain_os_error(error, settings)
    sqlite_name = getattr(error, "sqlite_errorname", "")
    if sqlite_name == "SQLITE_FULL":
        return errors.ExecutionError(errors.DISK_FULL)
    if sqlite_name.startswith(_STORE_FAILURES):
        return errors.ExecutionError(f"The store failed ({error}). Check the disk; reset_store starts afresh.")
    if sqlite_name.startswith("SQLITE_READONLY"):
        return errors.PermissionDenied("capsift's store is read-only. Name a writable folder with --db-path.")
    return None


def _explain_os_error(error: OSError, settings: Settings) -> errors.CapsiftError:
    if error.errno == errno.ENOSPC:
        return errors.ExecutionError(errors.DISK_FULL)
    if error.filename is None:
        error_type = errors.PermissionDenied if isinstance(error, PermissionError) else errors.ExecutionError
        return error_type(f"The system reports an error: {error.strerror or type(error).__name__}.")
    file = Path(str(error.filename))
    if error.errno in _DENIED and paths.is_own(settings, file):
        return paths.store_not_writable(file.parent, error)
    if isinstance(error, PermissionError):
        return errors.PermissionDenied(f"The system denies access to {error.filename}. Check its permissions.")
    return errors.ExecutionError(f"{error.strerror or type(error).__name__}: {error.filename}.")
