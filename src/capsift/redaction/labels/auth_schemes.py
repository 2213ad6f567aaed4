"""Reads the credentials after `Bearer` and `Basic`, where they stand in text and not in a header."""

from collections.abc import Iterator

from capsift.codecs.encodings.base64 import from_base64
from capsift.codecs.printable import printable
from capsift.redaction.lazy_regexes import regex
from capsift.redaction.value_shapes import is_key_in_place_of_user

from .label import Label, Standing, Text
from .quoting import as_text
from .scan_patterns import sign_starts

# For the fast scan: the scheme's word and its space.
SIGNS = ("(?i:bearer) |Basic ",)

_BEARER = regex(rb"(?i:bearer) (?P<token>[\w.~+/-]{8,4096}+=*)")
_BASIC = regex(rb"Basic (?P<login>[A-Za-z0-9+/]{6,512}+)")


def read(text: Text) -> Iterator[Label]:
    for start in sign_starts(SIGNS, text.data):
        basic = _BASIC.match(text.data, start)
        if basic:
            yield Label("password", _secret_in(basic["login"]), Standing.CREDENTIAL)
            continue
        bearer = _BEARER.match(text.data, start)
        if bearer:
            yield Label("bearer", as_text(bearer["token"]).rstrip("."), Standing.MENTION)


def _secret_in(encoded_login: bytes) -> str:
    """Return the password of `user:password` in base64, or the API key in the user's place. Other text gives ""."""
    login = printable(from_base64(encoded_login) or b"")
    if login is None:
        return ""
    user, colon, password = login.partition(":")
    return user if colon and is_key_in_place_of_user(user, password) else password
