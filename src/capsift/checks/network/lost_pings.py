"""Pings that got no reply: some of them, all of them, or just the large ones."""

from collections.abc import Iterator
from dataclasses import dataclass

from capsift.checks.evidence import frames_as_evidence
from capsift.checks.findings import Confidence, Finding, Severity
from capsift.checks.registry import NETWORK_CHECKS, check

from . import display_filters
from .context import MANY_HOSTS, NetworkContext, PairRow

_MIN_LOST = 2
"""The first ping is often lost while a router finds the next hop."""
_SEVERAL_LOST = 3
_MIN_LOSS = 0.01
_HEAVY_LOSS = 0.05
_COPY_S = 0.05
_REPLY_TIMEOUT_S = 10
_TRACEROUTE_TTL = 30
_LARGE_PING_BYTES = 1200
_ECHO_FILTER = "(icmp.type == 8 || icmpv6.type == 128)"

_PINGS = f"""
WITH echoes AS (
    SELECT frame, time, src, dst, ttl, payload_bytes, is_echo(transport, icmp_type) AS is_request,
        concat_ws(' ', "icmp.ident", "icmp.seq", "icmpv6.echo.identifier", "icmpv6.echo.sequence_number") AS id
    FROM packets JOIN details USING (frame) WHERE is_echo(transport, icmp_type) OR is_echo_reply(transport, icmp_type)
), requests AS (
    FROM echoes WHERE is_request AND NOT is_multicast_or_broadcast(dst)
    WINDOW pair AS (PARTITION BY src, dst)
    -- A capture on a router may show one request twice.
    QUALIFY coalesce(time - lag(time) OVER (PARTITION BY src, dst, id ORDER BY frame) > {_COPY_S}, true)
        -- Traceroute raises the TTL step by step, and expects no reply to the low ones.
        AND NOT (ttl <= {_TRACEROUTE_TTL} AND min(ttl) OVER pair < max(ttl) OVER pair)
),
-- Each request, with its round-trip time if a reply came.
paired AS (
    SELECT q.src AS client, q.dst AS server, q.frame, q.time, q.payload_bytes,
        if(r.time - q.time < {_REPLY_TIMEOUT_S}, r.time - q.time, NULL) AS rtt
    FROM requests q ASOF LEFT JOIN (FROM echoes WHERE NOT is_request) r
        ON q.src = r.dst AND q.dst = r.src AND q.id = r.id AND q.frame < r.frame
), due AS (
    -- The requests whose reply came, or was due before the capture ended: within twice the pair's slowest round trip,
    -- or 1 s if the pair has none.
    SELECT *, row_number() OVER (PARTITION BY client, server ORDER BY frame) AS position FROM paired
    QUALIFY rtt NOT NULL OR time + coalesce(2 * max(rtt) OVER (PARTITION BY client, server), 1) < $ended
),
-- The loss between each pair of hosts. A ping without an `rtt` was lost.
pairs AS (
    SELECT client, server, count(*) AS sent, sent - count(rtt) AS lost,
        earliest(if(rtt IS NULL, frame, NULL)) AS frames, min(time) FILTER (rtt IS NULL) AS time,
        max(time) FILTER (rtt IS NULL) - min(time) FILTER (rtt IS NULL) AS span_s,
        -- The lost pings are consecutive if they fill every position from the first of them to the last.
        max(position) FILTER (rtt IS NULL) - min(position) FILTER (rtt IS NULL) + 1 = lost AS is_one_run,
        min(payload_bytes) FILTER (rtt IS NULL) AS smallest_lost,
        max(payload_bytes) FILTER (rtt NOT NULL) AS largest_answered
    FROM due GROUP BY 1, 2
)
FROM pairs WHERE lost >= {_MIN_LOST} AND lost >= sent * {_MIN_LOSS}
    -- An ICMP error ("destination unreachable" or "packet too big") has its own finding, which gives the reason.
    AND NOT EXISTS (FROM packets WHERE quoted_src = client AND quoted_dst = server
        AND quoted_src_port IS NULL AND (transport, icmp_type) IN (('icmp', 3), ('icmpv6', 1), ('icmpv6', 2)))
    -- A host that answered no ping counts only if it missed several and sent nothing at all. One that sends other
    -- packets just ignores pings.
    AND (lost < sent OR (lost >= {_SEVERAL_LOST} AND server NOT IN (SELECT src FROM packets WHERE src NOT NULL)))
-- Leave out the silent addresses of a client that has many of them, since that is a sweep.
QUALIFY lost < sent OR count(*) FILTER (lost = sent) OVER (PARTITION BY client) <= {MANY_HOSTS}
ORDER BY lost DESC, time
"""


@dataclass(frozen=True, kw_only=True)
class _Pings(PairRow):
    sent: int
    lost: int
    span_s: float
    """From the first lost ping to the last."""
    is_one_run: bool
    """Whether no ping between the first lost one and the last was answered."""
    smallest_lost: int | None
    largest_answered: int | None

    @property
    def are_only_large_ones_lost(self) -> bool:
        if self.smallest_lost is None or self.largest_answered is None:
            return False
        return self.smallest_lost >= _LARGE_PING_BYTES and self.smallest_lost > self.largest_answered


@check(NETWORK_CHECKS, "ping_loss", order=21, kinds=["packet_loss", "unreachable", "mtu"])
def lost_pings(packets: NetworkContext) -> Iterator[Finding]:
    for row in packets.select(_Pings, _PINGS, ended=packets.ended):
        are_replies_unseen = row.lost == row.sent and packets.quality.one_way
        if not are_replies_unseen:
            yield _finding(packets, row)


def _finding(packets: NetworkContext, row: _Pings) -> Finding:
    client, server = packets.describe_ends(row)
    share = row.lost / row.sent
    summary = f"{row.lost} of {row.sent} pings from {client} to {server} got no reply ({share:.0%})."
    severity: Severity = "medium"
    # A host may limit its replies, so pings alone never prove that other traffic is lost.
    confidence: Confidence = "likely"
    if row.lost == row.sent:
        kind, severity, confidence = "unreachable", "low", "possible"
        summary += " The host is down, or pings are filtered."
    elif row.are_only_large_ones_lost:
        kind = "mtu"
        summary += (
            f" Those with up to {row.largest_answered} bytes of data did, and none with {row.smallest_lost} or more, "
            "which points to an MTU black hole."
        )
    else:
        kind = "packet_loss"
        if row.lost < _SEVERAL_LOST or share < _HEAVY_LOSS:
            severity = "low"
        if row.is_one_run:
            summary += f" They were lost in a row, over {row.span_s:.1f} s, as in an outage."
    display_filter = display_filters.between(row.client, row.server, _ECHO_FILTER)
    evidence = frames_as_evidence(row.frames, display_filter, sent=row.sent, lost=row.lost, share=share)
    return Finding(kind, severity, confidence, summary, evidence, hosts=packets.hosts(row), time=row.time)
