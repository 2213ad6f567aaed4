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
        # The methods that the client offers, the user name and the password each follow a byte with their length.
        start = 2 + sent[1]
        user_end = start + 2 + sent[start + 1]
        password_end = min(user_end + 1 + sent[user_end], len(sent))
    except IndexError:
        return
    if sent[start] != _LOGIN_VERSION:
        return

    user = to_text(sent[start + 2 : user_end])
    password = to_text(sent[user_end + 1 : password_end])
    attempt = Attempt("socks", "password", (start, password_end), user, password)
    attempt.secret_ranges = [(user_end + 1, password_end)]
    status = dialogue.server.data[3:4]
    if status:
        attempt.outcome = outcome_of(status == b"\0")
    yield attempt
