"""Reads `user:password` in base64, which routers and cameras put in a query or a field without any scheme."""

import re
from collections.abc import Iterator

from capsift.codecs.encodings.base64 import from_base64
from capsift.content.field import Field
from capsift.redaction.lazy_regexes import regex
from capsift.redaction.secret_names import words_of

from .label import Label, Standing

# `SIGNS` finds such base64 without decoding it. Here a *letter* is one of base64, and a *byte* is what is encoded.
_LETTER = "[A-Za-z0-9+/]"
# The letters that can stand first, second and third in a group of four that encodes three printable ASCII bytes.
_FIRST = "[I-Za-f]"
_SECOND = "[C-HS-Xi-nyz0-3]"
_THIRD = "[ABEFIJMNQRUVYZcdghklopstwx014589]"
_GROUP = f"(?:{_FIRST}{_SECOND}{_THIRD}{_LETTER})"
# A group whose first, second or third byte is a colon.
_COLON_GROUP = f"(?:O[i-n]{_THIRD}{_LETTER}|{_FIRST}[DTjz][op]{_LETTER}|{_FIRST}{_SECOND}[AEIMQUYcgkosw048]6)"
# A short final group, which encodes one or two bytes.
_LAST_LETTERS = f"{_FIRST}(?:[AQgw]|{_SECOND}{_LETTER})"
_END = "(?:[^A-Za-z0-9]|$)"
# For the fast scan: a whole word of such groups, one of them with a colon, as in `YWRtaW46dGVhNHR3bw`.
SIGNS = (
    # In the first line, a whole group follows the colon's group. In the second line, only a short final group does.
    rf"(?:^|[^A-Za-z0-9])(?:{_GROUP}+{_COLON_GROUP}|{_COLON_GROUP}{_GROUP}){_GROUP}+(?:{_LAST_LETTERS})?{_END}"
    rf"|(?:^|[^A-Za-z0-9]){_GROUP}+{_COLON_GROUP}{_LAST_LETTERS}{_END}",
)

_MIN_ENCODED_LENGTH = 10
_MAX_ENCODED_LENGTH = 200
# Base64, perhaps after a word such as `login_`.
_ENCODED = regex(r"(?:[A-Za-z]+[_ -])?(?P<letters>[A-Za-z0-9+/]{10,})={0,2}")
# A user name, a colon, and at least four visible characters that are not colons and do not start with a slash.
_LOGIN = regex(rb"(?:[a-z][\w.@-]+|Admin\w*):(?P<password>[!-.0-9;-~][!-9;-~]{3,})")
# The global ids and cursors of GraphQL are `type:id` in base64.
_RECORD_ID = regex(rb"\d+|[0-9a-f-]{24,}")
_COMMON_ACCOUNTS = (b"admin:", b"root:", b"user:")
_WORDS_OF_IDS = frozenset("id ids cursor after before next page node ref".split())


def read_field(field: Field) -> Iterator[Label]:
    """Yield the password, if the field is a login in base64 and not a record's id."""
    # In `?login_YWJj…=`, the padding makes the value look like a parameter's name.
    is_name_only = field.kind in ("query", "form") and not field.value.strip("=")
    name, value = ("", field.name) if is_name_only else (field.name, field.value)
    login = _decoded_login(value)
    if login is None or _names_an_id(name):
        return
    # `admin:1234` in a query or a header is a login, though its password looks like a record's id.
    is_surely_login = field.kind in ("query", "header") and login.group().startswith(_COMMON_ACCOUNTS)
    if _RECORD_ID.fullmatch(login["password"]) and not is_surely_login:
        return
    yield Label("password", login["password"].decode(), Standing.CREDENTIAL)


def _decoded_login(text: str) -> re.Match[bytes] | None:
    """Return the match of `_LOGIN` in what the text decodes to, or None if it is no login in base64."""
    if not _MIN_ENCODED_LENGTH <= len(text) <= _MAX_ENCODED_LENGTH:
        return None
    encoded = _ENCODED.fullmatch(text)
    if encoded is None:
        return None
    return _LOGIN.fullmatch(from_base64(encoded["letters"]) or b"")


def _names_an_id(name: str) -> bool:
    words = words_of(name)
    return bool(words) and words[-1] in _WORDS_OF_IDS
