"""Finds connections that a firewall or NAT forgot while they were idle, and then reset or silently dropped."""

from collections.abc import Iterator
from dataclasses import dataclass

from capsift.checks.evidence import frames_as_evidence
from capsift.checks.findings import Confidence, Finding, Severity
from capsift.checks.registry import NETWORK_CHECKS, check
from capsift.wording import counted

from . import display_filters
from .context import NetworkContext, PairRow
from .idle_timeouts_table import create_idle_timeouts

# The time-outs, summed up for each pair of hosts and way of ending.
_BY_PAIR = """
SELECT client, server, is_peer_client, outcome,
    mode(server_name) AS server_name,
    mode(server_port) AS port,
    count(*) AS count,
    min(idle_s) AS idle_s,
    max(survived_s) AS survived_s,
    max(trying_s) AS trying_s,
    arg_max(tries, trying_s) AS tries,
    bool_or(has_odd_ttl) AS has_odd_ttl,
    bool_or(is_peer_alive) AS is_peer_alive,
    bool_or(carried_data) AS carried_data,
    flatten(list(frames)) AS frames,
    min(time) AS time,
    lowest_distinct(stream) AS streams
FROM idle_timeouts GROUP BY client, server, is_peer_client, outcome ORDER BY time
"""


@dataclass(frozen=True, kw_only=True)
class _IdleTimeouts(PairRow):
    """The connections between two hosts that died in the same way after idling."""

    is_peer_client: bool
    """Whether the end that seems to be gone, the peer, is the client."""
    outcome: str
    """How the idling ended.

    - `silence`: the other end sent again and again, and the peer did not answer.
    - `reset`: the other end sent a packet, and got a reset.
    - `unprompted`: the other end got a reset without having sent anything.
    """
    port: int
    count: int
    idle_s: float
    """The shortest silence that ended a connection."""
    survived_s: float | None
    """The longest silence that a connection to the same service survived."""
    tries: int
    """How many packets the other end sent after the idling, in the connection where it kept trying longest."""
    trying_s: float
    """How long it kept trying in that connection."""
    has_odd_ttl: bool
    """Whether a reset had a TTL unlike that of the peer's packets, and so came from a device in between."""
    is_peer_alive: bool
    """Whether a later connection between the two hosts was answered."""
    carried_data: bool
    """Whether data was lost, and not only keep-alive probes."""
    streams: list[int]


@check(NETWORK_CHECKS, "idle_timeout", order=15, kinds=["idle_timeout"])
def idle_timeouts(packets: NetworkContext) -> Iterator[Finding]:
    create_idle_timeouts(packets)
    for row in packets.select(_IdleTimeouts, _BY_PAIR):
        client, server = packets.describe_ends(row)
        or_more = " or more" if row.count > 1 else ""
        summary = (
            f"{counted(row.count, '[connection|connections]')} of {client} to {server} on port {row.port} died after "
            f"idling for {row.idle_s:.1f} s{or_more}: {_describe_ending(row)} "
            f"{_describe_cause(row)} Send keep-alives more often than that, or close idle connections sooner."
        )
        evidence = frames_as_evidence(
            row.frames,
            display_filters.between(row.client, row.server, display_filters.among("tcp.port", [row.port])),
            idle_s=row.idle_s,
            survived_s=row.survived_s,
            outcome=row.outcome,
            count=row.count,
            streams=row.streams,
        )
        points_to_middlebox = row.has_odd_ttl or (row.outcome == "silence" and row.is_peer_alive)
        confidence: Confidence = "likely" if points_to_middlebox else "possible"
        severity: Severity = "medium" if row.carried_data else "low"
        yield Finding("idle_timeout", severity, confidence, summary, evidence, hosts=packets.hosts(row), time=row.time)


def _describe_ending(row: _IdleTimeouts) -> str:
    sender = "server" if row.is_peer_client else "client"
    if row.outcome == "silence":
        return f"the {sender} then sent {row.tries} packets in {row.trying_s:.1f} s, and none was acknowledged."
    if row.outcome == "reset":
        return f"the {sender}'s next packet met a reset."
    return f"the {sender} got a reset."


def _describe_cause(row: _IdleTimeouts) -> str:
    peer = "client" if row.is_peer_client else "server"
    if row.has_odd_ttl:
        return f"The reset's TTL is not the {peer}'s, which points to the idle time-out of a firewall in between."
    if row.outcome == "reset":
        return f"A firewall or NAT in between has an idle time-out, or the {peer} restarted."
    if row.is_peer_alive:
        return "A later connection got through, which points to the idle time-out of a firewall or NAT in between."
    return f"A firewall or NAT in between has an idle time-out, or the {peer} went away."
