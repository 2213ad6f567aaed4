"""NATS logins: the password or token in the JSON of the CONNECT line."""

import re
from collections.abc import Iterator

from capsift.content.json_content import parse_json
from capsift.content.text import to_text, well_formed
from capsift.extract.credentials.dialogue import OPENING_BYTES, Dialogue
from capsift.extract.credentials.extractors import stream_extractor
from capsift.extract.credentials.login import Attempt

_CONNECT = re.compile(rb"(?i)CONNECT \{[^\r\n]*")
# What follows a key in JSON, if its value is a string. The group is that string, still escaped.
_STRING_VALUE = rb': ?"((?:[^"\\]|\\.)+)"'
_USER = re.compile(rb'"user"' + _STRING_VALUE)
_SECRET = re.compile(rb'"(?:pass|auth_token)"' + _STRING_VALUE)
_REPLY = re.compile(rb"(?P<success>\+OK|PONG)|-ERR")


@stream_extractor("nats", order=170, starts_with=(b"C", b"c"))
def attempts(dialogue: Dialogue) -> Iterator[Attempt]:
    connect = _CONNECT.match(dialogue.client.data, 0, OPENING_BYTES)
    if not connect:
        return
    user_field = _USER.search(connect[0])
    user = _unescaped(user_field[1]) if user_field else ""
    outcome = dialogue.outcome_after(connect.end(), _REPLY)
    for secret in _SECRET.finditer(connect[0]):  # a client that is given both a password and a token sends both
        yield Attempt("nats", "password", connect.span(), user, _unescaped(secret[1]), outcome, [secret.span(1)])


def _unescaped(json_string: bytes) -> str:
    text = to_text(json_string)
    try:
        return well_formed(parse_json(f'"{text}"'))
    except ValueError:
        return text
