"""STOMP logins: the `login` and `passcode` headers of the first frame."""

import re
from collections.abc import Iterator

from capsift.content.text import to_text
from capsift.extract.credentials.dialogue import OPENING_BYTES, Dialogue
from capsift.extract.credentials.extractors import stream_extractor
from capsift.extract.credentials.login import Attempt

_CONNECT = re.compile(rb"(?:CONNECT|STOMP)\r?\n(?:[^\r\n]+\r?\n){1,32}")
_LOGIN = re.compile(rb"(?m)^login:([^\r\n]+)")
_PASSCODE = re.compile(rb"(?m)^passcode:([^\r\n]+)")
_REPLY = re.compile(rb"(?P<success>CONNECTED)|ERROR")


@stream_extractor("stomp", order=160, starts_with=(b"CONNECT", b"STOMP"))
def attempts(dialogue: Dialogue) -> Iterator[Attempt]:
    connect = _CONNECT.match(dialogue.client.data, 0, OPENING_BYTES)
    if not connect:
        return
    passcode = _PASSCODE.search(connect[0])
    if not passcode:
        return
    login = _LOGIN.search(connect[0])
    user = to_text(login[1]) if login else ""
    outcome = dialogue.outcome_after(connect.end(), _REPLY)
    yield Attempt("stomp", "password", connect.span(), user, to_text(passcode[1]), outcome, [passcode.span(1)])
