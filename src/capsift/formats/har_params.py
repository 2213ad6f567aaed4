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
# Only characters that a form leaves alone, and percent escapes.
_STILL_ENCODED = re.compile(r"(?:[\w.~*+!'()-]|%[0-9A-Fa-f]{2})*", re.ASCII)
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
    is_split_json = first_name.startswith(("{", "["))
    if is_split_json:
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
    """Chrome leaves params percent-encoded and Firefox decodes them. Encoding twice would change the values."""
    parts = list(chain.from_iterable(pairs))
    if not all(map(_STILL_ENCODED.fullmatch, parts)):
        return urlencode(pairs)
    as_listed = "&".join(f"{name}={value}" for name, value in pairs)
    # Without a percent escape, only the length shows that the `+` of `q=a+b` is still an encoded space.
    is_still_encoded = "%" in as_listed or len(as_listed) == content_length
    return as_listed if is_still_encoded else urlencode(pairs)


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
