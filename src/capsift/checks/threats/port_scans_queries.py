"""The queries that find port scans among the connections.

Each connection is first judged as a probe. It `failed` if it looks like a probe that led to no exchange of data, and it
is `answered` if it found an open port. A half-open probe, whose client never acknowledged the server's SYN-ACK, can be
both. A scan is many probes, of which half or more failed.
"""

from dataclasses import dataclass

from capsift.checks.network.context import IS_ANSWERED_UDP, TRACEROUTE_PORTS, NetworkContext, PairRow
from capsift.packets.index.query_steps import with_tables

from .peer_to_peer_ports_table import IS_PEER_TRAFFIC, create_peers

MIN_PORTS = 15
MIN_HOSTS = 20
_MAX_UDP_PROBE_PACKETS = 4
_MAX_UDP_PROBE_BYTES = 200
_MAX_STEALTH_PROBE_PACKETS = 3
_MIN_HOSTS_PER_SUBNET = 10
_MIN_HEALTH_PROBES = 5
_MIN_HEALTH_PROBE_SPAN_S = 10
_CONVERSATION_BYTES = 10_000
_MIN_SHARE_OF_CONVERSATIONS = 0.2

# The connections to a single host. Peer traffic is that of a peer-to-peer network, by the table from `create_peers`.
_UNICAST = f"""
SELECT *,
    {IS_ANSWERED_UDP} AS is_answered_udp,
    {IS_PEER_TRAFFIC} AS is_peer_traffic
FROM connections WHERE NOT is_multicast_or_broadcast(server)
"""

# Each of them, with whether its client keeps coming back to the same port.
_WITH_REPEATS = f"""
SELECT *,
    max(started) OVER service - min(started) OVER service AS repeating_s,
    count(*) OVER service >= {_MIN_HEALTH_PROBES} AND repeating_s >= {_MIN_HEALTH_PROBE_SPAN_S} AS keeps_coming_back
FROM unicast
WINDOW service AS (PARTITION BY transport, client, server, server_port)
"""

# Each of them, with the signs of each kind of probe.
_SIGNS = f"""
SELECT *,
    -- A UDP probe is a few small, unanswered packets that are not traceroute's.
    -- With `one_way`, only one direction was captured, so the lack of an answer says nothing.
    client_packets BETWEEN 1 AND {_MAX_UDP_PROBE_PACKETS}
        AND client_payload <= {_MAX_UDP_PROBE_BYTES} * client_packets AS is_small,
    is_small AND NOT is_answered_udp AND NOT one_way AND server_port NOT BETWEEN {TRACEROUTE_PORTS} AS is_udp_probe,
    -- A SYN probe is ignored, refused, or dropped as soon as it succeeds. So is a load balancer's health check.
    state IN ('unanswered', 'refused', 'half_open') AS is_syn_probe,
    state = 'half_open' AND keeps_coming_back AS is_health_check,
    -- A FIN, NULL, Xmas or ACK probe has no payload, and gets a reset at most.
    (server_packets = 0 OR state IN ('reset', 'closed')) AND server_packets <= client_packets AS got_reset_at_most,
    got_reset_at_most AND client_payload + server_payload = 0
        AND client_packets BETWEEN 1 AND {_MAX_STEALTH_PROBE_PACKETS} AS is_stealth_probe
FROM with_repeats
"""

# Each connection as a probe.
_JUDGED_CONNECTIONS = f"""
SELECT transport, stream, client, server, server_port AS port, first_frame, started, saw_syn, is_peer_traffic,
    client_payload > 0 AND server_payload > 0 AND bytes >= {_CONVERSATION_BYTES} AS is_conversation,
    CASE WHEN transport = 'udp' THEN is_udp_probe
        WHEN is_health_check THEN false
        WHEN saw_syn THEN is_syn_probe
        ELSE is_stealth_probe END AS failed,
    state = 'half_open' OR is_answered_udp OR (saw_syn AND NOT failed) AS answered
FROM signs
"""

_PROBES = with_tables(unicast=_UNICAST, with_repeats=_WITH_REPEATS, signs=_SIGNS, select=_JUDGED_CONNECTIONS)

# The fields of `Scan` that both kinds of scan compute alike.
_SHARED_COLUMNS = """
    earliest(if(failed, first_frame, NULL)) AS frames,
    min(started) FILTER (failed) AS time,
    max(started) FILTER (failed) AS ended,
    transport = 'tcp' AND avg(saw_syn::INTEGER) < 0.5 AS without_syn
"""

# Each client that probed many ports of one host.
_VERTICAL_SCANS = f"""
SELECT client, server, transport,
    count(DISTINCT port) AS tried,
    count(DISTINCT port) FILTER (failed) AS failures,
    count(DISTINCT port) FILTER (answered) AS answer_count,
    lowest_distinct(if(answered, port, NULL)) AS open_ports,
    {_SHARED_COLUMNS}
FROM probes GROUP BY client, server, transport
HAVING failures >= {MIN_PORTS} AND failures >= tried / 2
"""

# The probes that may be part of a horizontal scan.
_UNEXPLAINED_PROBES = """
SELECT *,
    regexp_replace(server, '[^.:]*$', '') AS subnet  -- the address without its last part
FROM probes
ANTI JOIN vertical_scans USING (client, server, transport)
-- A client whose network is down fails everywhere too, but at addresses that it has looked up.
ANTI JOIN looked_up USING (server)
WHERE NOT is_peer_traffic
"""

# Each client that probed one port of many hosts.
_SWEEPS = f"""
SELECT client, port, transport,
    count(DISTINCT server) AS tried,
    count(DISTINCT server) FILTER (failed) AS failures,
    count(DISTINCT server) FILTER (answered) AS answer_count,
    count(DISTINCT server) FILTER (is_conversation) AS conversations,
    count(DISTINCT subnet) > tried / {_MIN_HOSTS_PER_SUBNET} AS is_scattered,
    lowest_distinct(if(answered, server, NULL)) AS open_hosts,
    min(server) AS server,
    {_SHARED_COLUMNS}
FROM unexplained_probes GROUP BY client, port, transport
HAVING failures >= {MIN_HOSTS} AND failures >= tried / 2
"""

# The sweeps that have no harmless explanation.
_UNEXPLAINED_SWEEPS = f"""
FROM sweeps
-- Packets without a SYN to servers scattered over many subnets are leftovers of connections older than the capture.
WHERE NOT (is_scattered AND without_syn)
    -- Guessed addresses seldom lead to a long conversation. Those from a list of peers often do.
    AND NOT (is_scattered AND conversations >= {_MIN_SHARE_OF_CONVERSATIONS} * tried)
ORDER BY time
"""

_HORIZONTAL_SCANS = with_tables(
    looked_up="SELECT unnest(answers) AS server FROM dns",
    unexplained_probes=_UNEXPLAINED_PROBES,
    sweeps=_SWEEPS,
    select=_UNEXPLAINED_SWEEPS,
)


@dataclass(frozen=True, kw_only=True)
class Scan(PairRow):
    """The counts are of ports in a vertical scan, and of hosts in a horizontal one."""

    transport: str
    tried: int
    failures: int
    answer_count: int
    ended: float
    without_syn: bool
    """Whether most of its TCP probes had no SYN."""


@dataclass(frozen=True, kw_only=True)
class VerticalScan(Scan):
    """Many ports of one host."""

    open_ports: list[int]


@dataclass(frozen=True, kw_only=True)
class HorizontalScan(Scan):
    """One port of many hosts. `server` is one of them, as an example."""

    port: int
    open_hosts: list[str]


def vertical_scans(packets: NetworkContext) -> list[VerticalScan]:
    """Return the scans of a single host, those with the most failures first."""
    _create_tables(packets)
    return packets.select(VerticalScan, "FROM vertical_scans ORDER BY failures DESC, time")


def horizontal_scans(packets: NetworkContext) -> list[HorizontalScan]:
    """Return the scans for a single port, the earliest first. The probes of a vertical scan do not count."""
    _create_tables(packets)
    return packets.select(HorizontalScan, _HORIZONTAL_SCANS)


def _create_tables(packets: NetworkContext) -> None:
    create_peers(packets)
    packets.create_table("probes", _PROBES)
    packets.create_table("vertical_scans", _VERTICAL_SCANS)
