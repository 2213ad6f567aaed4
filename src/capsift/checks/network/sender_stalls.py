"""Senders that fell silent in the middle of a message, although nothing was lost and the receiver had room."""

from collections.abc import Iterator
from dataclasses import dataclass

from capsift.checks.evidence import frames_as_evidence
from capsift.checks.findings import Confidence, Finding, Severity
from capsift.checks.registry import NETWORK_CHECKS, check
from capsift.wording import counted

from . import display_filters
from .context import NetworkContext, PairRow
from .delay_thresholds import SLOW_S, VERY_SLOW_S, severity_of_delay
from .stalls_table import create_stalls

# The stalls of each sender towards each receiver, summed up. A stall's `time` is when it ended. Its `sign` says why it
# counts as inside a message: 'cut' if the connection closed before the message's end, 'bulk' if much data came before
# and after it, or 'declared' if HTTP/1 shows that more was due. `time_split` has one row for each connection.
_BY_DIRECTION = f"""
SELECT client, server, from_client,
    mode(server_name) AS server_name,
    count(*) AS count,
    sum(seconds) AS seconds,
    bool_or(sign = 'cut') AS was_cut,
    bool_and(sign = 'bulk' AND encrypted) AS is_inferred,
    lowest_distinct(stream) AS streams,
    earliest(frame) AS frames,
    min(stalls.time - stalls.seconds) AS time
FROM stalls JOIN time_split USING (stream) GROUP BY client, server, from_client
-- Short stalls count only if they add up to much.
HAVING max(stalls.seconds) >= {SLOW_S} OR sum(stalls.seconds) >= {VERY_SLOW_S}
ORDER BY seconds DESC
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


@check(NETWORK_CHECKS, "sender_stall", order=42, kinds=["sender_stall", "slow_client"])
def stalled_senders(packets: NetworkContext) -> Iterator[Finding]:
    create_stalls(packets)
    for row in packets.select(_Stalls, _BY_DIRECTION):
        yield _finding(packets, row)


def _finding(packets: NetworkContext, row: _Stalls) -> Finding:
    kind = "slow_client" if row.from_client else "sender_stall"
    severity: Severity = "medium" if row.was_cut else severity_of_delay(row.seconds)
    confidence: Confidence = "possible" if row.is_inferred else "likely"
    display_filter = display_filters.between(row.client, row.server, "tcp.len > 0")
    evidence = frames_as_evidence(row.frames, display_filter, stalled_s=row.seconds, streams=row.streams)
    summary = _summary(packets, row)
    return Finding(kind, severity, confidence, summary, evidence, hosts=packets.hosts(row), time=row.time)


def _summary(packets: NetworkContext, row: _Stalls) -> str:
    sender, receiver = packets.describe_direction(row, row.from_client)
    message = "a request" if row.from_client else "an answer"
    summary = (
        f"{sender} fell silent for {row.seconds:.1f} s in the middle of {message} to {receiver}, in "
        f"{counted(row.count, '[pause|pauses]')}. Nothing was lost, and the receiver had room."
    )
    if row.was_cut:
        summary += " The connection was closed before the rest came."
    return summary
