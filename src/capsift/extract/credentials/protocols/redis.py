"""Redis logins: AUTH, alone or as part of HELLO."""

import re
from collections.abc import Iterator

from capsift.content.text import to_text
from capsift.extract.credentials import sasl
from capsift.extract.credentials.dialogue import OPENING_BYTES, Dialogue
from capsift.extract.credentials.extractors import stream_extractor
from capsift.extract.credentials.login import Attempt

# A command is an array (*count) of strings, each of which follows a line with its length ($length).
_AUTH = re.compile(
    rb"(?i)(?:\*[23]\r\n|\$5\r\nHELLO\r\n\$1\r\n\d\r\n)"  # the start of a command, or HELLO and its version
    rb"\$4\r\nAUTH\r\n"
    rb"(?:\$\d+\r\n(?P<user>[^\r\n]*)\r\n)?"
    rb"\$\d+\r\n(?P<password>[^\r\n]*)\r\n"
)
_INLINE_AUTH = re.compile(rb"(?im)^(?:HELLO \d )?AUTH (?:(?P<user>[^\s\"']+) )?(?P<password>[^\r\n]+)")
# The first byte gives a reply's type: a status (+), a map (%), an array (*) or an error (-).
_REPLY = re.compile(rb"\A(?:(?P<success>[+%*])|-)")
_FIRST_REPLY_TYPES = (b"+", b"-", b"%")


@stream_extractor("redis", order=110, layer="resp")
def attempts(dialogue: Dialogue) -> Iterator[Attempt]:
    client_sends_arrays = dialogue.client.data[:1] == b"*"
    if client_sends_arrays:
        commands = _AUTH.finditer(dialogue.client.data)
    elif dialogue.server.data[:1] in _FIRST_REPLY_TYPES:
        commands = _inline_commands(dialogue)
    else:
        return
    for command in commands:
        user = to_text(command["user"] or b"")
        password = to_text(command["password"])
        outcome = dialogue.outcome_after(command.end(), _REPLY)
        yield Attempt("redis", "password", command.span(), user, password, outcome, [command.span("password")])


def _inline_commands(dialogue: Dialogue) -> Iterator[re.Match[bytes]]:
    """Yield the AUTH commands that were sent as plain lines of text.

    These look like POP3, which is ruled out because its server greets first and its AUTH names a SASL mechanism.
    """
    server_spoke_first = dialogue.reply_start(end=1) > 0  # it sent something before the client's first byte
    if server_spoke_first or not dialogue.client.has_start:
        return
    for command in _INLINE_AUTH.finditer(dialogue.client.data, 0, OPENING_BYTES):
        first_argument = to_text(command["user"] or command["password"])
        is_sasl_mechanism = first_argument.upper() in sasl.RESPONSE_COUNTS
        if not is_sasl_mechanism:
            yield command
