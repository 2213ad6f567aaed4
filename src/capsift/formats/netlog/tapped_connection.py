"""One connection of a NetLog, and the taps that collect the bytes of its exchanges."""

from dataclasses import dataclass, field
from typing import NamedTuple

from capsift.model import Side

_PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
_FRAME_HEADER_BYTES = 9
# An HTTP/2 frame starts with three bytes of length, its type, its flags, and four bytes of stream id.
_TYPE_AT = 3
_FLAGS_AT = 4
_STREAM_ID_AT = 5
_DATA = 0
_HEADERS = 1
_PADDED = 0x8


class Chunk(NamedTuple):
    side: Side
    time: float
    data: bytes


@dataclass
class Tap:
    """Collects the bytes of one exchange: whole messages for HTTP/1, and the payload of DATA frames for HTTP/2."""

    is_secure: bool
    sides: tuple[Side, ...]
    room: int
    """How many more bytes may be kept."""
    chunks: list[Chunk] = field(default_factory=list)
    is_closed: bool = False

    def add(self, side: Side, time: float, data: bytes) -> None:
        if side in self.sides and self.room > 0 and not self.is_closed:
            self.chunks.append(Chunk(side, time, data[: self.room]))
            self.room -= len(data)

    def sent(self) -> bytes:
        return b"".join(chunk.data for chunk in self.chunks if chunk.side == "request")


@dataclass
class Connection:
    client_address: str = ""
    server_address: str = ""
    times: dict[tuple[str, int], float] = field(default_factory=dict)
    """When each step of connecting began and ended, by the name and phase of its event."""
    tap: Tap | None = None
    """The tap of the current HTTP/1 exchange."""
    streams: dict[int, Tap] = field(default_factory=dict)
    """The taps of HTTP/2 streams."""
    frames: dict[Side, bytearray] = field(default_factory=dict)
    """The bytes so far of the next HTTP/2 frame, for each side whose frames are followed."""

    @property
    def has_http2_socket(self) -> bool:
        """Whether a socket is known to carry an HTTP/2 session for this connection."""
        return bool(self.frames)

    def follow_frames(self, *sides: Side) -> None:
        """Read these sides' decrypted bytes as HTTP/2 frames from now on."""
        self.frames = {side: bytearray() for side in sides}

    def set_addresses(self, client: str, server: str) -> None:
        """Keep the client's address with its port, and the server's without."""
        self.client_address = client
        self.server_address = server.rpartition(":")[0].strip("[]")

    def add_bytes(self, side: Side, time: float, data: bytes, *, is_decrypted: bool) -> None:
        """Pass a socket's bytes to their tap. Over TLS they are logged twice, and only the decrypted ones count."""
        if self.tap and self.tap.is_secure == is_decrypted:
            self.tap.add(side, time, data)
        elif is_decrypted and side in self.frames:
            self._add_frames(side, time, data)

    def _add_frames(self, side: Side, time: float, data: bytes) -> None:
        """Divide the bytes into HTTP/2 frames, and give each DATA frame's payload to the tap of its stream."""
        pending = self.frames[side]
        if not pending:
            data = data.removeprefix(_PREFACE)
        pending += data
        while len(pending) >= _FRAME_HEADER_BYTES:
            payload_length = int.from_bytes(pending[:_TYPE_AT])
            end = _FRAME_HEADER_BYTES + payload_length
            if len(pending) < end:
                return
            tap = self.streams.get(stream_id_of(pending))
            if tap and pending[_TYPE_AT] == _DATA:
                tap.add(side, time, _without_padding(bytes(pending[_FRAME_HEADER_BYTES:end]), pending[_FLAGS_AT]))
            del pending[:end]

    def close(self) -> None:
        for tap in [self.tap, *self.streams.values()]:
            if tap:
                tap.is_closed = True


def _without_padding(payload: bytes, flags: int) -> bytes:
    """Return a DATA frame's data. In a padded frame, the first byte counts the bytes of padding at the end."""
    if not payload or not flags & _PADDED:
        return payload
    padding_length = payload[0]
    return payload[1 : len(payload) - padding_length]


def is_headers_frame(frame: bytes) -> bool:
    return len(frame) >= _FRAME_HEADER_BYTES and frame[_TYPE_AT] == _HEADERS


def stream_id_of(frame: bytes | bytearray) -> int:
    return int.from_bytes(frame[_STREAM_ID_AT:_FRAME_HEADER_BYTES])
