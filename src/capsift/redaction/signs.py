"""One fast pattern that tells which texts are worth parsing for secrets.

A sign is a piece of text without which a reader finds no secret, such as a password's name before an equals sign.
"""

from typing import Any

from .evidence.forms import FORM_SIGN
from .labels import assignments, basic, calls, commands, flags, layouts, markup, pairs, redis, sql, urls
from .labels.label import after_telling_name
from .names import AMBIGUOUS_PATTERN
from .regexes import bytes_pattern, regex

# The escapes of `"`, `:`, `=` and `]`.
_AFTER_PERCENT_ENCODED_NAME = "(?i:%22|%3[ad]|%5d)"
_AFTER_NAME_OF_PART = r'"?\r?\n(?:\r?\n|(?i:content-))'  # in a multipart form's Content-Disposition
# The names are most of the pattern's size, so they are written once, before all that may follow them.
_AFTER_NAME = (
    assignments.AFTER_NAME,
    markup.AFTER_NAME,
    pairs.AFTER_NAME,
    _AFTER_PERCENT_ENCODED_NAME,
    _AFTER_NAME_OF_PART,
)
_SIGNS = [
    after_telling_name("|".join(_AFTER_NAME)),
    AMBIGUOUS_PATTERN + _AFTER_PERCENT_ENCODED_NAME,
    rf'{AMBIGUOUS_PATTERN}"\r?\n\r?\n',
    FORM_SIGN,
    "eyJ",  # JSON in base64
    r"""\b(?:tan|TAN)(?:"\s*:\s*"?|=)\d{4}""",  # a bank's one-time code
]
for _reader in (assignments, basic, calls, commands, flags, layouts, markup, pairs, redis, sql, urls):
    _SIGNS += _reader.SIGNS

MAY_HOLD_SECRET = bytes_pattern("|".join(_SIGNS))
"""Matches all text in which a secret could be found by its name or label. Most bodies fail it, and are never parsed."""

_SHORT_WORD_BEFORE_TAG = regex(rb" [a-z]{2,4}<")
_LAST_ATTRIBUTE_VALUE = regex(rb'"?[\w-]+">')
_IN_CLASS_ATTRIBUTE = regex(rb'class="[\w -]*\Z')
_MAX_CAPTION = 60


def page_has_real_sign(signs: Any, page: bytes) -> bool:
    """Return whether the pattern matches an HTML page other than by chance. Parsing a page is slow."""
    return not all(_is_chance_sign(page, sign.start(), sign.end()) for sign in signs.finditer(page))


def _is_chance_sign(page: bytes, start: int, end: int) -> bool:
    """True for a CSS class such as `token`, and for a short word such as `pin` at the end of a long paragraph."""
    context_start = max(start - _MAX_CAPTION, 0)
    if _SHORT_WORD_BEFORE_TAG.fullmatch(page, start, end):
        return page.startswith(b"/p>", end) and b">" not in page[context_start:start]
    if _LAST_ATTRIBUTE_VALUE.fullmatch(page, start, end):
        return bool(_IN_CLASS_ATTRIBUTE.search(page, context_start, start + 1))
    return False
