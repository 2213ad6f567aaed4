"""Senders that hold data back until an acknowledgement comes (Nagle's algorithm), while the receiver delays it."""

from collections.abc import Iterator
from dataclasses import dataclass

from capsift.checks.evidence import frames_as_evidence
from capsift.checks.findings import Confidence, Finding
from capsift.checks.registry import NETWORK_CHECKS, check

from . import display_filters
from .context import NetworkContext, PairRow
from .delay_thresholds import severity_of_delay
from .time_split import create_time_split

_MIN_DELAYED_ACKS = 10

# The waits for a delayed acknowledgement, summed up for each direction between two hosts. `create_time_split` makes
# both tables: `delayed_acks` has a row for each wait, and `time_split` a row for each connection.
_BY_DIRECTION = f"""
SELECT client, server,
    sender_is_client AS from_client,
    mode(server_name) AS server_name,
    count(*) AS count,
    sum(seconds) AS seconds,
    median(seconds) AS each_s,
    bool_and(rtt NOT NULL) AS knows_rtt,
    lowest_distinct(stream) AS streams,
    earliest(frame) AS frames,
    min(time) AS time
FROM delayed_acks JOIN time_split USING (stream)
GROUP BY client, server, sender_is_client HAVING count(*) >= {_MIN_DELAYED_ACKS} ORDER BY seconds DESC
"""


@dataclass(frozen=True, kw_only=True)
class _DelayedAcks(PairRow):
    from_client: bool
    count: int
    seconds: float
    each_s: float
    knows_rtt: bool
    """Whether every connection's round-trip time is known. If it is not, the waits may be ordinary round trips."""
    streams: list[int]


@check(NETWORK_CHECKS, "delayed_ack", order=34, kinds=["delayed_ack"])
def delayed_acks(packets: NetworkContext) -> Iterator[Finding]:
    create_time_split(packets)
    for row in packets.select(_DelayedAcks, _BY_DIRECTION):
        sender, receiver = packets.describe_direction(row, row.from_client)
        summary = (
            f"{sender} held back data {row.count} times until {receiver} sent a delayed acknowledgement, about "
            f"{row.each_s * 1000:.0f} ms each and {row.seconds:.1f} s in all. That is typical of Nagle's algorithm: "
            "write each message at once, or set TCP_NODELAY on the sender."
        )
        display_filter = display_filters.between(row.client, row.server, "tcp")
        numbers = {"count": row.count, "total_s": row.seconds, "streams": row.streams}
        evidence = frames_as_evidence(row.frames, display_filter, **numbers)
        severity = severity_of_delay(row.seconds)
        confidence: Confidence = "likely" if row.knows_rtt else "possible"
        yield Finding("delayed_ack", severity, confidence, summary, evidence, hosts=packets.hosts(row), time=row.time)
