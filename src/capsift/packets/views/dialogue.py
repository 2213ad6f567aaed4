"""A connection as a dialogue: rows of what each side sent."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

from capsift.packets.reassembly.connections import Connection, Endpoint

Sender = Literal["client", "server"]

TEXT_ROW_SIZE = 1024


@dataclass(frozen=True)
class DialogueRow:
    frame: int
    """The frame in which the row's bytes, or its HTTP message, begin."""
    sender: Sender
    substream: int | None
    """The id of its HTTP/2 or QUIC stream."""
    size: int
    """In bytes. It is 0 for a row that only says how many bytes were not captured."""
    _render: Callable[[], str] = field(repr=False, compare=False)

    @property
    def text(self) -> str:
        """The bytes as text or as a hex dump. It is made when it is read."""
        return self._render()


@dataclass(frozen=True)
class Dialogue:
    client: Endpoint
    server: Endpoint
    rows: list[DialogueRow]


def role_of(connection: Connection, sender: int) -> Sender:
    if sender == connection.client:
        return "client"
    return "server"
