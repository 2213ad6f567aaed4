"""Reads the values of LDAP's `userPassword`, in the requests that set it and in the results of a search.

LDAP writes each part as a byte for its type, its length, and its content. Binds are logins, which
`extract.credentials.protocols.ldap` reads.
"""

from collections.abc import Iterator

from capsift.redaction.lazy_regexes import regex

from .label import Label, Standing, Text
from .quoting import as_text
from .scan_patterns import matches_at_signs

# For the fast scan: a string (type 4) of twelve bytes that is the attribute's name.
SIGNS = (r"\x04\x0c(?i:userpassword)",)

# A length is one byte, or else a byte that says how many follow: 0x81 for one, 0x82 for two and 0x84 for four.
_LENGTH = rb"(?P<length>[\x00-\x7f]|\x81[\s\S]|\x82[\s\S]{2}|\x84[\s\S]{4})"
# The name, and the head of its set of values (type 0x31).
_NAME_AND_SET = regex(rb"\x04\x0c(?i:userpassword)\x31" + _LENGTH)
_STRING_HEAD = regex(rb"\x04" + _LENGTH)


def read(text: Text) -> Iterator[Label]:
    for attribute in matches_at_signs(SIGNS, _NAME_AND_SET, text.data):
        set_end = attribute.end() + _length_in(attribute["length"])
        for value in _strings(text.data, attribute.end(), set_end):
            yield Label("userPassword", as_text(value), Standing.CREDENTIAL)


def _strings(data: bytes, start: int, end: int) -> Iterator[bytes]:
    head = _STRING_HEAD.match(data, start, end)
    while head:
        string_end = head.end() + _length_in(head["length"])
        yield data[head.end() : string_end]
        head = _STRING_HEAD.match(data, string_end, end)


def _length_in(encoded: bytes) -> int:
    return encoded[0] if len(encoded) == 1 else int.from_bytes(encoded[1:])
