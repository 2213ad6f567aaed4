"""Encrypted DNS: the connections that carry it, and the look-ups in it that could be read."""

from capsift.packets.index.query_steps import with_tables

from .framework.protocol import PROTOCOLS, Protocol

# The names of well-known public resolvers, and their subdomains.
_DOH_HOSTS = (
    r"(.*\.)?(dns\.google|cloudflare-dns\.com|one\.one\.one\.one|dns\d*\.quad9\.net|doh\.opendns\.com|dns\.nextdns\.io"
    r"|adguard-dns\.com|doh\.cleanbrowsing\.org|dns\.mullvad\.net|dns\.alidns\.com|doh\.pub|doh\.dns\.apple\.com)"
)
_ENCRYPTED_DNS_PORT = 853

# The look-ups whose protocol stack has DNS above HTTP.
_LOOKUPS_IN_HTTP = """
SELECT dns.* FROM dns JOIN packets ON packets.frame = coalesce(dns.response_frame, dns.query_frame)
WHERE packets.protocols SIMILAR TO '.*:http[23]?:(.*:)?dns(:.*)?'
"""

# Each connection on which the client sent data, with the signs that it carries encrypted DNS.
_WITH_SIGNS = f"""
SELECT *,
    (transport, stream) IN (SELECT (transport, stream) FROM lookups_in_http) AS has_lookups,
    encrypted AND lower(server_name) SIMILAR TO '{_DOH_HOSTS}' AS has_resolver_name
FROM connections WHERE client_payload > 0
"""

# Those connections, each with the best of its signs in words. `evidence` is NULL if it has none.
_WITH_EVIDENCE = f"""
SELECT *,
    CASE WHEN has_lookups THEN 'DNS messages in HTTP'
        WHEN server_port = {_ENCRYPTED_DNS_PORT} THEN 'port {_ENCRYPTED_DNS_PORT}: DNS over TLS or QUIC'
        WHEN has_resolver_name THEN 'a public resolver''s name' END AS evidence
FROM with_signs
"""

# Each resolver that a client used.
_RESOLVER_TOTALS = """
SELECT client, server, server_name, evidence,
    count(*) AS connections,
    sum(bytes) AS bytes,
    min(first_frame) AS frame
FROM with_evidence WHERE evidence NOT NULL
GROUP BY ALL ORDER BY frame
"""

_RESOLVERS = with_tables(with_signs=_WITH_SIGNS, with_evidence=_WITH_EVIDENCE, select=_RESOLVER_TOTALS)

# Each name and type of record that was looked up.
_NAMES = """
SELECT lower(name) AS name,
    type,
    count(*) AS lookups,
    each_of(answers) AS answers,
    min(coalesce(query_frame, response_frame)) AS frame
FROM lookups_in_http GROUP BY lower(name), type ORDER BY lookups DESC, frame
"""

SUMMARY = Protocol(
    layers=(),
    own_columns={"evidence", "type"},
    setup=f"CREATE TABLE lookups_in_http AS {_LOOKUPS_IN_HTTP}",
    facts="SELECT count(*) AS lookups_read FROM lookups_in_http",
    views={"resolvers": _RESOLVERS, "names": _NAMES},
)
PROTOCOLS.add("doh", SUMMARY, order=20)
