"""One fast pattern that tells which texts are worth parsing for secrets.

A sign is a piece of text without which a reader finds no secret, such as a password's name before an equals sign.
"""

from typing import Any

from capsift.content.json_slices import GROUP_OF_TEXT
from capsift.redaction.labels.scan_patterns import OPAQUE, QUOTE, SPACE

from .evidence.html_forms import FORM_SIGN
from .labels import (
    adjacent_strings,
    assignments,
    auth_schemes,
    base64_logins,
    command_lines,
    config_directives,
    csv_columns,
    env_variables,
    json_secret_flags,
    ldap_attributes,
    markup,
    name_value_pairs,
    redis,
    sentences,
    sql_passwords,
    url_logins,
)
from .lazy_regexes import bytes_pattern, regex
from .non_ascii_name_prefilter import has_foreign_sign
from .secret_name_patterns import LOOSE_AMBIGUOUS_PATTERN, LOOSE_TELLING_PATTERN, TAN_PATTERN, first_halves_pattern
from .secret_names import SECOND_HALVES_OF_A_NAME

# The escapes of `"`, `:`, `=` and `]`, perhaps escaped once more.
_AFTER_PERCENT_ENCODED_NAME = "(?i:%(?:25)?(?:22|3[ad]|5d))"
_AFTER_NAME_OF_PART = r'"?\r?\n(?:\r?\n|(?i:content-))'  # in a multipart form's Content-Disposition
# The names are most of the pattern's size, so they are written once, before all that may follow them.
_AFTER_NAME = (
    assignments.AFTER_NAME,
    markup.AFTER_NAME,
    name_value_pairs.AFTER_NAME,
    _AFTER_PERCENT_ENCODED_NAME,
    _AFTER_NAME_OF_PART,
)
# From the end of a name to its value: `=`, `": "` or `" => ["`.
_TO_VALUE = rf"{assignments.AFTER_NAME}[=>]?{SPACE}*(?:\[{SPACE}*)?{QUOTE}?"
# `key=Zk8Qw3Lp` and `<key>Zk8Qw3Lp`. After an escape, and in a multipart form, any value counts.
_AFTER_AMBIGUOUS_NAME = (
    _TO_VALUE + OPAQUE,
    f">{SPACE}*{OPAQUE}",
    _AFTER_PERCENT_ENCODED_NAME,
    r'"\r?\n\r?\n',
)
# `"card": {`, and then `"number":` in that object or after one object within it.
_OBJECT_START = rf"{QUOTE}{SPACE}*:{SPACE}*(?:\[{SPACE}*)?\{{"
_TO_MEMBER = r"(?:[^{}]|\{[^{}]*\})*"
_SECOND_HALF = rf"{QUOTE}(?i:{'|'.join(SECOND_HALVES_OF_A_NAME)}){QUOTE}"
_FIRST_HALF = f"(?i:(?:{first_halves_pattern()})s?)"
# `":{` or `": [{`, percent-encoded.
_PERCENT_ENCODED_OBJECT_START = r"(?i:%22%3a(?:\+|%20|%5b)*%7b)"
# `{` or `[`, a line break and an indent.
_INDENTED_JSON_IN_BASE64 = "(?:ew|Ww)(?:o[gJ]|0K)[CIe]"
# `{`, `[` or `<`, and eight more bytes of text.
_DOCUMENT_IN_HEX = "(?i:(?:7b|5b|3c)(?:0[9ad]|[2-7][0-9a-f]){8})"
# The walk decodes these values, and a scan cannot read the names in them.
_ENCODED_DOCUMENTS = (
    "eyJ",  # JSON in base64
    # A value that starts, after a quote, `=` or `>`, with nine bytes of text in base64, or with a document.
    rf"""(?:["'=>]|%3[dD])(?:(?:{GROUP_OF_TEXT}){{3}}|{_INDENTED_JSON_IN_BASE64}|{_DOCUMENT_IN_HEX})""",
    r"%5[Cc]u[0-9A-Fa-f]{4}[\w%+]*%22%3[Aa]",  # a key with `\u` escapes, in percent-encoded JSON
)
_SIGNS = [
    # A telling name, such as `password`, is a sign with any value.
    f"(?i:{LOOSE_TELLING_PATTERN})(?:{'|'.join(_AFTER_NAME)})",
    # An ambiguous one, such as `key`, mostly needs a value that looks opaque.
    f"{LOOSE_AMBIGUOUS_PATTERN}(?:{'|'.join(_AFTER_AMBIGUOUS_NAME)})",
    # A bank's one-time code: `tan=4821`.
    rf"{TAN_PATTERN}(?:{_TO_VALUE}|>{SPACE}*)\d{{4}}",
    # A name in two halves: `"card": {"number"`.
    f"{_FIRST_HALF}(?:{_OBJECT_START}{_TO_MEMBER}{_SECOND_HALF}|{_PERCENT_ENCODED_OBJECT_START})",
    FORM_SIGN,
    *_ENCODED_DOCUMENTS,
    *assignments.SIGNS,
    *base64_logins.SIGNS,
    *auth_schemes.SIGNS,
    *adjacent_strings.SIGNS,
    *command_lines.SIGNS,
    *config_directives.SIGNS,
    *ldap_attributes.SIGNS,
    *json_secret_flags.SIGNS,
    *env_variables.SIGNS,
    *sentences.SIGNS,
    *csv_columns.SIGNS,
    *markup.SIGNS,
    *name_value_pairs.SIGNS,
    *redis.SIGNS,
    *sql_passwords.SIGNS,
    *url_logins.SIGNS,
]

MAY_HOLD_SECRET = bytes_pattern("|".join(_SIGNS))
"""Matches all text in which a name or label could reveal a secret, except what `non_ascii_name_prefilter` finds."""

# Signs that a page has by chance: the ` pin<` of `… with a pin</p>`, and the `"token">` of `class="token">`.
_SHORT_WORD_BEFORE_TAG = regex(rb" [a-z]{2,4}<")
_LAST_ATTRIBUTE_VALUE = regex(rb'"?[\w-]+">')
_IN_CLASS_ATTRIBUTE = regex(rb'class="[\w -]*\Z')
_MAX_CAPTION = 60


def has_sign(data: bytes) -> bool:
    """Return whether a secret could be found by its name or label. Most bodies have no sign, and are never parsed."""
    return bool(MAY_HOLD_SECRET.search(data)) or has_foreign_sign(data)


def page_has_real_sign(signs: Any, page: bytes) -> bool:
    """Return whether the pattern `signs` matches an HTML page other than by chance. Parsing a page is slow."""
    return not all(_is_chance_sign(page, sign.start(), sign.end()) for sign in signs.finditer(page))


def _is_chance_sign(page: bytes, start: int, end: int) -> bool:
    """True for a CSS class such as `token`, and for a short word such as `pin` at the end of a long paragraph."""
    context_start = max(start - _MAX_CAPTION, 0)
    if _SHORT_WORD_BEFORE_TAG.fullmatch(page, start, end):
        ends_paragraph = page.startswith(b"/p>", end)
        is_too_long_for_a_caption = b">" not in page[context_start:start]
        return ends_paragraph and is_too_long_for_a_caption
    if _LAST_ATTRIBUTE_VALUE.fullmatch(page, start, end):
        # The sign's first byte is included, since it may be the attribute's opening quote.
        return bool(_IN_CLASS_ATTRIBUTE.search(page, context_start, start + 1))
    return False
