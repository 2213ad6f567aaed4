"""TCP connections that could not be established, since the SYN met a reset or got no answer."""

from collections.abc import Iterator
from dataclasses import dataclass

from capsift.checks.findings import Finding, Severity
from capsift.checks.registry import NETWORK_CHECKS, check
from capsift.packets.index.query_steps import with_tables
from capsift.wording import counted

from .context import NetworkContext
from .failure_groups import FailureGroup, describe_group_ends, group_finding, select_failure_groups
from .icmp_errors import IS_DESTINATION_UNREACHABLE

_ANSWER_TIMEOUT_S = 1

# The sender, its port and the destination of each TCP packet that ICMP answered with "destination unreachable".
_ANSWERED_BY_ICMP = f"""
SELECT (quoted_src, quoted_src_port, quoted_dst) FROM packets
WHERE quoted_transport = 'tcp' AND quoted_src_port NOT NULL AND {IS_DESTINATION_UNREACHABLE}
"""

# Each TCP connection, with the start of its client's last successful connection to the same server and port, earlier
# or later. An attempt that only ICMP answered is left out, since another check reports it as unreachable.
_ATTEMPTS = """
SELECT *,
    max(started) FILTER (state IN ('open', 'closed', 'reset')) OVER same_service AS last_success_at
FROM connections
WHERE transport = 'tcp' AND NOT (state = 'unanswered' AND (client, client_port, server) IN (FROM answered_by_icmp))
WINDOW same_service AS (PARTITION BY client, server, server_port)
"""

# The attempts whose state is `$state`: 'refused' or 'unanswered'. `$ended` is the time at which the capture ends.
_FAILED_ATTEMPTS = f"""
SELECT client, server, server_name,
    server_port AS port,
    state AS reason,
    started AS time,
    if(state = 'refused', last_frame, first_frame) AS frame,
    coalesce(started < last_success_at, false) AS succeeded_later
FROM attempts
WHERE state = $state
    -- The answer to a single SYN near the end of the capture may have come afterwards.
    AND (state = 'refused' OR client_packets > 1 OR started < $ended - {_ANSWER_TIMEOUT_S})
"""

_FAILURES = with_tables(answered_by_icmp=_ANSWERED_BY_ICMP, attempts=_ATTEMPTS, select=_FAILED_ATTEMPTS)


@dataclass(frozen=True, kw_only=True)
class _FailedAttempts(FailureGroup):
    succeeded_later: bool
    """The same client connected to the same service afterwards."""


@check(NETWORK_CHECKS, "connection_refused", order=110, kinds=["connection_refused"])
def refused_connections(packets: NetworkContext) -> Iterator[Finding]:
    outcome = "met a reset: nothing listens there, or a firewall rejects it"
    for row in _attempts_in_state(packets, "refused"):
        yield _finding(packets, row, "connection_refused", outcome, condition="tcp")


@check(NETWORK_CHECKS, "connection_unanswered", order=120, kinds=["connection_unanswered"])
def unanswered_connections(packets: NetworkContext) -> Iterator[Finding]:
    outcome = "got no answer: the host is down, or a firewall drops the packets"
    for row in _attempts_in_state(packets, "unanswered"):
        yield _finding(packets, row, "connection_unanswered", outcome, condition="tcp.flags.syn == 1")


def _attempts_in_state(packets: NetworkContext, state: str) -> list[_FailedAttempts]:
    return select_failure_groups(
        packets, _FailedAttempts, _FAILURES, extra_column="succeeded_later", state=state, ended=packets.ended
    )


def _finding(packets: NetworkContext, row: _FailedAttempts, kind: str, outcome: str, condition: str) -> Finding:
    """Return a finding whose summary ends with `outcome`, and whose display filter includes `condition`."""
    client, server = describe_group_ends(packets, row)
    summary = f"{counted(row.count, '[attempt|attempts]')} by {client} to connect to {server} {outcome}."
    if row.succeeded_later:
        summary += " A later one succeeded."
    severity: Severity = "low" if row.succeeded_later else "medium"
    return group_finding(packets, row, kind, severity, summary, condition)
