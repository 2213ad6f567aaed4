"""FTP logins: USER and PASS."""

import re
from collections.abc import Iterator

from capsift.extract.credentials.dialogue import Dialogue, reply_outcome
from capsift.extract.credentials.extractors import stream_extractor
from capsift.extract.credentials.login import Attempt
from capsift.extract.credentials.login_commands import command_attempts

# 230 accepts a login, and 202 says that none was needed.
_REPLY = re.compile(rb"(?m)^(?:(?P<success>230|202)|[45]\d\d)[ -]")
_ANONYMOUS_USERS = ("anonymous", "ftp")


@stream_extractor("ftp", order=10)
def attempts(dialogue: Dialogue) -> Iterator[Attempt]:
    if dialogue.line_protocol != "ftp":
        return
    for attempt in command_attempts("ftp", dialogue.client, _ANONYMOUS_USERS):
        attempt.outcome = reply_outcome(dialogue, attempt, _REPLY)
        yield attempt
