"""Hosts and ports that an ICMP message declared unreachable."""

from collections.abc import Iterator
from dataclasses import dataclass

from capsift.checks.findings import Finding, Severity
from capsift.checks.registry import NETWORK_CHECKS, check
from capsift.packets.index.query_steps import with_tables
from capsift.wording import times

from .context import TRACEROUTE_PORTS, NetworkContext
from .failure_groups import FailureGroup, describe_group_ends, group_finding, select_failure_groups
from .icmp_errors import IS_DESTINATION_UNREACHABLE, IS_PORT_UNREACHABLE, IS_PROHIBITED, IS_TOO_BIG

_DNS_PORT = 53
_JUST_CLOSED_S = 0.5
_PORT_CLOSED = "the port is closed"
_IS_PROTOCOL_UNREACHABLE = "transport = 'icmp' AND icmp_code = 2"  # ICMPv6 has no such code
_UNREACHABLE_FILTER = "(icmp.type == 3 || icmpv6.type == 1)"

# Each "destination unreachable", except those that the MTU check reports. An ICMP error quotes the headers of the
# packet that could not be delivered, and the `quoted_` columns come from those headers.
_ERRORS = f"""
SELECT frame, time,
    src AS reporter,
    quoted_src AS client,
    quoted_dst AS server,
    quoted_dst_port AS port,
    NULL::VARCHAR AS server_name,
    CASE WHEN {IS_PORT_UNREACHABLE} THEN '{_PORT_CLOSED}'
        WHEN {IS_PROHIBITED} THEN 'a filter forbids it'
        WHEN {_IS_PROTOCOL_UNREACHABLE} THEN 'the protocol is not supported'
        ELSE 'there is no route to it' END AS reason
FROM packets
WHERE quoted_src NOT NULL AND {IS_DESTINATION_UNREACHABLE} AND NOT {IS_TOO_BIG}
    -- Errors caused by a late DNS answer or by traceroute are routine.
    AND quoted_src_port IS DISTINCT FROM {_DNS_PORT} AND coalesce(quoted_dst_port, 0) NOT BETWEEN {TRACEROUTE_PORTS}
"""

# Each error, with whether it is the only one for its port, and whether that port had just sent a datagram itself.
_SIGNS = f"""
SELECT *,
    count(*) OVER (PARTITION BY client, server, port) = 1 AS is_single,
    EXISTS (
        FROM packets sent
        WHERE sent.transport = 'udp' AND (sent.src, sent.src_port, sent.dst) = (server, port, client)
            AND errors.time - sent.time BETWEEN 0 AND {_JUST_CLOSED_S}
    ) AS port_had_just_sent
FROM errors
"""

# A single datagram that comes just too late for its port is routine too, as at the end of a transfer or a call.
_REPORTED = f"FROM signs WHERE NOT (reason = '{_PORT_CLOSED}' AND is_single AND port_had_just_sent)"

_FAILURES = with_tables(errors=_ERRORS, signs=_SIGNS, select=_REPORTED)


@dataclass(frozen=True, kw_only=True)
class _Unreachable(FailureGroup):
    reporter: str
    """The host that sent the ICMP message."""


@check(NETWORK_CHECKS, "unreachable", order=100, kinds=["unreachable"])
def unreachable_hosts(packets: NetworkContext) -> Iterator[Finding]:
    for row in select_failure_groups(packets, _Unreachable, _FAILURES, extra_column="reporter"):
        client, server = describe_group_ends(packets, row)
        summary = (
            f"{client} could not reach {server}: {row.reporter} said {times(row.count)} by ICMP that {row.reason}."
        )
        is_stray_datagram = row.reason == _PORT_CLOSED and not row.is_repeated
        severity: Severity = "low" if is_stray_datagram else "medium"
        yield group_finding(packets, row, "unreachable", severity, summary, _UNREACHABLE_FILTER)
