"""Tells a short random id, as from `Math.random().toString(36)`, from a word or a name.

One such id in eight is pronounceable by chance, but few are made of the pairs of letters that words have.
"""

from itertools import pairwise

from .lazy_regexes import regex

_SHORT_ID = regex(r"[a-z0-9]{8,16}")
_DIGIT_BEFORE_LETTER = regex(r"\d[a-z]")
# The 250 commonest pairs in the words of Python's standard library. They are 94% of the pairs there, and 37% of random
# pairs.
_USUAL_NEXT_LETTERS = {
    "a": "bcdgiklmnprstuvy", "b": "aeilorsu", "c": "acehiklorstu", "d": "adeilorsu", "e": "abcdefgilmnopqrstvwxy",
    "f": "aefilortu", "g": "aehilnrsu", "h": "aeiort", "i": "abcdefglmnoprstvxz", "j": "", "k": "eis",
    "l": "adeilostuy", "m": "abeimopsu", "n": "acdefgiklnostuv", "o": "abcdfgiklmnoprstuvw", "p": "aehiloprstuy",
    "q": "u", "r": "acdegiklmnoprstuy", "s": "acehiklopstuy", "t": "acehilmoprstuy", "u": "abceilmnprst", "v": "aei",
    "w": "aeiors", "x": "eipt", "y": "nps", "z": "e",
}  # fmt: skip
_POINTS_PER_INNER_NUMBER = 2
_MIN_POINTS = 4
_MIN_POINTS_PER_CHARACTER = 0.35
# A name in another language, such as `kazakhstan` or `kwalczyk92`, has many unusual pairs too.
_MIN_POINTS_IF_NAME_LIKE = 6
_MIN_POINTS_BESIDE_EVIDENCE = 2


def is_short_random_id(text: str) -> bool:
    """True for `wur0giwgbk`, and false for `build2prod`.

    Each unusual pair of letters is a point of evidence, and each number before a letter is two. A text without such a
    number could be a name, so it needs more points.
    """
    if not _SHORT_ID.fullmatch(text):
        return False
    min_points = _MIN_POINTS if _DIGIT_BEFORE_LETTER.search(text) else _MIN_POINTS_IF_NAME_LIKE
    return _points(text) >= max(min_points, _MIN_POINTS_PER_CHARACTER * len(text))


def is_unlike_a_word(text: str) -> bool:
    """A lower bar, for ASCII letters and digits that other evidence shows to be an id. False for `afternoon`."""
    return _points(text.lower()) >= _MIN_POINTS_BESIDE_EVIDENCE


def _points(text: str) -> int:
    letter_pairs = {(first, second) for first, second in pairwise(text) if first.isalpha() and second.isalpha()}
    unusual_pairs = sum(second not in _USUAL_NEXT_LETTERS[first] for first, second in letter_pairs)
    inner_numbers = len(_DIGIT_BEFORE_LETTER.findall(text))
    return unusual_pairs + _POINTS_PER_INNER_NUMBER * inner_numbers
