"""POP3 logins: USER and PASS, APOP, and AUTH."""

import re
from collections.abc import Iterator

from capsift.extract.credentials.dialogue import Dialogue
from capsift.extract.credentials.extractors import stream_extractor
from capsift.extract.credentials.login import Attempt
from capsift.extract.credentials.login_commands import command_attempts, reply_outcome

_REPLY = re.compile(rb"(?m)^(?:(?P<success>\+OK)|-ERR)")


@stream_extractor("pop3", order=20, layer="pop")
def attempts(dialogue: Dialogue) -> Iterator[Attempt]:
    if dialogue.line_protocol != "pop3":
        return
    for attempt in command_attempts("pop3", dialogue.client):
        attempt.outcome = reply_outcome(dialogue, attempt, _REPLY, skip=_unanswered_commands(dialogue, attempt))
        yield attempt


def _unanswered_commands(dialogue: Dialogue, attempt: Attempt) -> int:
    """Count the commands that the client sent ahead of the attempt's last line. Their replies come first."""
    end = attempt.extent[1]
    replied_until = dialogue.reply_start(end)
    first_unanswered = 0
    if replied_until:
        first_unanswered = dialogue.next_request_start(replied_until)
    return dialogue.client.data[first_unanswered:end].count(b"\n")
