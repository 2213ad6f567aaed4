"""Notes on the earlier writes that a chain leaves out, although its request may rest on them."""

from collections.abc import Collection, Iterator

from capsift.model import Exchange

from .login_sessions import Sessions
from .request_kinds import has_succeeded, is_write
from .word_stems import stems

_MAX_NAMED_WRITES = 5


class LeftOutWrites:
    def __init__(self, writes: list[Exchange], request: Exchange, sessions: Sessions, exclude: Collection[int]) -> None:
        """`request` is the one that was asked about, and `writes` are the earlier writes that its chain leaves out.

        `exclude` are the indexes that the user keeps out of the chain. Those writes get no note.
        """
        self._request = request
        self._sessions = sessions
        self._history = sessions.history
        at_server = [write for write in writes if write.target.address == request.target.address]
        self._candidates = [write for write in at_server if has_succeeded(write) and write.index not in exclude]

    def note_on_login(self) -> Iterator[str]:
        """Yield a note if the request is a write, and a login to its server is left out."""
        if not is_write(self._request):
            return
        logins = [write for write in self._candidates if self._sessions.is_login(write)]
        if not logins:
            return
        logins_of_sender = [login for login in logins if self._history.is_own(login, self._request)]
        likeliest = (logins_of_sender or logins)[-1]  # the user may have logged in from another address
        yield (
            f"Nothing ties request {self._request.index} to the login in request {likeliest.index}, so that is left "
            "out. If it is needed, add it with include."
        )

    def note_on_related_writes(self) -> Iterator[str]:
        """Yield a note if writes that may have prepared the request are left out."""
        related = [str(write.index) for write in self._candidates if self._may_prepare_request(write)]
        if related:
            latest = ", ".join(related[-_MAX_NAMED_WRITES:])
            yield (
                f"Request {self._request.index} takes no value from the writes {latest} to a similar "
                "path, so they are left out. If it rests on them, add them with include."
            )

    def _may_prepare_request(self, write: Exchange) -> bool:
        """Return whether the write has the request's sender and a word of the request's path. A login never counts."""
        if not self._history.is_own(write, self._request) or self._sessions.is_login(write):
            return False
        return bool(stems(write.target.path) & stems(self._request.target.path))
