"""Recognises secrets by their value alone: by a well-known format, or by looking random."""

import math
import re
import string
import tomllib
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from itertools import groupby
from pathlib import Path

from capsift.content.jwt import JWT_PATTERN

from .lazy_regexes import bytes_pattern, regex
from .short_random_ids import is_short_random_id

UUID = re.compile(r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}")
_BLANK_UUID = " " * 36

KEY_FORMATS = tomllib.loads(Path(__file__).with_name("key_formats.toml").read_text(encoding="utf-8"))
_STANDARD_FORMATS = (
    JWT_PATTERN + r"(?:\.[\w-]+){0,2}",  # signed, or encrypted with two more parts
    # The base64 may follow headers such as `Proc-Type: 4,ENCRYPTED`.
    r"-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----(?:[\w\s+/=:,]|-\w)*(?:-----END [A-Z ]*-----)?",
)


def _pattern_of_format(key_format: dict[str, str]) -> str:
    """Return the regex for an entry of `key_formats.toml`. If it has an `after`, a group marks the key itself."""
    if "after" in key_format:
        return f"{key_format['after']}({key_format['pattern']})"
    return key_format["pattern"]


KNOWN_FORMAT = bytes_pattern("|".join([*_STANDARD_FORMATS, *map(_pattern_of_format, KEY_FORMATS.values())]))

# Characters of either base64 alphabet. An "=" after them is padding, unless a value follows it.
_TOKEN_RUN = regex(r"[A-Za-z0-9+/_-]++={0,2}(?![A-Za-z0-9])|[A-Za-z0-9+/_-]++")
_TOKEN_CHARACTERS = (string.ascii_letters + string.digits + "_+/=-").encode()
_MARK_TOKEN_CHARACTERS = b"".join(b"x" if byte in _TOKEN_CHARACTERS else b" " for byte in range(256))
"""For `bytes.translate`: turns each character that a token run can have into `x`, and any other into a space."""
# A word, an abbreviation in capitals, or a number.
_PIECE = regex(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+")
_ALPHANUMERIC_RUN = regex(r"[A-Za-z0-9]+")
_DIGITS_AMID_LETTERS = regex(r"[A-Za-z]\d{1,3}(?=[A-Za-z])")
_HEX = regex(r"[0-9a-f]+|[0-9A-F]+")
# Sixteen hex digits, with both a letter and a digit in their run.
_LONG_HEX = regex(r"(?=[0-9]*+[a-f])(?=[a-f]*+[0-9])[0-9a-f]{16}")
# Words and numbers that are joined by punctuation or in camel case.
_SEPARATED_WORDS = regex(r"(?:(?:[A-Z]?[a-z]++|[A-Z]++|\d++)(?:[\W_]++|$)|[A-Z]?[a-z]{2,}+(?=[A-Z][a-z]{2}))++")
# Five consonants in a row, four or more without any vowel, or a `q` that neither `u` nor `l` follows.
_UNPRONOUNCEABLE = regex(r"[^aeiouy]{5}|^[^aeiouy]{4,}$|q[^ul]")
_PATH_SEGMENT = regex(r"[^/]+")
# Such as `v2`, `2024` or `user-settings`.
_WORDY_SEGMENT = regex(r"(?:[a-z]+\d*|\d+)(?:[_-](?:[a-z]+\d*|\d+))*")
# Such as `verifyCode` or `GetUser`.
_CAMEL_CASE_SEGMENT = regex(r"[A-Za-z][a-z]{2,}(?:[A-Z][a-z]{2,}|By|To|Id)+")

# A longer text is judged by its start.
_JUDGED_CHARACTERS = 2000
_MIN_SHARE_IN_WORDS = 0.62
# Random letters and digits change their class at every second character, and camelCase at every fifth.
_MAX_CHANGES_PER_CHARACTER = 0.3
_SHORTEST_WORD = 3
_SHORTEST_NUMBER = 4
_LONGEST_COMPOUND = 19
_SHORTEST_OPAQUE = 8
_LONGEST_SHORT_NAME = 11
_LONGEST_WORDY_SEGMENT = 39
# Hex has only 16 symbols, so it rarely reaches the entropy that is required of base64.
_SHARE_OF_ENTROPY_FOR_HEX = 0.8


def known_format_spans(data: bytes) -> Iterator[tuple[int, int]]:
    """Yield the start and end of each key of a known format. Of a webhook's URL, that is only its secret part."""
    for match in KNOWN_FORMAT.finditer(data):
        key_group = match.lastindex or 0  # without a group of its own, the key is the whole match
        yield match.span(key_group)


def reads_as_words(text: str) -> bool:
    """True for names, paths and prose: most of it is pronounceable or a number, and case changes only between words."""
    text = text[:_JUDGED_CHARACTERS]
    pieces = _PIECE.findall(text)
    length = sum(map(len, pieces))
    length_in_words = sum(len(piece) for piece in pieces if _is_word(piece))
    if length_in_words < _MIN_SHARE_IN_WORDS * length:
        return False
    # Within a run of letters and digits, each piece but the first follows a change of case, or a change between
    # letters and digits. So `aB3`, which is one run of three pieces, has two changes.
    class_changes = len(pieces) - len(_ALPHANUMERIC_RUN.findall(text))
    if class_changes > _MAX_CHANGES_PER_CHARACTER * length:
        return False
    tolerated_digit_groups = 2 + length // 40  # as in `i18n` or `oauth2client`
    if len(_DIGITS_AMID_LETTERS.findall(text)) > tolerated_digit_groups:
        return False
    return not _LONG_HEX.search(text) and not is_short_random_id(text)


@lru_cache(maxsize=8192)
def _is_word(piece: str) -> bool:
    if piece.isdecimal():
        return len(piece) >= _SHORTEST_NUMBER
    if len(piece) < _SHORTEST_WORD:
        return False
    piece = piece.lower()
    # Many consonants may meet where two words are joined, so a piece with enough vowels is taken for a compound.
    vowels = sum(map(piece.count, "aeiou"))
    if len(piece) <= _LONGEST_COMPOUND and vowels > len(piece) / 4:
        return True
    return not _UNPRONOUNCEABLE.search(piece)


def is_prose(value: str) -> bool:
    """True for several words, and for text of letters and spaces in which some letter is outside ASCII."""
    if " " in value and reads_as_words(value):
        return True
    return not value.isascii() and value.replace(" ", "").isalpha()


def is_opaque(value: str) -> bool:
    """True for a value that a machine made: ASCII, not short, and neither prose, JSON nor joined words and numbers."""
    if len(value) < _SHORTEST_OPAQUE or not value.isascii():
        return False
    if is_prose(value) or value.startswith(("{", "[")):
        return False
    return not _is_name(value)


def _is_name(value: str) -> bool:
    """True for words that are joined by punctuation or camel case. A long name must also be pronounceable."""
    if not _SEPARATED_WORDS.fullmatch(value) or is_short_random_id(value):
        return False
    return len(value) <= _LONGEST_SHORT_NAME or reads_as_words(value)


def is_key_in_place_of_user(user: str, password: str) -> bool:
    """True for an API key that is sent as the user name of a Basic login, as in `key:` or `key:X`."""
    return len(password) <= 1 and is_opaque(user) and "@" not in user


def entropy(text: str) -> float:
    """Return the Shannon entropy, in bits per character."""
    shares = [count / len(text) for count in Counter(text).values()]
    return -sum(share * math.log2(share) for share in shares)


def random_spans(text: str, min_length: int, min_bits: float) -> Iterator[tuple[int, int]]:
    """Yield the start and end of each stretch that looks random. UUIDs, and the words of a URL's path, do not."""
    if len(text) < min_length:
        return
    is_random: dict[str, bool] = {}  # a script repeats its long names many times
    for start, end in _possible_tokens(text, min_length):
        token = text[start:end]
        if token not in is_random:
            is_random[token] = len(token) >= min_length and _looks_random(token, min_bits)
        if is_random[token]:
            yield start, end


def _possible_tokens(text: str, min_length: int) -> Iterator[tuple[int, int]]:
    """Yield the span of each long run of token characters. Of a URL's path, yield only the parts that are not words."""
    for start, end in _token_runs(text, min_length):
        preceding_character = text[start - 1 : start]
        if _is_url_path(text[start:end], preceding_character):
            yield from _stretches_between_words(text, start, end)
        else:
            yield start, end


def _token_runs(text: str, min_length: int) -> Iterator[tuple[int, int]]:
    """Yield the span of each match of `_TOKEN_RUN` of at least this length, in the text without its UUIDs."""
    # Most words are too short, so the pattern is run only on the stretches that are long enough.
    for start, end in _long_stretches(text, min_length):
        without_uuids = UUID.sub(_BLANK_UUID, text[start:end])
        for run in _TOKEN_RUN.finditer(without_uuids):
            if run.end() - run.start() >= min_length:
                yield start + run.start(), start + run.end()


def _long_stretches(text: str, min_length: int) -> Iterator[tuple[int, int]]:
    """Yield the span of each unbroken stretch of at least this many token characters. It is faster than a regex."""
    marks = text.encode("latin-1", "replace").translate(_MARK_TOKEN_CHARACTERS)
    shortest = b"x" * min_length
    start = marks.find(shortest)
    while start >= 0:
        end = marks.find(b" ", start)
        if end < 0:
            end = len(marks)
        yield start, end
        start = marks.find(shortest, end + 1)


def _is_url_path(run: str, preceding_character: str) -> bool:
    """True for a run such as `/a/b`. A run holds no dot or colon, so in `example.com/a/b` it is `com/a/b`."""
    if "/" not in run or "+" in run:
        return False
    starts_within_host = preceding_character in (".", ":")
    return run.startswith("/") or starts_within_host


def _stretches_between_words(text: str, path_start: int, path_end: int) -> Iterator[tuple[int, int]]:
    """Yield the ranges of a path that are not words. Neighbours are joined, since base64 has slashes too."""
    segments = _PATH_SEGMENT.finditer(text, path_start, path_end)
    for is_wordy, group in groupby(segments, key=lambda segment: _is_wordy_segment(segment[0])):
        if not is_wordy:
            neighbours = list(group)
            yield neighbours[0].start(), neighbours[-1].end()


def _is_wordy_segment(segment: str) -> bool:
    if len(segment) > _LONGEST_WORDY_SEGMENT:
        return False
    if _CAMEL_CASE_SEGMENT.fullmatch(segment):
        return reads_as_words(segment)
    return bool(_WORDY_SEGMENT.fullmatch(segment))


def _looks_random(token: str, min_bits: float) -> bool:
    if _HEX.fullmatch(token):
        return not token.isdecimal() and entropy(token) >= _SHARE_OF_ENTROPY_FOR_HEX * min_bits
    return not reads_as_words(token) and entropy(token) >= min_bits
