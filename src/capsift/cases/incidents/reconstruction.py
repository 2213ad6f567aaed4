"""Reconstructs the incident behind a finding: a timeline of the traffic around the packets or requests it cites."""

import json
from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

from capsift.cases.capture_contents import CaptureContents, ConnectionId, first_or_none, is_upload
from capsift.cases.capture_summary import bin_of, bin_sql
from capsift.cases.indicator_sightings import parse_address
from capsift.cases.model import CaptureSummary, Event, Incident, Indicator
from capsift.cases.redaction import CaseRedactor
from capsift.checks.findings import Finding
from capsift.checks.grouping import distinct, distinct_texts, grouped
from capsift.checks.registry import kind_named
from capsift.extract.files.all_files import ExtractedFile
from capsift.model import Exchange
from capsift.packets.index.packet_index import PacketIndex

from .events import EventWriter
from .packet_index_rows import CitedPacket, ConnectionRow, DnsRow, TlsRow

T = TypeVar("T")

_MAX_EVENTS_PER_KIND = 3
# Its parameter is a list of frame numbers as JSON text, such as "[4, 9]".
_FRAME_IN_JSON_LIST = "frame IN (SELECT unnest(?::JSON::BIGINT[]))"
# The look-ups by `$client` of `$domain` and of the names under it.
_LOOK_UPS_IN_DOMAIN = (
    "FROM dns WHERE client = $client AND ends_with('.' || lower(name), '.' || lower($domain)) AND time NOT NULL"
)
# Several look-ups may share a time, so the first and the last are picked by their place in the order.
_FIRST_AND_LAST_LOOK_UP_IN_DOMAIN = f"""
SELECT *,
    row_number() OVER (ORDER BY time, query_frame) AS place,
    count(*) OVER () AS last_place
{_LOOK_UPS_IN_DOMAIN} QUALIFY place IN (1, last_place) ORDER BY place
"""

_CITED_CONNECTIONS = "FROM connections SEMI JOIN case_packets USING (transport, stream)"
_CONNECTIONS_OF_CITED_HOSTS = f"""
WITH cited AS ({_CITED_CONNECTIONS})
FROM connections SEMI JOIN cited USING (client, server)
"""
_CONNECTIONS_WITH_IS_CITED = """
SELECT *, (transport, stream) IN (SELECT (transport, stream) FROM case_packets) AS is_cited
FROM case_connections ORDER BY first_frame
"""

# The last look-up that gave `$client` the address `$server` before `$frame`.
_LAST_LOOK_UP_OF_SERVER = """
FROM dns WHERE client = $client AND list_contains(answers, $server) AND response_frame < $frame
ORDER BY response_frame DESC LIMIT 1
"""

# The incident's first TLS session with each server name and certificate.
_FIRST_TLS_SESSIONS = f"""
FROM tls SEMI JOIN case_connections USING (transport, stream)
WHERE coalesce(ja3, sni, cert_sha256) NOT NULL
QUALIFY row_number() OVER (PARTITION BY sni, cert_sha256 ORDER BY time) = 1
ORDER BY time LIMIT {_MAX_EVENTS_PER_KIND}
"""


class Reconstruction:
    """Reconstructs the incident behind a finding. Call `run`, and then read the attributes.

    With packets, it keeps two scratch tables in the index's database: `case_packets` holds the cited packets, and
    `case_connections` the connections that belong to the incident.
    """

    def __init__(
        self,
        finding: Finding,
        contents: CaptureContents,
        summary: CaptureSummary,
        redactor: CaseRedactor,
        *,
        all_traffic: bool,
    ) -> None:
        """If `all_traffic` is set, every connection between the hosts is included, and not only the cited ones."""
        self._finding = finding
        self._contents = contents
        self._summary = summary
        self._writer = EventWriter(redactor)
        self._all_traffic = all_traffic
        self._cited_requests = list(contents.source.store.heads(finding.evidence.indexes))
        self._events: list[Event] = []
        self._bins: set[int] = set()
        """The time slices of the report's chart in which the incident's traffic was active."""
        self._connection: ConnectionId | None = None
        """The connection of the first cited packet that belongs to one."""
        self.hosts: list[str] = []
        """The source and destination addresses of the cited packets, or the hosts of the cited requests."""
        self.time: float | None = None
        """The time of the earliest cited packet or request."""
        self.server_identifiers: dict[str, str] = {}
        """Names, URLs and hashes that belong to the server, each with what it is to the server, such as "its name"."""

    def run(self) -> None:
        frames = list(self._finding.evidence.frames)
        for exchange in self._cited_requests:
            frames += exchange.request_frames[:1]
        index = self._contents.packet_index
        if index and frames:
            self._from_packets(index, frames)
            self._use_frame_times(index)
        else:
            self._from_requests()

    def incident(self, indicators: Iterable[Indicator]) -> Incident:
        events = sorted(self._events, key=Event.time_order)
        return Incident(events, sorted(self._bins), list(indicators), self._connection)

    def _from_requests(self) -> None:
        self.hosts = distinct(exchange.target.host for exchange in self._cited_requests)
        self._set_time_and_bins(exchange.started for exchange in self._cited_requests)
        self._add_requests(self._cited_requests)
        # Finding the files reads every body, so it is done only where they matter.
        if self._all_traffic or kind_named(self._finding.kind).is_about_file:
            self._add_files(self._files_of_cited_requests(self._contents.notable_files))

    def _from_packets(self, index: PacketIndex, frames: list[int]) -> None:
        packets = _select_packets(index, frames)
        self._connection = _first_connection(packets)
        addresses = []
        for packet in packets:
            addresses += [packet.src, packet.dst]
        self.hosts = distinct_texts(addresses)
        self._set_time_and_bins(packet.time for packet in packets)
        self._add_packet_events(index, packets)

    def _add_packet_events(self, index: PacketIndex, packets: list[CitedPacket]) -> None:
        """Add the events of the cited DNS look-ups, or else of the cited connections, or else of the bare packets."""
        look_ups = index.select(
            DnsRow, "FROM dns SEMI JOIN case_packets ON frame IN (query_frame, response_frame) ORDER BY time"
        )
        if look_ups:
            self._add_look_ups(index, look_ups)
            return
        if self._connection:
            self._add_connections(index)
            return
        self._events += map(self._writer.packet, packets[:_MAX_EVENTS_PER_KIND])

    def _set_time_and_bins(self, cited_times: Iterable[float | None]) -> None:
        times = [time for time in cited_times if time is not None]
        self.time = min(times, default=None)
        self._bins = {bin_of(self._summary, time) for time in times}

    def _add_look_ups(self, index: PacketIndex, cited: list[DnsRow]) -> None:
        """Add the events of a finding about DNS.

        If the finding names a domain, the client's first and last look-ups in that domain are shown instead of the
        cited ones, and all of the client's look-ups in that domain count as activity on the report's chart.
        """
        shown = cited
        names = [host for host in self._finding.hosts if not parse_address(host)]  # the others are IP addresses
        domain = first_or_none(names)
        if domain:
            parameters = {"client": cited[0].client, "domain": domain}
            shown = index.select(DnsRow, _FIRST_AND_LAST_LOOK_UP_IN_DOMAIN, parameters) or cited
            active_bins = f"SELECT DISTINCT {bin_sql(self._summary)} {_LOOK_UPS_IN_DOMAIN}"
            self._bins.update(index.values(active_bins, parameters))
        self._events += map(self._writer.look_up, shown[:_MAX_EVENTS_PER_KIND])

    def _add_connections(self, index: PacketIndex) -> None:
        connections = self._select_connections(index)
        active_bins = (
            f"SELECT DISTINCT {bin_sql(self._summary)} FROM packets "
            "SEMI JOIN case_connections USING (transport, stream) WHERE time NOT NULL"
        )
        self._bins = set(index.values(active_bins))  # in place of the bins of the cited packets
        by_host_pair = grouped(connections, lambda connection: (connection.client, connection.server))
        for between_two_hosts in _first_groups(by_host_pair):
            self._add_server_name(index, _cited_first(between_two_hosts)[0])
            self._add_connection_summaries(between_two_hosts)
        self._add_tls_sessions(index)
        self._add_payloads(_cited_first(connections))

    def _select_connections(self, index: PacketIndex) -> list[ConnectionRow]:
        """Fill `case_connections`, and return its rows in the order in which they began."""
        chosen = _CONNECTIONS_OF_CITED_HOSTS if self._all_traffic else _CITED_CONNECTIONS
        index.execute(f"CREATE OR REPLACE TABLE case_connections AS {chosen}")
        return index.select(ConnectionRow, _CONNECTIONS_WITH_IS_CITED)

    def _add_server_name(self, index: PacketIndex, connection: ConnectionRow) -> None:
        """Add the last look-up that gave the client the server's address, and note the names that the client used."""
        parameters = {"client": connection.client, "server": connection.server, "frame": connection.first_frame}
        for look_up in index.select(DnsRow, _LAST_LOOK_UP_OF_SERVER, parameters):
            self._events.append(self._writer.look_up(look_up))
            if look_up.name:
                self.server_identifiers[look_up.name] = "its name"
        if connection.server_domain:
            self.server_identifiers.setdefault(connection.server_domain, "its name")

    def _add_connection_summaries(self, connections: list[ConnectionRow]) -> None:
        """Sum up two hosts' connections port by port, or all together if there are many ports, as in a scan."""
        by_port = grouped(connections, lambda connection: (connection.transport, connection.server_port))
        groups = list(by_port.values())
        if len(groups) > _MAX_EVENTS_PER_KIND:
            groups = [connections]
        for group in groups:
            self._events += self._writer.connections(group, is_complete=self._all_traffic)

    def _add_tls_sessions(self, index: PacketIndex) -> None:
        for session in index.select(TlsRow, _FIRST_TLS_SESSIONS):
            self._events.append(self._writer.handshake(session))
            if not session.cert_sha256:
                continue
            self._events.append(self._writer.certificate(session))
            if session.cert_self_signed:  # A CA-issued certificate may be shared with innocent sites.
                self.server_identifiers[session.cert_sha256] = "its self-signed certificate"

    def _add_payloads(self, connections: list[ConnectionRow]) -> None:
        """Add the requests, files and logins that the connections carried."""
        contents = self._contents
        self._add_requests(self._cited_requests or _carried_by(connections, contents.requests_by_connection))
        files = _carried_by(connections, contents.notable_files_by_connection)
        if self._cited_requests and not self._all_traffic:
            # One connection may carry many requests that have nothing to do with the finding.
            files = self._files_of_cited_requests(files)
        self._add_files(files)
        logins = _carried_by(connections, contents.logins_by_connection)
        self._events += map(self._writer.login, logins[:_MAX_EVENTS_PER_KIND])

    def _files_of_cited_requests(self, files: list[ExtractedFile]) -> list[ExtractedFile]:
        indexes = {exchange.index for exchange in self._cited_requests}
        return [file for file in files if file.index in indexes]

    def _add_requests(self, exchanges: list[Exchange]) -> None:
        similar = grouped(exchanges, lambda exchange: (exchange.method, _url_without_query(exchange), exchange.status))
        for group in _first_groups(similar):
            first = group[0]
            self._events.append(self._writer.request(first, repeats=len(group) - 1))
            if first.target.path != "/":
                self.server_identifiers[_url_without_query(first)] = "its URL"

    def _add_files(self, files: list[ExtractedFile]) -> None:
        for copies in _first_groups(grouped(files, lambda file: file.sha256)):
            file = copies[0]
            self._events.append(self._writer.file(file))
            if file.complete and not is_upload(file):  # An upload is the victim's own file.
                self.server_identifiers[file.sha256] = "its file"

    def _use_frame_times(self, index: PacketIndex) -> None:
        """Give each event the time of its frame. A request's own time would put it before its TLS handshake."""
        frames = json.dumps([event.frame for event in self._events])
        times = dict(index.rows(f"SELECT frame, time FROM packets WHERE {_FRAME_IN_JSON_LIST}", [frames]))
        for event in self._events:
            event.time = times.get(event.frame, event.time)


def _select_packets(index: PacketIndex, frames: list[int]) -> list[CitedPacket]:
    """Fill `case_packets` with these frames, and return its rows."""
    index.execute(
        f"CREATE OR REPLACE TABLE case_packets AS FROM packets WHERE {_FRAME_IN_JSON_LIST}", [json.dumps(frames)]
    )
    return index.select(CitedPacket, "FROM case_packets ORDER BY frame")


def _first_connection(packets: list[CitedPacket]) -> ConnectionId | None:
    for packet in packets:
        if packet.stream is not None:
            return ConnectionId(packet.transport, packet.stream)
    return None


def _first_groups(groups: Mapping[Any, list[T]]) -> list[list[T]]:
    """Return as many of the groups as a timeline shows for one kind of event."""
    return list(groups.values())[:_MAX_EVENTS_PER_KIND]


def _cited_first(connections: list[ConnectionRow]) -> list[ConnectionRow]:
    return sorted(connections, key=lambda connection: not connection.is_cited)


def _carried_by(connections: list[ConnectionRow], by_connection: dict[ConnectionId, list[T]]) -> list[T]:
    """Return the requests, files or logins that these connections carried, in the order of the connections."""
    items = []
    for connection in connections:
        items += by_connection.get(connection.id, [])
    return items


def _url_without_query(exchange: Exchange) -> str:
    return exchange.url.partition("?")[0]
