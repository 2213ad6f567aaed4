"""Reads the names in `names.toml`, and knows the ways in which a name may be written."""

import json
import tomllib
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from itertools import product
from pathlib import Path
from urllib.parse import quote

from .lazy_regexes import regex

_TABLE = tomllib.loads(Path(__file__).with_name("names.toml").read_text(encoding="utf-8"))
# Accents, and the joiners that some scripts put inside a word.
_MARKS = regex("[\u0300-\u036f\u200c\u200d]")
_LETTERS_WITHOUT_DECOMPOSITION = str.maketrans("łŁıøØđĐðÐ", "lLioOdDdD")
# Spaces, digits and punctuation: of ASCII and Latin-1, general, and of Chinese and Japanese.
_BETWEEN_WORDS = regex(r"[\x00-@\[-`{-\xbf\u2010-\u206f\u3000-\u3003\uff01-\uff20]+")
# `de`, `di` or `do`, which a field's name often leaves out.
_PARTICLE = regex(" d[eio] ")
SEPARATOR_PATTERN = "[ _.+'-]?"
"""What may stand for the space in a name: `api key` is also `api_key`, `api+key` and `apikey`."""


def names_of(kind: str) -> list[str]:
    """Return the names of one kind, in all languages. `código de seguridad` is also given without its `de`."""
    names = []
    for names_in_language in _TABLE[kind].values():
        names += names_in_language
    shortened = [_PARTICLE.sub(" ", name) for name in names if _PARTICLE.search(name)]
    return names + shortened


def without_accents(text: str) -> str:
    if text.isascii():
        return text
    bare = _MARKS.sub("", unicodedata.normalize("NFD", text))
    return unicodedata.normalize("NFC", bare).translate(_LETTERS_WITHOUT_DECOMPOSITION)


def folded(text: str) -> str:
    """Return the letters alone, in lower case and without accents, so that all spellings of a name are equal."""
    return _BETWEEN_WORDS.sub("", without_accents(text).casefold())


def words_in_any_script(name: str) -> list[str]:
    """Return the folded words of a name that has separators or is in camel case."""
    characters = []
    previous = ""
    for character in without_accents(name):
        starts_word = previous.islower() and character.isupper()
        changes_script = previous.isascii() != character.isascii()
        if starts_word or changes_script:
            characters.append(" ")
        characters.append(character)
        previous = character
    return [word.casefold() for word in _BETWEEN_WORDS.split("".join(characters)) if word]


def pattern_of(names: Iterable[str], separator: str = SEPARATOR_PATTERN) -> str:
    """Return a pattern of alternatives that matches each spelling of the names, in text or in UTF-8.

    It finds them all only if it is matched without regard to the case of ASCII letters.
    The alternatives are sorted, since RE2 merges the common beginnings of neighbours.
    """
    alternatives = set()
    for name in names:
        for spelling in _spellings(name):
            pattern = spelling.replace("\\", r"\\+")  # JSON within JSON doubles the backslash of `\u00f1`
            alternatives.add(pattern.replace(" ", separator))
    return "|".join(sorted(alternatives))


def _spellings(name: str) -> set[str]:
    """Return the name with and without accents, in each usual case, and as a form or JSON escapes it.

    The spellings go into a pattern that ignores the case of ASCII letters only. So those are lowered, and the other
    letters keep their case: `CONTRASEÑA` gives `contraseÑa`.
    """
    if name.isascii():
        return {name}
    usual_cases = _usual_cases(name)
    spellings = set()
    for cased in usual_cases | {name.upper()}:
        spellings |= {cased, without_accents(cased)}
    for cased in usual_cases:
        spellings |= {quote(cased, safe=" "), json.dumps(cased).strip('"')}
    return set(map(_with_ascii_in_lower_case, spellings))


def _usual_cases(name: str) -> set[str]:
    first_word, space, rest = name.partition(" ")
    camel_case = first_word + space + rest.title()
    return {name, name.capitalize(), name.title(), camel_case}


def pattern_in_charsets(names: Iterable[str], charsets: Iterable[str]) -> str:
    """Return a pattern over bytes for the names in each usual case, in those character sets that can write them."""
    alternatives = set()
    for spelling, charset in product(_in_every_case(names), charsets):
        with suppress(UnicodeEncodeError):
            words = [_escaped_bytes(word.encode(charset)) for word in spelling.split()]
            alternatives.add(SEPARATOR_PATTERN.join(words))
    return "|".join(sorted(alternatives))


def pattern_of_character_references(names: Iterable[str]) -> str:
    """Return a pattern for the names with each letter outside ASCII written as `&#241;` or `&#xF1;`."""
    alternatives = set()
    for spelling, reference in product(_in_every_case(names), ("&#{:d};", "&#x0*{:x};")):
        letters = [letter if letter.isascii() else reference.format(ord(letter)) for letter in spelling]
        alternatives.add("".join(letters).lower().replace(" ", SEPARATOR_PATTERN))
    return f"(?i:{'|'.join(sorted(alternatives))})"


def _in_every_case(names: Iterable[str]) -> set[str]:
    spellings = set()
    for name in names:
        spellings |= _usual_cases(name) | {name.upper()}
    return spellings


def _escaped_bytes(data: bytes) -> str:
    return "".join(rf"\x{byte:02x}" for byte in data)


def _with_ascii_in_lower_case(text: str) -> str:
    return text.encode().lower().decode()  # unlike `str.lower`, this leaves `Ñ` alone
