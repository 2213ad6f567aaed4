"""DNS, mDNS and LLMNR: the names that were looked up, the failures, and how the servers did."""

from .framework.protocol import PROTOCOLS, Protocol

# In mDNS and LLMNR, it is normal for a query to be repeated or to go unanswered.
_TOTALS = """
SELECT count(*) AS lookups,
    count(DISTINCT lower(name)) AS distinct_names,
    count(*) FILTER (rcode != 'NOERROR') AS failed,
    count(*) FILTER (rcode IS NULL AND protocol = 'dns') AS unanswered,
    count(*) FILTER (attempts > 1 AND protocol = 'dns') AS repeated,
    p50(rtt) AS p50_ms,
    p95(rtt) AS p95_ms
FROM dns
"""

# Each name and type of record that was looked up.
_NAMES = """
SELECT lower(name) AS name,
    type,
    count(*) AS lookups,
    count(DISTINCT client) AS clients,
    each(rcode) AS rcodes,
    each_of(answers) AS answers,
    min(coalesce(query_frame, response_frame)) AS frame
FROM dns GROUP BY lower(name), type ORDER BY lookups DESC, frame
"""

# Each way in which a look-up failed at a server.
_FAILURES = """
SELECT lower(name) AS name,
    type,
    coalesce(rcode, 'no response') AS outcome,
    server,
    count(*) AS lookups,
    min(coalesce(query_frame, response_frame)) AS frame
FROM dns WHERE rcode IS DISTINCT FROM 'NOERROR' AND protocol = 'dns'
GROUP BY lower(name), type, outcome, server ORDER BY lookups DESC, frame
"""

_SERVERS = """
SELECT server,
    count(*) AS lookups,
    count(*) FILTER (rcode != 'NOERROR') AS failed,
    count(*) FILTER (rcode IS NULL) AS unanswered,
    p50(rtt) AS p50_ms,
    ms(max(rtt)) AS max_ms
FROM dns WHERE protocol = 'dns'
GROUP BY server ORDER BY lookups DESC, server
"""

_TYPES = "SELECT type, count(*) AS lookups FROM dns GROUP BY type ORDER BY lookups DESC, type"

SUMMARY = Protocol(
    layers=("dns", "mdns", "llmnr"),
    own_columns={"type", "rcodes", "outcome"},
    facts=_TOTALS,
    views={"names": _NAMES, "failures": _FAILURES, "servers": _SERVERS, "types": _TYPES},
)
PROTOCOLS.add("dns", SUMMARY, order=10)
