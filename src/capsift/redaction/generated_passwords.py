"""Recognises what a password generator makes, such as `[k3}W9,xB(hz`. Its punctuation can pass for code or markup."""

from itertools import pairwise

from .lazy_regexes import regex
from .value_shapes import reads_as_words

# Visible ASCII without quotes. A generator seldom uses those, and code is full of them.
_GENERATOR_ALPHABET = regex(r"[!#-&(-_a-~]{10,128}")
# Random characters change their class at seven of ten steps, and code with short names at about four.
_MIN_SHARE_OF_CHANGES = 0.5


def is_generated_password(value: str) -> bool:
    """True for a jumble of small letters, capitals and punctuation, perhaps with digits."""
    if not _GENERATOR_ALPHABET.fullmatch(value):
        return False
    classes = [_class_of(character) for character in value]
    if not {"small", "capital", "punctuation"}.issubset(classes):
        return False
    changes = sum(first != second for first, second in pairwise(classes))
    return changes >= _MIN_SHARE_OF_CHANGES * (len(value) - 1) and not reads_as_words(value)


def _class_of(character: str) -> str:
    if character.islower():
        return "small"
    if character.isupper():
        return "capital"
    if character.isdecimal():
        return "digit"
    return "punctuation"
