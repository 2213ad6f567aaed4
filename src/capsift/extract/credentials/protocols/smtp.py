"""SMTP logins: AUTH."""

import re
from collections.abc import Iterator

from capsift.extract.credentials import sasl
from capsift.extract.credentials.dialogue import Dialogue, reply_outcome
from capsift.extract.credentials.extractors import stream_extractor
from capsift.extract.credentials.login import Attempt

_AUTH = re.compile(rb"(?im)^AUTH (?P<arguments>[^\r\n]*)")
# 235 accepts a login.
_REPLY = re.compile(rb"(?m)^(?:(?P<success>235)|[45]\d\d)[ -]")


@stream_extractor("smtp", order=40)
def attempts(dialogue: Dialogue) -> Iterator[Attempt]:
    if dialogue.line_protocol != "smtp":
        return
    for line in _AUTH.finditer(dialogue.client.data):
        for attempt in sasl.line_attempts("smtp", dialogue.client, line.start(), line.span("arguments")):
            attempt.outcome = reply_outcome(dialogue, attempt, _REPLY)
            yield attempt
