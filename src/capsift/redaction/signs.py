"""One fast pattern that tells which texts are worth parsing for secrets."""

from .names import NAME_PATTERN, PASSWORD_PATTERN
from .patterns import bytes_pattern

_QUOTE = r"""(?:\\*["']|&quot;)"""
_SIGNS = (
    # The name before its value: "token":, token=, <token> or <token a=, perhaps percent-encoded.
    rf"(?i:{NAME_PATTERN}(?:{_QUOTE}?\s*[:=]|>|%22|%3[ad]|%5d|\s+\w+=))",
    # The name as the value of a label: name="token" or "key": "token".
    rf"(?i:(?:name|id|property|key|type){_QUOTE}?\s*(?:[:=]\s*{_QUOTE}[\w\[\]:.$-]*{NAME_PATTERN}{_QUOTE}|=\w*{NAME_PATTERN}))",
    # The name as the first of a pair: ("token", or ["token", or <key>token<.
    rf"(?i:[(\[>]\s*{_QUOTE}?[\w.-]*(?:{PASSWORD_PATTERN}|token|secret)(?:{_QUOTE}\s*,|<))",
    # What may wrap a secret: JSON in base64, an authorization scheme, or a URL with a login.
    r"""eyJ|(?i:bearer) |Basic |://[^/\s"]*@""",
)
MAY_HOLD_SECRET = bytes_pattern("|".join(_SIGNS))
"""Matches all text in which the walk could find a secret's name. Most bodies fail it, and are never parsed."""
