"""Telnet, and any console that asks for a password in the same way."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from capsift.content.text import to_text
from capsift.packets.reassembly.half_stream import HalfStream, Range

from .commands import answer_start
from .login import Attempt, Outcome, judged

_NEGOTIATION = rb"\xff(?:\xfa.{0,256}?\xff\xf0|[\xfb-\xfe].|[\xec-\xf9])"
_COMMANDS = re.compile(_NEGOTIATION + rb"|\x1b\[[\d;?]*[A-Za-z]|\x00", re.DOTALL)
_KEYS = re.compile(rb"(?P<command>" + _NEGOTIATION + rb")|(?P<enter>\r[\n\x00]?|\n)|[^\xff\r\n]+|\xff", re.DOTALL)
_PROMPT = re.compile(
    rb"(?i)(?:(?P<user>(?<!last )login|user ?name|user)|pass(?:word|code|phrase)[^:\r\n]{0,60}) ?: *\Z"
)
_REFUSED = re.compile(rb"(?i)incorrect|fail|denied|invalid|bad (?:password|secret)|sorry|wrong|(?:login|password): *\Z")
_ADMITTED = re.compile(rb"(?i)last login|welcome|[$#>%] ?(?:\Z|\S)")
_WINDOW = 2048
_PIECES_TO_RECOGNISE = 64


class _Line(NamedTuple):
    text: str
    keys: list[Range]
    end: int


def _shown(server: HalfStream, start: int, end: int) -> bytes:
    return _COMMANDS.sub(b"", server.data[max(start, 0) : end])


def _prompts(server: HalfStream, pieces: int | None = None) -> Iterator[tuple[bool, int]]:
    """Whether it asks for the user, and its end. A prompt is the last thing said before the server waits."""
    for piece in server.pieces[:pieces]:
        if _shown(server, piece.start, piece.end).strip() and (
            prompt := _PROMPT.search(_shown(server, piece.end - 128, piece.end))
        ):
            yield bool(prompt["user"]), piece.end


def is_console(server: HalfStream, port: int) -> bool:
    if port == 23 or re.match(rb"\xff[\xfb-\xfe][\x00-\x31]", server.data[:3]):
        return True
    return b"HTTP/" not in server.data[:5] and any(_prompts(server, _PIECES_TO_RECOGNISE))


def _line(client: HalfStream, start: int) -> _Line:
    """What was typed from here until Enter, with the corrections made."""
    typed, keys, end = bytearray(), [], start
    for key in _KEYS.finditer(client.data, start, start + _WINDOW):
        end = key.end()
        if key["enter"] and not (key[0] == b"\n" and key.start() == start and client.data[start - 1 : start] == b"\r"):
            break
        if not (key["command"] or key["enter"]):
            keys.append(key.span())
            for byte in key[0]:
                if byte in b"\x08\x7f\x15":
                    del typed[0 if byte == 0x15 else -1 :]
                elif byte:
                    typed.append(byte)
    return _Line(to_text(bytes(typed)), keys, end)


def attempts(client: HalfStream, server: HalfStream) -> Iterator[Attempt]:
    user: _Line | None = None
    for asks_user, end in _prompts(server):
        # A script may type the password before it is asked for.
        line = _line(client, user.end if user and not asks_user else answer_start(server, client, end))
        if asks_user:
            user = line
        elif line.keys:
            extent = (((user and user.keys) or line.keys)[0][0], line.end)
            outcome = _outcome(server, max(answer_start(client, server, line.end), end))
            yield Attempt("telnet", "password", extent, user.text if user else "", line.text, outcome, line.keys)
            user = None


def _outcome(server: HalfStream, start: int) -> Outcome:
    """The first answer that says anything decides."""
    for part in server.parts([(start, start + _WINDOW)]):
        said = _shown(server, start, part.end)
        if b"last login" not in said.lower() and _REFUSED.search(said):
            return judged(False)
        if _ADMITTED.search(said):
            return judged(True)
    return judged(None)
