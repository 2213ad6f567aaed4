"""IMAP logins: LOGIN and AUTHENTICATE."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from capsift.content.text import to_text
from capsift.extract.credentials import sasl
from capsift.extract.credentials.dialogue import Dialogue, reply_outcome
from capsift.extract.credentials.extractors import stream_extractor
from capsift.extract.credentials.login import Attempt
from capsift.framing.half_stream import HalfStream, Range

_COMMAND = re.compile(rb"(?im)^(?P<tag>\S{1,32}) (?P<command>LOGIN|AUTHENTICATE) (?P<arguments>[^\r\n]*)")
# A string in quotes, a literal whose size stands in braces before its bytes, or a bare atom.
_STRING = re.compile(
    rb' ?(?:"(?P<quoted>(?:[^"\\\r\n]|\\.)*)"'  # "ann"
    rb"|\{(?P<literal_size>\d{1,5})\+?\}\r?\n"  # {3}, and ann on the next line
    rb"|(?P<atom>[^\s]+))"  # ann
)
_ESCAPE = re.compile(rb"\\(.)")


class _String(NamedTuple):
    text: str
    text_range: Range
    end: int
    """Where the next argument is sought: the end of `text_range`, or after the closing quote of a quoted string."""


@stream_extractor("imap", order=30)
def attempts(dialogue: Dialogue) -> Iterator[Attempt]:
    if dialogue.line_protocol != "imap":
        return
    for line in _COMMAND.finditer(dialogue.client.data):
        for attempt in _attempts_of_command(dialogue.client, line):
            tagged_reply = re.compile(rb"(?im)^" + re.escape(line["tag"]) + rb" (?:(?P<success>OK)|NO|BAD)\b")
            attempt.outcome = reply_outcome(dialogue, attempt, tagged_reply)
            yield attempt


def _attempts_of_command(client: HalfStream, line: re.Match[bytes]) -> Iterator[Attempt]:
    if line["command"].upper() == b"AUTHENTICATE":
        yield from sasl.line_attempts("imap", client, line.start(), line.span("arguments"))
        return
    user = _read_string(client, line.start("arguments"))
    password = _read_string(client, user.end)
    extent = (line.start(), password.end)
    yield Attempt("imap", "password", extent, user.text, password.text, secret_ranges=[password.text_range])


def _read_string(client: HalfStream, position: int) -> _String:
    match = _STRING.match(client.data, position)
    if not match:
        return _String("", (position, position), position)
    if match["literal_size"]:
        start = match.end()
        end = min(start + int(match["literal_size"]), len(client))
        return _String(to_text(client.data[start:end]), (start, end), end)
    if match["atom"]:
        return _String(to_text(match["atom"]), match.span("atom"), match.end())
    return _String(to_text(_ESCAPE.sub(rb"\1", match["quoted"])), match.span("quoted"), match.end())
