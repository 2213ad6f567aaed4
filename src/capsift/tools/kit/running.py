"""Runs a tool and turns whatever happens into a reply."""

import errno
import logging
import traceback
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from capsift import cache, errors, paths
from capsift.settings import Settings

from .call import MAX_REPLY_CHARS, Call
from .definition import Reply, Tool
from .replies import finish, to_json

log = logging.getLogger("capsift")

# A caller who names one of these has asked for more than the default size.
_SIZE_ARGUMENTS = frozenset({"limit", "max_body_bytes"})


class Outcome(NamedTuple):
    envelope: Reply
    images: tuple[bytes, ...] = ()

    @property
    def succeeded(self) -> bool:
        return bool(self.envelope["success"])

    @property
    def text(self) -> str:
        return to_json(self.envelope)


def success(data: Reply, images: tuple[bytes, ...] = ()) -> Outcome:
    return Outcome({"success": True, "data": data}, images)


def failure(error_type: str, message: str) -> Outcome:
    return Outcome({"success": False, "error": {"error_type": error_type, "message": message[:4000]}})


def run(tool: Tool, arguments: Mapping[str, Any], settings: Settings, *, may_repeat: bool = True) -> Outcome:
    call = Call(settings)
    try:
        bound = tool.bind(arguments)
        call.reveal = bound.pop("reveal", False)
        if call.reveal and settings.no_reveal:
            call.reveal = False
            raise errors.PermissionDenied("capsift was started with --no-reveal. Work with the masked ids instead.")
        if bound.keys() & _SIZE_ARGUMENTS:
            call.room = MAX_REPLY_CHARS
        reply = tool.function(call, **bound)
        if call.captures or call.coverage:
            reply["coverage"] = _coverage(call)
        outcome = success(finish(reply, call.masker, call.room), tuple(call.images))
        call.remember_handles()
    except Exception as error:
        if cache.is_damage(error) and call.captures:
            call.drop_indexes()
            # A call that changes something may have done so already.
            if may_repeat and tool.read_only:
                return run(tool, arguments, settings, may_repeat=False)
            error = errors.ExecutionError("The capture's index was damaged, and has been dropped. Call again.")
        outcome = _failed(error, call)
    finally:
        call.close()
    log.info("%s: %s", tool.name, "done" if outcome.succeeded else outcome.envelope["error"]["error_type"])
    return outcome


def _coverage(call: Call) -> list[str]:
    several = len({capture.entry.key for capture in call.captures}) > 1
    notes = (f"{c.entry.name}: {note}" if several else note for c in call.captures for note in c.coverage())
    return list(dict.fromkeys([*notes, *call.coverage]))


def _failed(error: Exception, call: Call) -> Outcome:
    if not (known := _explained(error, call.settings)):
        # The exception's own text may quote traffic, so the log gets only where it arose.
        log.error("%s\n%s", type(error).__name__, "".join(traceback.format_tb(error.__traceback__)))
        return failure("InternalError", f"capsift failed with {type(error).__name__}. Please report it with the log.")
    return failure(type(known).__name__, call.masked_error(str(known)))


def _explained(error: Exception, settings: Settings) -> errors.CapsiftError | None:
    if isinstance(error, errors.CapsiftError):
        return error
    if isinstance(error, MemoryError):
        return errors.LimitExceeded(
            "The job needs more memory than there is. Lower max_body_mb, or use a smaller capture."
        )
    if getattr(error, "errno", None) == errno.ENOSPC or getattr(error, "sqlite_errorname", "") == "SQLITE_FULL":
        return errors.ExecutionError(errors.DISK_FULL)
    if isinstance(error, OSError) and error.errno in (errno.EACCES, errno.EPERM, errno.EROFS):
        file = Path(str(error.filename))
        if paths.is_own(settings, file):
            return paths.store_not_writable(file.parent, error)
    if isinstance(error, PermissionError):
        return errors.PermissionDenied(f"The system denies access to {error.filename}. Check its permissions.")
    if isinstance(error, OSError):
        return errors.ExecutionError(f"{error.strerror or type(error).__name__}: {error.filename or 'a file'}.")
    if getattr(error, "sqlite_errorname", "").startswith(
        ("SQLITE_IOERR", "SQLITE_CORRUPT", "SQLITE_NOTADB", "SQLITE_CANTOPEN")
    ):
        return errors.ExecutionError(f"The store failed ({error}). Check the disk; reset_store starts afresh.")
    if getattr(error, "sqlite_errorname", "").startswith("SQLITE_READONLY"):
        return errors.PermissionDenied("capsift's store is read-only. Name a writable folder with --db-path.")
    return None
