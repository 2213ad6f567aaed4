"""Redis logins: AUTH, alone or as part of HELLO."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from capsift.content.text import to_text
from capsift.extract.credentials import sasl
from capsift.extract.credentials.dialogue import OPENING_BYTES, Dialogue, outcome_of_reply
from capsift.extract.credentials.extractors import stream_extractor
from capsift.extract.credentials.login import Attempt
from capsift.framing.half_stream import HalfStream

# A command is an array (*count) of strings, each of which follows a line with its length ($length).
_AUTH = re.compile(
    rb"(?i)(?:\*[23]\r\n"  # the start of a command,
    rb"|\$5\r\nHELLO\r\n\$1\r\n\d\r\n(?:\$7\r\nSETNAME\r\n\$\d+\r\n\S*\r\n)?)"  # or HELLO, its version and a name
    rb"\$4\r\nAUTH\r\n"
    rb"(?:\$\d+\r\n(?P<user>[^\r\n]*)\r\n)?"
    rb"\$\d+\r\n(?P<password>[^\r\n]*)\r\n"
)
# An inline command is a line of words, as a person types it. A word may stand in quotes.
_INLINE_AUTH = re.compile(
    rb"""^ (?: HELLO [ ]+ \d [ ]+ (?: SETNAME [ ]+ \S+ [ ]+ )? )? AUTH [ ]++
         (?: (?P<user> "[^\s"]*" | '[^\s']*' | [^\s"']+ ) [ ]++ )?
         (?P<password> \S+ (?: [ ]++ (?!SETNAME[ ]) \S+ )* )""",
    re.IGNORECASE | re.MULTILINE | re.VERBOSE,
)
_ESCAPE_IN_QUOTES = re.compile(rb"\\(?:x(?P<hex>[0-9a-fA-F]{2})|(?P<character>.))")
_CONTROL_CHARACTERS = {b"n": b"\n", b"r": b"\r", b"t": b"\t", b"b": b"\b", b"a": b"\a"}
# The first byte gives a reply's type: a status (+), a map (%), an array (*) or an error (-). The errors of a server
# that is too old for HELLO do not match: it has not looked at the password, so the outcome is unknown.
_REPLY = re.compile(rb"(?P<success>[+%*])|-(?!ERR unknown|NOPROTO)")
# A value's first line. A string's (after $, ! or =) gives its length, and a collection's how many values it holds.
_VALUE_LINE = re.compile(rb"(?:(?P<type>[$!=*~>%])(?P<size>\d{1,10})|[^\r\n]*)\r?\n")
_STRING_TYPES = (b"$", b"!", b"=")
_MAP_TYPE = b"%"
_FIRST_REPLY_TYPES = (b"+", b"-", b"%")


class _Turn(NamedTuple):
    """The positions at which a command and its reply start."""

    command: int
    reply: int


@stream_extractor("redis", order=110, layer="resp")
def attempts(dialogue: Dialogue) -> Iterator[Attempt]:
    is_inline = dialogue.client.data[:1] != b"*"
    commands = _inline_commands(dialogue) if is_inline else _AUTH.finditer(dialogue.client.data)
    turn = _Turn(0, 0)
    for command in commands:
        user, password = command["user"] or b"", command["password"]
        if is_inline:
            user, password = _unquoted(user), _unquoted(password)
        turn = _turn_of(dialogue, command, turn)
        outcome = outcome_of_reply(_REPLY.match(dialogue.server.data, turn.reply))
        secret_ranges = [command.span("password")]
        yield Attempt("redis", "password", command.span(), to_text(user), to_text(password), outcome, secret_ranges)


def _turn_of(dialogue: Dialogue, login: re.Match[bytes], previous_turn: _Turn) -> _Turn:
    """Return where the login's command and its reply start.

    A client may send several commands without waiting, so one reply is skipped for each command before the login.
    """
    # Whichever is later. Turns compare by the position of their command, and then by that of their reply.
    turn = max(previous_turn, _turn_to_count_from(dialogue, login))
    while True:
        command_end = _value_end(dialogue.client, turn.command)
        is_login = command_end > login.start()
        if is_login:
            return turn
        reply_end = _value_end(dialogue.server, turn.reply)
        turn = _Turn(command=command_end, reply=reply_end)


def _turn_to_count_from(dialogue: Dialogue, login: re.Match[bytes]) -> _Turn:
    """Return a turn from which to count commands and replies up to the login.

    Counting from the connection's start is exact, so an early login is counted that way if no bytes were lost.
    Otherwise the count starts at the first command since the server last spoke, or at the connection's start if the
    server had sent nothing before the login.
    """
    client, server = dialogue.client, dialogue.server
    server_bytes_before_login = dialogue.reply_start(login.end())
    is_whole = client.has_start and server.has_start and not client.gaps and not server.gaps
    server_was_silent = server_bytes_before_login == 0
    is_early = login.start() < OPENING_BYTES
    if server_was_silent or (is_whole and is_early):
        return _Turn(0, 0)
    first_unanswered_command = dialogue.next_request_start(server_bytes_before_login)
    # If the server spoke while the login was being sent, that position lies inside the login.
    command_start = min(first_unanswered_command, login.start())
    return _Turn(command=command_start, reply=server_bytes_before_login)


def _value_end(stream: HalfStream, position: int) -> int:
    """Return the position after the command or reply that starts here, or the stream's end if it is cut short."""
    values_left = 1
    while values_left:
        line = _VALUE_LINE.match(stream.data, position)
        if not line:
            return len(stream)
        position = line.end()
        values_left -= 1
        if line["type"] in _STRING_TYPES:
            position += int(line["size"]) + len(b"\r\n")
        elif line["type"] == _MAP_TYPE:
            values_left += 2 * int(line["size"])
        elif line["type"]:
            values_left += int(line["size"])
    return position


def _inline_commands(dialogue: Dialogue) -> Iterator[re.Match[bytes]]:
    """Yield the AUTH commands that were sent as plain lines of text.

    These look like POP3, which is ruled out because its server greets first and its AUTH names a SASL mechanism.
    """
    if dialogue.server.data[:1] not in _FIRST_REPLY_TYPES:
        return
    server_spoke_first = dialogue.reply_start(end=1) > 0  # it sent something before the client's first byte
    if server_spoke_first or not dialogue.client.has_start:
        return
    for command in _INLINE_AUTH.finditer(dialogue.client.data, 0, OPENING_BYTES):
        first_argument = to_text(command["user"] or command["password"])
        is_sasl_mechanism = first_argument.upper() in sasl.RESPONSE_COUNTS
        if not is_sasl_mechanism:
            yield command


def _unquoted(word: bytes) -> bytes:
    """Return the word as the server reads it. Only double quotes allow all of C's escapes."""
    if word.startswith(b'"') and word.endswith(b'"'):
        return _ESCAPE_IN_QUOTES.sub(_escaped_byte, word[1:-1])
    if word.startswith(b"'") and word.endswith(b"'"):
        return word[1:-1].replace(b"\\'", b"'")
    return word


def _escaped_byte(escape: re.Match[bytes]) -> bytes:
    if escape["hex"]:
        return bytes([int(escape["hex"], 16)])
    return _CONTROL_CHARACTERS.get(escape["character"], escape["character"])
