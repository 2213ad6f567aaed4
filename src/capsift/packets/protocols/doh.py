"""Encrypted DNS: the connections that carry it, and the look-ups in it that could be read."""

from .framework.protocol import PROTOCOLS, Protocol

# The names of well-known public resolvers, and their subdomains.
_DOH_HOSTS = (
    r"(.*\.)?(dns\.google|cloudflare-dns\.com|one\.one\.one\.one|dns\d*\.quad9\.net|doh\.opendns\.com|dns\.nextdns\.io"
    r"|adguard-dns\.com|doh\.cleanbrowsing\.org|dns\.mullvad\.net|dns\.alidns\.com|doh\.pub|doh\.dns\.apple\.com)"
)

SUMMARY = Protocol(
    layers=(),
    own_columns={"evidence", "type"},
    # The look-ups whose protocol stack has DNS above HTTP.
    setup="""
        CREATE TABLE lookups_in_http AS
        SELECT dns.* FROM dns JOIN packets ON frame = coalesce(response_frame, query_frame)
        WHERE protocols SIMILAR TO '.*:http[23]?:(.*:)?dns(:.*)?'""",
    facts="SELECT count(*) AS lookups_read FROM lookups_in_http",
    views={
        "resolvers": f"""
            SELECT c.client, c.server, server_name, CASE
                    WHEN (transport, stream) IN (SELECT (transport, stream) FROM lookups_in_http)
                        THEN 'DNS messages in HTTP'
                    WHEN server_port = 853 THEN 'port 853: DNS over TLS or QUIC'
                    WHEN encrypted AND lower(server_name) SIMILAR TO '{_DOH_HOSTS}' THEN 'a public resolver''s name'
                END AS evidence, count(*) AS connections, sum(bytes) AS bytes, min(first_frame) AS frame
            FROM connections c WHERE evidence NOT NULL AND client_payload > 0 GROUP BY 1, 2, 3, 4 ORDER BY frame""",
        "names": """
            SELECT lower(name) AS name, type, count(*) AS lookups, each_of(answers) AS answers,
                min(coalesce(query_frame, response_frame)) AS frame
            FROM lookups_in_http GROUP BY 1, 2 ORDER BY lookups DESC, frame""",
    },
)
PROTOCOLS.add("doh", SUMMARY, order=20)
