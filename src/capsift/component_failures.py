"""Tells a component's bug from an error that must reach the caller, logs it, and collects the notes on it."""

import logging
import sqlite3
import traceback
from contextvars import ContextVar

from capsift.errors import CapsiftError

log = logging.getLogger("capsift")


def is_component_fault(error: Exception) -> bool:
    """Return whether the error is a component's own fault.

    Refusals, a lack of disk or memory, and a failing store are not, and must reach the caller.
    """
    if isinstance(error, CapsiftError | MemoryError | sqlite3.DatabaseError):
        return False
    is_system_error = isinstance(error, OSError) and error.errno is not None
    return not is_system_error


def log_traceback(subject: str, error: Exception) -> None:
    """Log where an exception arose. Its message is left out, since it may quote captured traffic."""
    frames = "".join(traceback.format_tb(error.__traceback__))
    log.error("%s failed with %s\n%s", subject, type(error).__name__, frames)


def report_once(note: str, subject: str, error: Exception) -> None:
    """Add the note to each active `FailureLog`, and log the traceback unless they all had that note already."""
    is_first_report = _add_note(note)
    if is_first_report:
        log_traceback(subject, error)


class FailureLog:
    """Collects a note for each component that fails in this context, from `start` until `stop`.

    Code that caches a component's result stores these notes with it, and passes them to `repeat` at each later use.
    """

    def __init__(self) -> None:
        self.notes: list[str] = []

    def start(self) -> None:
        _active_logs.set((*_active_logs.get(), self))

    def stop(self) -> None:
        _active_logs.set(tuple(other for other in _active_logs.get() if other is not self))

    def __enter__(self) -> "FailureLog":
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    @staticmethod
    def repeat(notes: list[str]) -> None:
        """Add stored notes to the active logs."""
        for note in notes:
            _add_note(note)


_active_logs: ContextVar[tuple[FailureLog, ...]] = ContextVar("failure_logs", default=())


def _add_note(note: str) -> bool:
    """Add the note to the active logs, and return whether it is new. With no active log, every note is new."""
    logs = _active_logs.get()
    is_new = not logs
    for failure_log in logs:
        if note not in failure_log.notes:
            failure_log.notes.append(note)
            is_new = True
    return is_new
