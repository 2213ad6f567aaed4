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
    """Its size in bytes, or 0 for a row that only reports lost bytes."""
    _render: Callable[[], str] = field(repr=False, compare=False)

    @property
    def text(self) -> str:
        """The bytes as masked text or a hex dump. It is rendered on access, so rows that are not shown cost little."""
        return self._render()


@dataclass(frozen=True)
class Dialogue:
    client: Endpoint
    server: Endpoint
    rows: list[DialogueRow]


def role_of(connection: Connection, sender: int) -> Sender:
    """Return the role of a sender that is given as an index into `connection.ends`."""
    if sender == connection.client:
        return "client"
    return "server"
