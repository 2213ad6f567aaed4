"""Lists the URLs, hosts, addresses and TLS fingerprints seen in a capture, for comparing with threat lists."""

from collections.abc import Container, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from capsift.checks.grouping import distinct_texts
from capsift.checks.network.context import NetworkContext
from capsift.content.domains import without_port
from capsift.model import Exchange
from capsift.sources.source import Source
from capsift.store.reader import ExchangeStore

from .list_entries import EntryType, canonical_host, url_key

_CONTACT_VERBS = ("connected to", "requested", "got a certificate with")

_SIGHTINGS = """
WITH attempts AS (
    -- Every connection, whether or not it succeeded.
    SELECT *, first_frame AS frame, started AS time,
        if(state IN ('unanswered', 'refused'), 'tried to reach', 'connected to') AS verb FROM connections
), lookups AS (
    SELECT *, coalesce(query_frame, response_frame) AS frame FROM dns
), lookup_answers AS (
    -- A row for each answer of a look-up, or one with NULL if it got none.
    SELECT *, unnest(if(len(answers) > 0, answers, [NULL])) AS answer FROM lookups
), unnamed_attempts AS (
    FROM attempts WHERE server_name IS NULL
), requests AS (
    SELECT frame, time, src AS client, dst AS server, "http.host"[1] AS host, unnest("http.request.uri") AS uri
    FROM details JOIN packets USING (frame) WHERE "http.request.method" NOT NULL AND transport = 'tcp'
), seen AS (
    -- Both ends of each connection, and of each packet outside one.
    SELECT 'address' AS type, server AS value, verb, client, server, time, frame FROM attempts
    UNION ALL SELECT 'address', client, 'was contacted by', server, client, time, frame FROM attempts
    UNION ALL SELECT 'address', dst, 'sent packets to', src, dst, time, frame FROM packets
        WHERE stream IS NULL AND ip_version NOT NULL
    UNION ALL SELECT 'address', src, 'got packets from', dst, src, time, frame FROM packets
        WHERE stream IS NULL AND ip_version NOT NULL
    -- The names in SNI and in Host headers.
    UNION ALL SELECT 'host', server_name, verb, client, server, time, frame FROM attempts
    UNION ALL SELECT 'host', host, 'connected to', client, server, time, frame FROM requests
    -- The names that were looked up. Each is joined to the client's next connection to an address in the answer,
    -- among the connections that carry no server name of their own.
    UNION ALL SELECT 'host', name, if(attempt.frame IS NULL, 'looked up', attempt.verb), lookup.client,
            coalesce(attempt.server, ''), lookup.time, unnest([lookup.frame, attempt.frame])
        FROM lookup_answers lookup ASOF LEFT JOIN unnamed_attempts attempt
            ON attempt.client = lookup.client AND attempt.server = lookup.answer AND attempt.time >= lookup.time
    -- The aliases and addresses in DNS answers, which `_type_of` tells apart.
    UNION ALL SELECT 'host', answer, 'was pointed by DNS to', client, '', time, response_frame
        FROM (SELECT *, unnest(answers) AS answer FROM lookups WHERE type != 'TXT')
    -- The URLs of HTTP/1. A request to a proxy has the whole URL as its target.
    UNION ALL SELECT 'url', if(uri LIKE '/%', 'http://' || coalesce(host, server) || uri, uri), 'requested', client,
            server, time, frame FROM requests
    UNION ALL SELECT 'fingerprint', unnest([ja3, ja3s, ja4]), 'made a TLS handshake with', client, server, time, frame
        FROM tls
    UNION ALL SELECT 'fingerprint', cert_sha256, 'got a certificate with', client, server, time, cert_frame FROM tls
)
SELECT type, value, verb, client, server, min(time) AS time, earliest(frame) AS frames
FROM seen WHERE value NOT NULL AND frame NOT NULL GROUP BY ALL ORDER BY time, value, verb
"""

# The servers that may have been sent HTTP/2 or HTTP/3. The name is NULL where the connection does not give one.
_HTTP2_AND_3_SERVERS = """
SELECT DISTINCT server_name AS name FROM connections
LEFT JOIN (SELECT transport, stream, decrypted FROM tls) USING (transport, stream)
WHERE protocol IN ('http2', 'grpc', 'http3') OR (decrypted AND protocol != 'http')
"""


@dataclass
class Sighting:
    """An occurrence in the capture of a value that a threat list might contain."""

    type: EntryType
    value: str
    """In the same canonical form as a list's entry."""
    verb: str
    """What the client did, worded for a finding's summary, such as "looked up"."""
    client: str
    server: str
    time: float | None
    frames: list[int]
    indexes: list[int] = field(default_factory=list)

    @property
    def is_contact(self) -> bool:
        """Whether the client actually reached the host or URL, as opposed to only looking it up or trying to."""
        return self.verb in _CONTACT_VERBS


class _Server(NamedTuple):
    name: str | None


def sightings_in_packets(source: Source, packets: NetworkContext, url_hosts: Container[str]) -> Iterator[Sighting]:
    """Yield the sightings in a packet capture. `url_hosts` are the hosts of the URLs on the threat lists.

    The packet index has only the URLs of HTTP/1. Those of HTTP/2 and HTTP/3 need the exchanges reassembled, which is
    slow, so that is done only if one of `url_hosts` may have been reached that way.
    """
    for sighting in packets.select(Sighting, _SIGHTINGS):
        if sighting.type == "url":
            sighting.value = url_key(sighting.value)
        elif sighting.type != "fingerprint":
            sighting.value = _bare_host(sighting.value)
            sighting.type = _type_of(sighting.value)
        yield sighting
    if url_hosts and _may_have_http2_or_3_to(url_hosts, packets):
        for sighting in sightings_in_exchanges(source.store):
            if sighting.type == "url":
                yield sighting


def _may_have_http2_or_3_to(hosts: Container[str], packets: NetworkContext) -> bool:
    servers = packets.select(_Server, _HTTP2_AND_3_SERVERS)
    return any(server.name is None or _bare_host(server.name) in hosts for server in servers)


def sightings_in_exchanges(store: ExchangeStore) -> Iterator[Sighting]:
    for head in store.heads():
        host = canonical_host(head.target.host)
        if not host:
            continue
        verb = "connected to" if head.status else "tried to reach"
        yield _sighting_in(head, "url", url_key(head.url), "requested")
        for value in distinct_texts([host, _bare_host(head.server_address)]):
            yield _sighting_in(head, _type_of(value), value, verb)


def _sighting_in(exchange: Exchange, entry_type: EntryType, value: str, verb: str) -> Sighting:
    return Sighting(
        entry_type,
        value,
        verb,
        client=exchange.client_host,
        server=_bare_host(exchange.server_address),
        time=exchange.started,
        frames=exchange.request_frames[:1],
        indexes=[exchange.index],
    )


def _type_of(host: str) -> EntryType:
    """Tell an address from a name. A URL or a Host header may give either."""
    is_address = ":" in host or host.replace(".", "").isdecimal()
    return "address" if is_address else "host"


def _bare_host(host_and_port: str) -> str:
    return canonical_host(without_port(host_and_port))
