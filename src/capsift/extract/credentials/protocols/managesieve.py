"""ManageSieve logins (RFC 5804): AUTHENTICATE."""

import re
from collections.abc import Iterator

from capsift.extract.credentials import sasl
from capsift.extract.credentials.dialogue import OPENING_BYTES, Dialogue
from capsift.extract.credentials.extractors import stream_extractor
from capsift.extract.credentials.login import Attempt
from capsift.framing.half_stream import HalfStream, Range

# An empty initial response, `""`, is taken with the command, so that the responses after it are found.
_AUTHENTICATE = re.compile(rb'(?im)^AUTHENTICATE "(?P<mechanism>[\w-]+)"(?: "")?')
# A response is on the command's line or on its own, either in quotes or after a line with its size in braces.
_RESPONSE = re.compile(rb'\s+(?:"|\{\d+\+?\}\r?\n)(?P<response>[A-Za-z0-9+/=]+)"?')
_REPLY = re.compile(rb"(?m)^(?:(?P<success>OK)|NO|BYE)\b")
_FIRST_COMMANDS = (b"AUTHENTICATE ", b"CAPABILITY", b"NOOP")
_OPENINGS = tuple(spelling for name in _FIRST_COMMANDS for spelling in (name, name.lower(), name.title()))


@stream_extractor("managesieve", order=135, starts_with=_OPENINGS)
def attempts(dialogue: Dialogue) -> Iterator[Attempt]:
    for command in _AUTHENTICATE.finditer(dialogue.client.data, 0, OPENING_BYTES):
        mechanism = command["mechanism"].decode().upper()
        responses = list(_responses(dialogue.client, command.end(), most=sasl.RESPONSE_COUNTS.get(mechanism, 0)))
        if responses:
            attempt = sasl.attempt_of_responses("managesieve", dialogue.client, command.start(), mechanism, responses)
            _, end = attempt.extent
            attempt.outcome = dialogue.outcome_after(end, _REPLY)
            yield attempt


def _responses(client: HalfStream, position: int, most: int) -> Iterator[Range]:
    """Yield the ranges of the strings of base64 that follow this position."""
    for _ in range(most):
        string = _RESPONSE.match(client.data, position)
        if not string:
            return
        yield string.span("response")
        position = string.end()
