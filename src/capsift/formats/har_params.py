"""Rebuilds a request's body from the `params` of a HAR entry that has no `text`."""

import re
from itertools import chain
from typing import Any
from urllib.parse import urlencode

from capsift.content.form_syntax import boundary_of
from capsift.content.json_numbers import write_json
from capsift.content.text import to_bytes
from capsift.model import Body, BodyState, Message

from .tolerant_values import number, text

SPACED_SEPARATORS = (", ", ": ")
# The start of an object or a list, but not of a form field such as ASP.NET's `[0].Name`.
_JSON_START = re.compile(r"\{|\[(?!\d+\][.\[])")
# Only characters that a form leaves alone, and percent escapes. Some clients leave the brackets of `user[name]` too.
_MAY_BE_ENCODED = re.compile(r"(?:[\w.~*+!'()\[\]-]|%[0-9A-Fa-f]{2})*", re.ASCII)
_BOUNDARY = "rebuilt-from-params"


def rebuilt_body(params: list[dict[str, Any]], message: Message) -> Body:
    """Rebuild a body from its HAR params.

    There must be at least one param. A multipart message whose content type has no boundary is given one.
    """
    if message.mime.startswith("multipart/"):
        rebuilt = _multipart(params, message)
        lacks_file_content = any(param.get("fileName") and not param.get("value") for param in params)
        state = BodyState.CUT if lacks_file_content else BodyState.WHOLE
    else:
        rebuilt = _json_or_form(params, message)
        state = BodyState.WHOLE
    return Body(to_bytes(rebuilt), state, "utf-8", "rebuilt from the exporter's params")


def _json_or_form(params: list[dict[str, Any]], message: Message) -> str:
    pairs = [(text(param.get("name")), param.get("value")) for param in params]
    first_name, _ = pairs[0]
    if _JSON_START.match(first_name):
        return _rejoined(pairs)
    if "json" in message.mime:
        return write_json(dict(pairs), SPACED_SEPARATORS)
    return _form([(name, text(value)) for name, value in pairs], number(message.header("content-length")))


def _rejoined(pairs: list[tuple[str, Any]]) -> str:
    """Put together a JSON body that the exporter split at `&` and `=` as if it were a form."""
    pieces = []
    for name, value in pairs:
        if value:
            pieces.append(f"{name}={text(value)}")
        else:
            pieces.append(name)
    return "&".join(pieces)


def _form(pairs: list[tuple[str, str]], content_length: float | None) -> str:
    """Return the pairs as a form body. They are encoded unless they already are, as Chrome leaves them."""
    as_listed = "&".join(f"{name}={value}" for name, value in pairs)
    may_be_encoded = all(map(_MAY_BE_ENCODED.fullmatch, chain.from_iterable(pairs)))
    # Without a percent escape, only the length shows that the `+` of `q=a+b` is an encoded space.
    shows_encoding = "%" in as_listed or len(as_listed) == content_length
    if may_be_encoded and shows_encoding:
        return as_listed
    return urlencode(pairs)


def _multipart(params: list[dict[str, Any]], message: Message) -> str:
    if not boundary_of(message.content_type):
        message.content_type += f"; boundary={_BOUNDARY}"
    boundary = boundary_of(message.content_type)
    lines = []
    for param in params:
        disposition = f'Content-Disposition: form-data; name="{_escaped(param.get("name"))}"'
        if param.get("fileName"):
            disposition += f'; filename="{_escaped(param["fileName"])}"'
        lines += [f"--{boundary}", disposition]
        if param.get("contentType"):
            lines.append(f"Content-Type: {text(param['contentType'])}")
        lines += ["", text(param.get("value"))]
    lines += [f"--{boundary}--", ""]
    return "\r\n".join(lines)


def _escaped(name: Any) -> str:
    """Return a part's name or file name as browsers write it."""
    return text(name).replace('"', "%22").replace("\r", "%0D").replace("\n", "%0A")
