"""Describes a file that was found in the traffic: its name, and where and when it was sent."""

from collections.abc import Iterable
from typing import NamedTuple

from msgspec import Struct

from capsift.framing.half_stream import HalfStream, Range
from capsift.packets.reassembly.connections import Connection

CARVED = "carved"
"""The source of a file that was recognised by its own structure, and not by a protocol."""


class Transfer(Struct, omit_defaults=True):
    name: str
    """The name as the traffic gave it, so not safe as a path."""
    source: str
    """The protocol, or `carved`."""
    origin: str
    """The URL or the connection, for a person to read."""
    frames: list[int] = []
    """The first and the last frame that carried it."""
    time: float | None = None
    complete: bool = True
    claimed_type: str = ""
    """The media type that it was sent as, if any."""


class TransferredFile(NamedTuple):
    transfer: Transfer
    data: bytes


def stream_transfer(
    name: str, source: str, connection: Connection, stream: HalfStream, ranges: Iterable[Range]
) -> Transfer:
    """Describe the file that lies in these ranges of one of the connection's half streams."""
    client, server = connection.ends
    is_from_server = any(stream is connection.half_stream(layer, connection.server) for layer in connection.layers)
    direction = f"{server} to {client}" if is_from_server else f"{client} to {server}"
    pieces = list(stream.parts(ranges))
    frames = [piece.frame for piece in pieces]
    return Transfer(
        name,
        source,
        origin=f"{connection.label}, {direction}",
        frames=sorted({min(frames), max(frames)}),
        time=min(piece.time for piece in pieces),
    )
