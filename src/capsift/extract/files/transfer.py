"""A file as some protocol carried it."""

from collections.abc import Iterable

from msgspec import Struct

from capsift.packets.reassembly.connections import Connection
from capsift.packets.reassembly.half_stream import HalfStream, Range


class Transfer(Struct, omit_defaults=True):
    name: str
    """As the traffic gave it, so not safe as a path."""
    source: str
    origin: str
    frames: list[int] = []
    """The first and the last."""
    time: float | None = None
    complete: bool = True
    claimed_type: str = ""


def transfer(name: str, source: str, connection: Connection, flow: HalfStream, ranges: Iterable[Range]) -> Transfer:
    parts = list(flow.parts(ranges))
    sender = int(any(flow is connection.half_stream(lane, 1) for lane in connection.layers))
    origin = f"{connection.label}, {connection.ends[sender]} to {connection.ends[1 - sender]}"
    frames = [part.frame for part in parts]
    return Transfer(name, source, origin, sorted({min(frames), max(frames)}), min(part.time for part in parts))
