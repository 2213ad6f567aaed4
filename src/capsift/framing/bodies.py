"""Reads and decompresses the body of a message, and says whether it is complete."""

from capsift.content.content_encoding import unpack
from capsift.model import Body, BodyState

from .half_stream import Range
from .http_transaction import RawMessage

_NOT_COMPRESSION = ("", "chunked", "identity")


def codings_of(message: RawMessage) -> str:
    """Return the compressions that were applied to the body, joined by commas."""
    listed = f"{message.header('content-encoding')},{message.header('transfer-encoding')}"
    names = [name.strip() for name in listed.lower().split(",")]
    return ",".join([name for name in names if name not in _NOT_COMPRESSION])


def body_of(message: RawMessage, max_bytes: int) -> Body:
    """Return the decompressed body, up to `max_bytes`. It is marked as incomplete if part was not captured."""
    codings = codings_of(message)
    ranges = message.content
    if codings and message.missing and ranges:
        ranges = _before_first_gap(message)  # nothing after a gap can be decompressed
    data = message.stream.read(ranges, max_bytes + 1)  # the extra byte shows that a body is too large
    body = unpack(data, codings, max_bytes, maybe_decoded=False)
    if message.missing:
        _mark_incomplete(body, f"{message.missing} bytes of it were not captured")
    elif not _is_whole(message, len(data)):
        _mark_incomplete(body, "its end was not captured")
    return body


def _before_first_gap(message: RawMessage) -> list[Range]:
    """Return the ranges of the body as far as no bytes were lost."""
    body_start, _ = message.content[0]
    first_gap = message.stream.unbroken_until(body_start - 1)  # from the byte before, to see a gap at the very start
    return [(start, min(end, first_gap)) for start, end in message.content if start < first_gap]


def _mark_incomplete(body: Body, note: str) -> None:
    body.state = BodyState.CUT if body.data else BodyState.NOT_CAPTURED
    body.note = note


def _is_whole(message: RawMessage, size: int) -> bool:
    """Return whether a body of this size is all that was sent."""
    if message.finished and not message.parse_error:
        return True
    stated_length = message.header("content-length")
    if stated_length == str(size):
        return True
    if message.finished:
        # Its end was seen, but after a parse error, so whole frames may have been lost. Only a stated length that
        # differs shows such a loss. An empty body is exempt, since the response to HEAD states a length and has none.
        return not stated_length or size == 0
    # Without its end, it counts as whole only if nothing suggests that it has a body.
    return size == 0 and not stated_length and not message.parse_error
