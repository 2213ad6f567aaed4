"""Finds international bank account numbers, by their country's length and their check digits."""

import re
from collections.abc import Iterator

from .lazy_regexes import regex

# The country and the check digits, such as `DE89`.
_IBAN_START = regex(r"(?<![A-Za-z0-9])(?P<country>[A-Z]{2})\d\d(?= ?[A-Z0-9]{4})")
_COUNTRIES_BY_IBAN_LENGTH = {
    15: "NO",
    16: "BE",
    18: "DK FI FK FO GL NL SD",
    19: "MK SI",
    20: "AT BA EE KZ LT LU MN XK",
    21: "CH HR LI LV",
    22: "BG BH CR DE GB GE IE ME RS VA",
    23: "AE GI IL IQ OM SO TL",
    24: "AD CZ ES MD PK RO SA SE SK TN VG",
    25: "LY PT ST",
    26: "IS TR",
    27: "BI DJ FR GR IT MC MR SM",
    28: "AL AZ BY CY DO GT HU LB NI PL SV",
    29: "BR EG PS QA UA",
    30: "JO KW MU YE",
    31: "MT SC",
    32: "LC",
    33: "RU",
}
_IBAN_LENGTH = {
    country: length for length, countries in _COUNTRIES_BY_IBAN_LENGTH.items() for country in countries.split()
}

ROUGH_START = rf"(?:\b|_)(?:{'|'.join(_IBAN_LENGTH)})\d\d ?[A-Z0-9]{{4}}"
"""For the fast scan: the start of an IBAN."""


def spans(text: str, start: int, end: int) -> Iterator[tuple[int, int]]:
    """Yield the range of each IBAN that starts in `text[start:end]`."""
    for match in _IBAN_START.finditer(text, start, end):
        iban_end = _end_of_iban(match)
        if iban_end:
            yield match.start(), iban_end


def _end_of_iban(beginning: re.Match[str]) -> int | None:
    """Return where the IBAN that begins with this match ends, or None if it is not a valid one."""
    text = beginning.string
    length = _IBAN_LENGTH.get(beginning["country"])
    if length is None:
        return None
    is_grouped = text[beginning.end()] == " "  # in fours, as in `DE89 3704 0044 …`
    spaces = (length - 1) // 4 if is_grouped else 0
    end = beginning.start() + length + spaces
    iban = text[beginning.start() : end].replace(" ", "")
    following = text[end : end + 1]
    # Only ASCII continues a word. The text may be UTF-8 read as Latin-1, in which `”` and `。` start with a letter.
    goes_on = following.isascii() and following.isalnum()
    is_whole = len(iban) == length and not goes_on
    if is_whole and _passes_mod_97(iban):
        return end
    return None


def _passes_mod_97(iban: str) -> bool:
    """Apply the IBAN check: with its first four characters moved to the end and A to Z as 10 to 35, it is 1 mod 97."""
    if not iban.isascii() or not iban.isalnum():
        return False
    rotated = iban[4:] + iban[:4]
    digits = "".join(str(int(character, 36)) for character in rotated)  # in base 36, `A` is 10 and `Z` is 35
    return int(digits) % 97 == 1
