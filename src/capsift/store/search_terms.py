"""Splits a search for words into its terms."""

import re

from capsift.errors import InvalidParameter

# A phrase in double quotes, or anything else up to a space.
_PHRASE_OR_TERM = re.compile(r'"([^"]+)"|(\S+)')
WORD = re.compile(r"[^\W_]+")
# Thai, Lao, Japanese and Chinese are written without spaces, so the word index cannot split them.
UNSPACED = re.compile(r"[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]")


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
