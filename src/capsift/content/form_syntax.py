"""The syntax of queries and forms, and the boundary of a multipart form."""

import re
from collections.abc import Iterator
from contextlib import suppress

from capsift.codecs.encodings.percent import PERCENT

from .field import Field, located
from .text import to_bytes, to_text

# `name=value`, then any number of `&name=value`, in which the name or the value may be missing.
_PAIRS = re.compile(r"[\w.%\[\]-]+=[^&\s]*+(?:&[\w.%\[\]-]*+(?:=[^&\s]*+)?)*+\s*", re.ASCII)
# Text such as `YWJjZA==`, which would otherwise pass for a name and a value.
_PADDED_BASE64 = re.compile(r"[^=&]*=+\s*")


def unquote(text: str, content_type: str = "") -> str:
    """Undo percent escapes. A form is in its page's character set, which is guessed unless `content_type` names it."""
    if "%" not in text:
        return text
    data = PERCENT.decode(to_bytes(text))
    if "charset" not in content_type.lower():
        with suppress(UnicodeDecodeError):
            return data.decode()  # `to_text` would follow a `<meta charset>` within the value
    return to_text(data, content_type)


def form_pairs(text: str, content_type: str = "") -> list[tuple[str, str]]:
    """Return the decoded names and values, in order and with repeats."""
    pairs = []
    for pair in text.replace("+", " ").split("&"):
        if pair:
            name, _, value = pair.partition("=")
            pairs.append((unquote(name, content_type), unquote(value, content_type)))
    return pairs


def pair_fields(kind: str, text: str, content_type: str = "") -> Iterator[Field]:
    for name, value in form_pairs(text, content_type):
        yield located(kind, name, value, PERCENT.name)


def looks_like_form(text: str) -> bool:
    return bool(_PAIRS.fullmatch(text)) and not _PADDED_BASE64.fullmatch(text)


def boundary_of(content_type: str) -> str:
    """Return a multipart body's boundary, or an empty string if the header names none."""
    # The parts are read by the e-mail parser, so only its reading of the header is sure to agree with them.
    from email.message import Message

    message = Message()
    message["content-type"] = " ".join(content_type.split())
    try:
        return message.get_boundary("")
    except (TypeError, ValueError):  # a damaged parameter in the extended form, `name*=`
        return ""
