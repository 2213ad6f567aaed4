"""RTSP logins with Basic authentication."""

import re
from collections.abc import Iterator

from capsift.codecs.encodings.base64 import from_base64
from capsift.content.text import to_text
from capsift.extract.credentials.dialogue import OPENING_BYTES, Dialogue
from capsift.extract.credentials.extractors import stream_extractor
from capsift.extract.credentials.login import Attempt

_REQUEST_LINE = re.compile(rb"[A-Z_]+ \S+ RTSP/\d")
_AUTHORIZATION = re.compile(rb"(?im)^(?:Proxy-)?Authorization: *Basic +(?P<credentials>\S+)")
_REPLY = re.compile(rb"RTSP/\d\.\d (?:(?P<success>[23]\d\d)|40[17])")


@stream_extractor("rtsp", order=120)
def attempts(dialogue: Dialogue) -> Iterator[Attempt]:
    if not _REQUEST_LINE.match(dialogue.client.data, 0, OPENING_BYTES):
        return
    for header in _AUTHORIZATION.finditer(dialogue.client.data):
        user, _, password = to_text(from_base64(header["credentials"]) or b"").partition(":")
        outcome = dialogue.outcome_after(header.end(), _REPLY)
        yield Attempt("rtsp", "basic", header.span(), user, password, outcome, [header.span("credentials")])
