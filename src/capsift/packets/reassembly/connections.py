"""A connection, with its flows at each layer."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import Literal, NamedTuple

from .half_stream import HalfStream, Piece, Segment

Transport = Literal["tcp", "udp", "quic", "pdu"]
"""`pdu` is a conversation in a file of exported PDUs, which has no transport layer."""

WIRE, TLS = -2, -1
"""The layers of the bytes as captured and as decrypted. A QUIC stream's layer is its id."""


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
        layers: Sequence[int],
        segments: Callable[[int, int], Iterable[Segment]],
    ) -> None:
        self.transport, self.number, self.ends, self.layers = transport, number, ends, layers
        self._segments = segments
        self._flows: dict[tuple[int, int], HalfStream] = {}

    def half_stream(self, layer: int, sender: int) -> HalfStream:
        if (layer, sender) not in self._flows:
            is_tcp = layer == WIRE and self.transport == "tcp"
            self._flows[layer, sender] = HalfStream(self._segments(layer, sender), origin=None if is_tcp else 0)
        return self._flows[layer, sender]

    def half_streams(self, layer: int) -> tuple[HalfStream, HalfStream]:
        return self.half_stream(layer, 0), self.half_stream(layer, 1)

    def carried_by(self, frame: int) -> list[tuple[HalfStream, Piece]]:
        """A FIN counts as carrying the last piece, since tshark shows there a body that ends with the connection."""
        return self._by_frame.get(frame, [])

    @cached_property
    def _by_frame(self) -> dict[int, list[tuple[HalfStream, Piece]]]:
        found: dict[int, list[tuple[HalfStream, Piece]]] = {}
        for flow in (flow for layer in self.layers for flow in self.half_streams(layer)):
            for piece in flow.pieces + flow.repeats:
                if piece.start < piece.end:
                    found.setdefault(piece.frame, []).append((flow, piece))
        for sender, wire in enumerate(self.half_streams(WIRE)) if self.transport == "tcp" else ():
            for flow in (self.half_stream(layer, sender) for layer in self.layers):
                if wire.closing and flow and flow.pieces[-1].frame != wire.closing.frame:
                    found.setdefault(wire.closing.frame, []).append((flow, flow.pieces[-1]))
        return found

    @property
    def label(self) -> str:
        return f"{self.transport} stream {self.number}"
