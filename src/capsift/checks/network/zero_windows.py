"""Receivers that did not read, so that their TCP window closed and held the sender up."""

from collections.abc import Iterator
from dataclasses import dataclass

from capsift.checks.evidence import frames_as_evidence
from capsift.checks.findings import Finding, Severity
from capsift.checks.grouping import distinct_texts
from capsift.checks.registry import NETWORK_CHECKS, check
from capsift.packets.index.query_steps import with_tables
from capsift.wording import times

from . import display_filters
from .context import NetworkContext
from .delay_thresholds import SLOW_S
from .time_split import SPLIT_COLUMNS, SplitRow, create_time_split

STALL_S = 0.2

# `create_time_split` makes the tables `steps`, whose rows are packets, and `time_split`, whose rows are connections.

# Each packet that announces a zero window (`is_full`). Its sender is the receiver of the data that is held up.
_ANNOUNCEMENTS = """
SELECT stream, frame, time,
    from_client AS is_receiver_client,
    -- If that side's full buffer is already the `cause` of the pause before the packet, the same stall goes on.
    cause IS DISTINCT FROM if(from_client, 'client_full', 'server_full') AS begins_stall
FROM steps WHERE is_full
"""

# For each pair of hosts and each receiver in it, how often its window closed.
_STALL_COUNTS = """
SELECT client, server, is_receiver_client,
    count(*) FILTER (begins_stall) AS stalls,
    earliest(frame) AS frames,
    min(time) AS time
FROM announcements JOIN time_split USING (stream) GROUP BY client, server, is_receiver_client
"""

# Each end of a connection that announced a zero window, once, so that the connection's time is added only once.
_RECEIVERS = "SELECT DISTINCT stream, is_receiver_client FROM announcements"

# For each pair of hosts and each receiver in it, how long its window was closed.
_STALL_TIMES = f"""
SELECT {SPLIT_COLUMNS}, is_receiver_client,
    sum(if(is_receiver_client, client_full_s, server_full_s)) AS stalled_s
FROM time_split JOIN receivers USING (stream) GROUP BY client, server, is_receiver_client
"""

_STALLS = with_tables(
    announcements=_ANNOUNCEMENTS,
    stall_counts=_STALL_COUNTS,
    receivers=_RECEIVERS,
    stall_times=_STALL_TIMES,
    select=f"""
    FROM stall_counts JOIN stall_times USING (client, server, is_receiver_client)
    WHERE stalled_s >= {STALL_S} ORDER BY stalled_s DESC, time
    """,
)


@dataclass(frozen=True, kw_only=True)
class _Stall(SplitRow):
    is_receiver_client: bool
    """Whether it was the client that announced the zero window."""
    stalls: int
    stalled_s: float


@check(NETWORK_CHECKS, "zero_window", order=40, kinds=["zero_window"])
def zero_windows(packets: NetworkContext) -> Iterator[Finding]:
    create_time_split(packets)
    for row in packets.select(_Stall, _STALLS):
        sender, receiver = packets.describe_direction(row, from_client=not row.is_receiver_client)
        summary = (
            f"{receiver} did not read fast enough: its receive window was zero {times(row.stalls)} "
            f"and held {sender} up for {row.stalled_s:.1f} s. {row.split_sentence()}"
        )
        evidence = frames_as_evidence(
            row.frames,
            display_filters.between(row.client, row.server, "tcp.analysis.zero_window"),
            stalls=row.stalls,
            stalled_s=row.stalled_s,
            **row.split_numbers(),
        )
        severity: Severity = "medium" if row.stalled_s >= SLOW_S else "low"
        receiver_address = row.client if row.is_receiver_client else row.server
        hosts = distinct_texts([receiver_address, *packets.hosts(row)])
        yield Finding("zero_window", severity, "confirmed", summary, evidence, hosts=hosts, time=row.time)
