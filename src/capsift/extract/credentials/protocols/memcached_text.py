"""Logins in memcached's text protocol, where a `set` with the value `user password` opens the connection.

A server that accepts one answers STORED, as to any `set`. So a login is told from data by a refusal on its connection,
by its key, or by a refusal of the same server on another connection.
"""

import re
from collections.abc import Iterator

from capsift.content.text import to_text
from capsift.extract.credentials.dialogue import OPENING_BYTES, Dialogue
from capsift.extract.credentials.extractors import stream_extractor
from capsift.extract.credentials.login import Attempt

# The key, the flags, the expiry, the length and perhaps `noreply`, then a value of one line that has a space.
_SET = re.compile(
    rb"(?m)^set (?P<key>\S+) \S+ \S+ (?P<length>\d{1,4})(?: noreply)?\r\n"
    rb"(?P<value>(?P<user>[^\s\0]+) (?P<password>[^\r\n\0]+))\r\n"
)
# What a server with logins answers to any command until one has succeeded.
_REFUSAL = re.compile(rb"CLIENT_ERROR (?:unauthenticated|authentication failure|bad authentication token)")
_REPLY = re.compile(rb"(?P<success>\bSTORED)|CLIENT_ERROR authentication failure")
# The server ignores the key, so clients name it after its purpose.
_KEY_OF_LOGIN = re.compile(rb"(?i)(?:ascii_)?auth(?:enticate|entication)?")


@stream_extractor("memcached-text", order=118, layer="memcache")
def attempts(dialogue: Dialogue) -> Iterator[Attempt]:
    if _REFUSAL.match(dialogue.server.data):
        # A "demand" is no login. It only records that this server asks for one.
        yield Attempt("memcached", kind="", extent=(0, 1), evidence="demand")
        yield from _attempts_until_success(dialogue)
    else:
        yield from _unprompted_attempt(dialogue)


def _unprompted_attempt(dialogue: Dialogue) -> Iterator[Attempt]:
    """Yield the client's first command if it may be a login, and not an ordinary `set`."""
    first_command = _SET.match(dialogue.client.data, 0, OPENING_BYTES)
    if not first_command or not _has_form_of_login(first_command) or _is_read_back(dialogue, first_command):
        return
    attempt = _attempt(dialogue, first_command)
    if _KEY_OF_LOGIN.fullmatch(first_command["key"]):
        yield attempt
        return
    # Under another key, it counts only at the connection's start, and if the server demands a login elsewhere.
    if dialogue.client.has_start:
        attempt.evidence = "possible"
        yield attempt


def _attempts_until_success(dialogue: Dialogue) -> Iterator[Attempt]:
    for command in _SET.finditer(dialogue.client.data, 0, OPENING_BYTES):
        attempt = _attempt(dialogue, command)
        if _has_form_of_login(command):
            yield attempt
        if attempt.outcome == "succeeded":
            return


def _has_form_of_login(command: re.Match[bytes]) -> bool:
    """True if the value is one line of two words, or of more under a key such as `auth`."""
    line_is_whole_value = len(command["value"]) == int(command["length"])
    has_two_words = b" " not in command["password"]
    return line_is_whole_value and (has_two_words or bool(_KEY_OF_LOGIN.fullmatch(command["key"])))


def _is_read_back(dialogue: Dialogue, command: re.Match[bytes]) -> bool:
    """True if the server soon returns an item under the command's key. Then it was data: a login is not stored."""
    return b"VALUE %b " % command["key"] in dialogue.server.data[:OPENING_BYTES]


def _attempt(dialogue: Dialogue, command: re.Match[bytes]) -> Attempt:
    user = to_text(command["user"])
    password = to_text(command["password"])
    outcome = dialogue.outcome_after(command.end(), _REPLY)
    return Attempt("memcached", "password", command.span(), user, password, outcome, [command.span("password")])
