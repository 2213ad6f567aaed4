"""POP3 logins: USER and PASS, APOP, and AUTH."""

import re
from collections.abc import Iterator

from capsift.extract.credentials.dialogue import Dialogue, reply_outcome
from capsift.extract.credentials.extractors import stream_extractor
from capsift.extract.credentials.login import Attempt
from capsift.extract.credentials.login_commands import command_attempts

_REPLY = re.compile(rb"(?m)^(?:(?P<success>\+OK)|-ERR)")


@stream_extractor("pop3", order=20, layer="pop")
def attempts(dialogue: Dialogue) -> Iterator[Attempt]:
    if dialogue.line_protocol != "pop3":
        return
    for attempt in command_attempts("pop3", dialogue.client):
        attempt.outcome = reply_outcome(dialogue, attempt, _REPLY, skip=_unanswered_commands(dialogue, attempt))
        yield attempt


def _unanswered_commands(dialogue: Dialogue, attempt: Attempt) -> int:
    """Count the earlier commands that were still waiting for a reply when the attempt's last line was sent.

    A client may send USER and PASS together. The next reply then answers USER, and the count is 1.
    """
    _, attempt_end = attempt.extent
    server_bytes_so_far = dialogue.reply_start(attempt_end)
    # Whatever the client sent after the last of those bytes is unanswered.
    unanswered_start = 0
    if server_bytes_so_far:
        unanswered_start = dialogue.next_request_start(server_bytes_so_far)
    # The attempt's extent ends before its last line break, so that line is not counted.
    return dialogue.client.data[unanswered_start:attempt_end].count(b"\n")
