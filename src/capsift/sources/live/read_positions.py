"""Remembers which requests of the live session one reader has been shown. That record is called its tail.

Commands and the library share the tail that is stored with the session. An MCP client, or `capsift tail`, has its own
in memory, and makes each call within `reading`.

A row is one request of the session. Each time a row is added or changed, it gets the session's next revision number.
"""

import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

from .session import LiveSession


@dataclass
class _Position:
    """How far a tail has come in one session."""

    skipped_revision: int = 0
    """Rows that last changed at or before this revision are not shown."""
    shown: dict[int, int] = field(default_factory=dict)
    """The revision at which each row was shown, by its index."""


class Tail:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._positions: dict[str, _Position] = {}
        """By the session's id. Each proxy has a session, and clearing one gives it a new id."""

    def has_begun(self, session: LiveSession) -> bool:
        return session.id in self._positions

    def skip(self, session: LiveSession, *, keep_last: int = 0) -> None:
        """Leave out what the session now holds, except the rows that changed last."""
        with self._lock:
            self._positions[session.id] = _Position(session.revision_before_last(keep_last))

    def unseen(self, session: LiveSession) -> set[int]:
        """Return the indexes of the rows that are new, or have changed since they were shown."""
        with self._lock:
            position = self._positions.setdefault(session.id, _Position())
            revisions = session.revisions_after(position.skipped_revision)
            unseen = {index for index, revision in revisions if revision > position.shown.get(index, 0)}
            if revisions and not unseen:  # the reader has caught up, so one revision can replace the list of rows
                latest_shown = max(revision for _, revision in revisions)
                self._positions[session.id] = _Position(latest_shown)
            return unseen

    def mark_shown(self, session_id: str, index: int, revision: int) -> None:
        with self._lock:
            shown = self._positions[session_id].shown
            shown[index] = max(revision, shown.get(index, 0))


class TailRead:
    """One call's use of a tail. Its rows count as shown only at `confirm`, so a reply that is lost loses none."""

    def __init__(self, tail: Tail) -> None:
        self.tail = tail
        self._shown: list[tuple[str, int, int]] = []
        """The session id, index and revision of each row in the reply."""

    def mark_seen(self, session: LiveSession, indexes: Iterable[int]) -> None:
        session_id = session.id
        for index in indexes:
            self._shown.append((session_id, index, session.revision_of(index)))

    def confirm(self) -> None:
        """Record that the reply has reached its reader."""
        for session_id, index, revision in self._shown:
            self.tail.mark_shown(session_id, index, revision)
        self._shown.clear()


_current: ContextVar[TailRead | None] = ContextVar("tail", default=None)


@contextmanager
def reading(read: TailRead) -> Iterator[None]:
    """Within the block, `only_new` follows this tail instead of the shared one."""
    token = _current.set(read)
    try:
        yield
    finally:
        _current.reset(token)


def current_read() -> TailRead | None:
    return _current.get()
