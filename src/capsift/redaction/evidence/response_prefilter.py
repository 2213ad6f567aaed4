"""Picks the responses that may hold one of many values, so that only those are walked."""

from collections.abc import Iterable

from ahocorasick_rs import BytesAhoCorasick

from capsift.content.decoder_input import Content
from capsift.content.decoders import is_media
from capsift.model import Exchange
from capsift.redaction.lazy_regexes import regex

_ALPHANUMERIC_RUN = regex(r"[A-Za-z0-9]+")


class ValueSearch:
    """Searches for many values at once.

    A value may be escaped, so only its longest run of letters and digits is sought: `c3f9` for `a/c3f9==`.
    """

    def __init__(self, values: Iterable[str]) -> None:
        values_by_run: dict[bytes, list[str]] = {}
        for value in values:
            values_by_run.setdefault(longest_run(value).encode(), []).append(value)
        self._automaton = BytesAhoCorasick(list(values_by_run))
        self._values_by_run_number = list(values_by_run.values())

    def possible_in(self, text: bytes) -> set[str]:
        """Return the values that the text may hold."""
        matches = self._automaton.find_matches_as_indexes(text, overlapping=True)
        run_numbers = {number for number, _start, _end in matches}
        values = set()
        for number in run_numbers:
            values.update(self._values_by_run_number[number])
        return values


def longest_run(value: str) -> str:
    """Return the longest part that no escape of a URL, HTML or JSON would change."""
    runs: list[str] = _ALPHANUMERIC_RUN.findall(value)
    return max(runs, key=len, default="")


def response_text(exchange: Exchange) -> bytes:
    """Return the values of the response's headers, and its body unless that is a picture, a sound or a font."""
    headers = "\n".join(value for _, value in exchange.response.headers).encode()
    if is_media(Content.of(exchange.response)):
        return headers
    return headers + b"\n" + exchange.response.body.data
