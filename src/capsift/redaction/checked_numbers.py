"""Finds card numbers, IBANs and national ids by their form and their check digits.

One number in ten passes a check digit by chance, so a bare number needs more than that.
"""

import re
from collections.abc import Callable, Iterator

from .lazy_regexes import bytes_pattern, regex
from .preceding_label import MAX_LABEL_DISTANCE, label_before
from .secret_names import Suspicion, suspicion_of, words_of

_MIN_NUMBER_LENGTH = 9
# More than the longest number, which is an IBAN of 41 characters.
_MARGIN = 64
_REST_OF_WORD = regex(rb"[\w.-]{0,64}")
# A template: the pattern put in it must not be part of a word, a fraction or a longer number.
_ALONE = r"(?<![A-Za-z0-9_])(?<![A-Za-z0-9][.-])(?:{})(?![A-Za-z0-9_]|[.-][0-9])"

# 13 to 19 digits without a break, or in groups as on a card: `4111 1111 1111 1111`, `3782-822463-10005`.
_CARD = regex(_ALONE.format(r"[2-6]\d{3}(?:\d{9,15}|([ -])\d{4}\1\d{4}\1\d{4}(?:-\d{3})?|([ -])\d{6}\2\d{4,5})"))
# A card of sixteen digits, with or without breaks.
_FOUR_GROUPS = regex(r"([2-6]\d{3})[ -]?(\d{4})[ -]?(\d{4})[ -]?(\d{4})", re.ASCII)
# A *long row* is eight or more groups of four digits: perhaps several cards, or a table of other numbers.
_LONG_ROW = regex(_ALONE.format(r"\d{4}(?:[ -]\d{4}){7,}"))
_PART_OF_LONG_ROW = regex(r"\b\d{4}(?:[ -]\d{4}){7}\b")
# A year, or a month and a year as on a card: `2029`, `1229`.
_DATE_GROUP = regex(r"(?:19|20)\d\d|(?:0[1-9]|1[0-2])[2-4]\d")
_GROUPS_PER_CARD = 4
_GROUP_WIDTH = len("1111 ")
_CARD_WIDTH = len("1111 1111 1111 1111")
_FOUR_GROUPS_LENGTH = _GROUPS_PER_CARD * _GROUP_WIDTH
_OTHER_GROUPS_BETWEEN_CARDS = 2
_CONTEXT_LENGTH = MAX_LABEL_DISTANCE // 2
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

# `123-45-6789` or `123 45 6789`. It has no check digit, so it counts only after one of the words below.
_US_SSN = regex(_ALONE.format(r"\d{3}([ -])\d\d\1\d{4}"))
_US_SSN_WORD = regex(r"(?i)ssn|social.?sec")


def checked_number_spans(data: bytes, field_name: str = "") -> Iterator[tuple[int, int]]:
    """Yield the start and end of each such number. `field_name` is that of the field which holds the data."""
    if len(data) < _MIN_NUMBER_LENGTH:
        return
    ranges = _ranges_around_rough_forms(data)
    if not ranges:
        return
    text = data.decode("latin-1")
    for start, end in ranges:
        yield from _spans_between(text, start, end, field_name)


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
        # The range runs to the end of a word. The first digits of a number that it cut would pass for a whole one.
        rest_of_word = _REST_OF_WORD.match(data, match.end() + _MARGIN)
        assert rest_of_word is not None
        ranges.append((start, rest_of_word.end()))
    return ranges


def _spans_between(text: str, start: int, end: int, field_name: str) -> Iterator[tuple[int, int]]:
    cards = list(_card_spans(text, start, end, field_name))
    for row in _LONG_ROW.finditer(text, start, end):
        cards += _card_spans_in_row(row, field_name)
    yield from _merged(cards)
    for match in _IBAN_START.finditer(text, start, end):
        iban_end = _end_of_iban(match)
        if iban_end:
            yield match.start(), iban_end
    for match in _US_SSN.finditer(text, start, end):
        if _US_SSN_WORD.search(_context_before(match, field_name)):
            yield match.span()
    for form, is_valid in _NATIONAL_IDS:
        for match in form.finditer(text, start, end):
            if is_valid(match[0]):
                yield match.span()


def _card_spans(text: str, start: int, end: int, field_name: str) -> Iterator[tuple[int, int]]:
    position = start
    while match := _CARD.search(text, position, end):
        position = match.end()
        if _is_card(match, field_name):
            yield match.span()
        elif not _is_in_long_row(match):
            # A card may start at a later group of the rejected match, as in `2024 4111 1111 1111 1111`.
            position = match.start() + 1


def _is_in_long_row(match: re.Match[str]) -> bool:
    """True within a long row of four-digit numbers, where trying every start would find many cards by chance."""
    start = max(match.start() - _FOUR_GROUPS_LENGTH, 0)
    return bool(_PART_OF_LONG_ROW.search(match.string, start, match.end() + _FOUR_GROUPS_LENGTH))


def _card_spans_in_row(row: re.Match[str], field_name: str) -> list[tuple[int, int]]:
    """Return the cards that start at any group of a long row of four-digit groups, if the row is about cards.

    In a table of arbitrary numbers, one start in forty gives a valid card number by chance.
    """
    if _names_another_number(label_before(row.string, row.start(), field_name)):
        return []
    groups = re.split("[ -]", row[0])
    first_groups = _first_groups_of_cards(groups)
    is_about_cards = _CARD_WORD.search(_context_before(row, field_name)) or _is_row_of_cards(groups, first_groups)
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

    A word such as `visa` before it is enough for that. So are an issuer's prefix and length, except in a path.
    """
    digits = re.sub("[ -]", "", match[0])
    if not passes_luhn(digits):
        return False
    label = label_before(match.string, match.start(), field_name)
    if _names_another_number(label):
        return False
    if _CARD_WORD.search(_context_before(match, field_name)):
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


def _context_before(match: re.Match[str], field_name: str) -> str:
    """Return the field's name and the text just before the match, where a word may say what the number is."""
    start = max(match.start() - _CONTEXT_LENGTH, 0)
    return f"{field_name} {match.string[start : match.start()]}"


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
    goes_on = following.isascii() and following.isalnum()  # in Latin-1, the first byte of `”` or `。` is a letter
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


def _is_brazilian_cpf(number: str) -> bool:
    """Check `123.456.789-09`. Each of the last two digits checks all that come before it."""
    digits = [int(character) for character in number if character.isdecimal()]
    if len(set(digits)) == 1:  # 111.111.111-11 passes the check, but is never issued
        return False
    return digits[9] == _cpf_check_digit(digits[:9]) and digits[10] == _cpf_check_digit(digits[:10])


def _cpf_check_digit(digits: list[int]) -> int:
    """Return the digit that must follow these. Their weights are 2, 3, 4 and so on, from the right."""
    total = sum(weight * digit for weight, digit in enumerate(reversed(digits), start=2))
    remainder = total % 11
    return 0 if remainder < 2 else 11 - remainder


def _is_chinese_resident_id(number: str) -> bool:
    """Check 18 characters, of which the last is chosen by a weighted sum of the others."""
    digits, check_character = number[:17], number[17]
    # The weights are 2, 4, 8 and so on, from the right.
    total = sum(int(digit) * 2**power for power, digit in enumerate(reversed(digits), start=1))
    return "10X98765432"[total % 11] == check_character.upper()


def _is_finnish_identity_code(code: str) -> bool:
    """Check `131052-308T`: a date of birth, a sign for the century, a serial number and a check character."""
    birth_date, serial, check_character = code[:6], code[7:10], code[10]
    return "0123456789ABCDEFHJKLMNPRSTUVWXY"[int(birth_date + serial) % 31] == check_character


def _is_spanish_dni(number: str) -> bool:
    """Check `12345678Z`, whose letter is chosen by the number before it."""
    digits = number[:8].translate(str.maketrans("XYZ", "012"))  # a foreigner's number starts with a letter
    return "TRWAGMYFPDXBNJZSQVHLCKE"[int(digits) % 23] == number[8]


def _is_italian_tax_code(code: str) -> bool:
    """Check that the ninth character is a month's letter. The form is so rare that the check letter is not needed."""
    return code[8] in "ABCDEHLMPRST"


_MONTH = "(?:0[1-9]|1[0-2])"
_DAY = "(?:0[1-9]|[12][0-9]|3[01])"
# Only forms that ordinary numbers do not have. An id that is just a few digits is known by its label.
_NATIONAL_ID_CHECKS: dict[str, Callable[[str], bool]] = {
    r"\d{3}\.\d{3}\.\d{3}-\d\d": _is_brazilian_cpf,
    rf"[1-6][1-7]\d{{4}}(?:19\d|20[0-2])\d{_MONTH}{_DAY}\d{{3}}[\dXx]": _is_chinese_resident_id,
    rf"{_DAY}{_MONTH}\d\d[-A]\d{{3}}[0-9A-Y]": _is_finnish_identity_code,
    r"[0-9XYZ]\d{7}[A-Z]": _is_spanish_dni,
    r"[A-Z]{6}\d\d[A-Z]\d\d[A-Z]\d{3}[A-Z]": _is_italian_tax_code,
}
_NATIONAL_IDS = [(regex(_ALONE.format(form)), is_valid) for form, is_valid in _NATIONAL_ID_CHECKS.items()]

# The forms above without their look-arounds and back references, so that one fast pattern can find them all.
_ROUGH_FORMS = (
    r"[2-6]\d{12,18}",  # a card
    r"\d{4}(?:[ -]\d{4}){3,}",  # a card in groups, or a long row
    r"[2-6]\d{3}[ -]\d{6}[ -]\d{4,5}",  # American Express or Diners, in groups
    r"\d{3}[ -]\d\d[ -]\d{4}",  # a US social security number
    *_NATIONAL_ID_CHECKS,
)
_ROUGH_IBAN_START = rf"(?:\b|_)(?:{'|'.join(_IBAN_LENGTH)})\d\d ?[A-Z0-9]{{4}}"
_ROUGH_FORM = bytes_pattern(rf"\b(?:{'|'.join(_ROUGH_FORMS)})\b|{_ROUGH_IBAN_START}")
"""Matches at or near every number that is sought."""
