"""XMPP logins with the SASL mechanism PLAIN."""

import re
from collections.abc import Iterator

from capsift.codecs.encodings.base64 import from_base64
from capsift.extract.credentials import sasl
from capsift.extract.credentials.dialogue import OPENING_BYTES, Dialogue
from capsift.extract.credentials.extractors import stream_extractor
from capsift.extract.credentials.login import Attempt

_AUTH = re.compile(rb"""<auth\s[^<>]{0,512}?mechanism=["']PLAIN["'][^<>]{0,512}>\s*(?P<response>[A-Za-z0-9+/=]+)""")
_REPLY = re.compile(rb"<(?:(?P<success>success)|failure)")


@stream_extractor("xmpp", order=140, starts_with=(b"<",))
def attempts(dialogue: Dialogue) -> Iterator[Attempt]:
    for auth in _AUTH.finditer(dialogue.client.data, 0, OPENING_BYTES):
        login = sasl.read_plain(from_base64(auth["response"]) or b"")
        outcome = dialogue.outcome_after(auth.end(), _REPLY)
        secret_ranges = [auth.span("response")]
        yield Attempt("xmpp", login.kind, auth.span(), login.user, login.secret, outcome, secret_ranges)
