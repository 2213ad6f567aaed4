"""SOCKS 5 logins with a user name and password (RFC 1929)."""

from collections.abc import Iterator
from mmap import mmap

from capsift.content.text import to_text
from capsift.extract.credentials.dialogue import Dialogue
from capsift.extract.credentials.extractors import stream_extractor
from capsift.extract.credentials.login import Attempt, outcome_of
from capsift.framing.half_stream import Range

_SOCKS_VERSION = b"\x05"
_PASSWORD_METHOD_CHOSEN = b"\x05\x02"
_LOGIN_VERSION = 1


@stream_extractor("socks", order=100, starts_with=(_SOCKS_VERSION,))
def attempts(dialogue: Dialogue) -> Iterator[Attempt]:
    sent = dialogue.client.data
    if dialogue.server.data[:2] != _PASSWORD_METHOD_CHOSEN:
        return
    try:
        # The client sends a version and its methods; then the login's version, the user and the password.
        _, login_start = _counted_bytes(sent, 1)
        user_start, user_end = _counted_bytes(sent, login_start + 1)
        password_start, password_end = _counted_bytes(sent, user_end)
    except IndexError:
        return
    if sent[login_start] != _LOGIN_VERSION:
        return

    user = to_text(sent[user_start:user_end])
    password = to_text(sent[password_start:password_end])
    attempt = Attempt("socks", "password", (login_start, password_end), user, password)
    attempt.secret_ranges = [(password_start, password_end)]
    status = dialogue.server.data[3:4]  # after the chosen method and the login version
    if status:
        attempt.outcome = outcome_of(status == b"\0")
    yield attempt


def _counted_bytes(data: bytes | mmap, position: int) -> Range:
    """Return the range of the bytes that follow the one-byte count at this position, cut to the data."""
    start = position + 1
    return start, min(start + data[position], len(data))
