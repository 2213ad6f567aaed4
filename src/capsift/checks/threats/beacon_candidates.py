"""Collects the series of events that the beacon check tests for regular timing.

A series is either a client's connections to one server, or its bursts of data within one long connection.
"""

from dataclasses import dataclass

from capsift.checks.network.context import NetworkContext, PairRow
from capsift.packets.index.query_steps import with_tables

from .client_server_contacts_table import create_contacts
from .peer_to_peer_ports_table import IS_PEER_TRAFFIC, create_peers
from .periodicity import BURST_S, MIN_EVENTS, MIN_SPAN_S

# These protocols are periodic by design.
_PERIODIC_PROTOCOLS = (
    "ntp ptp daytime time dns mdns llmnr nbns nbdgm browser dhcp dhcpv6 ssdp snmp syslog stun classicstun turnchannel "
    "sip rtp rtcp wg openvpn isakmp udpencap esp l2tp bgp bfd rip hsrp ldp radius cflow sflow modbus mbtcp s7comm dnp3 "
    "enip bacnet bvlc opcua iec60870_104"
).split()
# Wireshark takes anything on port 123 for NTP. Real NTP's requests are small, or else as large as their answers.
_MAX_NTP_REQUEST_BYTES = 72
_MAX_NTP_REQUEST_TO_ANSWER_RATIO = 1.2

# The connections that may be a beacon's. The table `contacts` has the unicast connections, with three more columns
# about each one's server: its `name`, which may be NULL, and the `client_count` and `is_common` of `Series`.
_CANDIDATES = f"""
SELECT *,
    protocol = 'ntp' AND client_payload > {_MAX_NTP_REQUEST_BYTES} * client_packets
        AND client_payload > {_MAX_NTP_REQUEST_TO_ANSWER_RATIO} * server_payload AS is_fake_ntp
FROM contacts
WHERE (protocol NOT IN {tuple(_PERIODIC_PROTOCOLS)} OR is_fake_ntp) AND NOT {IS_PEER_TRAFFIC}
"""

# Aggregates a group of events into the fields of `Series`, apart from `received` and `stream`.
_SERIES_COLUMNS = """
    client, transport, server_port AS port,
    mode(server) AS server,
    lowest_distinct(server) AS servers,
    count(DISTINCT server) AS server_count,
    mode(name) AS server_name,
    mode(protocol) AS protocol,
    bool_or(encrypted) AS encrypted,
    max(client_count) AS client_count,
    bool_or(is_common) AS is_common,
    avg((state IN ('unanswered', 'refused') AND transport = 'tcp')::INTEGER) AS failed_share,
    min(event_time) AS time,
    list(event_time ORDER BY event_time, event_frame) AS times,
    list(event_frame ORDER BY event_time, event_frame) AS frames,
    list(sent ORDER BY event_time, event_frame) AS sizes
"""

# Each connection as an event, if its client made enough of them to that address or to that name.
_CONNECTION_EVENTS = f"""
SELECT *, started AS event_time, first_frame AS event_frame, client_payload AS sent
FROM candidates WHERE client_packets > 0
QUALIFY count(*) OVER (PARTITION BY client, server, server_port) >= {MIN_EVENTS}
    OR (name NOT NULL AND count(*) OVER (PARTITION BY client, name, server_port) >= {MIN_EVENTS})
"""

# The series of connections to a name that moves between addresses.
_SERIES_BY_NAME = f"""
SELECT {_SERIES_COLUMNS}, median(server_payload) AS received, NULL::INTEGER AS stream
FROM events WHERE name NOT NULL
GROUP BY client, transport, server_port, name HAVING count(*) >= {MIN_EVENTS} AND server_count > 1
"""

# The series of connections to one address.
_SERIES_BY_ADDRESS = f"""
SELECT {_SERIES_COLUMNS}, median(server_payload) AS received, NULL::INTEGER AS stream
FROM events
GROUP BY client, transport, server_port, events.server HAVING count(*) >= {MIN_EVENTS}
"""

_SERIES_OF_CONNECTIONS = with_tables(
    candidates=_CANDIDATES,
    events=_CONNECTION_EVENTS,
    by_name=_SERIES_BY_NAME,
    by_address=_SERIES_BY_ADDRESS,
    select="FROM by_name UNION ALL FROM by_address",
)

_LONG_LIVED = f"FROM candidates WHERE duration >= {MIN_SPAN_S} AND client_packets >= {MIN_EVENTS}"

# The client's data packets in those connections, without repeats.
_CLIENT_DATA = f"""
SELECT transport, stream, frame, time, payload_bytes,
    time - lag(time) OVER (PARTITION BY transport, stream ORDER BY frame) AS pause,
    pause IS NULL OR pause > {BURST_S} AS starts_burst
FROM packets SEMI JOIN long_lived USING (transport, stream)
WHERE from_client AND payload_bytes > 0 AND NOT (keep_alive OR retransmission OR spurious_retransmission)
"""

# Each of those packets, with the number of its burst:
#     starts_burst   yes  no  yes  no  no
#     burst           1    1   2    2   2
_IN_BURSTS = """
SELECT *, count_if(starts_burst) OVER (PARTITION BY transport, stream ORDER BY frame) AS burst FROM client_data
"""

# Each burst as an event.
_BURST_EVENTS = """
SELECT transport, stream,
    min(time) AS event_time,
    min(frame) AS event_frame,
    sum(payload_bytes)::BIGINT AS sent
FROM in_bursts GROUP BY transport, stream, burst
"""

# The series of bursts within one connection.
_SERIES_BY_STREAM = f"""
SELECT {_SERIES_COLUMNS}, any_value(server_payload) / count(*) AS received, stream
FROM events JOIN long_lived USING (transport, stream)
GROUP BY client, transport, server_port, stream HAVING count(*) >= {MIN_EVENTS}
"""

_SERIES_WITHIN_CONNECTIONS = with_tables(
    candidates=_CANDIDATES,
    long_lived=_LONG_LIVED,
    client_data=_CLIENT_DATA,
    in_bursts=_IN_BURSTS,
    events=_BURST_EVENTS,
    select=_SERIES_BY_STREAM,
)


@dataclass(frozen=True, kw_only=True)
class Series(PairRow):
    """A series of events.

    `times`, `frames` and `sizes` have an item for each event, in time order. `server` is the commonest address.
    """

    times: list[float]
    sizes: list[int]
    """The bytes that the client sent in each event."""
    received: float
    """The bytes that the client received in a typical event."""
    transport: str
    port: int
    stream: int | None
    """The connection within which the events lie, or None if each event is a connection."""
    protocol: str
    encrypted: bool
    servers: list[str]
    server_count: int
    client_count: int
    """How many clients use the server."""
    is_common: bool
    """Whether so many clients use the server that it is probably a legitimate service."""
    failed_share: float
    """The fraction of the events that are refused or unanswered TCP connections."""

    @property
    def is_within_connection(self) -> bool:
        return self.stream is not None


def event_series(packets: NetworkContext) -> list[Series]:
    """Return the series with enough events, the longest first. One event may be in several."""
    create_contacts(packets)
    create_peers(packets)
    all_series = packets.select(Series, _SERIES_OF_CONNECTIONS) + packets.select(Series, _SERIES_WITHIN_CONNECTIONS)
    all_series.sort(key=lambda series: (-len(series.times), series.time, series.frames[0]))
    return all_series
