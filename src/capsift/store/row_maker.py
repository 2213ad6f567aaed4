"""Turns exchanges into the rows of a store. It needs no database, so another process can do it."""

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from capsift.content import reported_failures, rpc_calls
from capsift.content.decoders.compressed import is_unreadable
from capsift.content.error_envelopes import Reading
from capsift.content.text import well_formed
from capsift.model import BodyState, Exchange, Message
from capsift.redaction.collector import SecretCollector

from .endpoint_names import path_template
from .resource_classes import classify
from .schema import BODY, Missing, Row

_NO_FAILURE = Reading()


class BodyRow(Struct, array_like=True, gc=False):
    """A row of `bodies`, without its id."""

    digest: bytes
    searchable: int
    readable: bytes | None
    data: bytes


class Rows(Struct):
    """The rows for some exchanges. Those of `exchanges`, `heads` and `contents` start with the exchange's index."""

    exchanges: list[Row] = []
    heads: list[Row] = []
    bodies: list[BodyRow] = []
    """The bodies that this maker has not met before."""
    contents: list[tuple[int, str, int, bytes]] = []
    """The index, side, `contents.number` and digest of each body. The digest stands in for the body's id."""
    notices: list[tuple[int, str]] = []
    """The index and host of each successful response whose JSON has a text and no data, and so may report a failure.

    See `api_failure_codes`.
    """


class RowMaker:
    def __init__(self, collector: SecretCollector) -> None:
        """Each exchange is shown to the collector of secrets, which queues it in a backlog.

        The caller must take that backlog from the collector and search it.
        """
        self._collector = collector
        self._encoder = msgspec.msgpack.Encoder()
        self._digests: set[bytes] = set()

    def rows_of(self, exchanges: list[Exchange]) -> Rows:
        """Return the rows for these exchanges, and show the exchanges to the collector.

        The rows are made one table at a time: short loops stay in the processor's cache, which saves a sixth of
        the time.
        """
        rows = Rows()
        for exchange in exchanges:
            reading = _failure_in_body(exchange)
            if reading.is_notice:
                rows.notices.append((exchange.index, exchange.target.host))
            rows.exchanges.append(_exchanges_row(exchange, reading.error))
        rows.heads = [self._heads_row(exchange) for exchange in exchanges]
        for exchange in exchanges:
            self._collector.add_head(exchange)
        for exchange in exchanges:
            self._add_bodies(exchange, rows)
        return rows

    def _add_bodies(self, exchange: Exchange, rows: Rows) -> None:
        """Add a row to `contents` for each of the exchange's bodies, and one to `bodies` for each that is new."""
        for body in self._collector.add(exchange):  # which gives each body its digest and its decoded text
            if body.digest not in self._digests:
                self._digests.add(body.digest)
                rows.bodies.append(BodyRow(body.digest, int(body.is_searchable), body.readable, body.content.data))
            number = BODY if body.message_number is None else body.message_number
            rows.contents.append((exchange.index, body.side, number, body.digest))

    def _heads_row(self, exchange: Exchange) -> Row:
        record = self._encoder.encode(_without_content(exchange))
        return exchange.index, head_text(exchange.request), head_text(exchange.response), record


def content_bytes(exchange: Exchange) -> int:
    """Return the size of the exchange's bodies and WebSocket messages."""
    size = len(exchange.request.body.data) + len(exchange.response.body.data)
    for message in exchange.messages:
        size += len(message.data)
    return size


def _failure_in_body(exchange: Exchange) -> Reading:
    """Return what the body of a successful response says about a failure."""
    is_success = 200 <= (exchange.status or 0) < 300
    if is_success and exchange.response.body.data:
        return reported_failures.read(exchange.response)
    return _NO_FAILURE


def head_text(message: Message) -> str:
    """Return the headers and trailers, one `name: value` to a line."""
    return "\n".join(map(": ".join, message.headers + message.trailers))


def _without_content(exchange: Exchange) -> Exchange:
    """Return a shallow copy without the bytes of its bodies and WebSocket messages."""
    head = replace(exchange, request=_without_body(exchange.request), response=_without_body(exchange.response))
    if exchange.messages:
        head.messages = [replace(message, data=b"") for message in exchange.messages]
    return head


def _without_body(message: Message) -> Message:
    if not message.body.data:
        return message
    return replace(message, body=replace(message.body, data=b""))


def _exchanges_row(exchange: Exchange, error_in_body: str) -> Row:
    """Return the exchange's row of the `exchanges` table, in the order of its columns in `schema`."""
    url = exchange.target
    operation = rpc_calls.operation(exchange)
    error = exchange.error
    if not error and operation:
        error = well_formed("; ".join(rpc_calls.errors(exchange)))
    error = error or error_in_body
    failed = bool(error) or (exchange.status or 0) >= 400
    resource_class, priority = classify(exchange, url)
    return (
        exchange.index,
        exchange.started,
        exchange.method,
        exchange.url,
        url.host,
        url.path,
        path_template(url.path),
        operation,
        exchange.status,
        int(failed),
        exchange.response.mime,
        exchange.http_version,
        resource_class,
        priority,
        exchange.duration_ms,
        len(exchange.request.body.data),
        exchange.response.body.size,
        len(exchange.messages),
        _gaps(exchange),
        error,
    )


def _gaps(exchange: Exchange) -> int:
    """Return the flags of `Missing` that apply to the exchange."""
    sent = exchange.request.body
    received = exchange.response.body
    cannot_unpack = _has_unreadable_compression(exchange)
    is_unusual = exchange.tunnel or exchange.parse_error or exchange.in_flight or cannot_unpack or received.file
    if sent.complete and received.complete and not is_unusual:
        return 0  # nearly every exchange, which is spared the table below
    conditions = {
        Missing.REQUEST_BODY: sent.state is BodyState.NOT_CAPTURED,
        Missing.RESPONSE_BODY: received.state is BodyState.NOT_CAPTURED,
        Missing.REQUEST_CUT: sent.state is BodyState.CUT,
        Missing.RESPONSE_CUT: received.state is BodyState.CUT,
        Missing.UNDECODABLE: sent.undecodable or received.undecodable or cannot_unpack,
        Missing.TUNNEL: exchange.tunnel,
        Missing.MALFORMED: bool(exchange.parse_error),
        Missing.IN_FLIGHT: exchange.in_flight,
        Missing.START_INDEXED: bool(received.file),
    }
    return sum(flag for flag, applies in conditions.items() if applies)


def _has_unreadable_compression(exchange: Exchange) -> bool:
    """Return whether a body or a message cannot be unpacked.

    A large download that lies in a file is not tried, since its `data` is only the start of it.
    """
    received = exchange.response.body
    if is_unreadable(exchange.request.body.data) or (not received.file and is_unreadable(received.data)):
        return True
    for message in exchange.messages:
        if is_unreadable(message.data):
            return True
    return False
