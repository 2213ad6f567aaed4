"""Creates the table `stalls`: silences of a TCP sender in the middle of a message.

A *turn* is a run of data packets in one direction: a request or a response. A *pause* is a silence within a turn. It is
no stall if the message was complete, or is a stream that is meant to pause. So a stall needs one of these signs:

- `declared`: an HTTP/1 response had not reached its Content-Length, or an HTTP/1 request went on afterwards.
- `cut`: the message never reached its end, and the connection was then closed.
- `bulk`: much data came at once before and after the pause.

`packets/time_budget/pauses.py` describes the tables `steps`, `lead_times`, `waits` and `time_split`.
`broken_paths` has the connections that an MTU black hole or an idle time-out explains. They get no stalls.
"""

from capsift.framing.tcp_flags import FIN, RST
from capsift.packets.index.query_steps import with_tables

from .broken_paths_table import create_broken_paths
from .context import NetworkContext
from .delay_thresholds import SLOW_S
from .time_split import create_time_split

_MAX_HEADER_BYTES = 16_000
"""A turn's bytes include the headers, which a Content-Length does not."""
_BULK_BYTES = 16_000
_BULK_STALL_S = 2
_MAX_PAUSES_IN_BULK = 2
"""With more pauses, the turn is a stream."""
_SIGNS_BY_STRENGTH = ["declared", "cut", "bulk"]

# Each data packet, with the bytes of its turn before it and from it on.
_DATA_PACKETS = """
SELECT stream, turn, frame, time, from_client, continues_turn,
    -- The silence before the packet, less what the network explains.
    silence - transit AS seconds,
    sum(payload_bytes) OVER (PARTITION BY stream, turn ORDER BY frame) - payload_bytes AS bytes_before,
    sum(payload_bytes) OVER (PARTITION BY stream, turn) - bytes_before AS bytes_after
FROM steps JOIN lead_times USING (stream, data_before) WHERE is_data
"""

_PAUSES = with_tables(
    data_packets=_DATA_PACKETS,
    select="""
    SELECT *, count(*) OVER (PARTITION BY stream, turn) AS pauses_in_turn
    FROM data_packets ANTI JOIN waits USING (frame)
    WHERE continues_turn AND seconds > 0
    """,
)
"""Each pause within a turn, except a request's wait for its response, which is in `waits`.

`frame` and `time` are those of the packet that ends the pause.
"""

# The HTTP requests over TCP.
_HTTP_REQUESTS = """
SELECT stream, request_frame, response_frame, declared_bytes, is_unfinished,
    -- If one of a connection's requests has no answer, the client may have sent several without waiting.
    count(*) FILTER (response_frame IS NULL) OVER (PARTITION BY stream) > 0 AS may_be_pipelined
FROM transactions WHERE protocol = 'http' AND transport = 'tcp'
"""

# The connections of HTTP/1, plain or decrypted. These carry one message at a time.
_HTTP1_STREAMS = """
SELECT stream FROM time_split WHERE protocol = 'http'
UNION
SELECT stream FROM details JOIN packets USING (frame)
WHERE transport = 'tcp' AND "http.request.method" NOT NULL AND encrypted
"""

_HTTP1_REQUESTS = "FROM http_requests SEMI JOIN http1_streams USING (stream)"

# The pauses at which an answer may still have been short of its declared length.
# ASOF picks the last answer to begin: of those in frames 5, 20 and 40, a pause before frame 30 gets that in frame 20.
_IN_ANSWERS = f"""
SELECT pauses.*
FROM pauses ASOF JOIN http1_requests AS request
    ON pauses.stream = request.stream AND pauses.frame > request.response_frame
WHERE NOT from_client AND bytes_before < declared_bytes + {_MAX_HEADER_BYTES}
"""

# The client's pauses in the middle of a request. `request_frame` is a request's last frame.
# ASOF picks the next request to end: of those that end in frames 5 and 40, a pause before frame 30 gets the second.
_IN_REQUESTS = """
SELECT pauses.*
FROM pauses ASOF JOIN http1_requests AS request
    ON pauses.stream = request.stream AND pauses.frame <= request.request_frame
WHERE from_client
    -- With pipelining, a pause may lie between two requests, so only those before an unanswered request count.
    AND (NOT may_be_pipelined OR request.response_frame IS NULL)
"""

# The connections whose requests are known, and include no long poll and no event stream.
_NEVER_BLOCKING = (
    "SELECT stream FROM transactions WHERE transport = 'tcp' GROUP BY stream HAVING NOT bool_or(may_block)"
)

# The long pauses in the middle of much data.
_IN_BULK = f"""
FROM pauses SEMI JOIN never_blocking USING (stream)
WHERE seconds >= {_BULK_STALL_S} AND pauses_in_turn <= {_MAX_PAUSES_IN_BULK}
    AND least(bytes_before, bytes_after) >= {_BULK_BYTES}
"""

# Each connection, with its last data packet and the time at which it was closed.
_ENDINGS = f"""
SELECT stream,
    max(frame) FILTER (is_data) AS last_data_frame,
    max(time) FILTER (is_data) AS last_data_at,
    arg_max(from_client, frame) FILTER (is_data) AS from_client,
    min(time) FILTER (tcp_flags & {FIN | RST} > 0) AS closed_at
FROM steps GROUP BY stream
"""

# The long silences between an unfinished answer and the close, where nothing was lost and the receiver had room.
_BEFORE_CLOSE = f"""
SELECT stream, from_client,
    last_data_frame AS frame,
    closed_at AS time,
    closed_at - last_data_at AS seconds
FROM endings
WHERE NOT from_client AND seconds >= {SLOW_S}
    AND stream IN (SELECT stream FROM http_requests WHERE is_unfinished AND declared_bytes > 0)
    AND stream IN (SELECT stream FROM time_split WHERE lost_segments = 0 AND zero_windows = 0)
"""

# Each stall, once for each of its signs.
_SIGNS = """
SELECT stream, frame, time, from_client, seconds, 'declared' AS sign FROM in_answers
UNION ALL SELECT stream, frame, time, from_client, seconds, 'declared' FROM in_requests
UNION ALL SELECT stream, frame, time, from_client, seconds, 'bulk' FROM in_bulk
UNION ALL SELECT stream, frame, time, from_client, seconds, 'cut' FROM before_close
"""

_STALLS = with_tables(
    http_requests=_HTTP_REQUESTS,
    http1_streams=_HTTP1_STREAMS,
    http1_requests=_HTTP1_REQUESTS,
    in_answers=_IN_ANSWERS,
    in_requests=_IN_REQUESTS,
    never_blocking=_NEVER_BLOCKING,
    in_bulk=_IN_BULK,
    endings=_ENDINGS,
    before_close=_BEFORE_CLOSE,
    signs=_SIGNS,
    select=f"""
    FROM signs ANTI JOIN broken_paths USING (stream)
    QUALIFY row_number() OVER (PARTITION BY frame ORDER BY list_position({_SIGNS_BY_STRENGTH}, sign)) = 1
    """,
)
"""Each stall, with its strongest `sign`. This reads the result of `_PAUSES` as the table `pauses`."""


def create_stalls(packets: NetworkContext) -> None:
    """Create the table `stalls`: each silence inside a message, with its length and the `time` at which it ended."""
    create_time_split(packets)
    create_broken_paths(packets)
    packets.create_table("pauses", _PAUSES)
    packets.create_table("stalls", _STALLS)
