"""One fast pattern that tells which texts are worth parsing for secrets."""

from .labels import assignments, basic, calls, commands, flags, layouts, markup, pairs, redis, sql, urls
from .labels.label import after_telling_name
from .names import AMBIGUOUS_PATTERN
from .patterns import bytes_pattern

_AFTER_PERCENT_ENCODED_NAME = "(?i:%22|%3[ad]|%5d)"
# The names are most of the pattern's size, so they are written once, before all that may follow them.
_AFTER_NAME = (
    assignments.AFTER_NAME,
    markup.AFTER_NAME,
    pairs.AFTER_NAME,
    _AFTER_PERCENT_ENCODED_NAME,
)
_SIGNS = [
    after_telling_name("|".join(_AFTER_NAME)),
    AMBIGUOUS_PATTERN + _AFTER_PERCENT_ENCODED_NAME,
    "eyJ",  # JSON in base64
    r"""\b(?:tan|TAN)(?:"\s*:\s*"?|=)\d{4}""",  # a bank's one-time code
]
for _reader in (assignments, basic, calls, commands, flags, layouts, markup, pairs, redis, sql, urls):
    _SIGNS += _reader.SIGNS

MAY_HOLD_SECRET = bytes_pattern("|".join(_SIGNS))
"""Matches all text in which a secret could be found by its name or label. Most bodies fail it, and are never parsed."""
