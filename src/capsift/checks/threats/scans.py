"""Hosts that try many ports or many hosts, mostly in vain."""

from collections.abc import Iterator

from capsift.checks.findings import Confidence, Finding, Severity
from capsift.checks.grouping import grouped
from capsift.checks.kinds import Kind, Suspect, SuspectIn
from capsift.checks.network import filters
from capsift.checks.network.context import NetworkContext, Record, finding
from capsift.checks.registry import THREAT_CHECKS, check
from capsift.wording import listed

from .context import ThreatContext

LEAST_PORTS, LEAST_HOSTS, LEAST_ARP_TARGETS = 15, 20, 50
_SURE = 100

# A probe fails, or is dropped as soon as it succeeds. One without a SYN (FIN, NULL, Xmas, ACK) has no payload either.
# Traceroute's ports are left out, and so is UDP with a real load, which is a stream or a flood.
_PROBES = """
SELECT transport, stream, client, server, server_port AS port, first_frame, started, saw_syn,
    CASE WHEN transport = 'udp' THEN state = 'unanswered' AND client_packets BETWEEN 1 AND 4
            AND client_payload <= 200 * client_packets AND server_port NOT BETWEEN 33434 AND 33534
        WHEN saw_syn THEN state IN ('unanswered', 'refused', 'half_open')
        ELSE client_payload + server_payload = 0 AND client_packets BETWEEN 1 AND 3
            AND (server_packets = 0 OR state IN ('reset', 'closed')) AND server_packets <= client_packets END AS failed,
    state IN ('half_open', 'answered') OR (saw_syn AND NOT failed) AS answered
FROM connections WHERE NOT is_group(server)
"""

_TOTALS = """
    earliest(if(failed, first_frame, NULL)) AS frames, min(started) FILTER (failed) AS time,
    max(started) FILTER (failed) AS ended, avg(saw_syn::INTEGER) < 0.5 AND transport = 'tcp' AS without_syn
"""

_MANY_PORTS = f"""
SELECT client, server, transport, count(DISTINCT port) AS tried, count(DISTINCT port) FILTER (failed) AS in_vain,
    a_few(if(answered, port, NULL)) AS answering, count(DISTINCT port) FILTER (answered) AS answering_count, {_TOTALS}
FROM probes GROUP BY client, server, transport HAVING in_vain >= {LEAST_PORTS} AND in_vain >= tried / 2
"""

# A client whose network is down fails everywhere too, but at addresses that it has looked up. Without a SYN, a few
# stray packets to many servers are the ends of connections from before the capture, unless the servers are neighbours.
_MANY_HOSTS = rf"""
SELECT client, port, transport, count(DISTINCT server) AS tried, count(DISTINCT server) FILTER (failed) AS in_vain,
    a_few(if(answered, server, NULL)) AS answering, count(DISTINCT server) FILTER (answered) AS answering_count,
    min(server) AS example, {_TOTALS}
FROM probes ANTI JOIN scanned USING (client, server, transport)
ANTI JOIN (SELECT unnest(answers) AS server FROM dns) USING (server)
GROUP BY client, port, transport HAVING in_vain >= {LEAST_HOSTS} AND in_vain >= tried / 2
    AND NOT (without_syn AND count(DISTINCT regexp_replace(server, '[^.:]*$', '')) > tried / 10)
ORDER BY time
"""

_PINGED = f"""
WITH asked AS (
    SELECT src AS client, dst AS server, transport, min(frame) AS frame, min(time) AS time FROM packets
    WHERE is_echo(transport, icmp_type) AND NOT is_group(dst) GROUP BY ALL
    UNION ALL
    SELECT arp_sender, arp_target, 'arp', min(frame), min(time) FROM packets
    WHERE arp_opcode = 1 AND arp_sender NOT IN (arp_target, '0.0.0.0') GROUP BY ALL
), alive AS (
    SELECT DISTINCT coalesce(arp_sender, src) AS server, true AS is_alive FROM packets
    WHERE arp_opcode NOT NULL OR is_echo_reply(transport, icmp_type)
)
SELECT client, transport, count(*) AS tried, count(is_alive) AS answering, min(server) AS example,
    earliest(frame) AS frames, min(time) AS time, max(time) AS ended
FROM asked LEFT JOIN alive USING (server) GROUP BY ALL
HAVING tried >= if(transport = 'arp', {LEAST_ARP_TARGETS}, {LEAST_HOSTS}) AND answering <= 0.6 * tried
    -- A router asks for many neighbours in the course of a day.
    AND (transport != 'arp' OR quantile_cont(time, 0.75) - quantile_cont(time, 0.25) <= tried)
ORDER BY time
"""


@check(THREAT_CHECKS, "port_scan", order=60, kinds=[Kind("port_scan", Suspect("port scanner", SuspectIn.FIRST_HOST))])
def port_scans(context: ThreatContext) -> Iterator[Finding]:
    packets = context.packets
    packets.table("probes", _PROBES)
    packets.table("scanned", _MANY_PORTS)
    by_scanner = grouped(packets.query("FROM scanned ORDER BY in_vain DESC, time"), lambda r: (r.client, r.transport))
    for rows in by_scanner.values():
        yield _of_ports(packets, rows)
    for rows in grouped(packets.query(_MANY_HOSTS), lambda row: (row.client, row.transport)).values():
        yield _of_hosts(packets, rows)


def _manner(row: Record) -> str:
    return f" in {row.ended - row.time:.0f} s" + (", without a SYN" if row.without_syn else "")


def _grade(rows: list[Record]) -> tuple[Severity, Confidence]:
    return ("high", "confirmed") if sum(row.in_vain for row in rows) >= _SURE else ("medium", "likely")


def _of_ports(packets: NetworkContext, rows: list[Record]) -> Finding:
    row, targets = rows[0], [row.server for row in rows]
    scanner, target = packets.ends(row)
    summary = f"{scanner} tried {row.tried} {row.transport.upper()} ports of {target}{_manner(row)}"
    summary += f"; these answered: {listed(row.answering, row.answering_count, 10)}." if row.answering else ", in vain."
    if len(rows) > 1:
        summary += f" It did the same to {listed(targets[1:], most=5)}."
    return finding(
        "port_scan",
        _grade(rows),
        summary,
        row,
        [row.client, *targets[:10]],
        filters.between(row.client, row.server, row.transport),
        "T1046",
        ports=row.tried,
        targets=len(rows),
        transport=row.transport,
    )


def _of_hosts(packets: NetworkContext, rows: list[Record]) -> Finding:
    row, ports = rows[0], sorted(row.port for row in rows)
    summary = (
        f"{packets.host(row.client)} swept {row.tried} hosts, such as {row.example}, for {row.transport.upper()} port "
        f"{row.port}{_manner(row)}"
    )
    summary += f"; these answered: {listed(row.answering, row.answering_count, 5)}." if row.answering else ", in vain."
    if len(rows) > 1:
        summary += f" In all it swept ports {listed(ports, most=10)}."
    return finding(
        "port_scan",
        _grade(rows),
        summary,
        row,
        [row.client, *row.answering],
        filters.all_of(filters.host(row.client), filters.among(f"{row.transport}.port", [row.port, *ports[:20]])),
        "T1046",
        targets=row.tried,
        port=row.port,
        transport=row.transport,
    )


@check(
    THREAT_CHECKS, "host_sweep", order=70, kinds=[Kind("host_sweep", Suspect("sweeping host", SuspectIn.FIRST_HOST))]
)
def host_sweeps(context: ThreatContext) -> Iterator[Finding]:
    packets = context.packets
    for row in packets.query(_PINGED):
        by_arp = row.transport == "arp"
        echo = "icmp.type == 8" if row.transport == "icmp" else "icmpv6.type == 128"
        yield finding(
            "host_sweep",
            ("medium", "possible" if by_arp else "likely"),
            f"{packets.host(row.client)} {'asked by ARP for' if by_arp else 'pinged'} {row.tried} addresses, such as "
            f"{row.example}, in {row.ended - row.time:.0f} s; {row.answering} were seen to be in use.",
            row,
            [row.client],
            f"arp.src.proto_ipv4 == {row.client}" if by_arp else filters.all_of(filters.host(row.client, "src"), echo),
            "T1018",
            targets=row.tried,
            answering=row.answering,
        )
