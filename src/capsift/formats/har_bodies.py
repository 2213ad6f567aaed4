"""Reads the bodies of a HAR entry. Exporters differ in whether they flag base64, decompress, and keep all of it."""

from capsift.codecs.encodings.base64 import from_base64
from capsift.content.content_encoding import unpack
from capsift.content.json_content import objects_in
from capsift.content.json_numbers import write_json
from capsift.content.text import to_bytes
from capsift.model import Body, BodyState, Message

from .har_body_text import body_from_text
from .har_params import SPACED_SEPARATORS, rebuilt_body
from .har_schema import Content
from .read_context import ReadContext
from .tolerant_values import number, text

# A declared size may count a byte-order mark that the text lacks.
_SIZE_TOLERANCE = 3
# A declared size may also count chunk headers, or a compressed form that is longer than the text.
_ENCODED_SIZE_TOLERANCE = 64


def response_body(content: Content, message: Message, is_bodiless: bool, context: ReadContext) -> Body:
    """Return the response's body. `is_bodiless` says that HTTP allows no body here, or that there was no response."""
    if content.state:  # only capsift's own exports have a `_state`
        return _own_export(content, context)
    size = number(content.size)
    body = _stored_body(content, message, size, context)
    if body:
        return body
    if is_bodiless or _was_empty(content, message, size):
        return Body()
    return Body(state=BodyState.NOT_CAPTURED, note=content.comment or "")


def _was_empty(content: Content, message: Message, size: float | None) -> bool:
    """Return whether a response of which no body is stored had none, as opposed to the exporter leaving it out.

    `size` is the HAR's `content.size`, or None if that is unknown. Without a sign that the body was empty, it is taken
    to have been left out.
    """
    if size is not None and size > 0:
        return False
    length = number(message.header("content-length"))
    if length is not None:
        return length == 0
    if content.comment:  # where exporters say why they left it out
        return False
    is_redirect = bool(message.header("location"))
    return size == 0 or is_redirect


def request_body(posted: Content, message: Message, body_size: float, context: ReadContext) -> Body:
    """Return the request's body, from the text or file in `postData`, or else rebuilt from its `params`.

    `body_size` is the HAR's `bodySize`, which is -1 if the size is unknown.
    """
    if posted.state:
        return _own_export(posted, context)
    if posted.text or posted.file:
        body = _stored_body(posted, message, None, context)
        if body:
            return body
    if posted.params:
        params = objects_in(posted.params)
        if params:
            return rebuilt_body(params, message)
    length = number(message.header("content-length"))
    if length is None:
        length = body_size
    if length > 0 or posted.file:
        return Body(state=BodyState.NOT_CAPTURED)
    return Body()


def _own_export(content: Content, context: ReadContext) -> Body:
    """Return a body from one of capsift's own exports, which state what each body is."""
    stored = text(content.text)
    body = Body(state=BodyState.WHOLE, note=content.comment or "", undecodable=content.undecodable is True)
    if "base64" in (content.encoding, content.private_encoding):
        body.data = from_base64(stored) or b""
    else:
        body.data = to_bytes(stored)
        body.charset = "utf-8" if stored else ""
    if len(body.data) > context.settings.max_body_bytes:
        return unpack(body.data, "", context.settings.max_body_bytes)  # without a coding, this only cuts it
    if content.state in list(BodyState):
        body.state = BodyState(content.state)
    return body


def _stored_body(content: Content, message: Message, size: float | None, context: ReadContext) -> Body | None:
    """Return the body in the entry's text or in its attached file, decompressed. None if there is neither.

    `size` is the HAR's `content.size`. Without it, the Content-Length of an uncompressed body tells if it is cut.
    """
    coding = message.header("content-encoding")
    declared_size = size
    if not declared_size and not coding:
        declared_size = number(message.header("content-length"))

    stored = _stored_text(content)
    if stored:
        body = body_from_text(stored, content, message, declared_size)
    else:
        attached = context.attachment(content.file) if content.file else None
        if not attached:
            return None
        body = Body(attached, BodyState.WHOLE, _charset_of_attached(attached, message))
    body = _unpacked(body, coding, context.settings.max_body_bytes)
    if declared_size:
        _mark_if_cut(body, message, declared_size, stored_length=len(stored))
    return body


def _unpacked(body: Body, coding: str, limit: int) -> Body:
    """Return the body without its Content-Encoding, and cut if it is over the limit."""
    if not coding and len(body.data) <= limit:
        return body
    unpacked = unpack(body.data, coding, limit)
    was_changed = bool(unpacked.note)  # `unpack` describes each change in the body's note
    return unpacked if was_changed else body


def _mark_if_cut(body: Body, message: Message, declared_size: float, stored_length: int) -> None:
    """Mark the body as cut if it falls well short of its declared size, and is not marked already."""
    # The declared size may be that of the body or that of its stored text, so the longer of them counts.
    missing_bytes = declared_size - max(len(body.data), stored_length)
    if missing_bytes <= _SIZE_TOLERANCE or not body.complete:
        return
    if "utf-16" in message.content_type.lower():  # the text is half the size
        return
    is_encoded = message.header("content-encoding") or message.header("transfer-encoding")
    if is_encoded and missing_bytes <= _ENCODED_SIZE_TOLERANCE:
        return
    body.state = BodyState.CUT
    body.note = f"the exporter kept {len(body.data)} of {declared_size:.0f} bytes"


def _stored_text(content: Content) -> str:
    """Return the entry's `text`, or an empty string. Some exporters store a JSON body there as data, not as text."""
    if isinstance(content.text, str):
        return content.text
    if isinstance(content.text, dict | list):
        return write_json(content.text, SPACED_SEPARATORS)
    return ""


def _charset_of_attached(data: bytes, message: Message) -> str:
    """Return `utf-8` for an attached text that is valid UTF-8 beyond ASCII, and otherwise an empty string.

    Playwright stores a text in UTF-8 whatever charset its header names, since Chromium hands it over decoded.
    """
    is_text = message.mime.startswith("text/") or "charset" in message.content_type.lower()
    if not is_text or data.isascii():
        return ""
    try:
        data.decode()
    except UnicodeDecodeError:
        return ""
    return "utf-8"
