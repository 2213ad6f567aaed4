"""Recognises a signature: a value that a client computes from its request and a key, by a rule of its own."""

import re

from capsift.codecs.encodings.base64 import from_base64
from capsift.content.field import Field
from capsift.redaction.secret_names import words_of

_SIGNATURE_WORDS = frozenset("sign sig signature hmac mac checksum".split())
_HASH_WORDS = frozenset("hash digest sha".split())
# `Hawk id="a"`, `AWS4-HMAC-SHA256 Credential=a` or `OAuth oauth_signature="a"`.
_SIGNED_AUTHORIZATION = re.compile(r"(?i)(?:NTLM|Negotiate|Hawk|Signature|AWS|SharedKey|\S*HMAC\S*) |.*signature=")
_HEX = re.compile(r"[0-9a-fA-F]+")
_DIGEST_SIZES = (16, 20, 32, 48, 64)
_SHORTEST_SIGNATURE = 16


def is_signature(field: Field) -> bool:
    """Return whether the field's name and value look like a signature's.

    A token or a plain digest may look so too, so the caller rules those out first.
    """
    if field.kind == "header" and field.name.endswith("authorization"):
        return bool(_SIGNED_AUTHORIZATION.match(field.value))
    words = words_of(field.name)
    if _SIGNATURE_WORDS.intersection(words):
        return len(field.value) >= _SHORTEST_SIGNATURE and " " not in field.value
    names_hash = bool(_HASH_WORDS.intersection(words)) or "md5" in field.name.lower()  # the words have no digits
    return names_hash and _has_size_of_digest(field.value)


def _has_size_of_digest(value: str) -> bool:
    if _HEX.fullmatch(value):
        return len(value) / 2 in _DIGEST_SIZES
    return len(from_base64(value) or b"") in _DIGEST_SIZES
