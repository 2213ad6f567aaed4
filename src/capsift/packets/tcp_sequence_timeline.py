"""Follows one direction of a TCP stream over time: the data sent, what was acknowledged, and the receive window."""

from typing import NamedTuple

from capsift.errors import NotFound

from .index.query_runner import QueryRunner, ResultSet
from .tcp_flags import ACK, FIN, RST, SYN
from .time_budget.pauses import RETRANSMITTED

MAX_SLICES = 1000
"""Unless an interval is given, a stream's time is cut into at most this many slices."""
_SEQ_RANGE = 2**32
_HALF_SEQ_RANGE = _SEQ_RANGE // 2
_SHORTEST_INTERVAL_EXPONENT = -6  # a microsecond
_INTERVAL_FACTORS = (1, 2, 5)
_MAX_SHARE_PAST_WINDOW = 0.2
"""If more of the segments than this lie past the window's edge, the window was read with the wrong scale."""
_SMALL_REQUEST_BYTES = 4000
"""The client's data is followed only if it exceeds the server's by this. A stalled or lost answer may be short."""

# The stream with the most payload, and the direction of it to follow. The rows are directions, sorted by the payload of
# their whole stream, and then by their own, with a handicap for the client.
_BUSIEST_SENDER = f"""
WITH directions AS (
    SELECT transport, stream, from_client, sum(payload_bytes) AS payload FROM kept WHERE transport = 'tcp' GROUP BY ALL
)
SELECT stream, from_client, endpoint(client, client_port) AS client, endpoint(server, server_port) AS server,
    started, coalesce(duration, 0) AS duration
FROM directions JOIN connections USING (transport, stream)
ORDER BY sum(payload) OVER (PARTITION BY stream) DESC, stream,
    payload - if(from_client, {_SMALL_REQUEST_BYTES}, 0) DESC, from_client
LIMIT 1
"""

# The sender's sequence numbers and the receiver's acknowledgements count the same bytes, and wrap around at 2^32.
# Summing the signed steps between them gives positions that do not wrap. A reset may carry any number, so is left out.
_POSITIONS = f"""
CREATE TABLE positions AS
WITH numbered AS (
    SELECT frame, time, payload_bytes, window_size, zero_window, lost_segment, keep_alive, tcp_flags,
        from_client = $from_client AS is_sender, if(is_sender, seq, ack)::BIGINT AS number
    FROM packets WHERE transport = 'tcp' AND stream = $stream AND tcp_flags & {RST} = 0
        AND (from_client = $from_client OR tcp_flags & {ACK} > 0)
), stepped AS (
    -- The step is the difference from the packet before, brought into the range from -2^31 to 2^31.
    SELECT *, number - lag(number, 1, number) OVER (ORDER BY frame) AS difference,
        (difference + {_SEQ_RANGE} + {_HALF_SEQ_RANGE}) % {_SEQ_RANGE} - {_HALF_SEQ_RANGE} AS step
    FROM numbered WHERE number NOT NULL
), unwrapped AS (
    -- A SYN takes up one number, and is no data.
    SELECT *, (sum(step) OVER (ORDER BY frame))::BIGINT + (is_sender AND tcp_flags & {SYN} > 0)::INT AS position
    FROM stepped
), from_zero AS (
    -- The lowest position becomes 0. A keep-alive does not count, since it lies one byte before the data.
    SELECT * REPLACE (greatest(position - min(position) FILTER (NOT keep_alive) OVER (), 0) AS position) FROM unwrapped
), with_ends AS (
    SELECT *, is_sender AND payload_bytes > 0 AND NOT keep_alive AS is_data,
        min(position + payload_bytes) FILTER (is_sender AND tcp_flags & {FIN} > 0) OVER () AS end_of_data,
        -- A FIN takes up one number too, so its acknowledgement must not count as a byte.
        least(position, end_of_data) AS start
    FROM from_zero
)
-- Each packet's bytes, and the state after it: how far data was sent and acknowledged, and the window with its edge.
-- In a packet of the receiver, `start` is the position that it acknowledges.
SELECT frame, time, is_sender, is_data, zero_window, lost_segment, start, start + payload_bytes AS stop,
    max(start + payload_bytes) FILTER (is_sender AND NOT keep_alive) OVER so_far AS sent,
    max(start) FILTER (NOT is_sender) OVER so_far AS acked,
    last_value(if(is_sender, NULL, window_size) IGNORE NULLS) OVER so_far AS offered,
    last_value(if(is_sender, NULL, start + window_size) IGNORE NULLS) OVER so_far AS edge
FROM with_ends WINDOW so_far AS (ORDER BY frame ROWS UNBOUNDED PRECEDING)
"""
_SIDES_WITH_SYN = f"""
SELECT count(DISTINCT from_client) FROM packets WHERE transport = 'tcp' AND stream = ? AND tcp_flags & {SYN} > 0
"""
# A probe of a closed window is one byte past its edge.
_SHARE_PAST_WINDOW = "SELECT coalesce(avg((stop > edge + 1)::INT), 0) FROM positions WHERE is_data"

# Adding 1e-9 keeps a packet that lies exactly on a boundary from being rounded into the slice before.
_SLICES = f"""
WITH resent AS (SELECT frame FROM ({RETRANSMITTED}) WHERE stream = $stream)
SELECT round(floor(round(time - $started, 6) / $interval + 1e-9) * $interval, 6) AS time, min(frame) AS frame,
    min(start) FILTER (is_data) AS data_from, max(stop) FILTER (is_data) AS data_to,
    max(sent) AS sent_bytes, max(acked) AS acked_bytes,
    if($has_window, arg_max(edge, frame), NULL) AS window_edge,
    if($has_window, arg_max(offered, frame), NULL) AS window_bytes,
    max(greatest(sent - acked, 0)) FILTER (acked NOT NULL) AS peak_in_flight_bytes,
    arg_max(greatest(sent - acked, 0), frame) FILTER (acked NOT NULL) AS in_flight_bytes,
    count(*) FILTER (is_data AND frame IN (FROM resent)) AS retransmissions,
    count(*) FILTER (zero_window AND NOT is_sender) AS zero_windows,
    count(*) FILTER (lost_segment AND is_sender) AS gaps
FROM positions WHERE time NOT NULL GROUP BY 1 ORDER BY 1
"""


class StreamDirection(NamedTuple):
    """One direction of a TCP stream. Each end is an address with its port."""

    stream: int
    sender: str
    receiver: str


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
    busiest = index.rows(_BUSIEST_SENDER)
    if not busiest:
        raise NotFound("There is no TCP packet to follow. Choose a stream with a filter such as tcp.stream == 3.")
    stream, from_client, client, server, started, duration_s = busiest[0]
    if from_client:
        direction = StreamDirection(stream, sender=client, receiver=server)
    else:
        direction = StreamDirection(stream, sender=server, receiver=client)

    index.execute(_POSITIONS, {"stream": stream, "from_client": from_client})
    caveat = _why_no_window(runner, stream)
    interval_s = float(interval_s or _round_interval(duration_s))
    parameters = {"stream": stream, "started": started, "interval": interval_s, "has_window": not caveat}
    return StreamProgress(direction, interval_s, runner.run(_SLICES, parameters), caveat)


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
