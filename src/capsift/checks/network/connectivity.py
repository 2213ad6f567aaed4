"""Connections that could not be established, or were reset."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from capsift.checks.evidence import frames_as_evidence
from capsift.checks.findings import Finding, Severity
from capsift.checks.grouping import distinct_texts
from capsift.checks.registry import NETWORK_CHECKS, check
from capsift.packets.tcp_flags import FIN, RST
from capsift.wording import counted, listed, times

from . import display_filters
from .context import MANY_HOSTS, TRACEROUTE_PORTS, NetworkContext, PairRow
from .idle_timeouts_table import create_broken_paths

MANY_PORTS = 15
"""Failures on this many ports look like a scan."""
_REPEATED_FAILURES = 3
_TIMEOUT_S = 3
_JUST_CLOSED_S = 0.5
_PORT_CLOSED = "the port is closed"
_TLS_CONTROL_BYTES = 50
"""A TLS record up to this size is taken for an alert or an acknowledgement, rather than data."""

# `_FAILED_OPENS`, `_RESETS` and `_UNREACHABLE` each return one row per failure. `_select_failures` groups the rows.

# The TCP connections whose state is `$state`: 'refused' or 'unanswered'. Two kinds of unanswered one are left out:
# - one that ICMP answered, which is reported as unreachable;
# - a single SYN in the capture's last second, whose answer may have come after the capture ended.
_FAILED_OPENS = """
-- The TCP packets that were answered with "destination unreachable" (ICMP type 3, ICMPv6 type 1).
WITH unreachable AS (
    SELECT (quoted_src, quoted_src_port, quoted_dst) FROM packets
    WHERE quoted_transport = 'tcp' AND quoted_src_port NOT NULL AND icmp_type = if(transport = 'icmp', 3, 1)
)
SELECT state AS reason, client, server, server_port AS port, server_name, started AS time,
    if(state = 'refused', last_frame, first_frame) AS frame,
    -- Whether the same client connected to the same service afterwards.
    coalesce(started < max(started) FILTER (state IN ('open', 'closed', 'reset'))
        OVER (PARTITION BY client, server, server_port), false) AS succeeded_later
FROM connections
WHERE transport = 'tcp' AND NOT (state = 'unanswered' AND (client, client_port, server) IN (FROM unreachable))
-- In QUALIFY rather than WHERE, because `succeeded_later` must see the connections in other states too.
QUALIFY state = $state AND (state = 'refused' OR started < $ended - 1 OR client_packets > 1)
"""

# Some resets are only a quick way to close: one after a FIN, one on an idle connection, or one from a client that
# already has its answer. Those get no `reason`, and are dropped. So are the resets that another check explains.
_RESETS = f"""
-- The connections in which a RST came before any FIN.
WITH aborted AS (
    SELECT stream, min(frame) FILTER (tcp_flags & {RST} > 0) AS frame FROM packets
    WHERE transport = 'tcp' AND tcp_flags & {FIN | RST} > 0 GROUP BY ALL
    HAVING min(packets.frame) = min(packets.frame) FILTER (tcp_flags & {RST} > 0)
),
-- The first RST of each, with the details of its connection. A payload of up to `control_bytes` is no data.
resets AS (
    SELECT stream, frame, time, from_client, ttl, client, server, server_port, server_name, saw_syn,
        if(encrypted, {_TLS_CONTROL_BYTES}, 1) AS control_bytes
    FROM aborted JOIN (SELECT frame, time, from_client, ttl FROM packets) USING (frame)
    JOIN (FROM connections WHERE transport = 'tcp' AND state IN ('reset', 'closed')) USING (stream)
),
-- What each connection had carried before that RST.
before_reset AS (
    SELECT stream, arg_max(p.from_client, p.frame) FILTER (payload_bytes > control_bytes) AS client_sent_last,
        max(p.time) FILTER (payload_bytes > control_bytes) AS last_data_at,
        count(*) FILTER (payload_bytes > 0 AND NOT p.from_client) AS answers,
        mode(p.ttl) FILTER (p.from_client = r.from_client) AS usual_ttl
    FROM resets r JOIN (FROM packets WHERE transport = 'tcp') p USING (stream) WHERE p.frame < r.frame GROUP BY ALL
)
SELECT client, server, server_port AS port, server_name, frame, time,
    coalesce(abs(ttl - usual_ttl) > 1, false) AS has_odd_ttl,
    -- The client's reset counts only if it had waited long for a first answer.
    CASE WHEN from_client
            THEN if(client_sent_last AND answers = 0 AND time - last_data_at >= {_TIMEOUT_S}, 'gave_up', NULL)
        -- The server's reset is named by the last data before it: the client's, none at all, or its own, just sent.
        -- Without the SYN, there may have been data before the capture began.
        WHEN client_sent_last THEN 'after_request'
        WHEN last_data_at IS NULL THEN if(saw_syn, 'before_data', NULL)
        WHEN time - last_data_at < {_TIMEOUT_S} THEN 'during_response' END AS reason
FROM resets JOIN before_reset USING (stream) ANTI JOIN broken_paths USING (stream) WHERE reason NOT NULL
"""
_WHEN_THE_SERVER_RESET = {
    "after_request": "while a request awaited its answer",
    "before_data": "before any data",
    "during_response": "during or just after its answer",
}

# "Destination unreachable" (ICMP type 3, ICMPv6 type 1), except "fragmentation needed" (code 4): see the MTU check.
# The `quoted_` columns describe the packet that caused the error. Errors caused by a late DNS answer or by traceroute
# are routine, and are left out.
_UNREACHABLE = f"""
SELECT quoted_src AS client, quoted_dst AS server, quoted_dst_port AS port, NULL::VARCHAR AS server_name, frame, time,
    src AS reporter,
    -- The codes for "port unreachable", then those for "administratively prohibited", in ICMP and in ICMPv6.
    CASE WHEN icmp_code = if(transport = 'icmp', 3, 4) THEN '{_PORT_CLOSED}'
        WHEN list_contains(if(transport = 'icmp', [9, 10, 13], [1, 5, 6]), icmp_code) THEN 'a filter forbids it'
        ELSE 'there is no route to it' END AS reason
FROM packets icmp WHERE quoted_src NOT NULL AND if(transport = 'icmp', icmp_type = 3 AND icmp_code != 4, icmp_type = 1)
    AND quoted_src_port IS DISTINCT FROM 53 AND coalesce(quoted_dst_port, 0) NOT BETWEEN {TRACEROUTE_PORTS}
-- So is a single datagram for a port that had just sent its last one, as at the end of a transfer or a call.
QUALIFY NOT (reason = '{_PORT_CLOSED}'
    AND count(*) OVER (PARTITION BY quoted_src, quoted_dst, quoted_dst_port) = 1
    AND EXISTS (FROM packets sent WHERE sent.transport = 'udp' AND icmp.time - sent.time BETWEEN 0 AND {_JUST_CLOSED_S}
        AND (sent.src, sent.src_port, sent.dst) = (icmp.quoted_dst, icmp.quoted_dst_port, icmp.quoted_src)))
"""


@dataclass(frozen=True, kw_only=True)
class _Failures(PairRow):
    """A group of failures with the same reason. `client` or `server` is empty if the group has many of them."""

    reason: str
    count: int
    clients: int
    servers: int
    ports: list[int]
    port_count: int
    # Each of the three queries fills just one of the remaining fields.
    succeeded_later: bool = False
    has_odd_ttl: bool = False
    """The reset's TTL differs from that of its sender's other packets."""
    reporter: str = ""
    """The host that sent the ICMP message."""


def _select_failures(
    packets: NetworkContext, failures_sql: str, extra_column: str, **parameters: Any
) -> list[_Failures]:
    """Run `failures_sql` and group its rows by reason, client and server.

    A server that fails many clients forms one group, and so does a client that fails at many servers. `extra_column` is
    the column that only this query has; each group gets its most common value.
    """
    sql = f"""
    WITH failures AS ({failures_sql}), spread AS (
        SELECT *, count(DISTINCT client) OVER (PARTITION BY server, reason) > {MANY_HOSTS} AS many_clients,
            count(DISTINCT server) OVER (PARTITION BY client, reason) > {MANY_HOSTS} AS many_servers
        FROM failures
    )
    -- Blanking the end that has many hosts puts all of its failures in one group.
    SELECT reason, if(many_clients, '', coalesce(client, '')) AS client,
        if(many_servers AND NOT many_clients, '', coalesce(server, '')) AS server,
        count(DISTINCT spread.client) AS clients, count(DISTINCT spread.server) AS servers, count(*) AS count,
        count(DISTINCT port) AS port_count, lowest_distinct(port) AS ports, mode(server_name) AS server_name,
        mode({extra_column}) AS {extra_column}, earliest(frame) AS frames, min(time) AS time
    FROM spread GROUP BY 1, 2, 3 ORDER BY count DESC, time
    """
    return packets.select(_Failures, sql, **parameters)


@check(NETWORK_CHECKS, "unreachable", order=100, kinds=["unreachable"])
def unreachable_hosts(packets: NetworkContext) -> Iterator[Finding]:
    for row in _select_failures(packets, _UNREACHABLE, "reporter"):
        client, server = _describe_ends(packets, row)
        summary = (
            f"{client} could not reach {server}: {row.reporter} said {times(row.count)} by ICMP that {row.reason}."
        )
        is_stray_datagram = row.reason == _PORT_CLOSED and row.count < _REPEATED_FAILURES
        severity: Severity = "low" if is_stray_datagram else "medium"
        yield _failure_finding(packets, row, "unreachable", severity, summary, "(icmp.type == 3 || icmpv6.type == 1)")


@check(NETWORK_CHECKS, "connection_refused", order=110, kinds=["connection_refused"])
def refused_connections(packets: NetworkContext) -> Iterator[Finding]:
    outcome = "met a reset: nothing listens there, or a firewall rejects it"
    return _failed_opens(packets, "connection_refused", state="refused", outcome=outcome, condition="tcp")


@check(NETWORK_CHECKS, "connection_unanswered", order=120, kinds=["connection_unanswered"])
def unanswered_connections(packets: NetworkContext) -> Iterator[Finding]:
    outcome = "got no answer: the host is down, or a firewall drops the packets"
    condition = "tcp.flags.syn == 1"
    return _failed_opens(packets, "connection_unanswered", state="unanswered", outcome=outcome, condition=condition)


def _failed_opens(packets: NetworkContext, kind: str, state: str, outcome: str, condition: str) -> Iterator[Finding]:
    """Report the TCP connections whose handshake ended in this `state`.

    `outcome` describes that state for the summary, and `condition` is added to the finding's display filter.
    """
    for row in _select_failures(packets, _FAILED_OPENS, "succeeded_later", state=state, ended=packets.ended):
        client, server = _describe_ends(packets, row)
        summary = f"{counted(row.count, '[attempt|attempts]')} by {client} to connect to {server} {outcome}."
        severity: Severity = "medium"
        if row.succeeded_later:
            severity = "low"
            summary += " A later one succeeded."
        yield _failure_finding(packets, row, kind, severity, summary, condition)


@check(NETWORK_CHECKS, "connection_reset", order=130, kinds=["connection_reset"])
def reset_connections(packets: NetworkContext) -> Iterator[Finding]:
    create_broken_paths(packets)
    for row in _select_failures(packets, _RESETS, "has_odd_ttl"):
        client, server = _describe_ends(packets, row)
        connections = counted(row.count, "[connection|connections]")
        if row.reason == "gave_up":
            summary = f"{client} gave up and reset {connections} to {server}, which had not answered."
        else:
            summary = f"{server} reset {connections} of {client} {_WHEN_THE_SERVER_RESET[row.reason]}."
        if row.has_odd_ttl:
            summary += " The reset's TTL is not its sender's usual one, so a device in between may have sent it."
        may_be_normal_close = row.reason == "during_response" and not row.has_odd_ttl and row.count < _REPEATED_FAILURES
        severity: Severity = "low" if may_be_normal_close else "medium"
        yield _failure_finding(packets, row, "connection_reset", severity, summary, "tcp.flags.reset == 1")


def _describe_ends(packets: NetworkContext, row: _Failures) -> tuple[str, str]:
    """Return descriptions of the client and of the server with its ports, for use in a summary."""
    client, server = packets.describe_ends(row)
    if not row.client:
        client = f"{row.clients} clients"
    if not row.server:
        server = f"{row.servers} servers"
    if row.ports:
        noun = "port" if row.port_count == 1 else "ports"
        server += f" on {noun} {listed(row.ports, row.port_count)}"
    return client, server


def _failure_finding(
    packets: NetworkContext, row: _Failures, kind: str, severity: Severity, summary: str, condition: str
) -> Finding:
    """Return the finding for a group of failures. Its display filter is the two hosts and `condition`."""
    if row.port_count >= MANY_PORTS:
        severity = "low"
        summary += " So many ports suggest a scan; see detect_threats."
    hosts = packets.hosts(row) if row.server else distinct_texts([row.client])
    display_filter = display_filters.between(row.client, row.server, condition)
    evidence = frames_as_evidence(row.frames, display_filter, count=row.count, ports=row.ports or None)
    return Finding(kind, severity, "confirmed", summary, evidence, hosts=hosts, time=row.time)
