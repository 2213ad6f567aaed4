"""What the log says of one request and its response."""

from dataclasses import dataclass, field

from capsift.model import Exchange

from .tapped_connection import Connection, Tap

ABORTED = "net::ERR_ABORTED"


@dataclass
class Attempt:
    """One request and its response.

    What Chrome calls a request has several attempts if it is redirected, or if the server asks for a password.
    `started`, `sending`, `sent`, `first_byte` and `ended` are the times of the steps, in seconds since the epoch.
    """

    exchange: Exchange
    started: float
    has_job: bool = False
    """Whether Chrome went on to fetch it, from the network or the cache."""
    predates_log: bool = False
    sending: float | None = None
    sent: float | None = None
    first_byte: float | None = None
    ended: float | None = None
    connection: Connection | None = None
    tap: Tap | None = None
    """Collects its bytes from the socket, for an upload or a WebSocket."""
    has_upload: bool = False
    upload_size: float | None = None
    was_read_from_cache: bool = False
    was_superseded: bool = False
    """Whether Chrome made the next attempt without reading this one's body."""
    body: bytearray = field(default_factory=bytearray)
    """The response's body, as Chrome decoded it."""
    has_unlogged_bytes: bool = False
    """Whether the log says that bytes of the body were read, but does not hold them."""

    @property
    def is_websocket(self) -> bool:
        return self.exchange.url.startswith("ws")

    @property
    def is_open_websocket(self) -> bool:
        # A server accepts a WebSocket with 101 over HTTP/1, and with 200 over later versions.
        return self.is_websocket and self.exchange.status in (101, 200)

    @property
    def is_over(self) -> bool:
        """Whether no later event can add to it. A WebSocket outlives its request."""
        if self.ended is None:
            return False
        if self.is_open_websocket and self.tap:
            return self.tap.is_closed
        return True
