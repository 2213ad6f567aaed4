"""Splits a search for words into its terms, and finds where one of them stands in a text."""

import re

from capsift.errors import InvalidParameter

from .caller_regexes import compile_regex

# A phrase in double quotes, or anything else up to a space.
_PHRASE_OR_TERM = re.compile(r'"([^"]+)"|(\S+)')
# A run of letters and digits. As in the word index, `_` separates words.
WORD = re.compile(r"[^\W_]+")
# Thai, Lao, Japanese and Chinese are written without spaces, so the word index cannot split them.
UNSPACED = re.compile(r"[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]")
# In RE2's syntax. Its `\b` will not do, since that knows only ASCII and takes `_` for a letter.
_SEPARATOR = r"[^\pL\pN]"
_MAX_LOCATED_WORDS = 20
"""A longer phrase is located by its start. RE2 refuses a pattern with hundreds of separators."""


def terms_of(query: str) -> list[str]:
    """Return the quoted phrases and other terms that hold a word. Raises InvalidParameter if there is none."""
    terms = []
    for phrase, bare_term in _PHRASE_OR_TERM.findall(query):
        term = phrase or bare_term
        if WORD.search(term):
            terms.append(term)
    if not terms:
        raise InvalidParameter("The query holds no word. Use mode=text to look for punctuation.")
    return terms


class WholeTermFinder:
    """Finds a term as the word index does: `cat` in `my_cat` but not in `category`, and a phrase's words together."""

    def __init__(self, terms: list[str]) -> None:
        self._regexes = [compile_regex(_pattern_for(term)) for term in terms]

    def span_in(self, text: bytes) -> tuple[int, int] | None:
        """Return the start and the end of the term that comes first in the text, or None."""
        matches = [regex.search(text) for regex in self._regexes]
        return min((match.span(1) for match in matches if match), default=None)


def _pattern_for(term: str) -> str:
    """Return a pattern whose one group is the term. RE2 has no look-around, so the match includes its neighbours."""
    words = f"{_SEPARATOR}+".join(WORD.findall(term)[:_MAX_LOCATED_WORDS])
    group = f"(?P<term>{words})"  # `compile_regex` captures only named groups
    if UNSPACED.search(term):
        return f"(?i){group}"
    before = f"(?:^|{_SEPARATOR})"
    is_prefix = term.endswith("*")
    after = "" if is_prefix else f"(?:{_SEPARATOR}|$)"
    return f"(?i){before}{group}{after}"
