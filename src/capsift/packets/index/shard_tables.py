"""Turns tshark's output for one shard, a part of a capture file, into `packets`, `details` and `udp_flows`."""

from pathlib import Path
from typing import NamedTuple

from capsift.packets.tshark import field_output
from capsift.settings import MB

from . import protocol_layers
from .database import Database, file_literal, literal, parquet
from .query_steps import with_tables
from .stream_numbering import ENDS_MACRO
from .tshark_fields import PACKET_FIELDS

# The end of the year 9999. A damaged time stamp can lie past any calendar.
LAST_DATE = 253402300799
_UDP_HEADER_SIZE = 8

_MACROS = f"""
-- A field that occurs several times in a frame is printed as one text. A negative `n` counts from the last.
CREATE MACRO every(field) AS string_split(field, '{field_output.REPEAT_SEPARATOR}');
CREATE MACRO nth(field, n) AS
    CASE WHEN contains(field, '{field_output.REPEAT_SEPARATOR}') THEN every(field)[n] ELSE field END;
CREATE MACRO number(field, n) AS TRY_CAST(nth(field, n) AS BIGINT);
{ENDS_MACRO}
"""


class PrintedRows(NamedTuple):
    file: Path
    """Lines of cells between tabs: the frame's number, and then the fields."""
    fields: list[str]


# The functions below return SQL expressions. Their argument `end` is `src` or `dst`. They read the view `printed`,
# which has tshark's fields, joined to the table `stacks`, which describes each stack of protocols, such
# as `eth:ip:tcp`.
#
# A frame may have several IP and transport layers: in a tunnel, or where an ICMP error quotes a packet. Its *own* layer
# is the innermost that is not quoted. These columns of `stacks` tell the layers apart:
# - `nth_ip`, `nth_transport`: which value of a repeated field is that of the own layer;
# - `quotes`: whether the frame is an ICMP error that quotes a packet;
# - `outer_version`: the IP version of a tunnel's outermost layer, or NULL without a tunnel.


def _ip_field(ipv4_field: str, ipv6_field: str) -> str:
    """Return a field of the frame's own IP layer. Exported PDUs have addresses without such a layer."""
    ipv4_value = f'nth("{ipv4_field}", greatest(nth_ip, 1))'
    return f'CASE ip_version WHEN 6 THEN nth("{ipv6_field}", nth_ip) ELSE {ipv4_value} END'


def _transport_field(name: str, *transports: str) -> str:
    """Return a number from the frame's own transport layer, if that is one of these."""
    cases = [f"""WHEN '{transport}' THEN number("{transport}.{name}", nth_transport)""" for transport in transports]
    return f"CASE transport {' '.join(cases)} END"


def _quoted_field(name: str) -> str:
    """Return a number from the TCP or UDP header that an ICMP error quotes."""
    return f'CASE WHEN quotes THEN number(coalesce("tcp.{name}", "udp.{name}"), -1) END'


def _address(end: str) -> str:
    """Return the IP address, or else the link address."""
    ip_address = _ip_field(f"ip.{end}", f"ipv6.{end}")
    return f'coalesce({ip_address}, nth("ipv6.{end}", 1), {end}_mac)'


def _quoted_address(end: str) -> str:
    return f"""CASE WHEN quotes THEN nth(if(transport = 'icmp', "ip.{end}", "ipv6.{end}"), -1) END"""


def _tunnel_columns(end: str) -> str:
    """Return the outermost address and, for a tunnel over UDP, its port."""
    address = f'CASE outer_version WHEN 4 THEN nth("ip.{end}", 1) WHEN 6 THEN nth("ipv6.{end}", 1) END'
    has_ip_inside_udp = "protocols SIMILAR TO '.*:udp:.*ip(v6)?(:.*)?'"
    port = f'CASE WHEN {has_ip_inside_udp} THEN number("udp.{end}port", 1) END'
    return f"{address} AS outer_{end}, if(outer_version IS NULL, NULL, {port})::INTEGER AS outer_{end}_port"


_FRAME_COLUMNS = f"""
    frame,
    least(greatest("frame.time_epoch"::DOUBLE, 0), {LAST_DATE}) AS time,
    "frame.len"::UINTEGER::BIGINT AS length,
    "frame.cap_len"::INTEGER AS captured_length,
    protocol, protocols
"""

_LINK_AND_IP_COLUMNS = f"""
    nth(coalesce("eth.src", "wlan.sa", "wlan.ta", "sll.src.eth", "wpan.src16", "wpan.src64",
        "btle.advertising_address"), 1) AS src_mac,
    nth(coalesce("eth.dst", "wlan.da", "wlan.ra", "wpan.dst16", "wpan.dst64"), 1) AS dst_mac,
    {_address("src")} AS src,
    {_address("dst")} AS dst,
    number("vlan.id", 1)::INTEGER AS vlan,
    ip_version,
    TRY_CAST({_ip_field("ip.ttl", "ipv6.hlim")} AS INTEGER) AS ttl,
    CASE ip_version WHEN 4 THEN TRY_CAST(nth("ip.flags.df", nth_ip) AS BOOLEAN) END AS dont_fragment
"""

_TRANSPORT_COLUMNS = f"""
    transport,
    {_transport_field("srcport", "tcp", "udp", "sctp")}::INTEGER AS src_port,
    {_transport_field("dstport", "tcp", "udp", "sctp")}::INTEGER AS dst_port,
    -- The shard's own number.
    {_transport_field("stream", "tcp", "udp")}::INTEGER AS stream,
    CASE transport WHEN 'tcp' THEN number("tcp.len", nth_transport)
        WHEN 'udp' THEN greatest(number("udp.length", nth_transport) - {_UDP_HEADER_SIZE}, 0)
        ELSE number("data.len", -1) END AS payload_bytes,
    {_transport_field("flags", "tcp")}::INTEGER AS tcp_flags,
    {_transport_field("seq_raw", "tcp")} AS seq,
    {_transport_field("ack_raw", "tcp")} AS ack,
    {_transport_field("window_size_value", "tcp")} AS window_value,
    number("tcp.options.mss_val", -1)::INTEGER AS mss,
    number("tcp.options.wscale.shift", -1)::INTEGER AS window_shift
"""

_ICMP_COLUMNS = f"""
    {_transport_field("type", "icmp", "icmpv6")}::INTEGER AS icmp_type,
    {_transport_field("code", "icmp", "icmpv6")}::INTEGER AS icmp_code,
    {_transport_field("mtu", "icmp", "icmpv6")} AS icmp_mtu,
    {_quoted_address("src")} AS quoted_src,
    {_quoted_address("dst")} AS quoted_dst,
    CASE WHEN quotes AND "tcp.dstport" IS NOT NULL THEN 'tcp'
        WHEN quotes AND protocols SIMILAR TO '.*:icmp.*:udp.*' THEN 'udp' END AS quoted_transport,
    {_quoted_field("srcport")}::INTEGER AS quoted_src_port,
    {_quoted_field("dstport")}::INTEGER AS quoted_dst_port
"""

_ARP_COLUMNS = """
    number("arp.opcode", 1)::INTEGER AS arp_opcode,
    nth("arp.src.proto_ipv4", 1) AS arp_sender,
    nth("arp.src.hw_mac", 1) AS arp_sender_mac,
    nth("arp.dst.proto_ipv4", 1) AS arp_target
"""

# What the tables of the index are worked out from.
_WORKING_COLUMNS = """
    depth, encrypted,
    "_ws.expert.message" AS expert_messages,
    "_ws.expert.severity" AS expert_severities,
    quotes AND "tcp.stream" NOT NULL AS quotes_tcp_stream,
    -- All UDP stream numbers of a frame that may have a UDP header besides its own transport layer's.
    CASE WHEN outer_version NOT NULL OR nth_transport > 1 OR transport IS DISTINCT FROM 'udp'
        THEN every("udp.stream") END AS other_udp_streams
"""

# Each frame, with the fields of its own layers as typed columns.
_PACKETS = f"""
SELECT {_FRAME_COLUMNS}, {_LINK_AND_IP_COLUMNS}, {_TRANSPORT_COLUMNS}, {_ICMP_COLUMNS},
    {_tunnel_columns("src")}, {_tunnel_columns("dst")}, {_ARP_COLUMNS}, {_WORKING_COLUMNS}
FROM printed JOIN stacks ON stacks.protocols = coalesce("frame.protocols", '')
"""

# The UDP stream of each frame's own transport layer. `ends` hashes two endpoints, the same in either direction.
_OWN_STREAMS = """
SELECT frame, stream, ends(src, src_port, dst, dst_port) AS ends
FROM packets WHERE transport = 'udp' AND stream NOT NULL
"""

# Each frame that may have further UDP headers, once for each of its UDP streams.
_LISTED_STREAMS = """
SELECT *, unnest(other_udp_streams)::INTEGER AS listed_stream
FROM packets WHERE other_udp_streams NOT NULL
"""

# Those streams that are not the frame's own: that of a quoted packet, or else that of the tunnel around it.
_OTHER_STREAMS = """
SELECT frame,
    listed_stream AS stream,
    if(quoted_transport = 'udp',
        ends(quoted_src, quoted_src_port, quoted_dst, quoted_dst_port),
        ends(outer_src, outer_src_port, outer_dst, outer_dst_port)) AS ends
FROM listed_streams AS listed WHERE ('udp', listed_stream) IS DISTINCT FROM (listed.transport, listed.stream)
"""

# Each UDP stream number that tshark assigned. In a set of rotated files, tshark is first shown the previous file's
# packets whose flows continue. Those warm-up frames are all numbered 0, so `nullif` omits them.
_FIRST_SIGHTINGS = """
SELECT stream,
    min(nullif(frame, 0)) AS first_frame,
    arg_min(ends, frame) AS ends
FROM sightings GROUP BY stream
"""

_UDP_FLOWS = with_tables(
    own_streams=_OWN_STREAMS,
    listed_streams=_LISTED_STREAMS,
    other_streams=_OTHER_STREAMS,
    sightings="FROM own_streams UNION ALL FROM other_streams",
    select=_FIRST_SIGHTINGS,
)


def save(db: Database, packets: PrintedRows, details: PrintedRows, protocol_stacks: list[str], folder: Path) -> None:
    """Write the tables as Parquet files in the folder."""
    unprinted = [field for field in PACKET_FIELDS if field not in packets.fields]
    _create_view(db, "printed", packets, null_fields=unprinted)
    _create_view(db, "printed_details", details, null_fields=[])
    db.execute(_MACROS)
    db.put("stacks", protocol_layers.STACK_COLUMNS, map(protocol_layers.describe, protocol_stacks))
    db.save(_PACKETS, folder / "packets.parquet")
    db.execute(f"CREATE VIEW packets AS FROM {parquet(folder / 'packets.parquet')}")
    db.save(_UDP_FLOWS, folder / "udp_flows.parquet")
    list_columns = ", ".join(f'every("{field}") AS "{field}"' for field in details.fields)
    without_warm_up = "frame > 0"
    db.save(f"SELECT frame, {list_columns} FROM printed_details WHERE {without_warm_up}", folder / "details.parquet")


def _create_view(db: Database, name: str, printed: PrintedRows, null_fields: list[str]) -> None:
    """Create a view with a text column for each printed field, and a column of NULLs for each of `null_fields`."""
    field_types = "".join(f", {literal(field)}: 'VARCHAR'" for field in printed.fields)
    nulls = "".join(f', NULL::VARCHAR AS "{field}"' for field in null_fields)
    db.execute(
        f"CREATE VIEW {name} AS SELECT *{nulls} FROM read_csv({file_literal(printed.file)}, "
        f"columns = {{frame: 'UINTEGER'{field_types}}}, delim = '\t', quote = '', escape = '', header = false, "
        f"auto_detect = false, hive_partitioning = false, buffer_size = {4 * MB})"
    )
