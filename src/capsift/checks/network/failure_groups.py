"""Groups failed connections by reason and hosts, and makes a finding of each group.

The checks on failed handshakes, resets and unreachable hosts share this.
"""

from dataclasses import dataclass
from typing import Any, TypeVar

from capsift.checks.evidence import frames_as_evidence
from capsift.checks.findings import Finding, Severity
from capsift.checks.grouping import distinct_texts
from capsift.packets.index.query_steps import with_tables
from capsift.wording import listed

from . import display_filters
from .context import MANY_HOSTS, NetworkContext, PairRow

_MANY_PORTS = 15
"""Failures on this many ports look like a scan."""
_REPEATED_FAILURES = 3

# Each failure, with whether its server failed many clients for that reason, or its client failed at many servers.
_SPREAD = f"""
SELECT *,
    count(DISTINCT client) OVER (PARTITION BY server, reason) > {MANY_HOSTS} AS has_many_clients,
    count(DISTINCT server) OVER (PARTITION BY client, reason) > {MANY_HOSTS} AS has_many_servers
FROM failures
"""

# Each failure, with the hosts of its group. Blanking the end that has many hosts puts all of them in one group.
_ASSIGNED = """
SELECT *,
    if(has_many_clients, '', coalesce(client, '')) AS group_client,
    if(has_many_servers AND NOT has_many_clients, '', coalesce(server, '')) AS group_server
FROM spread
"""

_GROUPS = """
SELECT reason,
    group_client AS client,
    group_server AS server,
    count(*) AS count,
    count(DISTINCT assigned.client) AS clients,
    count(DISTINCT assigned.server) AS servers,
    count(DISTINCT port) AS port_count,
    lowest_distinct(port) AS ports,
    mode(server_name) AS server_name,
    mode({extra_column}) AS {extra_column},
    earliest(frame) AS frames,
    min(time) AS time
FROM assigned GROUP BY reason, group_client, group_server ORDER BY count DESC, time
"""


@dataclass(frozen=True, kw_only=True)
class FailureGroup(PairRow):
    """Failures with the same reason. `client` or `server` is empty if the group has many of them."""

    reason: str
    count: int
    clients: int
    servers: int
    ports: list[int]
    port_count: int

    @property
    def is_repeated(self) -> bool:
        return self.count >= _REPEATED_FAILURES


Group = TypeVar("Group", bound=FailureGroup)


def select_failure_groups(
    packets: NetworkContext, row_type: type[Group], failures_sql: str, *, extra_column: str, **parameters: Any
) -> list[Group]:
    """Group the rows of `failures_sql` by reason, client and server.

    Each row is one failure, with its `reason`, `client`, `server`, `port`, `server_name`, `frame` and `time`.
    `extra_column` is one more column, which `row_type` has too. A group gets its most common value.
    """
    groups = _GROUPS.format(extra_column=extra_column)
    sql = with_tables(failures=failures_sql, spread=_SPREAD, assigned=_ASSIGNED, select=groups)
    return packets.select(row_type, sql, **parameters)


def describe_group_ends(packets: NetworkContext, row: FailureGroup) -> tuple[str, str]:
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


def group_finding(
    packets: NetworkContext, row: FailureGroup, kind: str, severity: Severity, summary: str, condition: str
) -> Finding:
    """Return the finding for a group of failures. Its display filter is the two hosts and `condition`."""
    if row.port_count >= _MANY_PORTS:
        severity = "low"
        summary += " So many ports suggest a scan; see detect_threats."
    hosts = packets.hosts(row) if row.server else distinct_texts([row.client])
    display_filter = display_filters.between(row.client, row.server, condition)
    evidence = frames_as_evidence(row.frames, display_filter, count=row.count, ports=row.ports or None)
    return Finding(kind, severity, "confirmed", summary, evidence, hosts=hosts, time=row.time)
