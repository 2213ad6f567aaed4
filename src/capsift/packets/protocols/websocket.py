"""WebSocket: each socket, with its messages in either direction and who closed it."""

import msgspec

from capsift.model import Exchange
from capsift.packets.http.exchanges import first_frame

from .framework.protocol import PROTOCOLS, Protocol, SummaryInput

_SENDERS = {"request": "client", "response": "server"}


class _Socket(msgspec.Struct):
    index: int
    url: str
    sent: int
    received: int
    sent_bytes: int
    received_bytes: int
    kinds: list[str]
    subprotocol: str | None
    compressed: bool
    closed_by: str | None
    frame: int


def _socket_of(exchange: Exchange) -> _Socket:
    messages = [message for message in exchange.messages if message.kind != "close"]
    closers = [_SENDERS[message.side] for message in exchange.messages if message.kind == "close"]
    sent_sizes = [len(message.data) for message in messages if message.side == "request"]
    received_sizes = [len(message.data) for message in messages if message.side == "response"]
    return _Socket(
        index=exchange.index,
        url=exchange.url,
        sent=len(sent_sizes),
        received=len(received_sizes),
        sent_bytes=sum(sent_sizes),
        received_bytes=sum(received_sizes),
        kinds=sorted({message.kind for message in messages}),
        subprotocol=exchange.response.header("sec-websocket-protocol") or None,
        compressed="permessage-deflate" in exchange.response.header("sec-websocket-extensions"),
        closed_by=closers[0] if closers else None,
        frame=first_frame(exchange),
    )


def _is_socket(exchange: Exchange) -> bool:
    """Return whether the exchange is a WebSocket. A head lists its messages too, though without their bytes."""
    return bool(exchange.messages) or exchange.target.scheme in ("ws", "wss")


def _load(capture: SummaryInput) -> None:
    store = capture.store()
    sockets = [_socket_of(store.with_content(head)) for head in store.heads() if _is_socket(head)]
    capture.index.db.put_structs("sockets", _Socket, sockets)


SUMMARY = Protocol(
    layers=("websocket",),
    own_columns={"kinds", "closed_by"},
    load=_load,
    facts="SELECT sum(sent + received) AS messages FROM sockets",
    views={"sockets": "FROM sockets ORDER BY frame"},
)
PROTOCOLS.add("websocket", SUMMARY, order=110)
