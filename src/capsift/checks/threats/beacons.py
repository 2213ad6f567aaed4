"""Hosts that call one place by the clock."""

import re
from collections.abc import Iterator
from statistics import median

from capsift.checks.addresses import is_outside
from capsift.checks.evidence import requests_as_evidence
from capsift.checks.findings import Confidence, Finding, Severity
from capsift.checks.grouping import grouped
from capsift.checks.kinds import Kind, Suspect, SuspectIn
from capsift.checks.network import filters
from capsift.checks.network.context import NetworkContext, Record, finding
from capsift.checks.registry import THREAT_CHECKS, CannotCheck, check
from capsift.content.domains import is_loopback
from capsift.store import lookups
from capsift.store.reader import ExchangeStore
from capsift.wording import listed, quoted

from .context import ThreatContext
from .destinations import need_contacts
from .periodicity import BURST_S, LEAST_EVENTS, LEAST_SPAN_S, Periodicity, rhythm_of

_SURE_EVENTS, _SURE_SPAN_S = 10, 600
_STREAMING_BYTES = 100_000
_EXACT = 0.03

# Keeping time is what these are for.
_SERVICES = (
    "ntp ptp daytime time dns mdns llmnr nbns nbdgm browser dhcp dhcpv6 ssdp snmp syslog stun classicstun turnchannel "
    "sip rtp rtcp wg openvpn isakmp udpencap esp l2tp bgp bfd rip hsrp ldp radius cflow sflow modbus mbtcp s7comm dnp3 "
    "enip bacnet bvlc opcua iec60870_104"
).split()
_PUSH_PORTS = (1883, 5222, 5223, 5228, 5229, 5230, 8883)
_CONNECTIVITY_CHECKS = re.compile(
    r"connectivitycheck\.(gstatic|android)\.com|www\.msft(connecttest|ncsi)\.com|captive\.apple\.com"
    r"|detectportal\.firefox\.com|connectivity-check\.ubuntu\.com|nmcheck\.gnome\.org"
)
# Wireshark takes anything on port 123 for NTP, whose requests are small or else as large as their answers.
_CANDIDATE = f"""(NOT list_contains({_SERVICES}, protocol)
    OR (protocol = 'ntp' AND client_payload > 72 * client_packets AND client_payload > 1.2 * server_payload))"""

_COLUMNS = """
    client, transport, server_port AS port, mode(server) AS server, a_few(server) AS servers,
    count(DISTINCT server) AS server_count, mode(name) AS server_name, mode(protocol) AS protocol,
    bool_or(encrypted) AS encrypted, max(audience) AS audience, bool_or(is_common) AS is_common,
    avg((state IN ('unanswered', 'refused') AND transport = 'tcp')::INTEGER) AS failed,
    list_sort(list((at_time, at_frame, sent))) AS events
"""

# By name too, where a name moves between addresses.
_NEW_CONNECTIONS = f"""
WITH calls AS (
    SELECT *, started AS at_time, first_frame AS at_frame, client_payload AS sent FROM contacts
    WHERE {_CANDIDATE} AND client_packets > 0
    QUALIFY count(*) OVER (PARTITION BY client, server, server_port) >= {LEAST_EVENTS}
        OR (name NOT NULL AND count(*) OVER (PARTITION BY client, name, server_port) >= {LEAST_EVENTS})
)
SELECT {_COLUMNS}, median(server_payload) AS received, NULL::INTEGER AS stream FROM calls
GROUP BY client, transport, server_port, name HAVING count(*) >= {LEAST_EVENTS} AND server_count > 1 AND name NOT NULL
UNION ALL
SELECT {_COLUMNS}, median(server_payload), NULL FROM calls
GROUP BY client, transport, server_port, calls.server HAVING count(*) >= {LEAST_EVENTS}
"""

_WITHIN_CONNECTIONS = f"""
WITH lasting AS (
    FROM contacts WHERE {_CANDIDATE} AND duration >= {LEAST_SPAN_S} AND client_packets >= {LEAST_EVENTS}
), spoken AS (
    SELECT transport, stream, frame, time, payload_bytes,
        coalesce(time - lag(time) OVER (PARTITION BY transport, stream ORDER BY frame) > {BURST_S}, true) AS begins
    FROM packets SEMI JOIN lasting USING (transport, stream)
    WHERE from_client AND payload_bytes > 0 AND NOT (keep_alive OR retransmission OR spurious_retransmission)
), bursts AS (
    SELECT transport, stream, min(time) AS at_time, min(frame) AS at_frame, sum(payload_bytes)::BIGINT AS sent
    FROM (SELECT *, count(*) FILTER (begins) OVER (PARTITION BY transport, stream ORDER BY frame) AS burst FROM spoken)
    GROUP BY transport, stream, burst
)
SELECT {_COLUMNS}, any_value(server_payload) / count(*) AS received, stream
FROM bursts JOIN lasting USING (transport, stream)
GROUP BY client, transport, server_port, stream HAVING count(*) >= {LEAST_EVENTS}
"""


def in_packets(packets: NetworkContext) -> Iterator[Finding]:
    need_contacts(packets)
    series = [*packets.query(_NEW_CONNECTIONS), *packets.query(_WITHIN_CONNECTIONS)]
    reported: set[tuple[str, str, int]] = set()
    for row in sorted(series, key=lambda row: (-len(row.events), row.events[0])):
        times, frames, sizes = zip(*row.events, strict=True)
        ends = {(row.client, server, row.port) for server in row.servers}
        if ends & reported or is_loopback(row.server) or row.received >= _STREAMING_BYTES:
            continue
        if (rhythm := rhythm_of(times, sizes)) and not _is_keep_alive(row, rhythm):
            reported |= ends
            row.frames, row.time = [frames[start] for start in rhythm.starts], times[0]
            yield _described(packets, row, rhythm)


def _is_keep_alive(row: Record, rhythm: Periodicity) -> bool:
    """Too small to say anything, within a connection, on an exact timer."""
    if row.stream is None:
        return False
    # What the wrapping of an empty message takes.
    empty = 64 if row.encrypted else 16
    if row.protocol == "ssh":
        empty = 100
    return bool(row.port in _PUSH_PORTS or rhythm.sent <= 8 or (rhythm.sent <= empty and rhythm.jitter <= _EXACT))


def _timing(rhythm: Periodicity) -> str:
    sizes = f", sending about {rhythm.sent:.0f} bytes each time" if rhythm.is_steady else ", in varying sizes"
    return (
        f"{len(rhythm.starts)} times in {rhythm.span / 60:.0f} min, every {rhythm.period:.1f} s with "
        f"{rhythm.jitter:.0%} jitter{sizes if rhythm.sent else ''}"
    )


def _numbers(rhythm: Periodicity) -> dict[str, float]:
    period, jitter = round(rhythm.period, 3), round(rhythm.jitter, 3)
    return {"count": len(rhythm.starts), "period_s": period, "jitter": jitter, "sent_bytes": round(rhythm.sent)}


def _excuse(row: Record) -> str:
    if row.is_common:
        return f"{row.audience} clients use that server."
    if _CONNECTIVITY_CHECKS.fullmatch(row.server_name or ""):
        return "Systems test their connection under that name."
    return "The attempts failed." if row.failed > 0.5 else ""


def _grade(row: Record, rhythm: Periodicity) -> tuple[Severity, Confidence]:
    is_lasting = len(rhythm.starts) >= _SURE_EVENTS and rhythm.span >= _SURE_SPAN_S
    if not is_outside(row.server, row.client):
        # Inside a network, an exact timer is mostly a health check.
        return "medium" if rhythm.is_steady and rhythm.jitter > _EXACT else "low", "possible"
    if is_lasting and rhythm.is_steady:
        return "high", "likely"
    return "medium" if is_lasting or rhythm.is_steady else "low", "possible"


def _described(packets: NetworkContext, row: Record, rhythm: Periodicity) -> Finding:
    client, server = packets.ends(row)
    if row.server_count > 1:
        server += f", at {listed(row.servers, row.server_count)},"
    how = "contacted" if row.stream is None else "spoke, within one connection, to"
    summary = f"{client} {how} {server} on {row.transport.upper()} port {row.port} {_timing(rhythm)}."
    if excuse := _excuse(row):
        kind, summary = "polling", f"{summary} {excuse}"
    else:
        kind = "beacon"
        if row.audience == 1:
            summary += " No other client uses that server."
        summary += " Malware checks in like this, and so do update and monitoring agents."
    grade: tuple[Severity, Confidence] = ("info", "likely") if excuse else _grade(row, rhythm)
    shown = filters.all_of(
        filters.host(row.client),
        filters.any_of(*map(filters.host, row.servers)) if row.server_count == len(row.servers) else "",
        f"{row.transport}.port == {row.port}" if row.stream is None else f"{row.transport}.stream == {row.stream}",
    )
    mitre = "T1071.001" if row.protocol in ("http", "http2", "tls", "quic", "websocket") else "T1071"
    hosts = [row.client, row.server, *row.servers, *packets.hosts(row)]
    numbers = {**_numbers(rhythm), "transport": row.transport, "port": row.port}
    return finding(kind, grade, summary, row, hosts, shown, "" if excuse else mitre, **numbers)


def in_exchanges(store: ExchangeStore) -> Iterator[Finding]:
    """One client's requests cannot show how rare a host is, so these weigh less. A page's own polling is left out."""
    if store.count and not store.has_times:
        raise CannotCheck("the capture has no times")
    for host, rows in grouped(lookups.request_sizes(store), lambda row: row[0]).items():
        _, indexes, times, sizes, received = zip(*rows, strict=True)
        if is_loopback(host) or median(received) >= _STREAMING_BYTES or not (rhythm := rhythm_of(times, sizes)):
            continue
        last = store.head(indexes[-1])
        if not any(map(last.request.header, ("referer", "origin", "sec-fetch-site"))):
            address = f" ({last.server_address})" if last.server_address else ""
            summary = f"The client called {quoted(host)}{address} {_timing(rhythm)}, not from a web page."
            evidence = requests_as_evidence((indexes[start] for start in rhythm.starts), "", **_numbers(rhythm))
            severity: Severity = "medium" if rhythm.is_steady and rhythm.span >= _SURE_SPAN_S else "low"
            hosts = list(filter(None, (last.server_address, host)))
            yield Finding("beacon", severity, "possible", summary, evidence, "T1071.001", hosts, times[0])


@check(
    THREAT_CHECKS,
    "beacon",
    order=20,
    kinds=[Kind("beacon", Suspect("beacon destination", SuspectIn.OTHER_HOSTS)), "polling"],
)
def beacons(context: ThreatContext) -> Iterator[Finding]:
    if context.has_packets:
        return in_packets(context.packets)
    return in_exchanges(context.source.store)
