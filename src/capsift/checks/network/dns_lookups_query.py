"""The queries for the DNS look-ups that failed or were slow, grouped by outcome, resolver and client."""

from capsift.packets.index.query_steps import with_tables

from .context import MANY_HOSTS
from .dns_misses_table import UNICAST_LOOKUPS

SLOW_LOOKUP_S = 0.5
_ANSWER_TIMEOUT_S = 2

# Each miss (a look-up that got an error or no answer), with the signs of whether it matters. `$ended` is when the
# capture ended. Beside the columns of `dns`, a miss has these, which are NULL unless its client recovered:
# - `found`: the name under which the client then found the host, such as db.example after db.corp.example.
# - `next_resolver`: another resolver that then answered the question. The client asked it after `fallback_s`.
_MISS_SIGNS = rf"""
SELECT *,
    coalesce(rcode, 'unanswered') AS outcome,
    time < $ended - {_ANSWER_TIMEOUT_S} AS answer_was_due,
    -- The client asked again, or turned to another resolver after a long wait.
    attempts > 1 OR fallback_s >= {SLOW_LOOKUP_S} AS client_gave_up,
    -- Other types are for reverse look-ups or service discovery.
    type IN ('A', 'AAAA', 'MX') AND contains(name, '.') AS is_for_qualified_host,
    found NOT NULL AS tried_search_domain,
    regexp_matches(name, '(?i)^(wpad|isatap)\.') AS probes_for_proxy_or_tunnel,
    lower(name) IN (SELECT lower(name) FROM dns WHERE protocol = 'mdns' AND name NOT NULL) AS is_sought_by_multicast
FROM dns_misses
"""

# The misses that are reported: all but the routine ones, and those whose answer may have come after the capture ended.
_REPORTED_MISSES = """
SELECT *,
    NOT is_for_qualified_host OR tried_search_domain OR probes_for_proxy_or_tunnel OR is_sought_by_multicast
        AS is_routine_nxdomain
FROM miss_signs
WHERE CASE outcome
    WHEN 'unanswered' THEN answer_was_due OR client_gave_up
    WHEN 'NXDOMAIN' THEN NOT is_routine_nxdomain
    ELSE true END
"""

# The slow look-ups, with the columns that a reported miss has too. `UNICAST_LOOKUPS` is `FROM dns WHERE ...`.
_SLOW = f"""
SELECT *,
    'slow' AS outcome,
    NULL::VARCHAR AS next_resolver,
    NULL::DOUBLE AS fallback_s
{UNICAST_LOOKUPS} AND rtt >= {SLOW_LOOKUP_S}
"""

# Each reported look-up, with the client under which it is grouped. If many clients had the same outcome at the same
# resolver, `group_client` is blank, so that their look-ups make one group.
_ASSIGNED = f"""
SELECT *,
    count(DISTINCT client) OVER (PARTITION BY server, outcome) > {MANY_HOSTS} AS has_many_clients,
    if(has_many_clients, '', coalesce(client, '')) AS group_client
FROM reported
"""

# How many look-ups each resolver got, reported or not.
_TOTALS = f"SELECT server, count(*) AS total {UNICAST_LOOKUPS} GROUP BY server"

# A row for each outcome, resolver and client. `lowest_distinct` and `earliest` each give a short list, as evidence.
_GROUPS = """
SELECT outcome, server, total,
    group_client AS client,
    count(*) AS count,
    count(DISTINCT assigned.client) AS clients,
    lowest_distinct(name) AS names,
    count(DISTINCT name) AS name_count,
    max(rtt) AS longest_s,
    median(rtt) AS median_s,
    count(*) FILTER (attempts > 1) AS repeated,
    mode(next_resolver) AS next_resolver,
    count(next_resolver) AS fallbacks,
    max(fallback_s) AS fallback_s,
    earliest(coalesce(response_frame, query_frame)) AS frames,
    min(time) AS time
FROM assigned JOIN totals USING (server) GROUP BY outcome, group_client, server, total ORDER BY count DESC, time
"""

FAILED_LOOKUPS = with_tables(
    miss_signs=_MISS_SIGNS, reported=_REPORTED_MISSES, assigned=_ASSIGNED, totals=_TOTALS, select=_GROUPS
)
"""This query needs the table `dns_misses`."""

SLOW_LOOKUPS = with_tables(reported=_SLOW, assigned=_ASSIGNED, totals=_TOTALS, select=_GROUPS)
