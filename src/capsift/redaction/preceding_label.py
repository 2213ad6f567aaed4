"""Finds the name that stands right before a value in a text, such as the `id` of `id=42`."""

from .lazy_regexes import regex

MAX_LABEL_DISTANCE = 80

# Read backwards from a value: quotes and spaces, the W/ of a weak ETag, a colon or an equals sign, and the name.
# So the `etag: W/"` before a value is matched as `"/W :gate`.
_LABEL_REVERSED = regex(r"""[\\"' \[]*+(?:/W[\\"' ]*+)?[:=][\\"' ]*+(?P<name>[\w.-]++)""")


def label_before(text: str, start: int, field_name: str) -> str:
    """Return the name in `name=`, or `"name": "`, right before `start`. Without one, return the field's name."""
    preceding = text[max(start - MAX_LABEL_DISTANCE, 0) : start]
    # A regex cannot match leftwards from a position, so the text is reversed, and the name is reversed back.
    match = _LABEL_REVERSED.match(preceding[::-1])
    if not match:
        return field_name
    return match["name"][::-1]
