"""Creates the table `dns_misses`: the DNS look-ups that did not succeed, with what their client did next.

A client may recover from a miss in two ways:

    db.corp.example NXDOMAIN  ->  db.example NOERROR             it tries out its search domains
    resolver A is silent      ->  resolver B answers the same    it falls back on another resolver
"""

from capsift.packets.index.query_steps import with_tables

from .context import NetworkContext

AT_ONCE_S = 0.05
"""How far apart a client may send the queries with which it asks several resolvers at once."""
_SEARCH_DOMAINS_S = 2
"""How long a client may take to try a name under each of its search domains, apart from the round trips."""
_MAX_SEARCH_DOMAINS = 6
_FALLBACK_S = 20
"""How long a client may take to turn to another resolver."""

UNICAST_LOOKUPS = "FROM dns WHERE protocol = 'dns' AND NOT is_multicast_or_broadcast(server)"

_LOOKUPS = f"SELECT *, split_part(name, '.', 1) AS first_label {UNICAST_LOOKUPS}"
_MISSES = "FROM lookups WHERE rcode IS DISTINCT FROM 'NOERROR'"
_HITS = "FROM lookups WHERE rcode = 'NOERROR'"

# Each miss, with its client's next hit for a name with the same first label. An ASOF join takes only the nearest
# match: for a miss at 10 s and hits at 9, 11 and 15 s, the hit at 11 s.
_WITH_NEXT_HIT = """
SELECT misses.*,
    hits.name AS next_hit_name,
    hits.time AS found_at,
    hits.rtt AS found_rtt
FROM misses ASOF LEFT JOIN hits
    ON misses.client = hits.client AND misses.first_label = hits.first_label AND misses.time <= hits.time
"""

# Each miss, with the name under which its host was `found`, if that hit belongs to the same search.
_SEARCHED = f"""
SELECT *,
    found_at - time < {_SEARCH_DOMAINS_S} + coalesce(rtt, 0) * {_MAX_SEARCH_DOMAINS} AS hit_came_soon,
    -- Two names that share only "www" are unrelated.
    starts_with(name, next_hit_name || '.') OR first_label != 'www' AS hit_is_related,
    if(rcode = 'NXDOMAIN' AND hit_came_soon AND hit_is_related, next_hit_name, NULL) AS found
FROM with_next_hit
"""

# The look-ups with a definite answer. One that was sent just before a miss counts as following it, since a client may
# ask several resolvers at once.
_ANSWERED = f"""
SELECT *,
    time + {AT_ONCE_S} AS follows_misses_until
FROM lookups WHERE rcode IN ('NOERROR', 'NXDOMAIN')
"""

# Each miss, with the next definite answer to the same question, if that came from another resolver.
_WITH_FALLBACK = f"""
SELECT miss.*,
    retry.server != miss.server AND retry.time - miss.time < {_FALLBACK_S} AS fell_back,
    if(fell_back, retry.server, NULL) AS next_resolver,
    if(fell_back, greatest(retry.time - miss.time, 0), NULL) AS fallback_s
FROM searched miss ASOF LEFT JOIN answered retry
    ON miss.client = retry.client AND miss.name = retry.name AND miss.type = retry.type
        AND miss.time <= retry.follows_misses_until
"""

_DNS_MISSES = with_tables(
    lookups=_LOOKUPS,
    misses=_MISSES,
    hits=_HITS,
    with_next_hit=_WITH_NEXT_HIT,
    searched=_SEARCHED,
    answered=_ANSWERED,
    select=_WITH_FALLBACK,
)


def create_dns_misses(packets: NetworkContext) -> None:
    """Create the table `dns_misses`. Beside the columns of `dns`, it has these, which may be NULL:

    - `found`: the name under which the client then found the host. That look-up began at `found_at`, and took
      `found_rtt`.
    - `next_resolver`: another resolver that then answered the same question. The client asked it after `fallback_s`.
    """
    packets.create_table("dns_misses", _DNS_MISSES)
