"""DNS look-ups that failed or were slow."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from capsift.checks.evidence import frames_as_evidence
from capsift.checks.findings import Finding, Severity
from capsift.checks.grouping import distinct_texts
from capsift.checks.registry import NETWORK_CHECKS, check
from capsift.wording import counted, listed, quoted

from . import display_filters
from .context import MANY_HOSTS, NetworkContext, PairRow

_SLOW_LOOKUP_S = 0.5
_VERY_SLOW_LOOKUP_S = 2
_ANSWER_TIMEOUT_S = 2
_SEARCH_DOMAINS_S = 2
"""How long a client may take to try a name under each of its search domains, apart from the round trips."""
_MAX_SEARCH_DOMAINS = 6
_AT_ONCE_S = 0.05
"""How far apart a client may send the queries with which it asks several resolvers at once."""
_FALLBACK_S = 20
"""How long a client may take to turn to another resolver."""
_RETRIES_PER_NAME = 4
"""A client that asks this often for each missing name needs it, and is not just probing."""
_FREQUENT_ONE_IN = 10
"""Slow look-ups count as frequent if at least one in this many is slow."""
_SEVERAL_LOOKUPS = 3
_MANY_FAILURES = 5
_MAX_NAMES_AS_HOSTS = 3

_UNICAST = "FROM dns WHERE protocol = 'dns' AND NOT is_multicast_or_broadcast(server)"

# Each look-up that did not succeed, with what its client did next:
# - `found`: the name under which it then found the host, by trying out its search domains;
# - `next_resolver`: another resolver that then answered the same question, after `fallback_s`.
_MISSES = f"""
WITH unicast AS (
    SELECT *, split_part(name, '.', 1) AS label {_UNICAST}
),
-- Each failed look-up, with its client's next successful one for a name with the same first label, such as `db` in
-- `db.corp.example` and then `db.example`.
misses AS (
    SELECT miss.*, hit.time AS found_at, hit.rtt AS found_rtt,
        if(miss.rcode = 'NXDOMAIN'
            AND hit.time - miss.time < {_SEARCH_DOMAINS_S} + coalesce(miss.rtt, 0) * {_MAX_SEARCH_DOMAINS}
            -- Two names that share only "www" are unrelated.
            AND (starts_with(miss.name, hit.name || '.') OR miss.label != 'www'), hit.name, NULL) AS found
    FROM (FROM unicast WHERE rcode IS DISTINCT FROM 'NOERROR') miss
    ASOF LEFT JOIN (FROM unicast WHERE rcode = 'NOERROR') hit
        ON miss.client = hit.client AND miss.label = hit.label AND miss.time <= hit.time
),
-- The look-ups with a definite answer. One that was sent just before a miss counts as following it, since a client
-- may ask several resolvers at once.
answered AS (
    SELECT *, time + {_AT_ONCE_S} AS follows_misses_until FROM unicast WHERE rcode IN ('NOERROR', 'NXDOMAIN')
)
SELECT miss.*,
    if(retry.server != miss.server AND retry.time - miss.time < {_FALLBACK_S}, retry.server, NULL) AS next_resolver,
    if(next_resolver NOT NULL, greatest(retry.time - miss.time, 0), NULL) AS fallback_s
FROM misses miss ASOF LEFT JOIN answered retry
    ON miss.client = retry.client AND miss.name = retry.name AND miss.type = retry.type
        AND miss.time <= retry.follows_misses_until
"""

# The misses that are reported: all but the routine ones, and those whose answer the capture may have missed.
_FAILED = rf"""
SELECT *, coalesce(rcode, 'unanswered') AS outcome FROM dns_misses WHERE CASE
    -- The answer to a query near the end of the capture may have come afterwards. So such a query counts only if its
    -- client gave up on it: by asking again, or by turning to another resolver after a long wait.
    WHEN rcode IS NULL THEN attempts > 1 OR time < $ended - {_ANSWER_TIMEOUT_S} OR fallback_s >= {_SLOW_LOOKUP_S}
    -- NXDOMAIN is routine for other types (reverse look-ups, service discovery), a name of one label, trying out search
    -- domains, the probes for a proxy or a tunnel (wpad, isatap), and a name that is also sought by multicast DNS.
    WHEN rcode = 'NXDOMAIN' THEN type IN ('A', 'AAAA', 'MX') AND contains(name, '.') AND found IS NULL
        AND NOT regexp_matches(name, '(?i)^(wpad|isatap)\.')
        AND lower(name) NOT IN (SELECT lower(name) FROM dns WHERE protocol = 'mdns' AND name NOT NULL)
    ELSE true END
"""
_SLOW = f"""
SELECT *, 'slow' AS outcome, NULL::VARCHAR AS next_resolver, NULL::DOUBLE AS fallback_s
{_UNICAST} AND rtt >= {_SLOW_LOOKUP_S}
"""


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
    next_resolver: str | None
    """Another resolver, which answered the same questions."""
    fallbacks: int
    """How many of the group's look-ups another resolver answered."""
    fallback_s: float | None
    """The longest time until the client asked the other resolver."""


def create_dns_misses(packets: NetworkContext) -> None:
    """Create the table `dns_misses`: the rows of `dns` that did not succeed, with what the client did next."""
    packets.create_table("dns_misses", _MISSES)


def _select_lookups(packets: NetworkContext, lookups_sql: str, **parameters: Any) -> list[_Lookups]:
    """Run `lookups_sql` and group its rows by outcome, resolver and client, merging the clients if there are many."""
    sql = f"""
    WITH unicast AS ({_UNICAST}),
    chosen AS ({lookups_sql}),
    -- Each chosen look-up, with whether many clients had its outcome at its resolver.
    lookups AS (
        SELECT *, count(DISTINCT client) OVER (PARTITION BY server, outcome) > {MANY_HOSTS} AS many_clients FROM chosen
    ),
    -- How many look-ups each resolver got, chosen or not.
    totals AS (
        SELECT server, count(*) AS total FROM unicast GROUP BY ALL
    )
    SELECT outcome, if(many_clients, '', coalesce(client, '')) AS client, server, total,
        count(DISTINCT lookups.client) AS clients, count(*) AS count, lowest_distinct(name) AS names,
        count(DISTINCT name) AS name_count, max(rtt) AS longest_s, median(rtt) AS median_s,
        count(*) FILTER (attempts > 1) AS repeated, mode(next_resolver) AS next_resolver,
        count(next_resolver) AS fallbacks, max(fallback_s) AS fallback_s,
        earliest(coalesce(response_frame, query_frame)) AS frames, min(time) AS time
    FROM lookups JOIN totals USING (server) GROUP BY 1, 2, 3, 4 ORDER BY count DESC, time
    """
    return packets.select(_Lookups, sql, **parameters)


@check(NETWORK_CHECKS, "dns_failure", order=60, kinds=["dns_failure"])
def failed_lookups(packets: NetworkContext) -> Iterator[Finding]:
    create_dns_misses(packets)
    for row in _select_lookups(packets, _FAILED, ended=packets.ended):
        if row.outcome == "unanswered":
            reaction = "did not answer"
            condition = "dns"
        else:
            reaction = f"answered {row.outcome} to"
            condition = "dns.flags.rcode > 0"
        summary = f"The resolver {packets.describe(row.server)} {reaction} {_describe_lookups(packets, row)}."
        if row.next_resolver and row.outcome != "NXDOMAIN":
            when = f"after a wait of up to {row.fallback_s:.1f} s" if _waited_before_fallback(row) else "at once"
            summary += f" {packets.describe(row.next_resolver)} answered {row.fallbacks} of them instead, {when}."
        display_filter = display_filters.between(row.client, row.server, condition)
        evidence = frames_as_evidence(
            row.frames, display_filter, outcome=row.outcome, count=row.count, lookups=row.total, cost_s=row.fallback_s
        )
        severity = _failure_severity(row)
        yield Finding("dns_failure", severity, "confirmed", summary, evidence, hosts=_hosts(row), time=row.time)


def _waited_before_fallback(row: _Lookups) -> bool:
    """Return whether the client waited before it asked the next resolver, rather than asking both at once."""
    return (row.fallback_s or 0) >= 2 * _AT_ONCE_S


def _failure_severity(row: _Lookups) -> Severity:
    """Grade failures by their cost: low if the client hardly noticed, high if the resolver fails most of its work."""
    is_most_of_resolvers_work = row.count >= row.total / 2
    if row.outcome == "NXDOMAIN":
        is_insistent = row.count >= _RETRIES_PER_NAME * row.name_count
        return "medium" if is_insistent and is_most_of_resolvers_work else "low"
    if _was_hardly_noticed(row):
        return "low"
    if row.count >= _MANY_FAILURES and is_most_of_resolvers_work:
        return "high"
    return "medium"


def _was_hardly_noticed(row: _Lookups) -> bool:
    """Return whether another resolver answered each look-up at once, or only a stray query was lost."""
    if row.fallbacks == row.count and not _waited_before_fallback(row):
        return True
    is_stray_loss = row.outcome == "unanswered" and row.count < _SEVERAL_LOOKUPS and not row.repeated
    was_fallback_slow = (row.fallback_s or 0) >= _SLOW_LOOKUP_S
    return is_stray_loss and not was_fallback_slow


@check(NETWORK_CHECKS, "slow_dns", order=70, kinds=["slow_dns"])
def slow_lookups(packets: NetworkContext) -> Iterator[Finding]:
    for row in _select_lookups(packets, _SLOW):
        resolver = packets.describe(row.server)
        summary = f"The resolver {resolver} took up to {row.longest_s:.1f} s over {_describe_lookups(packets, row)}."
        if row.repeated:
            summary += f" {row.repeated} had to be asked again."
        is_frequent = row.count >= _SEVERAL_LOOKUPS and row.count >= row.total / _FREQUENT_ONE_IN
        severity: Severity = "medium" if is_frequent or row.longest_s >= _VERY_SLOW_LOOKUP_S else "low"
        display_filter = display_filters.between(row.client, row.server, "dns")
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
