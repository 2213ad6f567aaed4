"""Kerberos logins: the requests for a ticket-granting ticket (AS-REQ, RFC 4120)."""

from collections.abc import Iterator

from capsift.content.text import to_text
from capsift.extract.credentials import ber
from capsift.extract.credentials.dialogue import Dialogue
from capsift.extract.credentials.extractors import stream_extractor
from capsift.extract.credentials.login import Attempt, outcome_of
from capsift.framing.half_stream import HalfStream

_AS_REQUEST = 0x6A
_AS_REPLY = 0x6B
_ERROR = 0x7E
# Field numbers: of a request, of its body, of a principal's name, and of an error.
_REQUEST_BODY = 4
_CLIENT_NAME = 1
_REALM = 2
_NAME_PARTS = 1
_ERROR_CODE = 6

_NO_ERROR = 0
_RETRY_ERRORS = (25, 91, 52, 68)
"""These ask for pre-authentication, for more of it, for TCP, or for another realm. The next request is the attempt."""
_TCP_LENGTH_SIZE = 4


@stream_extractor("kerberos", order=90, transports=("tcp", "udp"))
def attempts(dialogue: Dialogue) -> Iterator[Attempt]:
    # Over TCP a length comes before each message, and its first byte is zero.
    prefix_size = _TCP_LENGTH_SIZE if dialogue.client.data[:1] == b"\0" else 0
    for request in ber.messages(dialogue.client, _AS_REQUEST, prefix_size):
        try:
            attempt = Attempt("kerberos", "kerberos", request.extent, _principal(request))
        except ber.MALFORMED:
            continue
        error_code = _error_code(dialogue.server, dialogue.reply_start(request.end) + prefix_size)
        if error_code in _RETRY_ERRORS:
            continue
        if error_code is not None:
            attempt.outcome = outcome_of(error_code == _NO_ERROR)
        yield attempt


def _field_of_message(message: ber.Element, number: int) -> ber.Element:
    """Return a field of a Kerberos message. The message's tag wraps one sequence, which holds the fields."""
    sequence = message.children()[0]
    return sequence.field(number)


def _principal(request: ber.Element) -> str:
    body = _field_of_message(request, _REQUEST_BODY)
    parts = body.field(_CLIENT_NAME).field(_NAME_PARTS).children()
    name = "/".join(to_text(part.content) for part in parts)
    realm = to_text(body.field(_REALM).content)
    if "@" in name:
        return name
    return f"{name}@{realm}"


def _error_code(server: HalfStream, position: int) -> int | None:
    """Return the error code of the reply at this position: `_NO_ERROR` for a ticket, and None if no reply is there."""
    try:
        reply = ber.Element.at(server, position)
        if reply.tag == _ERROR:
            return int.from_bytes(_field_of_message(reply, _ERROR_CODE).content)
    except ber.MALFORMED:
        return None
    if reply.tag == _AS_REPLY:
        return _NO_ERROR
    return None
