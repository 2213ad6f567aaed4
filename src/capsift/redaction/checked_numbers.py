"""Finds card numbers, IBANs and national ids by their form and their check digits.

One number in ten passes a check digit by chance, so a bare number needs more than that.
"""

from collections.abc import Iterator

from . import card_numbers, ibans, national_ids
from .lazy_regexes import bytes_pattern, regex

_MIN_NUMBER_LENGTH = 9
# More than the longest number, which is an IBAN of 41 characters.
_MARGIN = 64
_REST_OF_WORD = regex(rb"[\w.-]{0,64}")
# A *rough form* is a number's pattern without look-arounds and back references, so that one fast scan finds them all.
_ROUGH_NUMBERS = "|".join(card_numbers.ROUGH_FORMS + national_ids.ROUGH_FORMS)
_ROUGH_FORM = bytes_pattern(rf"\b(?:{_ROUGH_NUMBERS})\b|{ibans.ROUGH_START}")
"""Matches at or near every number that is sought."""


def checked_number_spans(data: bytes, field_name: str = "") -> Iterator[tuple[int, int]]:
    """Yield the start and end of each such number. `field_name` is that of the field which holds the data."""
    if len(data) < _MIN_NUMBER_LENGTH:
        return
    ranges = _ranges_around_rough_forms(data)
    if not ranges:
        return
    text = data.decode("latin-1")
    for start, end in ranges:
        yield from card_numbers.spans(text, start, end, field_name)
        yield from ibans.spans(text, start, end)
        yield from national_ids.spans(text, start, end, field_name)


def _ranges_around_rough_forms(data: bytes) -> list[tuple[int, int]]:
    """Return the ranges that may hold a number, in order and without overlaps.

    The exact patterns are slow, so they are run only near the matches of one fast, rough pattern.
    """
    ranges: list[tuple[int, int]] = []
    for match in _ROUGH_FORM.finditer(data):
        start = max(match.start() - _MARGIN, 0)
        if ranges:
            previous_start, previous_end = ranges[-1]
            if start <= previous_end:
                ranges.pop()
                start = previous_start
        # Extend the range to the end of a word. If it ended within a long number, the digits before the cut could pass
        # for a whole number.
        rest_of_word = _REST_OF_WORD.match(data, match.end() + _MARGIN)
        assert rest_of_word is not None
        ranges.append((start, rest_of_word.end()))
    return ranges
