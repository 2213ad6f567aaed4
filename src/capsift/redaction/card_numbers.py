"""Finds the numbers of payment cards, by the Luhn check, their issuers' prefixes and the words before them."""

import re
from collections.abc import Iterator

from .lazy_regexes import regex
from .number_context import context_before, standing_alone
from .preceding_label import label_before
from .secret_names import Suspicion, suspicion_of, words_of

ROUGH_FORMS = (
    r"[2-6]\d{12,18}",  # without a break
    r"\d{4}(?:[ -]\d{4}){3,}",  # in groups of four, perhaps several cards
    r"[2-6]\d{3}[ -]\d{6}[ -]\d{4,5}",  # American Express or Diners, in groups
)
"""For the fast scan: one of these matches at or near every card that `spans` finds."""

# 13 to 19 digits without a break, or in groups as on a card: `4111 1111 1111 1111`, `3782-822463-10005`.
_CARD = regex(standing_alone(r"[2-6]\d{3}(?:\d{9,15}|([ -])\d{4}\1\d{4}\1\d{4}(?:-\d{3})?|([ -])\d{6}\2\d{4,5})"))
# A card of sixteen digits, with or without breaks.
_FOUR_GROUPS = regex(r"([2-6]\d{3})[ -]?(\d{4})[ -]?(\d{4})[ -]?(\d{4})", re.ASCII)
# A *long row* is eight or more groups of four digits: perhaps several cards, or a table of other numbers.
_LONG_ROW = regex(standing_alone(r"\d{4}(?:[ -]\d{4}){7,}"))
_PART_OF_LONG_ROW = regex(r"\b\d{4}(?:[ -]\d{4}){7}\b")
# A year, or a month and a year as on a card: `2029`, `1229`.
_DATE_GROUP = regex(r"(?:19|20)\d\d|(?:0[1-9]|1[0-2])[2-4]\d")
_GROUPS_PER_CARD = 4
_GROUP_WIDTH = len("1111 ")
_CARD_WIDTH = len("1111 1111 1111 1111")
_CARD_WIDTH_WITH_BREAK = _GROUPS_PER_CARD * _GROUP_WIDTH
_OTHER_GROUPS_BETWEEN_CARDS = 2
# Issuers' prefixes with their usual lengths: Visa, Mastercard, American Express, Discover, JCB, UnionPay, Mir, Diners.
_USUAL_CARD = regex(
    r"(?=\d{16}$)(?:4|5[1-5]|222[1-9]|22[3-9]|2[3-6]|27[01]|2720|6011|64[4-9]|65|352[89]|35[3-8]|62|220[0-4])"
    r"|(?=\d{15}$)3[47]|(?=\d{14}$)3(?:0[0-5]|[68])"
)
_CARD_WORD = regex(r"(?i:card(?!inal)|\b(?:visa|amex|pan|cc)\b|tarjeta|cart[aeã]|karte|kaart)")
# A long number under a name with one of these words is not a card number.
_OTHER_NUMBER_WORDS = frozenset(
    "id uid guid sid order invoice tracking shipment transaction txn ref reference serial sku ean gtin imei barcode "
    "time timestamp ts date at ns nanos micros created updated seq sequence offset cursor snowflake version size "
    "count total amount hash seed nonce random rnd rand ord cb correlator trace span ticket".split()
)


def spans(text: str, start: int, end: int, field_name: str) -> list[tuple[int, int]]:
    """Return the range of each card number in `text[start:end]`. `field_name` names the field that holds the text."""
    cards = list(_single_card_spans(text, start, end, field_name))
    for row in _LONG_ROW.finditer(text, start, end):
        cards += _card_spans_in_row(row, field_name)
    return _merged(cards)


def _single_card_spans(text: str, start: int, end: int, field_name: str) -> Iterator[tuple[int, int]]:
    match = _CARD.search(text, start, end)
    while match:
        is_card = _is_card(match, field_name)
        if is_card:
            yield match.span()
        # A card may start at a later group of a rejected match, as in `2024 4111 1111 1111 1111`.
        may_overlap_card = not is_card and not _is_in_long_row(match)
        resume_at = match.start() + 1 if may_overlap_card else match.end()
        match = _CARD.search(text, resume_at, end)


def _is_in_long_row(match: re.Match[str]) -> bool:
    """True within a long row of four-digit numbers, where trying every start would find many cards by chance."""
    start = max(match.start() - _CARD_WIDTH_WITH_BREAK, 0)
    return bool(_PART_OF_LONG_ROW.search(match.string, start, match.end() + _CARD_WIDTH_WITH_BREAK))


def _card_spans_in_row(row: re.Match[str], field_name: str) -> list[tuple[int, int]]:
    """Return the cards that start at any group of a long row of four-digit groups, if the row is about cards.

    In a table of arbitrary numbers, one start in forty gives a valid card number by chance.
    """
    if _names_another_number(label_before(row.string, row.start(), field_name)):
        return []
    groups = re.split("[ -]", row[0])
    first_groups = _first_groups_of_cards(groups)
    is_about_cards = _CARD_WORD.search(context_before(row, field_name)) or _is_row_of_cards(groups, first_groups)
    if not is_about_cards:
        return []
    starts = [row.start() + first * _GROUP_WIDTH for first in first_groups]
    return [(start, start + _CARD_WIDTH) for start in starts]


def _first_groups_of_cards(groups: list[str]) -> list[int]:
    """Return the index of each group at which a valid card number starts."""
    first_groups = []
    for first in range(len(groups) - _GROUPS_PER_CARD + 1):
        digits = "".join(groups[first : first + _GROUPS_PER_CARD])
        if _USUAL_CARD.match(digits) and passes_luhn(digits):
            first_groups.append(first)
    return first_groups


def _is_row_of_cards(groups: list[str], first_groups: list[int]) -> bool:
    """True if the row holds little but dates and the cards that start at these groups.

    A few other groups are allowed for each gap between two cards. So a row with one card may have none, and a row
    without a card never passes.
    """
    in_cards: set[int] = set()
    for first in first_groups:
        in_cards.update(range(first, first + _GROUPS_PER_CARD))
    outside_cards = [group for index, group in enumerate(groups) if index not in in_cards]
    other_groups = [group for group in outside_cards if not _DATE_GROUP.fullmatch(group)]
    card_count = len(in_cards) // _GROUPS_PER_CARD  # cards that overlap do not count twice
    return len(other_groups) <= _OTHER_GROUPS_BETWEEN_CARDS * (card_count - 1)


def _merged(spans: list[tuple[int, int]]) -> list[tuple[int, int]]:
    """Join the spans that overlap. If two valid numbers share digits, either may be the card, so both are hidden."""
    merged: list[tuple[int, int]] = []
    for start, end in sorted(spans):
        if merged:
            previous_start, previous_end = merged[-1]
            if start < previous_end:
                merged[-1] = (previous_start, max(end, previous_end))
                continue
        merged.append((start, end))
    return merged


def card_spellings(value: str) -> list[bytes]:
    """Return a card number of sixteen digits without breaks, and in groups. For any other value, return nothing."""
    match = _FOUR_GROUPS.fullmatch(value)
    if not match or not passes_luhn("".join(match.groups())):
        return []
    return [separator.join(match.groups()).encode() for separator in ("", " ", "-")]


def passes_luhn(digits: str) -> bool:
    total = 0
    for position, digit in enumerate(reversed(digits)):
        value = int(digit) * (1 + position % 2)  # every second digit is doubled
        total += value // 10 + value % 10  # the sum of its digits
    return total % 10 == 0


def _is_card(match: re.Match[str], field_name: str) -> bool:
    """True if the number passes the Luhn check, its label names no other kind of number, and it looks like a card's.

    A number looks like a card's if a word such as `visa` stands before it. It also does if it has an issuer's prefix
    and length, unless it follows a slash, as an id in a path does.
    """
    digits = re.sub("[ -]", "", match[0])
    if not passes_luhn(digits):
        return False
    label = label_before(match.string, match.start(), field_name)
    if _names_another_number(label):
        return False
    if _CARD_WORD.search(context_before(match, field_name)):
        return True
    is_path_segment = match.string.endswith("/", 0, match.start())
    return bool(_USUAL_CARD.match(digits)) and not is_path_segment


def _names_another_number(label: str) -> bool:
    """True if the label names a number that is not a card's, as `id`, `order_number` and `created_at` do."""
    if suspicion_of(label) is Suspicion.NUMBER:  # a secret number: that of a card, an account or a person
        return False
    words = [_singular_of_id(word) for word in words_of(label)]
    if _CARD_WORD.search(label):
        words = words[-1:]  # `card_id` is another number, but `order_card` is not
    return not _OTHER_NUMBER_WORDS.isdisjoint(words)


def _singular_of_id(word: str) -> str:
    return word.removesuffix("s") if word.endswith("ids") else word
