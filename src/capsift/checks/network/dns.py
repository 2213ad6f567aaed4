"""DNS look-ups that failed or were slow."""

from collections.abc import Iterator

from capsift.checks.findings import Finding, Severity
from capsift.checks.registry import NETWORK_CHECKS, check
from capsift.wording import counted, listed, quoted

from . import filters
from .connectivity import MANY_HOSTS
from .context import NetworkContext, Record, finding

SLOW_S, VERY_SLOW_S = 0.5, 2

_GROUPED = f"""
WITH asked AS (FROM dns WHERE protocol = 'dns' AND NOT is_group(server)), chosen AS ({{chosen}}), spread AS (
    SELECT *, count(DISTINCT client) OVER (PARTITION BY server, outcome) > {MANY_HOSTS} AS many FROM chosen
), totals AS (
    SELECT server, count(*) AS total FROM asked GROUP BY ALL
)
SELECT outcome, if(many, NULL, client) AS client, server, total, count(DISTINCT spread.client) AS clients,
    count(*) AS count, a_few(name) AS names, count(DISTINCT name) AS name_count, max(rtt) AS longest,
    median(rtt) AS usual, count(*) FILTER (attempts > 1) AS repeated,
    earliest(coalesce(response_frame, query_frame)) AS frames, min(time) AS time
FROM spread JOIN totals USING (server) GROUP BY 1, 2, 3, 4 ORDER BY count DESC, time
"""

# Missing names are routine for reverse look-ups, for service discovery, and on the way through the search domains.
_FAILED = r"""
SELECT *, coalesce(rcode, 'unanswered') AS outcome FROM (
    SELECT *, split_part(name, '.', 1) AS label,
        first_value(if(rcode = 'NOERROR', time, NULL) IGNORE NULLS) OVER later AS found_at,
        first_value(if(rcode = 'NOERROR', name, NULL) IGNORE NULLS) OVER later AS found
    FROM asked WHERE client IN (SELECT client FROM asked WHERE rcode IS DISTINCT FROM 'NOERROR')
    WINDOW later AS (PARTITION BY client, label ORDER BY time ROWS BETWEEN 1 FOLLOWING AND UNBOUNDED FOLLOWING)
) WHERE CASE
    WHEN rcode IS NULL THEN attempts > 1 OR time < $ended - 2
    WHEN rcode = 'NXDOMAIN' THEN type IN ('A', 'AAAA', 'MX') AND contains(name, '.')
        AND NOT regexp_matches(name, '(?i)^(wpad|isatap)\.|\.local$')
        AND NOT coalesce(found_at - time < 2 AND (starts_with(name, found || '.') OR label != 'www'), false)
    ELSE rcode != 'NOERROR' END
"""
_SLOW = f"SELECT *, 'slow' AS outcome FROM asked WHERE rtt >= {SLOW_S}"


def _lookups(packets: NetworkContext, row: Record) -> str:
    client = packets.host(row.client) if row.client else f"{row.clients} clients"
    names = listed([quoted(name) for name in row.names], row.name_count)
    lookups = f"{counted(row.count, '[look-up|look-ups]')} by {client}"
    return f"{lookups} ({names})" if names else lookups


@check(NETWORK_CHECKS, "dns_failure", order=60, kinds=["dns_failure"])
def failures(packets: NetworkContext) -> Iterator[Finding]:
    for row in packets.query(_GROUPED.format(chosen=_FAILED), ended=packets.ended):
        did = "did not answer" if row.outcome == "unanswered" else f"answered {row.outcome} to"
        is_minor = row.outcome == "NXDOMAIN" or (row.outcome == "unanswered" and row.count < 3 and not row.repeated)
        severity: Severity = "high" if row.count >= max(5, row.total / 2) else "medium"
        yield finding(
            "dns_failure",
            ("low" if is_minor else severity, "confirmed"),
            f"The resolver {packets.host(row.server)} {did} {_lookups(packets, row)}, of {row.total} that it got.",
            row,
            [row.client, row.server, *row.names[:3]],
            filters.between(row.client, row.server, "dns" if row.outcome == "unanswered" else "dns.flags.rcode > 0"),
            outcome=row.outcome,
            count=row.count,
            lookups=row.total,
        )


@check(NETWORK_CHECKS, "slow_dns", order=70, kinds=["slow_dns"])
def slow(packets: NetworkContext) -> Iterator[Finding]:
    for row in packets.query(_GROUPED.format(chosen=_SLOW)):
        summary = (
            f"The resolver {packets.host(row.server)} took up to {row.longest:.1f} s over {_lookups(packets, row)}, "
            f"of {row.total} that it got."
        )
        if row.repeated:
            summary += f" {row.repeated} had to be asked again."
        is_serious = row.longest >= VERY_SLOW_S or row.count >= max(3, row.total / 10)
        yield finding(
            "slow_dns",
            ("medium" if is_serious else "low", "confirmed"),
            summary,
            row,
            [row.client, row.server, *row.names[:3]],
            filters.between(row.client, row.server, "dns"),
            count=row.count,
            median_s=row.usual,
            longest_s=row.longest,
        )
