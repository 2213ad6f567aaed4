"""Finds the beginning of a known token, as a log line or a body that was cut short holds it."""

from bisect import bisect_left
from collections.abc import Iterable

from .lazy_regexes import regex
from .value_shapes import reads_as_words

PREFIX_LENGTH = 12
"""The fewest bytes by which a token is known."""

# A signed token has several parts, as in `id.time.signature`. The prefix must lie within the first.
_TOKEN = regex(rf"[\w+/-]{{{PREFIX_LENGTH}}}[\w+/=.:|~-]+")
_SEPARATOR = regex(rb"[.:|~]")


def is_random_token(value: str) -> bool:
    """Return whether the value is a token whose prefix is unlikely to occur by chance."""
    return value.isascii() and bool(_TOKEN.fullmatch(value)) and not reads_as_words(value[:PREFIX_LENGTH])


class TokensWithOnePrefix:
    """The tokens that start alike, as those of one issuer often do. There may be thousands."""

    def __init__(self, tokens: Iterable[bytes]) -> None:
        self._tokens = sorted(tokens)
        self._longest = max(map(len, self._tokens))

    def cut_off_end(self, data: bytes, start: int) -> int | None:
        """Return the end of the cut-off token at `start`, where the caller has found the prefix that the tokens share.

        Returns None if the token there is whole, if the match starts or ends within a word, or if the match is
        exactly the token's first part, such as `id` of `id.time.signature`.
        """
        starts_within_a_word = data[start - 1 : start].isalnum()
        if starts_within_a_word:
            return None
        text = data[start : start + self._longest]
        token = self._most_alike(text)
        length = _common_prefix_length(token, text)
        if length == len(token):
            return None
        ends_within_a_word = text[length : length + 1].isalnum()
        if ends_within_a_word or _is_first_part(token, length):
            return None
        return start + length

    def _most_alike(self, text: bytes) -> bytes:
        """Return the token that shares the most first bytes with the text. In sorted order, it is next to the text."""
        position = bisect_left(self._tokens, text)
        neighbours = self._tokens[max(position - 1, 0) : position + 1]
        return max(neighbours, key=lambda token: _common_prefix_length(token, text))


def _is_first_part(token: bytes, length: int) -> bool:
    """Return whether `token[:length]` is its first part, with or without the separator. That is often a plain id."""
    separator = _SEPARATOR.search(token)
    return separator is not None and length in (separator.start(), separator.end())


def _common_prefix_length(first: bytes, second: bytes) -> int:
    """Return how many first bytes the two share. A binary search, since tokens are long and occur often."""
    shared = 0
    too_many = min(len(first), len(second)) + 1
    while too_many - shared > 1:
        middle = (shared + too_many) // 2
        if first[:middle] == second[:middle]:
            shared = middle
        else:
            too_many = middle
    return shared
