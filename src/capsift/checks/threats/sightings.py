"""Lists the URLs, hosts, addresses and TLS fingerprints seen in a capture, for comparing with threat lists."""

from collections.abc import Container, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from capsift.checks.grouping import distinct_texts
from capsift.checks.network.context import NetworkContext
from capsift.content.host_names import without_port
from capsift.model import Exchange
from capsift.sources.source import Source
from capsift.store.reader import ExchangeStore

from .list_entries import EntryType, canonical_host, url_key
from .sightings_query import SIGHTINGS

# The verbs are set by `sightings_in_exchanges` and by the query `SIGHTINGS`. One such as "looked up" is no contact.
_CONTACT_VERBS = ("connected to", "requested", "got a certificate with")

# The servers that may have been sent HTTP/2 or HTTP/3. The name is NULL where the connection does not give one.
_HTTP2_AND_3_SERVERS = """
SELECT DISTINCT server_name AS name
FROM connections LEFT JOIN tls USING (transport, stream)
WHERE connections.protocol IN ('http2', 'grpc', 'http3') OR (tls.decrypted AND connections.protocol != 'http')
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
    for sighting in packets.select(Sighting, SIGHTINGS):
        _make_canonical(sighting)
        yield sighting
    if url_hosts and _may_have_http2_or_3_to(url_hosts, packets):
        yield from (sighting for sighting in sightings_in_exchanges(source.store) if sighting.type == "url")


def _make_canonical(sighting: Sighting) -> None:
    """Change the value as it was captured to the form of a list's entry. A "host" may turn out to be an address."""
    if sighting.type == "url":
        sighting.value = url_key(sighting.value)
    elif sighting.type in ("host", "address"):
        sighting.value = _bare_host(sighting.value)
        sighting.type = _type_of(sighting.value)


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
