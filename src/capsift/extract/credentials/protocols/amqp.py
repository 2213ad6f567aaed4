"""AMQP logins with the SASL mechanism PLAIN, in versions 0-9-1 and 1.0."""

import re
from collections.abc import Iterator

from capsift.extract.credentials import sasl
from capsift.extract.credentials.dialogue import OPENING_BYTES, Dialogue
from capsift.extract.credentials.extractors import stream_extractor
from capsift.extract.credentials.login import Attempt

# The mechanism's name, and then the length of the response, which each version writes in its own way.
_MECHANISM = re.compile(rb"\x05PLAIN(?:\xa0(?P<length_1_0>.)|\x00\x00(?P<length_0_9>..))", re.DOTALL)


@stream_extractor("amqp", order=150, starts_with=(b"AMQP",))
def attempts(dialogue: Dialogue) -> Iterator[Attempt]:
    sent = dialogue.client.data
    mechanism = _MECHANISM.search(sent, 0, OPENING_BYTES)
    if not mechanism:
        return
    length = int.from_bytes(mechanism["length_1_0"] or mechanism["length_0_9"])
    end = min(mechanism.end() + length, len(sent))
    response = sent[mechanism.end() : end]
    login = sasl.read_plain(response)
    _, _, password = response.rpartition(b"\0")
    password_start = end - len(password)
    extent = (mechanism.start(), end)
    yield Attempt("amqp", login.kind, extent, login.user, login.secret, secret_ranges=[(password_start, end)])
