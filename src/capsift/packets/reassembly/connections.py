"""A connection, with its flows at each layer."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import Literal, NamedTuple

from .half_stream import HalfStream, Piece, Segment

Transport = Literal["tcp", "udp", "quic", "pdu"]
"""`pdu` is a conversation in a file of exported PDUs, which has no transport layer."""

WIRE, TLS = -2, -1
"""The lanes of the bytes as captured and as decrypted. A QUIC stream's lane is its id."""


class Endpoint(NamedTuple):
    address: str
    port: int

    def __str__(self) -> str:
        return f"[{self.address}]:{self.port}" if ":" in self.address else f"{self.address}:{self.port}"


class Connection:
    """A *sender* is 0 or 1, a place in `ends`. Flows are put together when they are first asked for."""

    client = 0
    """The sender that is the client. The `connections` table decides who that is, and `ends` is recorded to match."""

    def __init__(
        self,
        transport: Transport,
        number: int,
        ends: tuple[Endpoint, Endpoint],
        lanes: Sequence[int],
        segments: Callable[[int, int], Iterable[Segment]],
    ) -> None:
        self.transport, self.number, self.ends, self.lanes = transport, number, ends, lanes
        self._segments = segments
        self._flows: dict[tuple[int, int], HalfStream] = {}

    def flow(self, lane: int, sender: int) -> HalfStream:
        if (lane, sender) not in self._flows:
            is_tcp = lane == WIRE and self.transport == "tcp"
            self._flows[lane, sender] = HalfStream(self._segments(lane, sender), origin=None if is_tcp else 0)
        return self._flows[lane, sender]

    def both(self, lane: int) -> tuple[HalfStream, HalfStream]:
        return self.flow(lane, 0), self.flow(lane, 1)

    def carried_by(self, frame: int) -> list[tuple[HalfStream, Piece]]:
        """A FIN counts as carrying the last piece, since tshark shows there a body that ends with the connection."""
        return self._by_frame.get(frame, [])

    @cached_property
    def _by_frame(self) -> dict[int, list[tuple[HalfStream, Piece]]]:
        found: dict[int, list[tuple[HalfStream, Piece]]] = {}
        for flow in (flow for lane in self.lanes for flow in self.both(lane)):
            for piece in flow.pieces + flow.repeats:
                if piece.start < piece.end:
                    found.setdefault(piece.frame, []).append((flow, piece))
        for sender, wire in enumerate(self.both(WIRE)) if self.transport == "tcp" else ():
            for flow in (self.flow(lane, sender) for lane in self.lanes):
                if wire.closing and flow and flow.pieces[-1].frame != wire.closing.frame:
                    found.setdefault(wire.closing.frame, []).append((flow, flow.pieces[-1]))
        return found

    @property
    def label(self) -> str:
        return f"{self.transport} stream {self.number}"
