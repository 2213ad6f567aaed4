"""Shows a connection's HTTP messages as rows of text, with their headers and bodies decoded."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from capsift.content.decoder_input import Content
from capsift.content.decoders import as_text, decode
from capsift.errors import NotFound
from capsift.framing.http_transaction import Transaction
from capsift.model import Exchange, Message, Side
from capsift.packets.http import exchanges, framers
from capsift.packets.reassembly.connections import Connection
from capsift.redaction.redactor import Redactor
from capsift.redaction.streamed_secrets import MaskedSocket, add_remnants, streamed_answer_in, with_secrets_rejoined

from .dialogue_model import TEXT_ROW_SIZE, DialogueRow, role_of
from .search_pattern import Pattern


class _MessageText(NamedTuple):
    side: Side
    frame: int
    text: str


def http_rows(
    connection: Connection, redactor: Redactor, substream: int | None, pattern: Pattern | None, max_body_bytes: int
) -> Iterator[DialogueRow]:
    """Yield the connection's HTTP messages as masked rows. A pattern keeps the rows in which a match begins.

    Raises NotFound if the connection has no readable HTTP, or no stream with the id `substream`.
    """
    for layer, transaction in _chosen_transactions(connection, substream):
        exchange = exchanges.exchange_of(connection, layer, transaction, max_body_bytes)
        _hide_streamed_secrets(exchange, redactor)
        for message in _message_texts(exchange):
            yield from _rows(connection, transaction, message, redactor, pattern)


def _chosen_transactions(connection: Connection, substream: int | None) -> Iterator[tuple[int, Transaction]]:
    """Yield the transactions of one stream or of all, each with its layer. Raises NotFound if there are none."""
    is_found = False
    for layer, transaction in framers.transactions(connection):
        if substream is None or substream == transaction.stream_id:
            is_found = True
            yield layer, transaction
    if not is_found:
        wanted = "HTTP that could be read" if substream is None else f"HTTP stream {substream}"
        raise NotFound(f"{connection.label} has no {wanted}. If it is encrypted, give open_capture a key log.")


def _hide_streamed_secrets(exchange: Exchange, redactor: Redactor) -> None:
    """Deal with the parts of secrets that a search of the text would miss.

    If a streamed answer breaks off within a secret, the redactor learns that part. A body or a WebSocket message that
    holds a part of a secret is replaced, in the exchange, by a form in which the secret is whole or masked.
    """
    answer = streamed_answer_in(Content.of(exchange.response))
    if answer:
        add_remnants(answer, redactor)
    for _, message in exchange.sides():
        rejoined = with_secrets_rejoined(Content.of(message), redactor)
        if rejoined:
            message.body.data = rejoined.data
            message.body.charset = rejoined.charset
    for number, masked_data in MaskedSocket(exchange.messages, redactor).changed.items():
        exchange.messages[number].data = masked_data


def _rows(
    connection: Connection, transaction: Transaction, message: _MessageText, redactor: Redactor, pattern: Pattern | None
) -> Iterator[DialogueRow]:
    sender = transaction.client if message.side == "request" else transaction.server
    for start in range(0, len(message.text), TEXT_ROW_SIZE):
        end = start + TEXT_ROW_SIZE
        size = len(message.text[start:end].encode(errors="replace"))
        if not pattern or _match_begins_in_row(pattern, message.text, start, size):
            render = partial(redactor.excerpt, message.text, start, end)
            yield DialogueRow(message.frame, role_of(connection, sender), transaction.stream_id, size, render)


def _match_begins_in_row(pattern: Pattern, text: str, row_start: int, row_bytes: int) -> bool:
    with_next_row = text[row_start : row_start + 2 * TEXT_ROW_SIZE]  # a match may run on into the next row
    match = pattern.search(with_next_row.encode(errors="replace"))
    return bool(match) and match.start() < row_bytes


def _message_texts(exchange: Exchange) -> Iterator[_MessageText]:
    """Yield the request, the response and then any WebSocket messages, which get the frame numbers of the handshake."""
    first_frames: dict[Side, int] = {}
    if exchange.request_frames:
        first_frames["request"] = exchange.request_frames[0]
        request_line = f"{exchange.method} {exchange.url} {exchange.http_version}"
        yield _MessageText("request", first_frames["request"], _http_text(request_line, exchange.request))
    if exchange.response_frames:
        first_frames["response"] = exchange.response_frames[0]
        status_line = f"{exchange.http_version} {exchange.status or ''} {exchange.reason}"
        yield _MessageText("response", first_frames["response"], _http_text(status_line, exchange.response))
    for message in exchange.messages:
        yield _MessageText(message.side, first_frames.get(message.side, 0), _decoded(Content(message.data)))


def _http_text(start_line: str, message: Message) -> str:
    lines = [start_line.strip()]
    lines += [f"{name}: {value}" for name, value in message.headers]
    lines.append("")
    body = _decoded(Content.of(message))
    if body:
        lines.append(body)
    if not message.body.complete:
        lines.append(f"[{message.body.note}]")
    lines += [f"{name}: {value}" for name, value in message.trailers]
    return "\n".join(lines)


def _decoded(content: Content) -> str:
    if not content.data:
        return ""
    return as_text(decode(content).shown())
