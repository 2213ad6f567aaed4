"""The query that finds the hosts that received useless packets at a high rate.

The suspects are all pings, and the packets of flows that never became a conversation. They are counted for each victim
and type in *slots* of a few seconds. The slots that reach their type's rate make up the flood.
"""

from dataclasses import dataclass

from capsift.checks.network.context import IS_ANSWERED_UDP, EvidenceRow
from capsift.checks.private_addresses import is_outside
from capsift.packets.index.query_steps import with_tables
from capsift.packets.tcp_flag_conditions import IS_SYN

from .peer_to_peer_ports_table import IS_PEER_TRAFFIC

_SLOT_S = 5
_MANY_FLOWS = 20
_OFTEN_ONE_WAY = ("rtp", "rtcp", "mp2t", "quic", "wg", "esp")
# Chargen, DNS, portmap, NTP, NetBIOS, SNMP, CLDAP, SSDP, WS-Discovery and memcached.
_REFLECTOR_PORTS = (19, 53, 111, 123, 137, 161, 389, 1900, 3702, 11211)
_AMPLIFIED_BYTES = 400

# The packets per second, averaged over a slot, at which each type of traffic becomes a flood.
_REFLECTION_RATE = 10
_SYN_RATE = 20
_PING_RATE = 50
_MANY_FLOWS_RATE = 50
FEW_FLOWS_RATE = 500  # higher, since a few flows at a moderate rate are usually media streams
# The fewest packets in all that are reported.
_MIN_REFLECTED_PACKETS = 100
_MIN_PACKETS = 200

# A port scan is as fast as a flood, but has few sources, many ports, few packets to each port and little payload.
_SCAN_MAX_SOURCES = 10
_SCAN_PORTS = 10
_SCAN_MAX_PACKETS_PER_PORT = 4
_SCAN_MAX_PAYLOAD_BYTES = 200

# Metrics and logs go to a port or two of a collector, from senders that keep sending. Forged ones appear once or twice.
_FEED_MAX_PORTS = 3
_FEED_MIN_PACKETS_PER_SOURCE = 5


@dataclass(frozen=True, kw_only=True)
class Flood(EvidenceRow):
    """The packets of one type that one host received at a flood's rate."""

    type: str
    """`syn`, `tcp` (stray packets outside any connection), `icmp`, `udp` or `reflection`."""
    victim: str
    count: int
    bytes: int
    seconds: float
    peak_rate: float
    """The packets per second in the busiest slot."""
    smallest_payload: int
    unanswered_flows: int
    """How many flows waited in vain for an answer. Many of them tell a UDP flood from a stream."""
    sources: list[str]
    """The lowest few addresses."""
    all_udp_sources: list[str] | None
    """None for any other type than `udp`."""
    source_count: int
    port: int | None
    port_count: int

    @property
    def may_be_a_stream(self) -> bool:
        return self.type == "udp" and (self.unanswered_flows < _MANY_FLOWS or self.may_be_a_feed)

    @property
    def may_be_a_feed(self) -> bool:
        """Whether hosts of the victim's own network keep sending data to one service, as they do metrics or logs."""
        if self.type != "udp" or self.port_count > _FEED_MAX_PORTS or not self.smallest_payload:
            return False
        if any(is_outside(source, self.victim) for source in self.all_udp_sources or ()):
            return False
        return self.count >= _FEED_MIN_PACKETS_PER_SOURCE * self.source_count


# The flows that never became a conversation.
_FAILED_FLOWS = f"""
SELECT transport, stream,
    state IN ('unanswered', 'refused', 'half_open') AND NOT {IS_ANSWERED_UDP} AS is_failed_attempt,
    -- A stray TCP packet, and perhaps the reset that answered it.
    transport = 'tcp' AND NOT saw_syn AND packets <= 2 AND client_payload + server_payload = 0 AS is_stray_tcp,
    -- Silence is no sign of a flood if only one direction was captured, or between peers.
    NOT (one_way OR {IS_PEER_TRAFFIC}) AS expects_answer
FROM connections
WHERE (is_failed_attempt AND protocol NOT IN {_OFTEN_ONE_WAY}) OR is_stray_tcp
"""

# The packets of those flows, each with the type of flood that it could be part of.
_FAILED_PACKETS = f"""
SELECT frame, time, src, dst, dst_port, stream, length, payload_bytes, expects_answer, is_stray_tcp,
    CASE WHEN is_stray_tcp THEN 'tcp'
        WHEN transport = 'tcp' THEN 'syn'
        WHEN expects_answer AND src_port IN {_REFLECTOR_PORTS} AND payload_bytes >= {_AMPLIFIED_BYTES} THEN 'reflection'
        ELSE 'udp' END AS type
FROM packets JOIN failed_flows USING (transport, stream)
-- In TCP only the attacker's side counts: its stray packets, or else its SYNs.
WHERE transport = 'udp' OR if(is_stray_tcp, from_client, {IS_SYN})
"""

# The pings, in the same form. They have no port and no stream.
_PINGS = """
SELECT frame, time, src, dst, length, payload_bytes,
    true AS expects_answer, false AS is_stray_tcp, 'icmp' AS type
FROM packets WHERE is_echo(transport, icmp_type)
"""

# All those packets, each with the number of its slot.
_SUSPECTS = f"""
SELECT *, floor(time / {_SLOT_S}) AS slot FROM failed_packets
UNION ALL BY NAME
SELECT *, floor(time / {_SLOT_S}) AS slot FROM pings
"""

# Each slot in which a host received packets of one type.
_SLOTS = """
SELECT type, dst, slot,
    count(*) AS packets_in_slot,
    -- A flow is suspicious if it lacks the answer that it expects, or is a stray TCP packet, which is useless anyway.
    count(DISTINCT stream) FILTER (expects_answer OR is_stray_tcp) AS suspicious_flows
FROM suspects WHERE NOT is_multicast_or_broadcast(dst) GROUP BY type, dst, slot
"""

# The slots in which they came at a flood's rate.
_BUSY_SLOTS = f"""
SELECT type, dst, slot,
    packets_in_slot / {_SLOT_S} AS rate,
    CASE WHEN type = 'reflection' THEN {_REFLECTION_RATE}
        WHEN type = 'syn' THEN {_SYN_RATE}
        WHEN type = 'icmp' THEN {_PING_RATE}
        WHEN suspicious_flows >= {_MANY_FLOWS} THEN {_MANY_FLOWS_RATE}
        ELSE {FEW_FLOWS_RATE} END AS flood_rate
FROM slots WHERE rate >= flood_rate
"""

# The packets of those slots, summed up for each type and victim.
_TOTALS = """
SELECT type, dst AS victim,
    count(*) AS count,
    sum(length)::BIGINT AS bytes,
    max(rate) AS peak_rate,
    max(time) - min(time) AS seconds,
    min(payload_bytes) AS smallest_payload,
    avg(payload_bytes) AS mean_payload,
    count(DISTINCT stream) FILTER (expects_answer) AS unanswered_flows,
    lowest_distinct(src) AS sources,
    list(DISTINCT src) FILTER (type = 'udp') AS all_udp_sources,
    count(DISTINCT src) AS source_count,
    mode(dst_port) AS port,
    count(DISTINCT dst_port) AS port_count,
    count(DISTINCT (src, dst_port)) AS source_and_port_count,
    earliest(frame) AS frames,
    min(time) AS time
FROM suspects JOIN busy_slots USING (type, dst, slot) GROUP BY type, dst
"""

# The totals that are large enough, and are no port scan.
_LARGE_TOTALS = f"""
SELECT *,
    source_and_port_count >= count / {_SCAN_MAX_PACKETS_PER_PORT} AS has_few_packets_per_port,
    type != 'icmp' AND has_few_packets_per_port AND source_count <= {_SCAN_MAX_SOURCES}
        AND port_count > {_SCAN_PORTS} AND mean_payload <= {_SCAN_MAX_PAYLOAD_BYTES} AS is_port_scan
FROM totals
WHERE count >= if(type = 'reflection', {_MIN_REFLECTED_PACKETS}, {_MIN_PACKETS}) AND NOT is_port_scan
ORDER BY count DESC, time
"""

FLOODS = with_tables(
    failed_flows=_FAILED_FLOWS,
    failed_packets=_FAILED_PACKETS,
    pings=_PINGS,
    suspects=_SUSPECTS,
    slots=_SLOTS,
    busy_slots=_BUSY_SLOTS,
    totals=_TOTALS,
    select=_LARGE_TOTALS,
)
"""The query for rows of `Flood`. It reads the table `peers`."""
