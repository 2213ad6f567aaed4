"""IRC logins: the server password that PASS sends, and the SASL mechanism PLAIN."""

import re
from collections.abc import Iterator

from capsift.codecs.encodings.base64 import from_base64
from capsift.extract.credentials import sasl
from capsift.extract.credentials.dialogue import Dialogue
from capsift.extract.credentials.extractors import stream_extractor
from capsift.extract.credentials.login import Attempt
from capsift.extract.credentials.login_commands import command_attempts, reply_outcome

# The mechanism, and the response in the next such command.
_SASL_PLAIN = re.compile(rb"(?m)^AUTHENTICATE PLAIN\r?\n(?:.*\n){0,8}?AUTHENTICATE (?P<response>[A-Za-z0-9+/=]{4,})")
# A reply's number follows its tags, if it has any, and the server's name.
_BEFORE_NUMBER = rb"(?m)^(?:@\S+ )?:\S+ "
# 001 welcomes the client, and 464 refuses its password.
_REPLY = re.compile(_BEFORE_NUMBER + rb"(?:(?P<success>001)|464) ")
_SASL_REPLY = re.compile(_BEFORE_NUMBER + rb"(?:(?P<success>903)|904) ")


@stream_extractor("irc", order=50)
def attempts(dialogue: Dialogue) -> Iterator[Attempt]:
    if dialogue.line_protocol != "irc":
        return
    for attempt in command_attempts("irc", dialogue.client):
        attempt.outcome = reply_outcome(dialogue, attempt, _REPLY)
        yield attempt
    for commands in _SASL_PLAIN.finditer(dialogue.client.data):
        login = sasl.read_plain(from_base64(commands["response"]) or b"")
        attempt = Attempt("irc", login.kind, commands.span(), login.user, login.secret)
        attempt.secret_ranges = [commands.span("response")]
        attempt.outcome = reply_outcome(dialogue, attempt, _SASL_REPLY)
        yield attempt
