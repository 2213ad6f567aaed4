"""A connection and the bytes sent in each direction (its half streams), as captured and as decrypted."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from typing import Literal, NamedTuple

from capsift.framing.half_stream import HalfStream, HalfStreams, Piece, Range, Segment

from . import null_cipher

Transport = Literal["tcp", "udp", "quic", "pdu"]
"""`pdu` is a conversation in a file of exported PDUs, which has no transport layer."""

WIRE = -2
"""The layer of the bytes as captured."""
TLS = -1
"""The layer of the decrypted bytes. Each QUIC stream is a layer too, numbered by its id."""


class Endpoint(NamedTuple):
    address: str
    port: int

    def __str__(self) -> str:
        if ":" in self.address:
            return f"[{self.address}]:{self.port}"
        return f"{self.address}:{self.port}"


class Connection:
    """One conversation between two endpoints. Its half streams are reassembled on first use.

    A *sender* is an index into `ends`, where the client comes first. A *layer* is WIRE, TLS or a QUIC stream's id.
    """

    client = 0
    server = 1

    def __init__(
        self,
        transport: Transport,
        number: int,
        ends: tuple[Endpoint, Endpoint],
        layers: Sequence[int],
        segments: Callable[[int, int], Iterable[Segment]],
        null_trailer: int | None = None,
        first_frame: int = 0,
    ) -> None:
        """`segments(layer, sender)` must return that half stream's segments, sorted by offset and then by frame.

        `null_trailer` is given only for TLS with a NULL cipher, whose plaintext is then read straight from the wire. It
        is the number of bytes that follow the plaintext in each record.
        """
        self.transport = transport
        self.number = number
        self.ends = ends
        self.first_frame = first_frame
        self.has_null_cipher = null_trailer is not None
        self.layers = [WIRE, TLS] if self.has_null_cipher else layers
        self._null_trailer = null_trailer
        self._plaintext_ranges: dict[int, list[Range]] = {}
        self._segments = segments
        self._half_streams: dict[tuple[int, int], HalfStream] = {}

    @property
    def label(self) -> str:
        return f"{self.transport} stream {self.number}"

    def half_stream(self, layer: int, sender: int) -> HalfStream:
        if (layer, sender) not in self._half_streams:
            # Only TCP starts at a random offset, which `HalfStream` works out when it is given no origin.
            origin = None if layer == WIRE and self.transport == "tcp" else 0
            self._half_streams[layer, sender] = HalfStream(self._segments_of(layer, sender), origin=origin)
        return self._half_streams[layer, sender]

    def _segments_of(self, layer: int, sender: int) -> Iterable[Segment]:
        if layer == TLS and self.has_null_cipher:
            return null_cipher.plaintext_segments(self.half_stream(WIRE, sender), self.plaintext_ranges(sender))
        return self._segments(layer, sender)

    def plaintext_ranges(self, sender: int) -> list[Range]:
        """Return where the bytes of the TLS layer lie on the wire. Empty unless the cipher is NULL."""
        if self._null_trailer is None:
            return []
        if sender not in self._plaintext_ranges:
            wire = self.half_stream(WIRE, sender)
            self._plaintext_ranges[sender] = null_cipher.plaintext_ranges(wire, self._null_trailer)
        return self._plaintext_ranges[sender]

    def half_streams(self, layer: int) -> HalfStreams:
        return self.half_stream(layer, self.client), self.half_stream(layer, self.server)

    def carried_by(self, frame: int) -> list[tuple[HalfStream, Piece]]:
        """Return each piece of a half stream that this frame carried.

        A FIN counts as carrying the last piece too, because tshark shows a body that ends with the connection in the
        frame of the FIN.
        """
        return self._pieces_by_frame.get(frame, [])

    @cached_property
    def _pieces_by_frame(self) -> dict[int, list[tuple[HalfStream, Piece]]]:
        by_frame = defaultdict(list)
        for _, stream in self._all_half_streams():
            for piece in stream.pieces + stream.repeats:
                if piece.start < piece.end:
                    by_frame[piece.frame].append((stream, piece))
        for fin_frame, stream in self._separate_fins():
            by_frame[fin_frame].append((stream, stream.pieces[-1]))
        return by_frame

    def _separate_fins(self) -> Iterator[tuple[int, HalfStream]]:
        """Yield each half stream whose sender's FIN came in another frame than its last piece, with the FIN's frame."""
        if self.transport != "tcp":
            return
        for sender, stream in self._all_half_streams():
            fin = self.half_stream(WIRE, sender).closing
            if fin and stream.pieces and stream.pieces[-1].frame != fin.frame:
                yield fin.frame, stream

    def _all_half_streams(self) -> Iterator[tuple[int, HalfStream]]:
        """Yield the half streams of every layer, each with its sender."""
        for layer in self.layers:
            yield from enumerate(self.half_streams(layer))
