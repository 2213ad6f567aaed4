"""SOCKS 5 logins with a user name and password (RFC 1929)."""

from collections.abc import Iterator

from capsift.content.text import to_text
from capsift.extract.credentials.dialogue import Dialogue
from capsift.extract.credentials.extractors import stream_extractor
from capsift.extract.credentials.login import Attempt, outcome_of

_SOCKS_VERSION = b"\x05"
_PASSWORD_METHOD_CHOSEN = b"\x05\x02"
_LOGIN_VERSION = 1


@stream_extractor("socks", order=100, starts_with=(_SOCKS_VERSION,))
def attempts(dialogue: Dialogue) -> Iterator[Attempt]:
    sent = dialogue.client.data
    if dialogue.server.data[:2] != _PASSWORD_METHOD_CHOSEN:
        return
    try:
        # The client sends: version, method count, methods; then login version, length, user, length, password.
        method_count = sent[1]
        start = 2 + method_count
        user_start = start + 2
        user_end = user_start + sent[start + 1]
        password_start = user_end + 1
        password_end = min(password_start + sent[user_end], len(sent))
    except IndexError:
        return
    if sent[start] != _LOGIN_VERSION:
        return

    user = to_text(sent[user_start:user_end])
    password = to_text(sent[password_start:password_end])
    attempt = Attempt("socks", "password", (start, password_end), user, password)
    attempt.secret_ranges = [(password_start, password_end)]
    status = dialogue.server.data[3:4]  # after the chosen method and the login version
    if status:
        attempt.outcome = outcome_of(status == b"\0")
    yield attempt
