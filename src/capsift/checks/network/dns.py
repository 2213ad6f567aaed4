"""DNS look-ups that failed or were slow."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from capsift.checks.evidence import frames_as_evidence
from capsift.checks.findings import Finding, Severity
from capsift.checks.grouping import distinct_texts
from capsift.checks.registry import NETWORK_CHECKS, check
from capsift.wording import counted, listed, quoted

from . import filters
from .connectivity import MANY_HOSTS
from .context import NetworkContext, PairRow

SLOW_S = 0.5
VERY_SLOW_S = 2
_ANSWER_TIMEOUT_S = 2
_SEARCH_DOMAINS_S = 2
"""How long a client may take to try a name under each of its search domains."""
_FREQUENT_ONE_IN = 10
"""Slow look-ups count as frequent if at least one in this many is slow."""
_SEVERAL_LOOKUPS = 3
_MANY_FAILURES = 5
_MAX_NAMES_AS_HOSTS = 3

# `_FAILED` and `_SLOW` select from `unicast`, the look-ups sent to a resolver. `_select_lookups` defines that table.

# NXDOMAIN is routine, and not reported, for reverse look-ups, service discovery and trying out search domains.
_FAILED = rf"""
SELECT *, coalesce(rcode, 'unanswered') AS outcome FROM (
    -- Each look-up, with the client's next successful one of a name that has the same first label.
    SELECT *, split_part(name, '.', 1) AS label,
        first_value(if(rcode = 'NOERROR', time, NULL) IGNORE NULLS) OVER later AS found_at,
        first_value(if(rcode = 'NOERROR', name, NULL) IGNORE NULLS) OVER later AS found
    FROM unicast WHERE client IN (SELECT client FROM unicast WHERE rcode IS DISTINCT FROM 'NOERROR')
    WINDOW later AS (PARTITION BY client, label ORDER BY time ROWS BETWEEN 1 FOLLOWING AND UNBOUNDED FOLLOWING)
) WHERE CASE
    WHEN rcode IS NULL THEN attempts > 1 OR time < $ended - {_ANSWER_TIMEOUT_S}
    WHEN rcode = 'NXDOMAIN' THEN type IN ('A', 'AAAA', 'MX') AND contains(name, '.')
        AND NOT regexp_matches(name, '(?i)^(wpad|isatap)\.|\.local$')
        -- The name was found under another search domain. Two names that share only "www" are unrelated.
        AND NOT coalesce(
            found_at - time < {_SEARCH_DOMAINS_S} AND (starts_with(name, found || '.') OR label != 'www'), false)
    ELSE rcode != 'NOERROR' END
"""
_SLOW = f"SELECT *, 'slow' AS outcome FROM unicast WHERE rtt >= {SLOW_S}"


@dataclass(frozen=True, kw_only=True)
class _Lookups(PairRow):
    """A group of look-ups with the same outcome at one resolver. `client` is empty if the group has many clients."""

    outcome: str
    """A response code, `unanswered` or `slow`."""
    count: int
    total: int
    """How many look-ups the resolver got in all."""
    clients: int
    names: list[str]
    name_count: int
    longest_s: float
    median_s: float
    repeated: int
    """How many of the group's look-ups were sent more than once."""


def _select_lookups(packets: NetworkContext, lookups_sql: str, **parameters: Any) -> list[_Lookups]:
    """Run `lookups_sql` and group its rows by outcome, resolver and client, merging the clients if there are many."""
    sql = f"""
    WITH unicast AS (FROM dns WHERE protocol = 'dns' AND NOT is_multicast_or_broadcast(server)),
    chosen AS ({lookups_sql}), spread AS (
        SELECT *, count(DISTINCT client) OVER (PARTITION BY server, outcome) > {MANY_HOSTS} AS many_clients FROM chosen
    ), totals AS (
        SELECT server, count(*) AS total FROM unicast GROUP BY ALL
    )
    SELECT outcome, if(many_clients, '', coalesce(client, '')) AS client, server, total,
        count(DISTINCT spread.client) AS clients, count(*) AS count, lowest_distinct(name) AS names,
        count(DISTINCT name) AS name_count, max(rtt) AS longest_s, median(rtt) AS median_s,
        count(*) FILTER (attempts > 1) AS repeated,
        earliest(coalesce(response_frame, query_frame)) AS frames, min(time) AS time
    FROM spread JOIN totals USING (server) GROUP BY 1, 2, 3, 4 ORDER BY count DESC, time
    """
    return packets.select(_Lookups, sql, **parameters)


@check(NETWORK_CHECKS, "dns_failure", order=60, kinds=["dns_failure"])
def failed_lookups(packets: NetworkContext) -> Iterator[Finding]:
    for row in _select_lookups(packets, _FAILED, ended=packets.ended):
        if row.outcome == "unanswered":
            reaction = "did not answer"
            condition = "dns"
        else:
            reaction = f"answered {row.outcome} to"
            condition = "dns.flags.rcode > 0"
        summary = f"The resolver {packets.describe(row.server)} {reaction} {_describe_lookups(packets, row)}."
        display_filter = filters.between(row.client, row.server, condition)
        evidence = frames_as_evidence(
            row.frames, display_filter, outcome=row.outcome, count=row.count, lookups=row.total
        )
        severity = _failure_severity(row)
        yield Finding("dns_failure", severity, "confirmed", summary, evidence, hosts=_hosts(row), time=row.time)


def _failure_severity(row: _Lookups) -> Severity:
    if row.outcome == "NXDOMAIN":
        return "low"
    if row.outcome == "unanswered" and row.count < _SEVERAL_LOOKUPS and not row.repeated:
        return "low"
    if row.count >= _MANY_FAILURES and row.count >= row.total / 2:
        return "high"
    return "medium"


@check(NETWORK_CHECKS, "slow_dns", order=70, kinds=["slow_dns"])
def slow_lookups(packets: NetworkContext) -> Iterator[Finding]:
    for row in _select_lookups(packets, _SLOW):
        resolver = packets.describe(row.server)
        summary = f"The resolver {resolver} took up to {row.longest_s:.1f} s over {_describe_lookups(packets, row)}."
        if row.repeated:
            summary += f" {row.repeated} had to be asked again."
        is_frequent = row.count >= _SEVERAL_LOOKUPS and row.count >= row.total / _FREQUENT_ONE_IN
        severity: Severity = "medium" if is_frequent or row.longest_s >= VERY_SLOW_S else "low"
        display_filter = filters.between(row.client, row.server, "dns")
        evidence = frames_as_evidence(
            row.frames, display_filter, count=row.count, median_s=row.median_s, longest_s=row.longest_s
        )
        yield Finding("slow_dns", severity, "confirmed", summary, evidence, hosts=_hosts(row), time=row.time)


def _describe_lookups(packets: NetworkContext, row: _Lookups) -> str:
    client = packets.describe(row.client) if row.client else f"{row.clients} clients"
    text = f"{counted(row.count, '[look-up|look-ups]')} by {client}"
    if row.names:
        text += f" ({listed([quoted(name) for name in row.names], row.name_count)})"
    return f"{text}, of {row.total} that it got"


def _hosts(row: _Lookups) -> list[str]:
    return distinct_texts([row.client, row.server, *row.names[:_MAX_NAMES_AS_HOSTS]])
