"""IRC logins: the server password that PASS sends."""

import re
from collections.abc import Iterator

from capsift.extract.credentials.dialogue import Dialogue
from capsift.extract.credentials.extractors import stream_extractor
from capsift.extract.credentials.login import Attempt
from capsift.extract.credentials.login_commands import command_attempts, reply_outcome

# 001 welcomes the client, and 464 refuses its password.
_REPLY = re.compile(rb"(?m)^:\S+ (?:(?P<success>001)|464) ")


@stream_extractor("irc", order=50)
def attempts(dialogue: Dialogue) -> Iterator[Attempt]:
    if dialogue.line_protocol != "irc":
        return
    for attempt in command_attempts("irc", dialogue.client):
        attempt.outcome = reply_outcome(dialogue, attempt, _REPLY)
        yield attempt
