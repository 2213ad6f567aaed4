"""Logins in memcached's binary protocol, which Couchbase speaks too, with the SASL mechanism PLAIN."""

import re
from collections.abc import Iterator

from capsift.extract.credentials import sasl
from capsift.extract.credentials.dialogue import OPENING_BYTES, Dialogue
from capsift.extract.credentials.extractors import stream_extractor
from capsift.extract.credentials.login import Attempt

_REQUEST_MAGIC = b"\x80"
_MECHANISM = b"PLAIN"
# The 24-byte header of the command SASL Auth, 0x21, and then its key, which is the mechanism's name. `body_length`
# counts the key and the SASL response after it, in which the client gives its user name and password.
_AUTH = re.compile(rb"\x80\x21\0\x05.{4}(?P<body_length>\0\0..).{12}" + _MECHANISM, re.DOTALL)
# The header of its reply, up to the status: 0, or 0x20 for a refusal.
_REPLY = re.compile(rb"\x81\x21.{4}\0(?:(?P<success>\0)|\x20)", re.DOTALL)


@stream_extractor("memcached", order=117, layer="memcache", starts_with=(_REQUEST_MAGIC,))
def attempts(dialogue: Dialogue) -> Iterator[Attempt]:
    sent = dialogue.client.data
    for command in _AUTH.finditer(sent, 0, OPENING_BYTES):
        start = command.end()
        response_length = max(int.from_bytes(command["body_length"]) - len(_MECHANISM), 0)
        end = min(start + response_length, len(sent))
        login = sasl.read_plain(sent[start:end])
        outcome = dialogue.outcome_after(end, _REPLY)
        yield Attempt(
            "memcached", login.kind, (command.start(), end), login.user, login.secret, outcome, [(start, end)]
        )
