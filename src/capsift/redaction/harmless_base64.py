"""Tells base64 of ordinary text from a token. Both look random, but a token does not decode to words."""

from capsift.codecs.encodings.base64 import from_base64
from capsift.codecs.printable import printable

from .lazy_regexes import regex
from .secret_names import speaks_of_secret
from .value_shapes import is_opaque

_LONGEST_ENCODED = 1000
# One line of words. It has no `:`, `=`, `@` or quote, with which a login, an assignment or a document is written.
_WORDS = regex(r"[\w /.,-]+")
_WORD_SEPARATOR = regex(r"[ /,]+")
# Six or more words without capitals or digits, as in a wallet's recovery phrase.
_RECOVERY_PHRASE = regex(r"[^\W\dA-Z]+(?:[ ,]+[^\W\dA-Z]+){5,}")


def encoded_phrase_or_path(value: str) -> str:
    """Return the ordinary phrase or path of which the value is the base64, or "" if it is anything else."""
    text = _decoded_words(value)
    return text if " " in text or "/" in text else ""


def encodes_a_name(value: str) -> bool:
    """True for the base64 of a phrase, a path or a name in lower case, such as the key of a record."""
    return bool(encoded_phrase_or_path(value)) or _decoded_words(value).islower()


def _decoded_words(value: str) -> str:
    """Return what the base64 decodes to if that is words which suggest no secret, and otherwise ""."""
    if len(value) > _LONGEST_ENCODED:
        return ""
    text = printable(from_base64(value) or b"") or ""
    if not _WORDS.fullmatch(text):
        return ""
    may_be_secret = _RECOVERY_PHRASE.fullmatch(text) or is_opaque(text.lstrip("/"))
    if may_be_secret:
        return ""
    *earlier_words, last_word = _WORD_SEPARATOR.split(text)
    if any(map(speaks_of_secret, earlier_words)):  # the secret may follow, as in `password hunter2`
        return ""
    # A path such as `/db/password` only says where a secret lies. A phrase such as `my password` may itself be one.
    names_itself_a_secret = "/" not in text and speaks_of_secret(last_word)
    return "" if names_itself_a_secret else text
