"""Bodies as HAR exporters write them: flagged or not, decoded or not, whole or not."""

import json
import re
from typing import Any
from urllib.parse import urlencode

from capsift.codecs.encodings.base64 import from_base64
from capsift.codecs.printable import printable
from capsift.content.content_encoding import unpack
from capsift.content.forms import boundary_of
from capsift.content.json_numbers import write_json
from capsift.content.text import to_bytes
from capsift.model import Body, BodyState, Message

from .har_schema import Content
from .read_context import ReadContext
from .values import number, records, text

_BINARY_TYPE = re.compile(
    r"(?:image|audio|video|font)/(?!svg)|application/(?:x-)?(?:protobuf|grpc(?!.*(?:text|json))|pdf|zip)"
)
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x1a\x1c-\x1f]")
_STILL_ENCODED = re.compile(r"(?:[\w.~*+!'()-]|%[0-9A-Fa-f]{2})*", re.ASCII)
_BOUNDARY = "rebuilt-from-params"
_SPACED = (", ", ": ")


def response_body(content: Content, message: Message, bodiless: bool, reading: ReadContext) -> Body:
    """`bodiless` is true where HTTP allows no body, or the exchange has none to speak of."""
    if content.state:
        return _exported(content, reading)
    size = number(content.size)
    body = _stored(content, message, size, reading)
    if body or bodiless:
        return body or Body()
    length, why = number(message.header("content-length")), content.comment or ""
    is_redirect = bool(message.header("location"))
    if not size and (length == 0 or (length is None and not why and (size == 0 or is_redirect))):
        return Body()
    return Body(state=BodyState.NOT_CAPTURED, note=why)


def request_body(posted: Content, message: Message, size: float, reading: ReadContext) -> Body:
    if posted.state:
        return _exported(posted, reading)
    if (posted.text or posted.file) and (body := _stored(posted, message, None, reading)):
        return body
    if posted.params and (params := records(posted.params)):
        return _rebuilt(params, message)
    length = number(message.header("content-length"))
    was_sent = length or (length is None and size > 0) or posted.file
    return Body(state=BodyState.NOT_CAPTURED) if was_sent else Body()


def _exported(content: Content, reading: ReadContext) -> Body:
    """capsift's own exports say what each body is, so nothing needs guessing."""
    stored, is_base64 = text(content.text), "base64" in (content.encoding, content.private_encoding)
    data = from_base64(stored) or b"" if is_base64 else to_bytes(stored)
    if len(data) > reading.settings.max_body_bytes:
        return unpack(data, "", reading.settings.max_body_bytes)
    state = next((state for state in BodyState if state == content.state), BodyState.WHOLE)
    charset = "" if is_base64 or not data else "utf-8"
    return Body(data, state, charset, content.comment or "", content.undecodable is True)


def _stored(content: Content, message: Message, size: float | None, reading: ReadContext) -> Body | None:
    stored, coding = content.text, message.header("content-encoding")
    if isinstance(stored, dict | list):
        stored = write_json(stored, _SPACED)
    declared = size or (None if coding else number(message.header("content-length")))
    if stored and isinstance(stored, str):
        found = _from_text(stored, content, message, declared)
    elif attached := content.file and reading.attachment(content.file):
        found, stored = Body(attached, BodyState.WHOLE), ""
    else:
        return None
    limit = reading.settings.max_body_bytes
    if coding or len(found.data) > limit:
        unpacked = unpack(found.data, coding, limit)
        found = unpacked if unpacked.note else found
    missing = (declared or 0) - max(len(found.data), len(stored))
    # Sizes may count a byte-order mark, chunk headers or a compressed form that is longer than the text.
    is_cut = missing > 3 and (missing > 64 or not (coding or message.header("transfer-encoding")))
    if is_cut and found.complete and "utf-16" not in message.content_type.lower():
        found.state, found.note = BodyState.CUT, f"the exporter kept {len(found.data)} of {declared:.0f} bytes"
    return found


def _from_text(stored: str, content: Content, message: Message, declared: float | None) -> Body:
    if content.is_binary and (chunks := _hex_chunks(stored)):
        return Body(chunks, BodyState.WHOLE)
    note = ""
    if (content.encoding or content.private_encoding or "").lower() == "base64":
        data = from_base64(stored) if " " not in stored else None
        is_plain_text = data and declared == len(stored) and message.mime.startswith("text/") and not printable(data)
        if data is not None and not is_plain_text:
            return Body(data, BodyState.WHOLE)
        note = "flagged as base64 but is not; kept as text"
    elif _is_unflagged_base64(stored, message) and (data := from_base64(stored)):
        return Body(data, BodyState.WHOLE, note="base64 without the flag")
    if not stored.isascii() and _CONTROL.search(stored, 0, 65536):
        return _from_binary_text(stored, declared)
    return Body(to_bytes(stored), BodyState.WHOLE, "utf-8", note)


def _is_unflagged_base64(stored: str, message: Message) -> bool:
    is_gzip = stored.startswith("H4sI") and bool(message.header("content-encoding"))
    return (is_gzip or bool(_BINARY_TYPE.match(message.content_type))) and len(stored) % 4 == 0 and " " not in stored


def _from_binary_text(stored: str, declared: float | None) -> Body:
    data = to_bytes(stored)
    if "\ufffd" in stored and len(data) != declared:
        return Body(data, BodyState.CUT, "utf-8", "the exporter wrote binary as text and lost bytes")
    if len(data) != declared and max(stored) <= "\xff":
        return Body(stored.encode("latin-1"), BodyState.WHOLE)  # one character for each byte
    return Body(data, BodyState.WHOLE, "utf-8")


def _hex_chunks(stored: str) -> bytes | None:
    try:
        return bytes.fromhex("".join(json.loads(stored)) if stored.startswith("[") else stored)
    except (ValueError, TypeError, RecursionError):
        return None


def _rebuilt(params: list[dict[str, Any]], message: Message) -> Body:
    pairs = [(text(param.get("name")), param.get("value")) for param in params]
    state = BodyState.WHOLE
    if message.mime.startswith("multipart/"):
        rebuilt = _multipart(params, message)
        if any(param.get("fileName") and not param.get("value") for param in params):
            state = BodyState.CUT
    elif pairs[0][0].startswith(("{", "[")):
        rebuilt = "&".join(f"{name}={text(value)}" if value else name for name, value in pairs)  # JSON split as a form
    elif "json" in message.mime:
        rebuilt = write_json(dict(pairs), _SPACED)
    else:
        rebuilt = _form([(name, text(value)) for name, value in pairs])
    return Body(to_bytes(rebuilt), state, "utf-8", "rebuilt from the exporter's params")


def _form(pairs: list[tuple[str, str]]) -> str:
    # Chrome leaves params percent-encoded and Firefox decodes them. Encoding twice would change the values.
    parts = [part for pair in pairs for part in pair]
    encoded = all(map(_STILL_ENCODED.fullmatch, parts)) and any("%" in part for part in parts)
    return "&".join(map("=".join, pairs)) if encoded else urlencode(pairs)


def _multipart(params: list[dict[str, Any]], message: Message) -> str:
    if not boundary_of(message.content_type):
        message.content_type += f"; boundary={_BOUNDARY}"
    boundary = boundary_of(message.content_type)
    lines = []
    for param in params:
        disposition = f'Content-Disposition: form-data; name="{text(param.get("name"))}"'
        lines += [
            f"--{boundary}",
            disposition + (f'; filename="{text(name)}"' if (name := param.get("fileName")) else ""),
        ]
        lines += [f"Content-Type: {text(kind)}"] if (kind := param.get("contentType")) else []
        lines += ["", text(param.get("value"))]
    return "\r\n".join([*lines, f"--{boundary}--", ""])
