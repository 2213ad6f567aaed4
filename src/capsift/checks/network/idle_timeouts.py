"""Finds connections that a firewall or NAT forgot while they were idle, and then reset or silently dropped."""

from collections.abc import Iterator
from dataclasses import dataclass

from capsift.checks.evidence import frames_as_evidence
from capsift.checks.findings import Confidence, Finding, Severity
from capsift.checks.registry import NETWORK_CHECKS, check
from capsift.packets.tcp_flags import ACK, FIN, RST, SYN
from capsift.wording import counted

from . import display_filters
from .context import NetworkContext, PairRow
from .mtu import create_black_holes

_IDLE_S = 3
"""The shortest silence that counts as idling."""
# A peer counts as silent only if the sender repeats itself this often and for this long. Without repeats, the
# acknowledgements came and only the capture lacks them.
_MIN_REPEATS = 2
_MIN_TRYING_S = 1
_TIMER_SLACK = 1.25
"""Devices expire their entries in batches, so a connection may outlive the time-out by this factor."""

# The *peer* is the end that seems to be gone, and `is_peer_client` says which that is. The `outcome` is one of:
# - silence: the other end sends again and again, and nothing comes back;
# - reset: what the other end sends is answered by a reset that has a foreign TTL or no ACK;
# - unprompted: a reset with a foreign TTL ends the idling.
_IDLE_TIMEOUTS = f"""
-- The established connections that lasted long enough to idle.
WITH long_lived AS (
    FROM connections WHERE transport = 'tcp' AND duration >= {_IDLE_S} AND client_packets > 0 AND server_packets > 0
        AND state IN ('open', 'reset', 'closed')
),
-- Their packets, each with the silence before it.
segments AS (
    SELECT stream, frame, time, from_client, ttl, tcp_flags, payload_bytes, keep_alive,
        tcp_flags & {RST} > 0 AS is_reset, retransmission OR spurious_retransmission AS is_repeat,
        time - lag(time) OVER (PARTITION BY stream ORDER BY frame) AS idle_s
    FROM packets SEMI JOIN long_lived USING (transport, stream)
),
-- Each end of a connection as a possible peer: its last packet other than a reset, and the range of its TTLs.
ends AS (
    SELECT stream, from_client AS is_peer_client, max(frame) FILTER (NOT is_reset) AS last_heard,
        min(ttl) FILTER (NOT is_reset) AS lowest_ttl, max(ttl) FILTER (NOT is_reset) AS highest_ttl
    FROM segments GROUP BY ALL
),
-- The last SYN and the first FIN or RST of each connection.
lifetimes AS (
    SELECT stream, min(frame) FILTER (tcp_flags & {FIN | RST} > 0) AS closing_frame,
        max(frame) FILTER (tcp_flags & {SYN} > 0) AS opening_frame
    FROM segments GROUP BY ALL
),
-- The frame up to which both ends of each connection are known to have been there.
two_sided AS (
    SELECT stream, min(last_heard) AS both_heard FROM ends GROUP BY ALL
),
-- The longest silence after which both ends of a connection to the same service still spoke.
survived AS (
    SELECT client, server, server_port, max(idle_s) AS survived_s
    FROM segments JOIN two_sided USING (stream) JOIN long_lived USING (stream)
    WHERE frame <= both_heard AND idle_s >= {_IDLE_S} GROUP BY ALL
),
-- What each connection carried after a possible peer was last heard. A mere acknowledgement expects no answer.
afterwards AS (
    SELECT *, from_client = is_peer_client AS is_from_peer FROM segments JOIN ends USING (stream)
    WHERE frame > last_heard AND (payload_bytes > 0 OR keep_alive OR is_reset)
),
-- The packets of `afterwards`, summed up for each possible peer.
endings AS (
    SELECT stream, is_peer_client, earliest(frame) AS frames,
        -- The first of them, which ended the silence.
        min(frame) AS frame, arg_min(time, frame) AS time, arg_min_null(idle_s, frame) AS idle_s,
        arg_min(is_repeat, frame) AS began_with_repeat,
        -- How hard the other end tried.
        count(*) FILTER (NOT is_reset) AS tries, max(time) - min(time) AS trying_s,
        count(*) FILTER (is_repeat OR keep_alive) AS repeats,
        count(*) FILTER (NOT is_reset AND NOT keep_alive) > 0 AS carried_data,
        -- What still comes from the peer can only be a reset. With another TTL, a device in between has sent it.
        arg_min(ttl NOT BETWEEN lowest_ttl AND highest_ttl, frame) FILTER (is_from_peer) AS has_odd_ttl,
        -- A reset without ACK comes from a host that does not know the connection. One that aborts it sets ACK.
        arg_min(tcp_flags & {ACK} = 0, frame) FILTER (is_from_peer) AS was_unknown
    FROM afterwards GROUP BY stream, is_peer_client
),
-- The endings that followed idling, in a connection that was open at the time.
after_idling AS (
    SELECT *, CASE WHEN repeats >= {_MIN_REPEATS} AND trying_s >= {_MIN_TRYING_S} THEN 'silence'
        WHEN tries > 0 AND (has_odd_ttl OR was_unknown) THEN 'reset'
        WHEN has_odd_ttl THEN 'unprompted' END AS outcome
    FROM endings JOIN lifetimes USING (stream)
    WHERE idle_s >= {_IDLE_S} AND NOT began_with_repeat
        AND frame > coalesce(opening_frame, 0) AND frame <= coalesce(closing_frame, frame)
)
SELECT stream, client, server, server_port, server_name, is_peer_client, frames, time, idle_s, tries, trying_s,
    carried_data, survived_s, coalesce(has_odd_ttl, false) AS has_odd_ttl, outcome
FROM after_idling JOIN long_lived USING (stream) ANTI JOIN black_holes USING (stream)
LEFT JOIN survived USING (client, server, server_port)
-- There is no such time-out if a connection to that service outlived a much longer silence.
WHERE outcome NOT NULL AND coalesce(survived_s, 0) <= idle_s * {_TIMER_SLACK}
-- If both ends qualify as the peer, the earlier ending counts.
QUALIFY row_number() OVER (PARTITION BY stream ORDER BY frame) = 1
"""

# A new connection shows whether the peer is still there. If new ones only fail, it is the peer that went away.
_WITH_PEER_ALIVE = f"""
WITH forgotten AS ({_IDLE_TIMEOUTS}),
-- When each client last began a connection that its server answered, and one that it did not.
last_attempts AS (
    SELECT client, server, max(started) FILTER (client_packets > 0 AND server_packets > 0) AS last_answered,
        max(started) FILTER (state = 'unanswered') AS last_unanswered
    FROM connections WHERE transport = 'tcp' GROUP BY ALL
)
SELECT forgotten.*, coalesce(last_answered > time, false) AS is_peer_alive
FROM forgotten JOIN last_attempts USING (client, server)
-- Leave out a silence after which new connections were tried, and all went unanswered.
WHERE NOT (outcome = 'silence' AND coalesce(last_unanswered, 0) >= time AND NOT is_peer_alive)
"""

_BY_PAIR = """
SELECT client, server, is_peer_client, outcome, mode(server_name) AS server_name, mode(server_port) AS port,
    count(*) AS count, min(idle_s) AS idle_s, max(survived_s) AS survived_s, max(trying_s) AS trying_s,
    arg_max(tries, trying_s) AS tries, bool_or(has_odd_ttl) AS has_odd_ttl, bool_or(is_peer_alive) AS is_peer_alive,
    bool_or(carried_data) AS carried_data, flatten(list(frames)) AS frames, min(time) AS time,
    lowest_distinct(stream) AS streams
FROM idle_timeouts GROUP BY ALL ORDER BY time
"""


@dataclass(frozen=True, kw_only=True)
class _IdleTimeouts(PairRow):
    """The connections between two hosts that died in the same way after idling."""

    is_peer_client: bool
    """Whether the end that seems to be gone, the peer, is the client."""
    outcome: str
    """`silence`, `reset` or `unprompted`, as described above `_IDLE_TIMEOUTS`."""
    port: int
    count: int
    idle_s: float
    """The shortest silence that ended a connection."""
    survived_s: float | None
    """The longest silence that a connection to the same service survived."""
    tries: int
    trying_s: float
    has_odd_ttl: bool
    is_peer_alive: bool
    carried_data: bool
    """More than keep-alive probes was lost."""
    streams: list[int]


def create_idle_timeouts(packets: NetworkContext) -> None:
    """Create the table `idle_timeouts`, with a row for each TCP `stream` that did not survive its idling."""
    create_black_holes(packets)
    packets.create_table("idle_timeouts", _WITH_PEER_ALIVE)


def create_broken_paths(packets: NetworkContext) -> None:
    """Create the table `broken_paths`: each TCP `stream` that an MTU black hole or an idle time-out explains.

    Other checks leave these streams out, so that their losses, resets and missing answers are not reported again.
    """
    create_idle_timeouts(packets)
    packets.create_table("broken_paths", "SELECT stream FROM black_holes UNION SELECT stream FROM idle_timeouts")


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
