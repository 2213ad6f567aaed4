"""gRPC: the calls of each method with their messages, and the calls that failed."""

import msgspec

from capsift.content import rpc_calls
from capsift.content.decoder_input import Content
from capsift.content.decoders.grpc import Grpc
from capsift.model import Exchange, Message
from capsift.packets.http.exchanges import first_frame

from .framework.protocol import PROTOCOLS, Protocol, SummaryInput
from .framework.response_time import response_seconds

# These queries read the table `calls`, whose rows are `_Call`s. The macro `p50` turns seconds into a median in ms.
_METHODS = """
SELECT method, host,
    count(*) AS calls,
    count(error) AS failed,
    sum(messages_sent) AS messages_sent,
    sum(messages_received) AS messages_received,
    sum(sent_bytes + received_bytes) AS bytes,
    p50(seconds) AS p50_ms,
    min(index) AS first_index
FROM calls GROUP BY method, host ORDER BY count(*) DESC, first_index
"""

_ERRORS = "SELECT index, method, error, frame FROM calls WHERE error NOT NULL ORDER BY index"


class _Call(msgspec.Struct):
    index: int
    method: str
    host: str
    messages_sent: int
    messages_received: int
    sent_bytes: int
    received_bytes: int
    error: str | None
    seconds: float | None
    frame: int


def _message_count(message: Message) -> int:
    body = Grpc.read(Content.of(message))
    return len(body.messages) if body else 0


def _error_of(exchange: Exchange) -> str | None:
    """Return the call's own error, or else the connection's."""
    errors = list(rpc_calls.errors(exchange))
    if errors:
        return errors[0]
    return exchange.error or None


def _call_of(exchange: Exchange) -> _Call:
    return _Call(
        index=exchange.index,
        method=exchange.target.path.lstrip("/"),
        host=exchange.target.host,
        messages_sent=_message_count(exchange.request),
        messages_received=_message_count(exchange.response),
        sent_bytes=len(exchange.request.body.data),
        received_bytes=len(exchange.response.body.data),
        error=_error_of(exchange),
        seconds=response_seconds(exchange),
        frame=first_frame(exchange),
    )


def _is_grpc(exchange: Exchange) -> bool:
    return any(message.mime.startswith("application/grpc") for message in (exchange.request, exchange.response))


def _load(capture: SummaryInput) -> None:
    store = capture.store()
    calls = [_call_of(store.with_content(head)) for head in store.heads() if _is_grpc(head)]
    capture.index.db.put_structs("calls", _Call, calls)


SUMMARY = Protocol(
    layers=("grpc",),
    load=_load,
    facts="SELECT count(*) AS calls, count(error) AS failed FROM calls",
    views={"methods": _METHODS, "errors": _ERRORS},
)
PROTOCOLS.add("grpc", SUMMARY, order=120)
