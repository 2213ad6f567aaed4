"""Finds the numbers by which Brazil, China, Finland, Italy, Spain and the US identify a person."""

from collections.abc import Callable, Iterator

from .lazy_regexes import regex
from .number_context import context_before, standing_alone

# `123-45-6789` or `123 45 6789`. It has no check digit, so it counts only after one of the words below.
_US_SSN = regex(standing_alone(r"\d{3}([ -])\d\d\1\d{4}"))
_US_SSN_WORD = regex(r"(?i)ssn|social.?sec")


def spans(text: str, start: int, end: int, field_name: str) -> Iterator[tuple[int, int]]:
    """Yield the range of each id in `text[start:end]`. `field_name` names the field that holds the text."""
    for match in _US_SSN.finditer(text, start, end):
        if _US_SSN_WORD.search(context_before(match, field_name)):
            yield match.span()
    for form, is_valid in _NATIONAL_IDS:
        for match in form.finditer(text, start, end):
            if is_valid(match[0]):
                yield match.span()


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


_CHINESE_PROVINCE = "(?:[1-6][1-7]|50)"  # 50 is Chongqing
_MONTH = "(?:0[1-9]|1[0-2])"
_DAY = "(?:0[1-9]|[12][0-9]|3[01])"
# Only forms that ordinary numbers do not have. An id that is just a few digits is known by its label.
_NATIONAL_ID_CHECKS: dict[str, Callable[[str], bool]] = {
    r"\d{3}\.\d{3}\.\d{3}-\d\d": _is_brazilian_cpf,
    rf"{_CHINESE_PROVINCE}\d{{4}}(?:19\d|20[0-2])\d{_MONTH}{_DAY}\d{{3}}[\dXx]": _is_chinese_resident_id,
    rf"{_DAY}{_MONTH}\d\d[-A]\d{{3}}[0-9A-Y]": _is_finnish_identity_code,
    r"[0-9XYZ]\d{7}[A-Z]": _is_spanish_dni,
    r"[A-Z]{6}\d\d[A-Z]\d\d[A-Z]\d{3}[A-Z]": _is_italian_tax_code,
}
_NATIONAL_IDS = [(regex(standing_alone(form)), is_valid) for form, is_valid in _NATIONAL_ID_CHECKS.items()]

_ROUGH_US_SSN = r"\d{3}[ -]\d\d[ -]\d{4}"
ROUGH_FORMS = (_ROUGH_US_SSN, *_NATIONAL_ID_CHECKS)
"""For the fast scan: one of these matches at or near every id that `spans` finds."""
