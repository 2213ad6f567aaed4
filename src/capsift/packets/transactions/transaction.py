"""A row of the `transactions` table."""

from msgspec import Struct

from .connection_ends import Ends
from .protocol_reader import Request

_LONGEST_STATEMENT = 2000


class Transaction(Struct):
    protocol: str
    transport: str
    stream: int
    client: str
    server: str
    server_port: int
    operation: str
    """The kind of request, such as `SELECT`, `GET` or `Read`."""
    statement: str
    """What was asked, without its literals: SQL, a command, or a path with `{id}` for its ids."""
    time: float
    """When the request had been sent."""
    request_frame: int
    response_frame: int | None = None
    latency: float | None = None
    """The seconds until the answer began. None if there was no answer."""
    error: str | None = None
    may_block: bool = False
    """Whether the request is meant to wait for an event, so that a late answer is no fault."""
    deadline: float | None = None
    """The seconds that the client said it would wait."""
    declared_bytes: int | None = None
    """The length that an HTTP answer announced. A stream announces none."""
    is_unfinished: bool = False
    """Whether an HTTP answer began, but did not reach its end."""
    full_statement: str = ""
    """The statement with its literals, which may be secrets."""

    @classmethod
    def unanswered(cls, protocol: str, ends: Ends, request: Request, time: float, frame: int) -> "Transaction":
        """Return the transaction for a request that the client of `ends` sent."""
        return cls(
            protocol,
            ends.transport,
            ends.stream,
            ends.client,
            ends.server,
            ends.server_port,
            request.operation,
            request.statement,
            time,
            frame,
            may_block=request.may_block,
            full_statement=request.full_statement[:_LONGEST_STATEMENT],
        )

    def answer(self, frame: int, time: float, error: str = "") -> None:
        """Record that the answer began in this frame."""
        self.response_frame = frame
        self.latency = round(max(time - self.time, 0), 6)
        self.error = error or None
