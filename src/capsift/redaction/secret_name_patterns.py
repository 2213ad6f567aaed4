"""Patterns that find the names of secrets in raw text, built from the words that `secret_names` judges by.

Under a *telling* name, such as `password`, any value may be secret. An *ambiguous* one, such as `key`, also labels
plain data.
"""

import re
from typing import NamedTuple

from .name_spellings import SEPARATOR_PATTERN, names_of, pattern_of
from .secret_names import (
    AMBIGUOUS_WORDS,
    BEFORE_OPAQUE_CODE,
    BEFORE_OPAQUE_STATE,
    BEFORE_TYPED_CODE,
    PASSWORD_WORDS,
    QUALIFIERS,
    SECOND_HALVES_OF_A_NAME,
    SUSPICION_OF_LISTED_NAME,
    TOKEN_WORDS,
)

_MAX_SHORT_NAME = 4
_ESCAPE = r"\\[nrt]|%[0-9A-Fa-f]{2}"
# What precedes a word: the start of the text, anything but a letter, or an escape such as `\n` or `%20`.
_WORD_START = rf"(?:^|[^A-Za-z]|{_ESCAPE})"
# What precedes the first word of a name. The name itself may begin with digits and separators.
_NAME_START = rf"(?:^|[^\w-]|{_ESCAPE})[_\d-]*"
# What may follow the word for a secret in a name: a plural, qualifiers and a number, as in `tokens` or `pin_new2`.
_NAME_END = rf"s?(?:[_-]?(?:id|{'|'.join(QUALIFIERS)}))*\d*"
# The rest of a name, if it starts a new word: the `Atual` of `senhaAtual`.
_FURTHER_WORDS = r"(?:(?-i:[A-Z_\d$-])[\w$-]*)?"


class _Spelling(NamedTuple):
    """The patterns for what may stand around the known words of a name."""

    separator: str
    """Between two known words: the `_` of `api_key`."""
    name_end: str
    """After the last known word: the `s` of `tokens`."""
    after_translation: str
    """After another language's word for password: the `Atual` of `senhaAtual`."""
    after_stem: str
    """After a stem, which any letters may follow: the `confirmation` of `passwordconfirmation`."""


# There are two spellings. This one is for names as they stand in running text and code.
_USUAL = _Spelling(
    separator=SEPARATOR_PATTERN,
    name_end=_NAME_END,
    after_translation=_FURTHER_WORDS,
    after_stem=r"[\w$-]*",
)

# The other spelling, `_LOOSE`, is for the names of parsed fields. They may have brackets, escapes and numbers between
# their words, as in `card[number]`, `card%5Bnumber%5D` or `pin_1[]`.
_PERCENT_SIGN = "%(?:25)?"  # encoded once, as in `%5b`, or twice, as in `%255b`


def _loose_separator() -> str:
    """Return a pattern for any run of the punctuation that joins words, plain or percent-encoded."""
    characters = " _.+':[]-"
    hex_codes = "|".join(f"{ord(character):02x}" for character in characters)
    return f"(?:[{re.escape(characters)}]|{_PERCENT_SIGN}(?:{hex_codes}))*"


def _loose_name_end() -> str:
    """Return a pattern for a plural, any qualifiers and numbers, and then brackets: the `s[0]` of `tokens[0]`."""
    encoded_bracket = f"{_PERCENT_SIGN}5[bd]"
    qualifier = f"{_loose_separator()}(?:id|{'|'.join(QUALIFIERS)})"  # `[id]` or `_new`
    punctuation = r"[_.\[\]-]*"
    number = rf"(?:{punctuation}|[ ]|{encoded_bracket})\d"  # `_1`, ` 1` or `%5b1`
    closing = rf"(?:[_\[\]]|{encoded_bracket})*"  # `[]` or `_`
    return f"s?(?:{qualifier}|{number})*{closing}"


def _any_further_words() -> str:
    """Return a pattern for the rest of a name, such as `_confirmation` or `.new`."""
    joined = r"(?:[\w$\[\]-]|[.:+%]\w)*"
    # Spaces count only before a closing quote, as in ` for admin"`. Otherwise any sentence would match.
    spaced_up_to_quote = r' [\w ]*\\*"'
    return f"{joined}(?:{spaced_up_to_quote})?"


# A capital, a digit or a separator.
_NEW_WORD_START = r"(?-i:[A-Z_\d$\[\]%-]|[.:+ ]\w)"
_LOOSE = _Spelling(
    separator=_loose_separator(),
    name_end=_loose_name_end(),
    after_translation=f"(?:{_NEW_WORD_START}{_any_further_words()})?",  # the `[atual]` of `senha[atual]`
    after_stem=_any_further_words(),
)

_TELLING_PAIRS = [
    *[f"{word} key" for word in "api app session access private secret auth".split()],
    *[f"{word} code" for word in BEFORE_TYPED_CODE | BEFORE_OPAQUE_CODE],
    *[f"{word} state" for word in BEFORE_OPAQUE_STATE],
    "session id",
    "sess id",
    "token id",
    "saml response",
]
_TELLING_NAMES = [*PASSWORD_WORDS, *TOKEN_WORDS, *_TELLING_PAIRS, *SUSPICION_OF_LISTED_NAME]
# These count only as a whole name. After another word, as in `country_code`, they are plain data.
_WORDS_ONLY_ALONE = ("code", "state")


def _in_camel_case(words: list[str]) -> str:
    """Return a pattern for one of the words inside a name in camel case, as in `newPin` and `newPIN`."""
    capitalised = [word.title() for word in words]
    in_capitals = [f"[a-z]{word.upper()}" for word in words]
    return "|".join(capitalised + in_capitals)


def _is_short_word(name: str) -> bool:
    return name.isascii() and name.isalpha() and len(name) <= _MAX_SHORT_NAME


def _pattern_of_whole_words(names: list[str], separator: str) -> str:
    """Like `pattern_of`, but a short name must start a word: many words end in `pw` or `pin` by chance."""
    short = sorted(set(filter(_is_short_word, names)))
    long_names = pattern_of([name for name in names if name not in short], separator)
    short_at_word_start = f"{_WORD_START}(?:{'|'.join(short)})"
    return f"{long_names}|{short_at_word_start}|(?-i:{_in_camel_case(short)})"


def _telling_pattern(spelling: _Spelling) -> str:
    """Return a pattern for each of the three kinds of name that tell of a secret."""
    separator = spelling.separator

    # `access_token`: it ends in a word for a secret.
    last_words = _pattern_of_whole_words(_TELLING_NAMES, separator)
    ends_with_secret = f"(?:{last_words}){spelling.name_end}"

    # `senhaAtual`: it has another language's word for password, which further words may follow.
    translations = _pattern_of_whole_words(names_of("password_words") + names_of("doubtful_passwords"), separator)
    has_translation = f"(?:{translations}){spelling.after_translation}"

    # `passwordconfirmation`: it has a stem such as `passw`, which any letters may follow.
    stems = pattern_of(names_of("password_stems"), separator)
    has_stem = f"(?:{stems}){spelling.after_stem}"

    return rf"(?:{ends_with_secret}|{has_translation}|{has_stem})\]?"


def _ambiguous_pattern(spelling: _Spelling) -> str:
    last_words = [word for word in AMBIGUOUS_WORDS if word not in _WORDS_ONLY_ALONE]

    whole_name = f"{_NAME_START}(?i:{'|'.join(_WORDS_ONLY_ALONE)})"  # code
    after_separator = f"{_WORD_START}(?i:{'|'.join(last_words)})"  # signing_key
    in_camel_case = _in_camel_case(last_words)  # signingKey
    return rf"(?:{whole_name}|{after_separator}|{in_camel_case})(?i:{spelling.name_end})\]?"


TELLING_PATTERN = _telling_pattern(_USUAL)
"""The end of a name under which any value may be secret. Case must be ignored."""
AMBIGUOUS_PATTERN = _ambiguous_pattern(_USUAL)
"""The end of a name under which only an opaque value is secret, as a word of its own: `code`, but not `barcode`."""
LOOSE_TELLING_PATTERN = _telling_pattern(_LOOSE)
"""`TELLING_PATTERN` for the name of a parsed field, which may have brackets, escapes and numbers between its words."""
LOOSE_AMBIGUOUS_PATTERN = _ambiguous_pattern(_LOOSE)
TAN_PATTERN = rf"(?:{_WORD_START}(?i:tan)|{_in_camel_case(['tan'])})(?i:{_LOOSE.name_end})"
"""The name of a bank's one-time code. It is ambiguous, but a few digits under it are secret too."""


def first_halves_pattern() -> str:
    """Return a pattern for the outer key of a secret whose name has two levels: `card` in `{"card": {"number": …}}`."""
    first_halves = []
    for name in _TELLING_NAMES + names_of("password_stems"):
        for second_half in SECOND_HALVES_OF_A_NAME:
            if name.endswith(f" {second_half}"):
                first_halves.append(name.removesuffix(f" {second_half}"))
    return _pattern_of_whole_words(first_halves, _LOOSE.separator)
