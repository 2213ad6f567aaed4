"""Connections that did not come about, or were cut."""

from collections.abc import Iterator

from capsift.checks.findings import Finding, Severity
from capsift.checks.registry import NETWORK_CHECKS, check
from capsift.wording import counted, listed, times

from . import filters
from .context import NetworkContext, Record, finding

MANY_HOSTS = 10
MANY_PORTS = 15
_GIVING_UP_S = 3

# By pair of hosts, but a server that fails many clients, or a client that fails everywhere, is one cause.
_GROUPED = f"""
WITH failures AS ({{failures}}), spread AS (
    SELECT *, count(DISTINCT client) OVER (PARTITION BY server, reason) > {MANY_HOSTS} AS many_clients,
        count(DISTINCT server) OVER (PARTITION BY client, reason) > {MANY_HOSTS} AS many_servers
    FROM failures
)
SELECT reason, if(many_clients, NULL, client) AS client, if(many_servers AND NOT many_clients, NULL, server) AS server,
    count(DISTINCT spread.client) AS clients, count(DISTINCT spread.server) AS servers, count(*) AS count,
    count(DISTINCT port) AS port_count, a_few(port) AS ports, mode(server_name) AS server_name, mode(detail) AS detail,
    earliest(frame) AS frames, min(time) AS time
FROM spread GROUP BY 1, 2, 3 ORDER BY count DESC, time
"""

# `detail` is whether the client got through to that port afterwards. The answer to a last SYN may just be too late.
_FAILED_OPENS = """
SELECT state AS reason, client, server, server_port AS port, server_name, started AS time,
    if(state = 'refused', last_frame, first_frame) AS frame,
    coalesce(started < max(started) FILTER (state IN ('open', 'closed', 'reset'))
        OVER (PARTITION BY client, server, server_port), false) AS detail
FROM connections WHERE transport = 'tcp'
QUALIFY state = $state AND (state = 'refused' OR started < $ended - 1 OR client_packets > 1)
"""

# A reset after a FIN, after idling or from a client that has its answer is only a quick way to close. `detail` is
# whether the reset's TTL differs from that of its sender's other packets.
_RESETS = f"""
WITH ended AS (
    SELECT stream, min(frame) FILTER (tcp_flags & 4 = 4) AS frame FROM packets
    WHERE transport = 'tcp' AND tcp_flags & 5 > 0 GROUP BY ALL
    HAVING min(packets.frame) = min(packets.frame) FILTER (tcp_flags & 4 = 4)
), resets AS (
    SELECT stream, frame, time, from_client, ttl, client, server, server_port, server_name, saw_syn, encrypted
    FROM ended JOIN (SELECT frame, time, from_client, ttl FROM packets) USING (frame)
    JOIN (FROM connections WHERE transport = 'tcp' AND state IN ('reset', 'closed')) USING (stream)
), before AS (
    SELECT stream, arg_max(p.from_client, p.frame) FILTER (payload_bytes > if(r.encrypted, 50, 1)) AS client_spoke,
        max(p.time) FILTER (payload_bytes > if(r.encrypted, 50, 1)) AS spoke_at,
        count(*) FILTER (payload_bytes > 0 AND NOT p.from_client) AS answers,
        mode(p.ttl) FILTER (p.from_client = r.from_client) AS usual_ttl
    FROM resets r JOIN (FROM packets WHERE transport = 'tcp') p USING (stream) WHERE p.frame < r.frame GROUP BY ALL
)
SELECT client, server, server_port AS port, server_name, frame, time,
    coalesce(abs(ttl - usual_ttl) > 1, false) AS detail,
    CASE WHEN from_client THEN if(client_spoke AND answers = 0 AND time - spoke_at >= {_GIVING_UP_S}, 'gave_up', NULL)
        WHEN client_spoke THEN 'asked' WHEN spoke_at IS NULL THEN if(saw_syn, 'opened', NULL)
        WHEN time - spoke_at < {_GIVING_UP_S} THEN 'answering' END AS reason
FROM resets JOIN before USING (stream) WHERE reason NOT NULL
"""
_RESET_WHEN = {
    "asked": "while a request awaited its answer",
    "opened": "before any data",
    "answering": "during or just after its answer",
}

# A late DNS answer finds its port closed, and traceroute asks for the message.
_UNREACHABLE = """
SELECT quoted_src AS client, quoted_dst AS server, quoted_dst_port AS port, NULL::VARCHAR AS server_name, frame, time,
    src AS detail,
    CASE WHEN icmp_code = if(transport = 'icmp', 3, 4) THEN 'the port is closed'
        WHEN list_contains(if(transport = 'icmp', [9, 10, 13], [1, 5, 6]), icmp_code) THEN 'a filter forbids it'
        ELSE 'there is no route to it' END AS reason
FROM packets WHERE quoted_src NOT NULL AND if(transport = 'icmp', icmp_type = 3 AND icmp_code != 4, icmp_type = 1)
    AND quoted_src_port IS DISTINCT FROM 53 AND coalesce(quoted_dst_port, 0) NOT BETWEEN 33434 AND 33534
"""


def _ends(packets: NetworkContext, row: Record) -> tuple[str, str]:
    client = packets.host(row.client) if row.client else f"{row.clients} clients"
    server = packets.host(row.server, row.server_name, row.client) if row.server else f"{row.servers} servers"
    if row.ports:
        server += f" on {'port' if row.port_count == 1 else 'ports'} {listed(row.ports, row.port_count)}"
    return client, server


def _finding(packets: NetworkContext, kind: str, severity: Severity, summary: str, row: Record, shown: str) -> Finding:
    if row.port_count >= MANY_PORTS:
        severity, summary = "low", f"{summary} So many ports suggest a scan; see detect_threats."
    hosts = packets.hosts(row) if row.server else [row.client]
    shown = filters.between(row.client, row.server, shown)
    return finding(kind, (severity, "confirmed"), summary, row, hosts, shown, count=row.count, ports=row.ports or None)


def _failed_opens(packets: NetworkContext, state: str, outcome: str, shown: str) -> Iterator[Finding]:
    for row in packets.query(_GROUPED.format(failures=_FAILED_OPENS), state=state, ended=packets.ended):
        client, server = _ends(packets, row)
        summary = f"{counted(row.count, '[attempt|attempts]')} by {client} to connect to {server} {outcome}."
        if row.detail:
            summary += " A later one succeeded."
        yield _finding(packets, f"connection_{state}", "low" if row.detail else "medium", summary, row, shown)


@check(NETWORK_CHECKS, "connection_refused", order=110, kinds=["connection_refused"])
def refused(packets: NetworkContext) -> Iterator[Finding]:
    return _failed_opens(packets, "refused", "met a reset: nothing listens there, or a firewall rejects it", "tcp")


@check(NETWORK_CHECKS, "connection_unanswered", order=120, kinds=["connection_unanswered"])
def unanswered(packets: NetworkContext) -> Iterator[Finding]:
    outcome = "got no answer: the host is down, or a firewall drops the packets"
    return _failed_opens(packets, "unanswered", outcome, "tcp.flags.syn == 1")


@check(NETWORK_CHECKS, "connection_reset", order=130, kinds=["connection_reset"])
def resets(packets: NetworkContext) -> Iterator[Finding]:
    for row in packets.query(_GROUPED.format(failures=_RESETS)):
        client, server = _ends(packets, row)
        count = counted(row.count, "[connection|connections]")
        if row.reason == "gave_up":
            summary = f"{client} gave up and reset {count} to {server}, which had not answered."
        else:
            summary = f"{server} reset {count} of {client} {_RESET_WHEN[row.reason]}."
        if row.detail:
            summary += " The reset's TTL is not its sender's usual one, so a device in between may have sent it."
        severity: Severity = "medium" if row.reason != "answering" or row.detail or row.count >= 3 else "low"
        yield _finding(packets, "connection_reset", severity, summary, row, "tcp.flags.reset == 1")


@check(NETWORK_CHECKS, "unreachable", order=100, kinds=["unreachable"])
def unreachable(packets: NetworkContext) -> Iterator[Finding]:
    for row in packets.query(_GROUPED.format(failures=_UNREACHABLE)):
        client, server = _ends(packets, row)
        summary = f"{client} could not reach {server}: {row.detail} said {times(row.count)} by ICMP that {row.reason}."
        shown = "(icmp.type == 3 || icmpv6.type == 1)"
        yield _finding(packets, "unreachable", "medium" if row.count >= 3 else "low", summary, row, shown)
