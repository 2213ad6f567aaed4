"""Pairs of hosts with a long round-trip time."""

from collections.abc import Iterator
from dataclasses import dataclass

from capsift.checks.evidence import frames_as_evidence
from capsift.checks.findings import Confidence, Finding, Severity
from capsift.checks.registry import NETWORK_CHECKS, check
from capsift.wording import counted

from . import display_filters
from .context import NetworkContext, PairRow

HIGH_RTT_S = 0.3
VERY_HIGH_RTT_S = 0.6
_HANDSHAKES_TO_CONFIRM = 3

# The pairs of hosts whose TCP handshakes typically took long. `earliest` lists the few lowest frame numbers.
_HIGH_LATENCY = f"""
SELECT client, server,
    mode(server_name) AS server_name,
    median(rtt) AS rtt,
    count(*) AS handshakes,
    earliest(first_frame) AS frames,
    min(started) AS time
FROM connections WHERE rtt NOT NULL
GROUP BY client, server HAVING median(rtt) >= {HIGH_RTT_S} ORDER BY rtt DESC, time
"""


@dataclass(frozen=True, kw_only=True)
class _Latency(PairRow):
    rtt: float
    handshakes: int


@check(NETWORK_CHECKS, "high_latency", order=50, kinds=["high_latency"])
def high_latency(packets: NetworkContext) -> Iterator[Finding]:
    for row in packets.select(_Latency, _HIGH_LATENCY):
        client, server = packets.describe_ends(row)
        summary = (
            f"A round trip between {client} and {server} takes {row.rtt * 1000:.0f} ms, by "
            f"{counted(row.handshakes, 'TCP [handshake|handshakes]')}. Every request takes at least that long."
        )
        severity: Severity = "medium" if row.rtt >= VERY_HIGH_RTT_S else "low"
        confidence: Confidence = "confirmed" if row.handshakes >= _HANDSHAKES_TO_CONFIRM else "likely"
        display_filter = display_filters.between(row.client, row.server, "tcp.flags.syn == 1")
        evidence = frames_as_evidence(row.frames, display_filter, rtt_s=row.rtt, handshakes=row.handshakes)
        yield Finding("high_latency", severity, confidence, summary, evidence, hosts=packets.hosts(row), time=row.time)
