"""AMQP logins with the SASL mechanism PLAIN, in versions 0-9-1 and 1.0, and with RabbitMQ's AMQPLAIN."""

import re
from collections.abc import Iterator

from capsift.content.text import to_text
from capsift.extract.credentials import sasl
from capsift.extract.credentials.dialogue import OPENING_BYTES, Dialogue
from capsift.extract.credentials.extractors import stream_extractor
from capsift.extract.credentials.login import Attempt

# The mechanism's name, and then the length of the response, which each version writes in its own way.
_MECHANISM = re.compile(rb"\x05PLAIN(?:\xa0(?P<length_1_0>.)|\x00\x00(?P<length_0_9>..))", re.DOTALL)
# The mechanism's name and a table of two strings, up to the password. The table and each string follow four bytes of
# length. The `S` after the keys `LOGIN` and `PASSWORD` is the type of the value: a string.
_AMQPLAIN = re.compile(
    rb"\x08AMQPLAIN.{4}\x05LOGINS.{4}(?P<user>.*?)\x08PASSWORDS\x00\x00(?P<password_length>..)", re.DOTALL
)
# In 0-9-1 the server goes on with Connection.Tune, or closes with the code 403. Each follows a frame's header.
_REPLY = re.compile(rb"\A\x01\0\0.{4}\0\x0a\0(?:(?P<success>\x1e)|\x32\x01\x93)", re.DOTALL)


@stream_extractor("amqp", order=150, starts_with=(b"AMQP",))
def attempts(dialogue: Dialogue) -> Iterator[Attempt]:
    for attempt in (*_plain_attempts(dialogue), *_amqplain_attempts(dialogue)):
        _, end = attempt.extent
        attempt.outcome = dialogue.outcome_after(end, _REPLY)
        yield attempt


def _amqplain_attempts(dialogue: Dialogue) -> Iterator[Attempt]:
    sent = dialogue.client.data
    table = _AMQPLAIN.search(sent, 0, OPENING_BYTES)
    if not table:
        return
    start = table.end()
    end = min(start + int.from_bytes(table["password_length"]), len(sent))
    user = to_text(table["user"])
    password = to_text(sent[start:end])
    yield Attempt("amqp", "password", (table.start(), end), user, password, secret_ranges=[(start, end)])


def _plain_attempts(dialogue: Dialogue) -> Iterator[Attempt]:
    sent = dialogue.client.data
    mechanism = _MECHANISM.search(sent, 0, OPENING_BYTES)
    if not mechanism:
        return
    length = int.from_bytes(mechanism["length_1_0"] or mechanism["length_0_9"])
    end = min(mechanism.end() + length, len(sent))
    response = sent[mechanism.end() : end]
    login = sasl.read_plain(response)
    _, _, password = response.rpartition(b"\0")  # The response is `identity NUL user NUL password`.
    password_start = end - len(password)
    extent = (mechanism.start(), end)
    yield Attempt("amqp", login.kind, extent, login.user, login.secret, secret_ranges=[(password_start, end)])
