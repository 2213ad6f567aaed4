"""Finds the failure that a successful response reports in its body, whatever the body's format.

A *reply* is a parsed value that a body carries, such as an event of a stream. A *notice* is a reply that reports no
failure in a common way, but may later prove to be one by the API's own codes.
"""

from capsift.model import Message

from . import error_envelopes
from .decoder_input import Content
from .decoders import DECODERS, Decoder, decode, is_media
from .text import to_bytes

_NOTHING = error_envelopes.Reading()
_LONGEST_DECODED = 4 << 20
# Words in the media type of a stream.
_STREAM_WORDS = ("stream", "ndjson", "jsonl", "x-component")
# Words in the media type of a body whose decoder reports no failure.
_WORDS_OF_TYPES_WITHOUT_REPLIES = ("html", "xml", "script", "css", "grpc", "proto")
# The last events are enough, since an error ends a stream.
_TAIL_BYTES = 1 << 16
_ERROR_WORD = b"rror"  # in `error` and in `Error`
_LAST_EVENT_BYTES = 600


def read(response: Message) -> error_envelopes.Reading:
    """Look for a failure in the body of a successful response: as plain JSON first, and then through its decoder."""
    reading = error_envelopes.read(_body_for_json_parser(response))
    if reading.error or reading.is_notice or not _is_worth_decoding(response):
        return reading
    content = Content.of(response)
    if is_media(content):
        return _NOTHING
    decoded = decode(content)
    was_read_as_plain_json = decoded.kind == "json" and _starts_as_object(content.data)
    if was_read_as_plain_json:
        return _NOTHING
    with DECODERS.guarding(decoded.kind):
        return _read_decoded(decoded)
    return _NOTHING  # the decoder raised, and `guarding` has reported that


def _read_decoded(decoded: Decoder) -> error_envelopes.Reading:
    """Return the error of the format itself, or else the first failure or notice among the replies that it carries."""
    error = decoded.error()
    if error:
        return error_envelopes.Reading(error_envelopes.message_of(error) or f"{decoded.kind} error")
    for reply in decoded.replies():
        reading = error_envelopes.read_parsed(reply)
        if reading.error or reading.is_notice:
            return reading
    return _NOTHING


def _starts_as_object(data: bytes) -> bool:
    """Return whether a brace comes first, with no byte-order mark, guard or callback before it."""
    return data.lstrip().startswith(b"{")


def _body_for_json_parser(response: Message) -> bytes:
    """Return the body. A short JSON object in a legacy character set is converted, since it would not parse."""
    data = response.body.data
    if len(data) <= error_envelopes.LONGEST_ERROR_REPLY and not data.isascii() and _starts_as_object(data):
        try:
            data.decode()
        except UnicodeDecodeError:
            return to_bytes(Content.of(response).text)
    return data


def _are_react_rows_worth_decoding(data: bytes) -> bool:
    """Judge a body of React Server Components. Unless it is small, it must show an error or an action's result."""
    if len(data) > _LONGEST_DECODED:
        return False
    if len(data) <= _TAIL_BYTES:
        return True
    has_error_row = b":E{" in data
    has_action_result = b'"$@' in data
    return has_error_row or has_action_result


def _is_worth_decoding(response: Message) -> bool:
    """Return whether the body's decoder may find a failure. Decoding every body would slow the opening of a capture."""
    data = response.body.data
    mime = response.mime
    is_json = mime == "application/json" and data.startswith((b"{", b"["))
    # Plain JSON has been read already. But some streams are labelled as JSON, and their last event may be an error.
    if is_json and _ERROR_WORD not in data[-_LAST_EVENT_BYTES:]:
        return False
    if mime == "text/x-component":
        return _are_react_rows_worth_decoding(data)
    if _is_type_without_replies(mime, data):
        return False
    return len(data) <= error_envelopes.LONGEST_ERROR_REPLY or _is_stream_that_may_end_in_failure(mime, data)


def _is_type_without_replies(mime: str, data: bytes) -> bool:
    is_sockjs = data.startswith(b'a["')  # it has replies, though it is sent as a script
    return not is_sockjs and any(word in mime for word in _WORDS_OF_TYPES_WITHOUT_REPLIES)


def _is_stream_that_may_end_in_failure(mime: str, data: bytes) -> bool:
    is_stream = any(word in mime for word in _STREAM_WORDS) or data.startswith((b"data:", b"event:", b"[{"))
    tail = data[-_TAIL_BYTES:]
    return is_stream and (_ERROR_WORD in tail or b"failed" in tail)
