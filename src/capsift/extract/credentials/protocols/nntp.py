"""NNTP logins: AUTHINFO USER and AUTHINFO PASS."""

import re
from collections.abc import Iterator

from capsift.content.text import to_text
from capsift.extract.credentials.dialogue import OPENING_BYTES, Dialogue
from capsift.extract.credentials.extractors import stream_extractor
from capsift.extract.credentials.login import Attempt

_GREETINGS = (b"200", b"201")
_LOGIN = re.compile(rb"(?im)^(?:AUTHINFO USER (?P<user>[^\r\n]*)\r?\n)?AUTHINFO PASS (?P<password>[^\r\n]*)")
# 281 accepts a login; 481, 482 and 502 refuse it.
_REPLY = re.compile(rb"(?m)^(?:(?P<success>281)|48[12]|502)")


@stream_extractor("nntp", order=130)
def attempts(dialogue: Dialogue) -> Iterator[Attempt]:
    if dialogue.server.data[:3] not in _GREETINGS:
        return
    for login in _LOGIN.finditer(dialogue.client.data, 0, OPENING_BYTES):
        user = to_text(login["user"] or b"")
        password = to_text(login["password"])
        outcome = dialogue.outcome_after(login.end(), _REPLY)
        yield Attempt("nntp", "password", login.span(), user, password, outcome, [login.span("password")])
