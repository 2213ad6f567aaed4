"""The URLs, hosts, addresses and fingerprints that a capture holds, for comparing with lists."""

from collections.abc import Container, Iterator
from dataclasses import dataclass, field

from capsift.checks.addresses import without_port
from capsift.checks.network.context import NetworkContext
from capsift.sources.source import Source
from capsift.store.reader import ExchangeStore

from .lists import Type, canonical_host, url_key


@dataclass
class Sighting:
    type: Type
    value: str
    how: str
    """A verb of ours: what the client did."""
    client: str
    server: str
    time: float | None
    frames: list[int] = field(default_factory=list)
    indexes: list[int] = field(default_factory=list)


_TOTALS = "min(time) AS time, earliest(frame) AS frames"
_SEEN = f"""
WITH links AS (
    SELECT *, first_frame AS frame, started AS time,
        if(state IN ('unanswered', 'refused'), 'tried to reach', 'connected to') AS how FROM connections
), lookups AS (
    SELECT *, coalesce(query_frame, response_frame) AS frame FROM dns
), requests AS (
    SELECT frame, time, src AS client, dst AS server, "http.host"[1] AS host, unnest("http.request.uri") AS uri
    FROM details JOIN packets USING (frame) WHERE "http.request.method" NOT NULL AND transport = 'tcp'
), seen AS (
    SELECT 'address' AS type, server AS value, how, client, server, time, frame FROM links
    UNION ALL SELECT 'address', client, 'was contacted by', server, client, time, frame FROM links
    UNION ALL SELECT 'address', dst, 'sent packets to', src, dst, time, frame FROM packets
        WHERE stream IS NULL AND ip_version NOT NULL
    UNION ALL SELECT 'address', src, 'got packets from', dst, src, time, frame FROM packets
        WHERE stream IS NULL AND ip_version NOT NULL
    UNION ALL SELECT 'host', server_name, how, client, server, time, frame FROM links
    UNION ALL SELECT 'host', host, 'connected to', client, server, time, frame FROM requests
    UNION ALL SELECT 'host', name, if(l.frame IS NULL, 'looked up', l.how), d.client, coalesce(l.server, ''), d.time,
            unnest([d.frame, l.frame])
        FROM (SELECT *, unnest(if(len(answers) > 0, answers, [NULL])) AS answer FROM lookups) d
        ASOF LEFT JOIN (FROM links WHERE server_name IS NULL) l
            ON l.client = d.client AND l.server = d.answer AND l.time >= d.time
    UNION ALL SELECT if(regexp_matches(answer, '^[0-9.]+$|:'), 'address', 'host'), answer,
            'was pointed by DNS to', client, '', time, response_frame
        FROM (SELECT *, unnest(answers) AS answer FROM lookups WHERE type != 'TXT')
    UNION ALL SELECT 'url', if(uri LIKE '/%', 'http://' || coalesce(host, server) || uri, uri), 'requested', client,
            server, time, frame FROM requests
    UNION ALL SELECT 'fingerprint', unnest([ja3, ja3s, ja4]), 'made a TLS handshake with', client, server, time, frame
        FROM tls
    UNION ALL SELECT 'fingerprint', cert_sha256, 'got a certificate with', client, server, time, cert_frame FROM tls
)
SELECT type, value, how, client, server, {_TOTALS} FROM seen WHERE value NOT NULL AND frame NOT NULL GROUP BY ALL
ORDER BY time, value, how
"""

_MULTIPLEXED = """
SELECT DISTINCT server_name FROM connections
LEFT JOIN (SELECT transport, stream, decrypted FROM tls) USING (transport, stream)
WHERE protocol IN ('http2', 'grpc', 'http3') OR (decrypted AND protocol != 'http')
"""


def in_packets(capture: Source, packets: NetworkContext, url_hosts: Container[str]) -> Iterator[Sighting]:
    """The index has HTTP/1's URLs. Exchanges are built only where HTTP/2 or 3 may have gone to one of `url_hosts`."""
    for row in packets.query(_SEEN):
        sighting = Sighting(**vars(row))
        if row.type != "fingerprint":
            sighting.value = url_key(row.value) if row.type == "url" else canonical_host(without_port(row.value))
        yield sighting
    names = [row.server_name for row in packets.query(_MULTIPLEXED)] if url_hosts else []
    if any(name is None or canonical_host(without_port(name)) in url_hosts for name in names):
        yield from (sighting for sighting in in_exchanges(capture.store) if sighting.type == "url")


def in_exchanges(store: ExchangeStore) -> Iterator[Sighting]:
    for head in store.heads():
        host, address = canonical_host(head.target.host), canonical_host(without_port(head.server_address))
        client = without_port(head.client_address)
        reached = "connected to" if head.status else "tried to reach"
        seen: list[tuple[Type, str, str]] = [("url", url_key(head.url), "requested"), ("host", host, reached)]
        seen += [("address", each, reached) for each in {host, address}]
        for kind, value, how in seen if host else ():
            yield Sighting(kind, value, how, client, address, head.started, head.request_frames[:1], [head.index])
