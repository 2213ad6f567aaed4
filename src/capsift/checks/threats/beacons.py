"""Finds beacons: hosts that contact one destination at regular intervals, as malware does with its controller."""

import re
from collections.abc import Iterator
from statistics import median

from capsift.checks.evidence import frames_as_evidence, requests_as_evidence
from capsift.checks.finding_kinds import Kind, Suspect, SuspectIn
from capsift.checks.findings import Finding, Grade, Severity
from capsift.checks.grouping import distinct_texts, grouped
from capsift.checks.network import display_filters
from capsift.checks.network.context import NetworkContext
from capsift.checks.private_addresses import is_outside
from capsift.checks.registry import THREAT_CHECKS, CannotCheck, check
from capsift.content.host_names import is_loopback
from capsift.model import Exchange
from capsift.store import lookups
from capsift.store.lookups import RequestSize
from capsift.store.reader import ExchangeStore
from capsift.wording import listed, quoted

from .beacon_candidates import Series, event_series
from .context import ThreatContext
from .periodicity import Periodicity, periodicity_of

BEACON = Kind("beacon", Suspect("beacon destination", SuspectIn.OTHER_HOSTS))

# A series is graded higher if it has lasted for this many events and this long.
_LASTING_EVENTS = 10
_LASTING_SPAN_S = 600
_STREAMING_BYTES = 100_000
"""A client that receives this much each time is streaming media."""
_MAX_FAILED_SHARE = 0.5
_TINY_BYTES = 8
# The most bytes that a message without content takes, in framing alone.
_EMPTY_SSH_BYTES = 100
_EMPTY_ENCRYPTED_BYTES = 64
_EMPTY_PLAIN_BYTES = 16
_MAX_HEARTBEAT_BYTES = 160
"""A ping or a typing notice fits in this, and an HTTP request with a beacon's usual headers does not."""
# Any program may use these protocols. One that is not listed belongs to a particular application.
_GENERAL_PROTOCOLS = frozenset("tcp udp tls dtls quic http http2 http3 ssh smb smb2 nbss dcerpc socks irc ntp".split())
_MITRE_APPLICATION_LAYER_PROTOCOL = "T1071"
_MITRE_WEB_PROTOCOLS = "T1071.001"
# MQTT, XMPP, and Apple's and Google's push services.
_PUSH_PORTS = (1883, 5222, 5223, 5228, 5229, 5230, 8883)
_WEB_PROTOCOLS = ("http", "http2", "http3", "tls", "quic", "websocket")
_WEB_PAGE_HEADERS = ("referer", "origin", "sec-fetch-site")
# The hosts that operating systems and browsers poll to learn whether they are online.
_CONNECTIVITY_CHECKS = re.compile(
    r"connectivitycheck\.(gstatic|android)\.com|www\.msft(connecttest|ncsi)\.com|captive\.apple\.com"
    r"|detectportal\.firefox\.com|connectivity-check\.ubuntu\.com|nmcheck\.gnome\.org"
)


@check(THREAT_CHECKS, "beacon", order=20, kinds=[BEACON, "polling"])
def beacons(context: ThreatContext) -> Iterator[Finding]:
    if context.has_packets:
        return _beacons_in_packets(context.packets)
    return _beacons_in_exchanges(context.source.store)


def _beacons_in_packets(packets: NetworkContext) -> Iterator[Finding]:
    reported: set[tuple[str, str, int]] = set()
    for series in event_series(packets):
        services = {(series.client, server, series.port) for server in series.servers}
        # The same traffic can form several series, such as one for the server's name and one for its address.
        is_reported = bool(services & reported)
        if is_reported or is_loopback(series.server) or series.received >= _STREAMING_BYTES:
            continue
        periodicity = periodicity_of(series.times, series.sizes)
        if periodicity and not _is_keep_alive(series, periodicity):
            reported |= services
            yield _series_finding(packets, series, periodicity)


def _is_keep_alive(series: Series, periodicity: Periodicity) -> bool:
    """Return whether the events are heartbeats within one connection.

    They are if they go to a push service, are tiny, or have no content and follow an exact timer.
    """
    if not series.is_within_connection:
        return False
    if series.port in _PUSH_PORTS or periodicity.sent <= _TINY_BYTES:
        return True
    return periodicity.sent <= _empty_message_bytes(series) and periodicity.has_exact_timer


def _empty_message_bytes(series: Series) -> int:
    if series.protocol == "ssh":
        return _EMPTY_SSH_BYTES
    if series.encrypted:
        return _EMPTY_ENCRYPTED_BYTES
    return _EMPTY_PLAIN_BYTES


def _series_finding(packets: NetworkContext, series: Series, periodicity: Periodicity) -> Finding:
    summary = _describe_series(packets, series, periodicity)
    first_frames_of_bursts = [series.frames[position] for position in periodicity.starts]
    evidence = frames_as_evidence(
        first_frames_of_bursts,
        _display_filter(series),
        **periodicity.numbers(),
        transport=series.transport,
        port=series.port,
    )
    hosts = distinct_texts([series.client, series.server, *series.servers, *packets.hosts(series)])
    explanation = _harmless_explanation(series, periodicity)
    if explanation:
        return Finding("polling", "info", "likely", f"{summary} {explanation}", evidence, hosts=hosts, time=series.time)
    if series.client_count == 1:
        summary += " No other client uses that server."
    summary += " Malware checks in like this, and so do update and monitoring agents."
    severity, confidence = _grade(series, periodicity)
    mitre = _MITRE_WEB_PROTOCOLS if series.protocol in _WEB_PROTOCOLS else _MITRE_APPLICATION_LAYER_PROTOCOL
    return Finding("beacon", severity, confidence, summary, evidence, mitre, hosts, series.time)


def _describe_series(packets: NetworkContext, series: Series, periodicity: Periodicity) -> str:
    client, server = packets.describe_ends(series)
    if series.server_count > 1:
        server += f", at {listed(series.servers, series.server_count)},"
    verb = "spoke, within one connection, to" if series.is_within_connection else "contacted"
    return f"{client} {verb} {server} on {series.transport.upper()} port {series.port} {periodicity.describe()}."


def _display_filter(series: Series) -> str:
    conditions = [display_filters.host(series.client)]
    lists_every_server = len(series.servers) == series.server_count
    if lists_every_server:  # a filter on only some of the servers would hide packets
        to_servers = [display_filters.host(server) for server in series.servers]
        conditions.append(display_filters.any_of(*to_servers))
    if series.is_within_connection:
        conditions.append(f"{series.transport}.stream == {series.stream}")
    else:
        conditions.append(f"{series.transport}.port == {series.port}")
    return display_filters.all_of(*conditions)


def _harmless_explanation(series: Series, periodicity: Periodicity) -> str:
    """Return a sentence that says why this is mere polling, or an empty string."""
    if series.is_common:
        return f"{series.client_count} clients use that server."
    if _CONNECTIVITY_CHECKS.fullmatch(series.server_name or ""):
        return "Operating systems and browsers use that name for connectivity checks."
    if series.failed_share > _MAX_FAILED_SHARE:
        return "The attempts failed."
    if series.transport == "tcp" and not any(series.sizes) and not series.received:
        return "The connections carry no data, like a health probe's."
    if not is_outside(series.server, series.client):
        if periodicity.has_exact_timer:
            return "An exact timer within a network is the mark of health checks and metrics."
        if series.protocol not in _GENERAL_PROTOCOLS:
            return f"It speaks {series.protocol} with a server in its own network."
    if _is_heartbeat_of_a_service(series, periodicity):
        return "Short messages on an exact timer are how chat and push services keep a connection alive."
    return ""


def _is_heartbeat_of_a_service(series: Series, periodicity: Periodicity) -> bool:
    """Return whether short messages follow an exact timer, in one connection to a recognisable service."""
    if not series.is_within_connection or not periodicity.has_exact_timer or periodicity.sent > _MAX_HEARTBEAT_BYTES:
        return False
    has_own_protocol = series.protocol not in _GENERAL_PROTOCOLS
    is_named_tls_service = bool(series.encrypted and series.server_name)
    return has_own_protocol or is_named_tls_service


def _grade(series: Series, periodicity: Periodicity) -> Grade:
    if not is_outside(series.server, series.client):
        return Grade("medium" if periodicity.has_steady_size else "low", "possible")
    is_lasting = len(periodicity.starts) >= _LASTING_EVENTS and periodicity.span >= _LASTING_SPAN_S
    if is_lasting and periodicity.has_steady_size:
        return Grade("high", "likely")
    if is_lasting or periodicity.has_steady_size:
        return Grade("medium", "possible")
    return Grade("low", "possible")


def _beacons_in_exchanges(store: ExchangeStore) -> Iterator[Finding]:
    """Find beacons among the requests to each host. A web page's own polling is left out."""
    if store.count and not store.has_times:
        raise CannotCheck("the capture has no times")
    for host, requests in grouped(lookups.request_sizes(store), lambda request: request.host).items():
        if is_loopback(host):
            continue
        periodicity = _periodicity_of_requests(requests)
        if not periodicity:
            continue
        last = store.head(requests[-1].request_index)
        if not _is_from_web_page(last):
            yield _requests_finding(requests, last, periodicity)


def _periodicity_of_requests(requests: list[RequestSize]) -> Periodicity | None:
    """Return the period of the requests to one host, or None if they are irregular or fetch streaming media."""
    if median(request.received_bytes for request in requests) >= _STREAMING_BYTES:
        return None
    times = [request.started for request in requests]
    sizes = [request.sent_bytes for request in requests]
    return periodicity_of(times, sizes)


def _is_from_web_page(exchange: Exchange) -> bool:
    return any(exchange.request.header(name) for name in _WEB_PAGE_HEADERS)


def _requests_finding(requests: list[RequestSize], last: Exchange, periodicity: Periodicity) -> Finding:
    """Return the finding for periodic HTTP requests in a capture without packets.

    Such a capture shows only one client, and so not whether others use the host too. The severity is therefore lower.
    """
    first = requests[0]
    server = quoted(first.host)
    if last.server_address:
        server += f" ({last.server_address})"
    summary = f"The client called {server} {periodicity.describe()}, not from a web page."
    first_requests_of_bursts = [requests[position].request_index for position in periodicity.starts]
    evidence = requests_as_evidence(first_requests_of_bursts, call="", **periodicity.numbers())
    severity: Severity = "medium" if periodicity.has_steady_size and periodicity.span >= _LASTING_SPAN_S else "low"
    hosts = distinct_texts([last.server_address, first.host])
    return Finding("beacon", severity, "possible", summary, evidence, _MITRE_WEB_PROTOCOLS, hosts, first.started)
