"""Logins over Telnet, and over any console that asks for a password in the same way."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from capsift.content.text import to_text
from capsift.extract.credentials.dialogue import Dialogue
from capsift.extract.credentials.extractors import stream_extractor
from capsift.extract.credentials.login import Attempt, Outcome
from capsift.framing.half_stream import HalfStream, Piece, Range

_PORT = 23
# Telnet's commands: a subnegotiation, an option that is offered or refused, or a command of one byte.
_COMMAND = rb"\xff(?:\xfa.{0,256}?\xff\xf0|[\xfb-\xfe].|[\xec-\xf9])"
# A server that opens by negotiating an option (WILL, WON'T, DO or DON'T) speaks Telnet.
_FIRST_OPTION = re.compile(rb"\xff[\xfb-\xfe][\x00-\x31]")
# What a terminal does not print: commands, escape sequences and NUL.
_UNPRINTED = re.compile(_COMMAND + rb"|\x1b\[[\d;?]*[A-Za-z]|\x00", re.DOTALL)
# One token of the client's bytes: a command, the Enter key, or other keys.
_INPUT = re.compile(rb"(?P<command>" + _COMMAND + rb")|(?P<enter>\r[\n\x00]?|\n)|[^\xff\r\n]+|\xff", re.DOTALL)
_ERASE_KEYS = b"\x08\x7f"  # backspace and delete
_ERASE_LINE_KEY = 0x15  # Ctrl-U

# Text that ends like "login: " or "Password for ann: ", but not like "Last login: ".
_PROMPT = re.compile(
    rb"(?i)(?:(?P<user>(?<!last )login|user ?name|user)|pass(?:word|code|phrase)[^:\r\n]{0,60}) ?: *\Z"
)
# An error message, or a new prompt for the login or the password.
_REFUSED = re.compile(rb"(?i)incorrect|fail|denied|invalid|bad (?:password|secret)|sorry|wrong|(?:login|password): *\Z")
# A greeting, or a shell's prompt such as "$ " or "router#".
_ACCEPTED = re.compile(rb"(?i)last login|welcome|[$#>%] ?(?:\Z|\S)")

_LONGEST_PROMPT = 128
_LONGEST_LINE = 2048
_LONGEST_REPLY = 2048
_PIECES_TO_RECOGNISE = 64


class _Prompt(NamedTuple):
    asks_for_user: bool
    """Otherwise it asks for the password."""
    end: int
    """A position in the server's bytes."""


class _TypedLine(NamedTuple):
    text: str
    keystrokes: list[Range]
    """Where the keys lie in the client's bytes, erased ones too. Empty if nothing was typed before Enter."""
    end: int
    """The position in the client's bytes after the line and its Enter."""


@stream_extractor("telnet", order=2000, only_from_client=True, is_last_resort=True)
def attempts(dialogue: Dialogue) -> Iterator[Attempt]:
    """Yield a login for each answered password prompt, with the user name typed at the prompt before, if any."""
    if not _is_console(dialogue):
        return
    prompts = list(_prompts(dialogue.server, dialogue.server.pieces))
    previous_prompts = [None, *prompts]
    for prompt, previous in zip(prompts, previous_prompts, strict=False):
        if prompt.asks_for_user:
            continue
        user = _user_for(dialogue, prompt, previous)
        # A script may type the password before it is asked for, so it is read from the line after the user name.
        start = user.end if user else dialogue.next_request_start(prompt.end)
        password = _typed_line(dialogue.client, start)
        if password.keystrokes:
            yield _attempt(dialogue, user, password, prompt)


def _user_for(dialogue: Dialogue, password_prompt: _Prompt, previous: _Prompt | None) -> _TypedLine | None:
    """Return the answer to the previous prompt, if that asked for the user whose password is now wanted."""
    if previous is None or not previous.asks_for_user:
        return None
    if _ACCEPTED.search(_printed(dialogue.server, previous.end, password_prompt.end)):
        return None  # that user got a shell without a password, so this prompt is a command's, such as su's
    return _typed_line(dialogue.client, dialogue.next_request_start(previous.end))


def _attempt(dialogue: Dialogue, user: _TypedLine | None, password: _TypedLine, prompt: _Prompt) -> Attempt:
    name = ""
    start, _ = password.keystrokes[0]
    if user and user.keystrokes:
        name = user.text
        start, _ = user.keystrokes[0]
    # If the password was typed ahead, the reply still comes only after its prompt.
    reply_start = max(dialogue.reply_start(password.end), prompt.end)
    outcome = _outcome(dialogue.server, reply_start)
    return Attempt("telnet", "password", (start, password.end), name, password.text, outcome, password.keystrokes)


def _is_console(dialogue: Dialogue) -> bool:
    """Return whether it is Telnet, by its port or its first bytes, or else a server that prompts early on."""
    server = dialogue.server
    if dialogue.server_port == _PORT or _FIRST_OPTION.match(server.data):
        return True
    if server.data[:5] == b"HTTP/":
        return False
    return any(_prompts(server, server.pieces[:_PIECES_TO_RECOGNISE]))


def _printed(server: HalfStream, start: int, end: int) -> bytes:
    """Return what a terminal would display of the server's bytes between these positions."""
    return _UNPRINTED.sub(b"", server.data[max(start, 0) : end])


def _prompts(server: HalfStream, pieces: list[Piece]) -> Iterator[_Prompt]:
    """Yield the prompts for a user or a password. Only the ends of packets are checked, since the server then waits."""
    for piece in pieces:
        if not _printed(server, piece.start, piece.end).strip():
            continue
        prompt = _PROMPT.search(_printed(server, piece.end - _LONGEST_PROMPT, piece.end))
        if prompt:
            yield _Prompt(asks_for_user=bool(prompt["user"]), end=piece.end)


def _typed_line(client: HalfStream, start: int) -> _TypedLine:
    """Read what was typed from `start` until Enter, with the corrections applied."""
    typed = bytearray()
    keystrokes = []
    end = start
    for token in _INPUT.finditer(client.data, start, start + _LONGEST_LINE):
        end = token.end()
        if token["command"]:
            continue
        if token["enter"]:
            # The CR and the LF of the previous line's Enter may have come in separate packets.
            is_rest_of_previous_enter = token.start() == start and client.data[start - 1 : start + 1] == b"\r\n"
            if is_rest_of_previous_enter:
                continue
            break
        keystrokes.append(token.span())
        _type_keys(token[0], typed)
    return _TypedLine(to_text(bytes(typed)), keystrokes, end)


def _type_keys(keys: bytes, line: bytearray) -> None:
    for key in keys:
        if key == _ERASE_LINE_KEY:
            line.clear()
        elif key in _ERASE_KEYS:
            del line[-1:]
        elif key != 0:
            line.append(key)


def _outcome(server: HalfStream, start: int) -> Outcome:
    """Read the server's reply packet by packet, until it shows a refusal or a shell."""
    for piece in server.parts([(start, start + _LONGEST_REPLY)]):
        reply = _printed(server, start, piece.end)
        # A banner such as "Last login: … 2 failed attempts" is no refusal.
        if b"last login" not in reply.lower() and _REFUSED.search(reply):
            return "failed"
        if _ACCEPTED.search(reply):
            return "succeeded"
    return "unknown"
