"""Follows one direction of a TCP stream over time: the data sent, what was acknowledged, and the receive window."""

from typing import NamedTuple

from capsift.errors import NotFound
from capsift.framing.tcp_flags import SYN

from .index.query_runner import QueryRunner, ResultSet
from .index.query_steps import with_tables
from .tcp_sequence_queries import POSITIONS, SLICES

MAX_SLICES = 1000
"""Unless an interval is given, a stream's time is cut into at most this many slices."""
_SHORTEST_INTERVAL_EXPONENT = -6  # a microsecond
_INTERVAL_FACTORS = (1, 2, 5)
_MAX_SHARE_PAST_WINDOW = 0.2
"""If more of the segments than this lie past the window's edge, the window was read with the wrong scale."""
_SMALL_REQUEST_BYTES = 4000
"""The client's data is followed only if it exceeds the server's by this. A stalled or lost answer may be short."""

# Each direction of each TCP stream in `kept`, the view of the packets that pass the caller's filter.
_DIRECTIONS = """
SELECT transport, stream, from_client, sum(payload_bytes) AS payload FROM kept WHERE transport = 'tcp' GROUP BY ALL
"""

# Each direction, with the payload of its whole stream, and a weight: its own payload, less a handicap for the client.
_WEIGHED = f"""
SELECT *,
    sum(payload) OVER (PARTITION BY stream) AS stream_payload,
    payload - if(from_client, {_SMALL_REQUEST_BYTES}, 0) AS weight
FROM directions
"""

# The heavier direction of the stream with the most payload. Its columns fill a `_Sender`.
_HEAVIEST = """
SELECT stream, from_client, started,
    endpoint(client, client_port) AS client,
    endpoint(server, server_port) AS server,
    coalesce(duration, 0) AS duration_s
FROM weighed JOIN connections USING (transport, stream)
ORDER BY stream_payload DESC, stream, weight DESC, from_client LIMIT 1
"""

_BUSIEST_SENDER = with_tables(directions=_DIRECTIONS, weighed=_WEIGHED, select=_HEAVIEST)

_SIDES_WITH_SYN = f"""
SELECT count(DISTINCT from_client) FROM packets WHERE transport = 'tcp' AND stream = ? AND tcp_flags & {SYN} > 0
"""
# In `positions`, `stop` is where a segment's data ends, and `edge` is where the receive window ends.
# One byte past the edge is allowed, since that is how a sender probes a closed window.
_SHARE_PAST_WINDOW = "SELECT coalesce(avg((stop > edge + 1)::INT), 0) FROM positions WHERE is_data"


class StreamDirection(NamedTuple):
    """One direction of a TCP stream. Each end is an address with its port."""

    stream: int
    sender: str
    receiver: str


class _Sender(NamedTuple):
    """One end of a TCP stream, with facts of that stream."""

    stream: int
    from_client: bool
    client: str
    server: str
    started: float | None
    duration_s: float

    @property
    def direction(self) -> StreamDirection:
        if self.from_client:
            return StreamDirection(self.stream, sender=self.client, receiver=self.server)
        return StreamDirection(self.stream, sender=self.server, receiver=self.client)


class StreamProgress(NamedTuple):
    direction: StreamDirection
    interval_s: float
    rows: ResultSet
    """A row for each slice of time that has a packet. docs/packets.md describes the columns."""
    caveat: str
    """Why the acknowledgements or the window are missing from the rows. Empty if they are there."""


def stream_progress(runner: QueryRunner, interval_s: float) -> StreamProgress:
    """Follow the stream that has the most payload in the runner's view `kept`, from its start to its end.

    The direction is the server's, unless the view has only the client's packets, or much more data from the client.
    Raises NotFound if the view has no TCP packet.
    """
    index = runner.index
    busiest = index.select(_Sender, _BUSIEST_SENDER)
    if not busiest:
        raise NotFound("There is no TCP packet to follow. Choose a stream with a filter such as tcp.stream == 3.")
    sender = busiest[0]
    index.execute(
        f"CREATE TABLE positions AS {POSITIONS}", {"stream": sender.stream, "from_client": sender.from_client}
    )
    caveat = _why_no_window(runner, sender.stream)
    interval_s = float(interval_s or _round_interval(sender.duration_s))
    parameters = {"stream": sender.stream, "started": sender.started, "interval": interval_s, "has_window": not caveat}
    return StreamProgress(sender.direction, interval_s, runner.run(SLICES, parameters), caveat)


def _why_no_window(runner: QueryRunner, stream: int) -> str:
    """Return why the receive window cannot be shown, or "" if it can. The table `positions` must exist."""
    index = runner.index
    if not index.value("SELECT count(acked) FROM positions"):
        return "The capture has no acknowledgement from the receiver, so its window is unknown."
    if index.value(_SIDES_WITH_SYN, [stream]) < 2:
        return "The window is left out: its scale is agreed in the handshake, which the capture lacks."
    if index.value(_SHARE_PAST_WINDOW) > _MAX_SHARE_PAST_WINDOW:
        return "The window is left out: data lies past its edge, so the capture lacks its scale or its updates."
    return ""


def _round_interval(duration_s: float) -> float:
    """Return the shortest round interval, such as 0.02 s, that cuts the duration into fewer than `MAX_SLICES`."""
    exponent = _SHORTEST_INTERVAL_EXPONENT
    while True:
        for factor in _INTERVAL_FACTORS:
            interval_s = round(factor * 10.0**exponent, 6)
            if duration_s / interval_s < MAX_SLICES - 1:
                return interval_s
        exponent += 1
