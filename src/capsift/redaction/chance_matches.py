"""Tells the occurrences of a short or word-like secret from the paths, dates and words that equal it by chance.

Such a secret is called *weak*. An occurrence is taken for the secret unless the text around it shows that it is other
data: with the password `admin`, `pw=admin` is the secret, and `/admin/users` is not.
"""

import re
from collections.abc import Collection
from itertools import pairwise
from typing import NamedTuple

from capsift.codecs.decoded_text_search import fully_unescaped
from capsift.codecs.decoded_views import View

from .lazy_regexes import regex
from .secret_names import Suspicion, suspicion_of, words_of
from .syntax_labels import label_by_syntax
from .value_shapes import reads_as_words

_LONGEST_WEAK_TEXT = 2
_LONGEST_WEAK_ABBREVIATION = 3
_LONGEST_WEAK_NUMBER = 5
_LONGEST_WEAK_WORD = 11
# More letters are usually several words, unless they end as long words do: `administrator`, `notifications`.
_LONG_WORD = regex(
    r"(?=.{,16}$)[a-z]+(?:[st]ion(?:al)?|[ct]or|ment|ity|[ae]n(?:ce|t)|ure|ship|ness|[ai]ble|tive|ical|o[gr]y)s?",
    re.IGNORECASE,
)
# How much text around an occurrence is read. When the redactor masks an excerpt, it also searches a margin around the
# excerpt. Both sizes are well within that margin, so where an excerpt is cut never changes the verdict.
_BYTES_BEFORE = 240
_BYTES_AFTER = 40

# Last words of a name that tell nothing about its value.
_VAGUE_WORDS = frozenset(
    "value val v string str text data content body payload raw plain bytes message msg line input answer reply "
    "response result arg argument param parameter var variable field item entry element member default new old "
    "current confirm repeat cred login logon signin connect env cmd command int integer cdata".split()
)
# A name that ends in `login` may hold anything, but by itself it is what many forms call the account.
_ACCOUNT_LABELS = frozenset({"login", "logon"})
# These may announce a secret, but far more often a status.
_STATUS_WORDS = frozenset({"code", "state"})
_WORDS_BEFORE_AN_ACCOUNT = frozenset({"user", "username", "account", "for", "as"})
# capsift writes where a value is as `json:test` or `query:test`. These first words are no user names.
_PLACE_PREFIXES = frozenset(
    "json form query multipart header cookie xml path ws sse bytes protobuf msgpack cbor stomp".split()
)

# Below, a pattern that ends in `\Z` is matched against the end of some text that precedes an occurrence.
# The indexes at the end of a name, as in `codes[0][]`.
_POSITIONS = regex(r"(?:\[\d*\])+\Z")

# What joins a value to a longer path, host name, address, date, version or identifier.
_JOINED_BEFORE = regex(r"(?:/|\w[._@-]|[/)\]]\.)\Z")
_JOINED_AFTER = regex(r"/(?!>)|[._@-]\w|://")
# A host before its port: after a scheme, by address, or `localhost`.
_HOST_AND_COLON = regex(r"(?://(?:[^/\s@]*+@)?[\w.-]++|\d\.\d++\.\d++|\]|localhost):\Z")
_CLOCK = regex(r"(?<!\d)\d\d?:\d\d(?!\d)")
# `bob:`, but not the key in `"role":`.
_USER_AND_COLON = regex(r"""(?<![\w$@.+-])(?P<name>[\w$@.+-]*+)(?<!["'`]):\Z""")
# A length or a tag, which a binary format puts before a whole value.
_FRAMING_BYTE = regex(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffd]")
# The `=` or `:` which shows that the text before it is a name.
_AFTER_A_KEY = regex(r"""["']?[ ]?(?:=(?!=)|:[^\x00\r\n])""")
# What precedes a password in `AUTH`, `LOGIN bob`, `IDENTIFIED BY` or an option such as `-p`.
_LOGIN_COMMAND = regex(
    r"""
    (?: (?: \b(?:AUTH|LOGIN) | (?im: ^(?:\w+[ ])?(?:auth|login) ) ) [ ]+ (?!as[ ]) \S+   # a command and its user
      | \bAUTH | (?im: ^auth | identified[ ]by ) | [ ]-[pPaw]
    ) [ ]+ ["']? \Z
    """,
    re.VERBOSE,
)
# The end of a sentence, a line, a parameter or a member of an object.
_CLAUSE_END = regex(r"""[.!?]\s|[;&{}\r\n]|["'\d],""")
_TAG = regex(r"</?[A-Za-z][^<>]*+>")
_CLAUSE_WORD = regex(r"[\w-]+")
# ` is your PIN`
_CALLED_SOMETHING = regex(r"""["']? is \w+ (?P<what>[\w ]+)""")
# A neighbouring word of a sentence. In a query, `+` is a space.
_WORD_BEFORE = regex(r"\w[,.!?)]?[ +]\(?\Z")
_WORD_AFTER = regex(r"[,.!?]?[ +]\(?\w")
# What shows that a text is a document, and not one plain value.
_STRUCTURE = regex(r"""["'\n\[(<]""")


def is_weak(secret: str) -> bool:
    """Return whether other data may equal the secret by chance: it is very short, a small number or a word."""
    if len(secret) <= _LONGEST_WEAK_TEXT:
        return True
    if secret.isdecimal():
        return len(secret) <= _LONGEST_WEAK_NUMBER
    if not secret.isalpha():
        return False
    if len(secret) > _LONGEST_WEAK_WORD and not _LONG_WORD.fullmatch(secret):
        return False
    if len(secret) <= _LONGEST_WEAK_ABBREVIATION:
        return True
    has_ordinary_case = secret.isupper() or secret[1:] == secret[1:].lower()  # `ADMIN`, `Admin` or `admin`
    return has_ordinary_case and reads_as_words(secret)


class Occurrence(NamedTuple):
    """A weak secret's text with what surrounds it, free of escapes."""

    before: str
    text: str
    after: str
    is_recoded: bool
    """Whether it was found by decoding base64 or hex, so that what surrounds it may be noise."""

    @property
    def is_password_in_url(self) -> bool:
        """True for the `admin` of `//bob:admin@host`."""
        return self.before.endswith(":") and self.after.startswith("@")

    @classmethod
    def at(cls, view: View, start: int, end: int) -> "Occurrence":
        before = view.data[max(start - _BYTES_BEFORE, 0) : start]
        after = view.data[end : end + _BYTES_AFTER]
        return cls(_readable_before_value(before), _readable(view.data[start:end]), _readable(after), view.recoded)


def is_chance_match_at(text: bytes, start: int, end: int) -> bool:
    """Return whether this range holds a weak secret only as a part of a path, a host name, a date or the like."""
    occurrence = Occurrence.at(View(text), start, end)
    return is_weak(occurrence.text) and not occurrence.is_password_in_url and _is_part_of_a_longer_value(occurrence)


def _readable(data: bytes) -> str:
    return fully_unescaped(data).data.decode(errors="replace")


def _readable_before_value(data: bytes) -> str:
    """Like `_readable`. A final `pin=` is read with a value, or it would pass for the end of wrapped base64."""
    if data.endswith(b"="):
        return _readable(data + b"x").removesuffix("x")
    return _readable(data)


class WeakSecret:
    """Judges the occurrences of one weak secret."""

    def __init__(self, names: Collection[str]) -> None:
        """`names` are those of the fields that carried the secret."""
        self._names = {_plain_name(name) for name in names} - {""}

    def may_be_under(self, name: str) -> bool:
        """Return whether the whole value of a field with this name is taken for the secret."""
        return self._is_announced_by(name) or _is_vague_name(name)

    def is_at(self, occurrence: Occurrence, name: str = "") -> bool:
        """Return whether the occurrence is the secret. `name` is that of the field which holds the whole text.

        The rules go from the strongest evidence to the weakest, and the first that applies decides.
        """
        # What is joined to it: `//bob:admin@host`, `password=admin`, `/admin/users`.
        if occurrence.is_password_in_url:
            return True
        # The label is the name that the text itself gives the value, such as `pw` in `pw=admin`. It is None if there is
        # no such name, and empty in an element that only lays the value out, such as `<td>`.
        label = label_by_syntax(occurrence.before)
        if label and self._is_announced_by(label):
            return True
        if _is_part_of_a_longer_value(occurrence):
            return False

        # Its position: `LOGIN bob admin`, `bob:admin`, a value in a binary format, `admin=1`.
        if _LOGIN_COMMAND.search(occurrence.before) or _follows_a_user(occurrence):
            return True
        if _follows_a_framing_byte(occurrence):
            return True
        if _is_a_key(occurrence):
            return False

        # The words around it: `the password is admin`, a field named `password`, `ask the admin`.
        if self._is_called_a_secret(occurrence):
            return True
        if label is None and self._is_announced_by(name):
            return True
        if _WORD_BEFORE.search(occurrence.before) or _is_first_word_of_a_sentence(occurrence, label):
            return False

        # Nothing else tells, so it is the secret unless it has a name such as `role`.
        return not _is_named_as_other_data(occurrence, label, name)

    def _is_announced_by(self, name: str) -> bool:
        """True for a name that this secret travelled under, or that announces a secret in general."""
        if _plain_name(name) in self._names:
            return True
        suspicion = suspicion_of(_POSITIONS.sub("", name))
        if suspicion is Suspicion.AMBIGUOUS:  # a name such as `code` or `key`, which also labels plain data
            return name.lower() not in _STATUS_WORDS
        return suspicion is not None

    def _is_called_a_secret(self, occurrence: Occurrence) -> bool:
        """True if the sentence calls it a secret, as in `the password for bob is admin` and `4821 is your PIN`."""
        words = _words_of_last_clause(occurrence.before)
        if words and words[-1].lower() in _WORDS_BEFORE_AN_ACCOUNT:  # as in `the password for admin`
            return False
        called = _CALLED_SOMETHING.match(occurrence.after)
        if called:
            words += called["what"].split()
        # Some names are two words, such as `security code`.
        for previous, word in pairwise(["", *words]):
            if self._is_word_for_a_secret(word) or _is_password_name(f"{previous} {word}"):
                return True
        return False

    def _is_word_for_a_secret(self, word: str) -> bool:
        return word.lower() in self._names or suspicion_of(word) in (Suspicion.PASSWORD, Suspicion.TOKEN)


def _words_of_last_clause(text: str) -> list[str]:
    without_tags = _TAG.sub(" ", text).rstrip()
    last_clause = _CLAUSE_END.split(without_tags)[-1]
    return _CLAUSE_WORD.findall(last_clause)


def _is_password_name(name: str) -> bool:
    return suspicion_of(name) is Suspicion.PASSWORD


def _plain_name(name: str) -> str:
    """Return the last key of a name such as `user[pin]` or `items[0].pin`, in lower case."""
    name = _POSITIONS.sub("", name).rstrip("]")
    return re.split(r"[.\[:]", name)[-1].lower()


def _is_vague_name(name: str) -> bool:
    """True for a name that does not tell what its value is, such as `value`, `args[0]` or none at all."""
    name = _POSITIONS.sub("", name)
    if name.lower() in _ACCOUNT_LABELS:
        return False
    words = words_of(name)
    if not words:
        return not any(map(str.isalpha, name))  # a position or a field's number
    return words[-1] in _VAGUE_WORDS or words[-1].removesuffix("s") in _VAGUE_WORDS


def _is_part_of_a_longer_value(occurrence: Occurrence) -> bool:
    """Return whether it lies in a path, a host name and port, a date, a time or a version."""
    before, text, after, is_recoded = occurrence
    if is_recoded:
        # The bits that precede a run of base64 may read as an `@`.
        before = before.removesuffix("@")
    if _JOINED_BEFORE.search(before[-2:]) or _JOINED_AFTER.match(after):
        return True
    if not text.isdecimal():
        return False
    if _HOST_AND_COLON.search(before):
        return True
    # Hours, minutes or seconds, as in `12:30`.
    return len(text) <= 2 and bool(_CLOCK.search(before[-4:] + text + after[:4]))


def _follows_a_user(occurrence: Occurrence) -> bool:
    """True if a user name and a colon precede the occurrence, as in `bob:admin`."""
    if not occurrence.before.endswith(":"):
        return False
    if occurrence.is_recoded:  # the user name may be lost in noise, so any colon counts, except after a JSON key
        return not occurrence.before.endswith('":')
    user = _USER_AND_COLON.search(occurrence.before)
    if not user or user["name"] in _PLACE_PREFIXES:
        return False
    # A property in JavaScript or CSS looks the same: `{role:admin}`.
    head = occurrence.before[: user.start()]
    is_member = "{" in head and head.endswith(("{", ",", ";"))
    return not is_member


def _follows_a_framing_byte(occurrence: Occurrence) -> bool:
    """True if a length or a tag of a binary format precedes it. In decoded base64, such a byte may be noise."""
    return not occurrence.is_recoded and bool(_FRAMING_BYTE.match(occurrence.before[-1:]))


def _is_named_as_other_data(occurrence: Occurrence, label: str | None, field_name: str) -> bool:
    """True if the occurrence's label, or else its field's name, says what kind of data it is, as `role` does."""
    if label is not None:
        return not _is_vague_name(label)
    # The field's name does not describe a value that lies deeper in the text.
    if occurrence.is_recoded or _STRUCTURE.search(occurrence.before):
        return False
    return not _is_vague_name(field_name)


def _is_a_key(occurrence: Occurrence) -> bool:
    """True if the occurrence is itself a name, as in `admin=1` or `"admin": true`."""
    # Noise follows a run of base64, and may begin with any character.
    if occurrence.is_recoded and not occurrence.after[:2].isprintable():
        return False
    return bool(_AFTER_A_KEY.match(occurrence.after))


def _is_first_word_of_a_sentence(occurrence: Occurrence, label: str | None) -> bool:
    """True if another word follows it, as in `Admin rights needed`. The caller has looked for a word before it."""
    if occurrence.is_recoded:
        return False
    # Without quotes, whatever follows a label's value may be the next field, as in `value=admin id=3`.
    if label is not None and occurrence.before.rstrip().endswith(("=", ":")):
        return False
    return bool(_WORD_AFTER.match(occurrence.after))
