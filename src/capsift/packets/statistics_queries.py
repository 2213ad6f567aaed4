"""The SQL of `PacketStatistics`.

The view `kept` has the packets that pass the filters, and `$start` is the time of the capture's first packet.
`endpoint`, `p50`, `num` and the like are macros from `query_runner`.
"""

from typing import Literal, NamedTuple

from capsift.framing.tcp_flags import ACK, FIN, RST, SYN

from .index.query_steps import with_tables
from .tcp_flag_conditions import OPENS_OR_CLOSES

Layer = Literal["link", "ip", "tcp", "udp", "sctp"]

_DNS_RESPONSE_FLAG = 0x8000
# Types of TLS handshake message.
_CLIENT_HELLO = 1
_SERVER_HELLO = 2


class _LayerSql(NamedTuple):
    condition: str
    """True for the packets that have the layer."""
    source: str
    destination: str


def _transport_sql(transport: str) -> _LayerSql:
    return _LayerSql(f"transport = '{transport}'", "endpoint(src, src_port)", "endpoint(dst, dst_port)")


_LAYERS: dict[Layer, _LayerSql] = {
    "link": _LayerSql("src_mac NOT NULL OR dst_mac NOT NULL", "src_mac", "dst_mac"),
    # In a packet without IP, `src` is the MAC address.
    "ip": _LayerSql("src IS DISTINCT FROM src_mac", "src", "dst"),
    "tcp": _transport_sql("tcp"),
    "udp": _transport_sql("udp"),
    "sctp": _transport_sql("sctp"),
}

# What each address sent to each other.
_FLOWS = """
SELECT {layer.source} AS sender,
    {layer.destination} AS receiver,
    count(*) AS packet_count,
    sum(length) AS size
FROM kept WHERE {layer.condition} GROUP BY ALL
"""

# Each flow twice: as sent by one address, and as received by the other.
_SIDES = """
SELECT sender AS address, receiver AS peer, true AS is_sent, packet_count, size FROM flows
UNION ALL
SELECT receiver AS address, sender AS peer, false AS is_sent, packet_count, size FROM flows
"""

_ADDRESS_TOTALS = """
SELECT address,
    sum(packet_count) AS packets,
    sum(size) AS bytes,
    sum(if(is_sent, packet_count, 0)) AS sent_packets,
    sum(if(is_sent, size, 0)) AS sent_bytes,
    sum(if(is_sent, 0, size)) AS received_bytes,
    count(DISTINCT peer) AS peers
FROM sides WHERE address NOT NULL GROUP BY address
"""

# Each time that an address was given a name: by an SNI or a Host header, or else by a DNS answer.
_NAMINGS = """
SELECT server AS address, server_name AS name, false AS is_from_dns, first_frame AS frame
FROM connections WHERE server_name NOT NULL
UNION ALL
SELECT unnest(answers) AS address, name, true AS is_from_dns, response_frame AS frame
FROM dns WHERE type IN ('A', 'AAAA') AND response_frame NOT NULL
"""

# The first name of each address. One from DNS counts only if there is no other.
_NAMES = "SELECT address, arg_min(name, (is_from_dns, frame)) AS name FROM namings GROUP BY address"


def endpoints(layer: Layer) -> str:
    """Return the query for each address of the layer, the busiest first. IP addresses come with their host names."""
    steps = {"flows": _FLOWS.format(layer=_LAYERS[layer]), "sides": _SIDES, "address_totals": _ADDRESS_TOTALS}
    if layer != "ip":
        return with_tables(**steps, select="FROM address_totals ORDER BY bytes DESC, address")
    with_names = "FROM address_totals LEFT JOIN names USING (address) ORDER BY bytes DESC, address"
    return with_tables(**steps, namings=_NAMINGS, names=_NAMES, select=with_names)


# Each direction of each conversation. The direction with the lower `rank` is reported as the one from `a` to `b`.
# That is the client's direction or, if no client is known, the direction that was seen first.
_DIRECTIONS = """
SELECT {stream} AS stream,
    {layer.source} AS sender,
    {layer.destination} AS receiver,
    count(*) AS packet_count,
    sum(length) AS size,
    min(frame) AS first_frame,
    min(time) AS began,
    max(time) AS ended,
    if({is_from_client}, 0, min(frame)) AS rank
FROM kept WHERE {layer.condition} GROUP BY ALL
"""

# This is the same for both directions of a conversation.
_CONVERSATION_KEY = "stream, least(sender, receiver), greatest(sender, receiver)"

# Each direction, with whether it is reported as the one from `a` to `b`.
_ORIENTED = f"SELECT *, rank = min(rank) OVER (PARTITION BY {_CONVERSATION_KEY}) AS is_a_to_b FROM directions"

_CONVERSATION_TOTALS = f"""
SELECT arg_min(sender, rank) AS a,
    arg_min(receiver, rank) AS b,
    sum(packet_count) AS packets,
    sum(size) AS bytes,
    sum(if(is_a_to_b, size, 0)) AS a_to_b_bytes,
    sum(if(is_a_to_b, 0, size)) AS b_to_a_bytes,
    round(min(began) - $start, 3) AS start_s,
    round(max(ended) - min(began), 3) AS duration_s,
    min(first_frame) AS frame,
    stream
FROM oriented GROUP BY {_CONVERSATION_KEY}
"""


def conversations(layer: Layer) -> str:
    """Return the query for each TCP or UDP stream, or each pair of addresses in another layer, the busiest first."""
    if layer in ("tcp", "udp"):
        directions = _DIRECTIONS.format(layer=_LAYERS[layer], stream="stream", is_from_client="bool_or(from_client)")
        columns = "*"
    else:
        directions = _DIRECTIONS.format(layer=_LAYERS[layer], stream="NULL", is_from_client="false")
        columns = "* EXCLUDE (stream)"
    return with_tables(
        directions=directions,
        oriented=_ORIENTED,
        conversation_totals=_CONVERSATION_TOTALS,
        select=f"SELECT {columns} FROM conversation_totals ORDER BY bytes DESC, frame",
    )


# Each packet of each series, with the number of its interval. Adding 1e-9 keeps a packet that lies exactly on a
# boundary from being rounded into the interval before.
_BUCKETED = "SELECT *, floor(round(time - $start, 6) / $interval + 1e-9) AS bucket FROM series_packets"

# Those packets, summed up for each interval.
_BUCKET_TOTALS = """
SELECT round(bucket * $interval, 6) AS time, {series_columns}
FROM buckets LEFT JOIN bucketed USING (bucket)
GROUP BY bucket ORDER BY bucket
"""


def over_time(suffixes: list[str], *, has_filters: bool) -> str:
    """Return the query for `$count` intervals of `$interval` seconds, with the packets and bytes of each series.

    A series is the packets of one filter, or all packets if there is no filter. `suffixes` end its columns' names.
    """
    columns = []
    for series, suffix in enumerate(suffixes):
        columns.append(f"count(frame) FILTER (series = {series}) AS packets{suffix}")
        columns.append(f"coalesce(sum(length) FILTER (series = {series}), 0) AS bytes{suffix}")
    if has_filters:
        # `matches` has a row `(series, frame)` for each filter and each frame that passes it.
        series_packets = "FROM packets JOIN matches USING (frame)"
    else:
        series_packets = "SELECT *, 0 AS series FROM packets"
    return with_tables(
        series_packets=series_packets,
        bucketed=_BUCKETED,
        buckets="SELECT range AS bucket FROM range($count)",
        select=_BUCKET_TOTALS.format(series_columns=", ".join(columns)),
    )


def experts(notes_table: str) -> str:
    """Return the query for each of Wireshark's messages in this table of notes, the most severe first."""
    return f"""
SELECT severity, message,
    mode(protocol ORDER BY frame) AS protocol,
    count(*) AS count,
    min(frame) AS frame
FROM {notes_table} JOIN kept USING (frame)
GROUP BY severity, message
ORDER BY list_position(['error', 'warning', 'note'], severity), count DESC, frame, message
"""


# The connections on which a response time is the wait from the client's last bytes to the server's first. DNS and SMB
# have better times of their own. In the other protocols named here, a server's packet need not answer the one before.
_DIALOGUES = "FROM connections WHERE protocol NOT IN ('dns', 'smb2', 'rtp', 'udp', 'quic', 'wg')"

# Their packets with new data.
_PAYLOADS = """
FROM kept SEMI JOIN dialogues USING (transport, stream)
WHERE payload_bytes > 0 AND NOT (retransmission OR keep_alive)
"""

# Those packets, each with the time since the one before.
_TIMED_PAYLOADS = """
SELECT transport, stream, frame, from_client,
    lag(from_client) OVER connection AS follows_client,
    time - lag(time) OVER connection AS seconds
FROM payloads WINDOW connection AS (PARTITION BY transport, stream ORDER BY frame)
"""

# Each response, with the wait for it: in those connections, in DNS, and in SMB.
_DIALOGUE_WAITS = """
SELECT protocol, coalesce(server_name, endpoint(server, server_port)) AS service, seconds, frame
FROM timed_payloads JOIN connections USING (transport, stream) WHERE follows_client AND NOT from_client
"""
_DNS_WAITS = """
SELECT protocol, server AS service, rtt AS seconds, response_frame AS frame
FROM dns WHERE rtt NOT NULL AND response_frame IN (SELECT frame FROM kept)
"""
_SMB_WAITS = """
SELECT protocol, src AS service, unnest("smb2.time")::DOUBLE AS seconds, frame
FROM details JOIN kept USING (frame)
"""

_SERVICE_TOTALS = """
SELECT protocol, service,
    count(*) AS responses,
    p50(seconds) AS p50_ms,
    p95(seconds) AS p95_ms,
    ms(max(seconds)) AS max_ms,
    arg_max(frame, seconds) AS slowest_frame
FROM waits GROUP BY protocol, service ORDER BY max_ms DESC, slowest_frame
"""

RESPONSE_TIMES = with_tables(
    dialogues=_DIALOGUES,
    payloads=_PAYLOADS,
    timed_payloads=_TIMED_PAYLOADS,
    waits=f"{_DIALOGUE_WAITS} UNION ALL {_DNS_WAITS} UNION ALL {_SMB_WAITS}",
    select=_SERVICE_TOTALS,
)

# Each packet, with the `message` that it holds, if that is of a well-known kind.
_WITH_MESSAGES = f"""
SELECT *,
    if(num("dns.flags") & {_DNS_RESPONSE_FLAG} > 0, 'answer ', 'query ') AS dns_role,
    "tls.handshake.extensions_server_name"[1] AS hello_name,
    coalesce("http.response.code", "sip.Method", "sip.Status-Code", "ftp.response.code", "smtp.response.code")[1]
        AS code_or_method,
    CASE WHEN "dns.id" NOT NULL THEN concat(dns_role, "dns.qry.name"[1])
        WHEN "http.request.method" NOT NULL THEN concat_ws(' ', "http.request.method"[1], "http.host"[1])
        WHEN list_contains("tls.handshake.type", '{_CLIENT_HELLO}') THEN concat_ws(' ', 'Client Hello', hello_name)
        WHEN list_contains("tls.handshake.type", '{_SERVER_HELLO}') THEN 'Server Hello'
        ELSE code_or_method END AS message
FROM page LEFT JOIN details USING (frame)
"""

# Each packet, with its TCP flags, such as SYN+ACK. Those of a plain data packet are not shown.
_WITH_FLAGS = f"""
SELECT *,
    {OPENS_OR_CLOSES} OR (transport = 'tcp' AND payload_bytes = 0) AS shows_flags,
    concat_ws('+',
        if(tcp_flags & {SYN} > 0, 'SYN', NULL),
        if(tcp_flags & {FIN} > 0, 'FIN', NULL),
        if(tcp_flags & {RST} > 0, 'RST', NULL),
        if(tcp_flags & {ACK} > 0, 'ACK', NULL)
    ) AS flag_names
FROM with_messages
"""

# Each packet in words. `concat_ws` leaves out the parts that are NULL.
_DESCRIPTIONS = """
SELECT frame,
    round(time - $start, 6) AS seconds,
    endpoint(src, src_port) AS "from",
    endpoint(dst, dst_port) AS "to",
    concat_ws(' ',
        upper(protocol),
        message,
        if(shows_flags, flag_names, NULL),
        if(retransmission, 'retransmission', NULL),
        '(' || nullif(payload_bytes, 0) || ' bytes)'
    ) AS what
FROM with_flags ORDER BY frame
"""


def sequence(offset: int, limit: int) -> str:
    """Return the query that describes each packet of one page."""
    return with_tables(
        page=f"FROM kept ORDER BY frame LIMIT {limit:d} OFFSET {offset:d}",
        with_messages=_WITH_MESSAGES,
        with_flags=_WITH_FLAGS,
        select=_DESCRIPTIONS,
    )
