"""Senders that fell silent in the middle of a message, although nothing was lost and the receiver had room.

A silence is no stall if the message was complete, or is a stream that is meant to pause. A turn is a run of data
packets in one direction: a request or a response.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from capsift.checks.evidence import frames_as_evidence
from capsift.checks.findings import Confidence, Finding
from capsift.checks.registry import NETWORK_CHECKS, check
from capsift.packets.tcp_flags import FIN, RST
from capsift.wording import counted

from . import display_filters
from .context import NetworkContext, PairRow
from .delay_thresholds import SLOW_S, VERY_SLOW_S, severity_of_delay
from .idle_timeouts_table import create_broken_paths
from .time_split import create_time_split

_MAX_HEADER_BYTES = 16_000
"""A turn's bytes include the headers, which a Content-Length does not."""
_BULK_BYTES = 16_000
_BULK_STALL_S = 2
_MAX_PAUSES_IN_BULK = 2
"""With more pauses, the turn is a stream."""

# Each pause inside a turn, with the bytes of the turn before and after it. `frame` is the packet that ends the pause.
# `packets.time_budget.pauses` describes the tables `steps`, `lead_times`, `waits` and `time_split`.
_PAUSES = """
WITH sent AS (
    SELECT stream, turn, frame, time, from_client, continues_turn, silence - transit AS seconds,
        sum(payload_bytes) OVER (PARTITION BY stream, turn ORDER BY frame) - payload_bytes AS bytes_before,
        sum(payload_bytes) OVER (PARTITION BY stream, turn) - bytes_before AS bytes_after
    FROM steps JOIN lead_times USING (stream, data_before) WHERE is_data
)
SELECT *, count(*) OVER (PARTITION BY stream, turn) AS pauses_in_turn FROM sent
WHERE continues_turn AND seconds > 0 AND frame NOT IN (SELECT frame FROM waits)
"""

# The `sign` that a silence was inside a message:
# - declared: an HTTP/1 response had not reached its Content-Length, or an HTTP/1 request went on afterwards;
# - bulk: much data came at once before and after it;
# - cut: the message never reached its end, and the receiver then closed.
_STALLS = f"""
-- The HTTP requests. If one of a connection's has no answer, the client may have sent several without waiting.
WITH http AS (
    SELECT stream, request_frame, response_frame, declared_bytes, is_unfinished, error,
        count(*) FILTER (response_frame IS NULL) OVER (PARTITION BY stream) > 0 AS may_be_pipelined
    FROM transactions WHERE protocol = 'http' AND transport = 'tcp'
),
-- The requests of HTTP/1, plain or decrypted, in which a connection carries one message at a time.
http1 AS (
    FROM http WHERE stream IN (SELECT stream FROM time_split WHERE protocol = 'http') OR stream IN (
        SELECT stream FROM details JOIN packets USING (frame)
        WHERE transport = 'tcp' AND "http.request.method" NOT NULL AND encrypted)
),
-- The pauses at which an answer may still have been short of its declared length. `h` is the last answer to begin.
in_answers AS (
    SELECT p.* FROM pauses p ASOF JOIN http1 h ON p.stream = h.stream AND p.frame > h.response_frame
    WHERE NOT from_client AND bytes_before < declared_bytes + {_MAX_HEADER_BYTES}
),
-- The pauses before a request's last frame. With pipelining, a pause may lie between two requests, so only those
-- before an unanswered request count.
in_requests AS (
    SELECT p.* FROM pauses p ASOF JOIN http1 h ON p.stream = h.stream AND p.frame <= h.request_frame
    WHERE from_client AND (NOT may_be_pipelined OR h.response_frame IS NULL)
),
-- The long pauses in the middle of much data, on connections without long polls or event streams.
in_bulk AS (
    FROM pauses WHERE seconds >= {_BULK_STALL_S} AND pauses_in_turn <= {_MAX_PAUSES_IN_BULK}
        AND least(bytes_before, bytes_after) >= {_BULK_BYTES}
        AND stream IN (
            SELECT stream FROM transactions WHERE transport = 'tcp' GROUP BY ALL HAVING NOT bool_or(may_block))
),
-- The last data packet of each connection, and when the connection was closed.
endings AS (
    SELECT stream, max(frame) FILTER (is_data) AS frame, max(time) FILTER (is_data) AS last_data_at,
        arg_max(from_client, frame) FILTER (is_data) AS from_client,
        min(time) FILTER (tcp_flags & {FIN | RST} > 0) AS closed_at
    FROM steps GROUP BY ALL
),
-- The silence between an unfinished answer and the close.
cut AS (
    SELECT stream, frame, closed_at AS time, from_client, closed_at - last_data_at AS seconds FROM endings
    WHERE NOT from_client AND stream IN (SELECT stream FROM http WHERE is_unfinished AND declared_bytes > 0)
        AND stream IN (SELECT stream FROM time_split WHERE lost_segments = 0 AND zero_windows = 0)
), signs AS (
    SELECT stream, frame, time, from_client, seconds, 'declared' AS sign FROM in_answers
    UNION ALL SELECT stream, frame, time, from_client, seconds, 'declared' FROM in_requests
    UNION ALL SELECT stream, frame, time, from_client, seconds, 'bulk' FROM in_bulk
    UNION ALL SELECT *, 'cut' FROM cut WHERE seconds >= {SLOW_S}
)
-- Of a pause's signs, `declared` is the strongest, and comes last in the alphabet.
FROM signs ANTI JOIN broken_paths USING (stream) QUALIFY row_number() OVER (PARTITION BY frame ORDER BY sign DESC) = 1
"""

# Short pauses count only if they add up to much.
_BY_DIRECTION = f"""
SELECT client, server, mode(server_name) AS server_name, from_client, count(*) AS count, sum(seconds) AS seconds,
    bool_or(sign = 'cut') AS was_cut, bool_and(sign = 'bulk' AND encrypted) AS is_inferred,
    lowest_distinct(stream) AS streams, earliest(frame) AS frames, min(time - seconds) AS time
FROM stalls JOIN time_split USING (stream)
GROUP BY ALL HAVING max(seconds) >= {SLOW_S} OR sum(seconds) >= {VERY_SLOW_S} ORDER BY seconds DESC
"""


@dataclass(frozen=True, kw_only=True)
class _Stalls(PairRow):
    from_client: bool
    count: int
    seconds: float
    was_cut: bool
    """Whether the connection was closed before the rest of a message came."""
    is_inferred: bool
    """Whether only the amount of encrypted data suggests that the pauses were inside a message."""
    streams: list[int]


def create_stalls(packets: NetworkContext) -> None:
    """Create the table `stalls`: each silence inside a message, with its length and the `time` at which it ended."""
    create_time_split(packets)
    create_broken_paths(packets)
    packets.create_table("pauses", _PAUSES)
    packets.create_table("stalls", _STALLS)


@check(NETWORK_CHECKS, "sender_stall", order=42, kinds=["sender_stall", "slow_client"])
def stalled_senders(packets: NetworkContext) -> Iterator[Finding]:
    create_stalls(packets)
    for row in packets.select(_Stalls, _BY_DIRECTION):
        sender, receiver = packets.describe_direction(row, row.from_client)
        kind, message = ("slow_client", "a request") if row.from_client else ("sender_stall", "an answer")
        summary = (
            f"{sender} fell silent for {row.seconds:.1f} s in the middle of {message} to {receiver}, in "
            f"{counted(row.count, '[pause|pauses]')}. Nothing was lost, and the receiver had room."
        )
        severity = severity_of_delay(row.seconds)
        if row.was_cut:
            summary += " The connection was closed before the rest came."
            severity = "medium"
        display_filter = display_filters.between(row.client, row.server, "tcp.len > 0")
        evidence = frames_as_evidence(row.frames, display_filter, stalled_s=row.seconds, streams=row.streams)
        confidence: Confidence = "possible" if row.is_inferred else "likely"
        yield Finding(kind, severity, confidence, summary, evidence, hosts=packets.hosts(row), time=row.time)
