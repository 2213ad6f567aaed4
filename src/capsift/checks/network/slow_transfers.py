"""Messages that took long to arrive although nothing was lost: their sender stalled, or the window was too small."""

from collections.abc import Iterator
from dataclasses import dataclass

from capsift.checks.evidence import frames_as_evidence
from capsift.checks.findings import Finding, Severity
from capsift.checks.registry import NETWORK_CHECKS, check
from capsift.wording import counted

from . import filters
from .context import FIN, RST, SYN, NetworkContext, PairRow
from .tcp_performance import SLOW_S, VERY_SLOW_S
from .time_split import create_time_split

_MIN_WINDOWS = 10
_MIN_SHARE_OF_TIME = 0.7

# A silence counts only inside an HTTP/1 request, or an answer of a declared length. A stream is meant to pause.
_STALLS = f"""
WITH silences AS (
    SELECT stream, frame, time, from_client, silence - transit AS seconds
    FROM steps JOIN lead_times USING (stream, data_before) WHERE continues_turn AND silence - transit >= {SLOW_S}
), http AS (
    SELECT stream, request_frame, response_frame, declared_bytes FROM transactions WHERE protocol = 'http'
), stalls AS (
    SELECT s.* FROM silences s ASOF JOIN http h ON s.stream = h.stream AND s.frame > h.response_frame
    WHERE NOT from_client AND declared_bytes > 0
    UNION ALL
    SELECT s.* FROM silences s ASOF JOIN http h ON s.stream = h.stream AND s.frame <= h.request_frame
    WHERE from_client AND NOT EXISTS (FROM http u WHERE u.stream = s.stream AND u.response_frame IS NULL)
)
SELECT client, server, mode(server_name) AS server_name, from_client, count(*) AS count, sum(seconds) AS seconds,
    lowest_distinct(stream) AS streams, earliest(frame) AS frames, min(time) AS time
FROM stalls JOIN time_split USING (stream)
WHERE protocol = 'http' OR stream IN (SELECT stream FROM details JOIN packets USING (frame)
    WHERE transport = 'tcp' AND "http.request.method" NOT NULL AND encrypted)
GROUP BY ALL ORDER BY seconds DESC
"""

# At most one window of data can travel in each round trip. If that alone accounts for the transfer's time, the window
# was the limit. Its true size is known only with the handshake, which has the scale.
_WINDOW_LIMITED = f"""
WITH transfers AS (
    SELECT stream, from_client, sum(payload_bytes)::BIGINT AS sent, max(time) - min(time) AS seconds,
        earliest(frame) AS frames, min(time) AS time
    FROM steps WHERE is_data GROUP BY stream, turn, from_client HAVING seconds >= {SLOW_S}
), windows AS (
    SELECT stream, NOT from_client AS from_client, max(window_size) AS window_bytes FROM packets
    WHERE transport = 'tcp' AND stream IN (SELECT stream FROM transfers) AND tcp_flags & {SYN | FIN | RST} = 0
    GROUP BY ALL
)
SELECT client, server, server_name, from_client, sent, seconds, window_bytes, rtt, [stream] AS streams, frames, time
FROM transfers JOIN windows USING (stream, from_client) JOIN time_split USING (stream)
WHERE sent >= {_MIN_WINDOWS} * window_bytes AND sent / window_bytes * rtt >= seconds * {_MIN_SHARE_OF_TIME}
QUALIFY row_number() OVER (PARTITION BY client, server, from_client ORDER BY seconds DESC) = 1 ORDER BY seconds DESC
"""


@dataclass(frozen=True, kw_only=True)
class _SlowTransfer(PairRow):
    from_client: bool
    seconds: float
    streams: list[int]

    @property
    def severity(self) -> Severity:
        return "medium" if self.seconds >= VERY_SLOW_S else "low"


@dataclass(frozen=True, kw_only=True)
class _Stalls(_SlowTransfer):
    count: int


@dataclass(frozen=True, kw_only=True)
class _WindowLimited(_SlowTransfer):
    sent: int
    window_bytes: int
    rtt: float


@check(NETWORK_CHECKS, "sender_stall", order=42, kinds=["sender_stall", "slow_client"])
def stalled_senders(packets: NetworkContext) -> Iterator[Finding]:
    create_time_split(packets)
    for row in packets.select(_Stalls, _STALLS):
        sender, receiver = packets.describe_direction(row, row.from_client)
        kind, message = ("slow_client", "a request") if row.from_client else ("sender_stall", "an answer")
        summary = (
            f"{sender} fell silent for {row.seconds:.1f} s in the middle of {message} to {receiver}, in "
            f"{counted(row.count, '[pause|pauses]')}. Nothing was lost, and the receiver had room."
        )
        display_filter = filters.between(row.client, row.server, "tcp.len > 0")
        evidence = frames_as_evidence(row.frames, display_filter, stalled_s=row.seconds, streams=row.streams)
        yield Finding(kind, row.severity, "likely", summary, evidence, hosts=packets.hosts(row), time=row.time)


@check(NETWORK_CHECKS, "window_limited", order=44, kinds=["window_limited"])
def small_windows(packets: NetworkContext) -> Iterator[Finding]:
    create_time_split(packets)
    for row in packets.select(_WindowLimited, _WINDOW_LIMITED):
        sender, receiver = packets.describe_direction(row, row.from_client)
        summary = (
            f"{row.sent:,} bytes from {sender} took {row.seconds:.1f} s, because {receiver} offered a window of at "
            f"most {row.window_bytes:,} bytes for each round trip of {row.rtt * 1000:.0f} ms. Raise its receive buffer."
        )
        numbers = {"total_s": row.seconds, "window_bytes": row.window_bytes, "rtt_s": row.rtt, "streams": row.streams}
        evidence = frames_as_evidence(row.frames, filters.between(row.client, row.server, "tcp"), **numbers)
        hosts = packets.hosts(row)
        yield Finding("window_limited", row.severity, "likely", summary, evidence, hosts=hosts, time=row.time)
