"""ICMP and ICMPv6: the kinds of message, pings with their loss and latency, and whom the errors concern."""

from capsift.packets.index.query_steps import with_tables

from .framework.protocol import PROTOCOLS, Protocol

# By TYPE/CODE, or by TYPE for any other code.
_ICMP_NAMES = {
    "icmp": {
        "0": "echo reply",
        "3": "unreachable",
        "3/0": "network unreachable",
        "3/1": "host unreachable",
        "3/3": "port unreachable",
        "3/4": "fragmentation needed",
        "3/13": "administratively prohibited",
        "5": "redirect",
        "8": "echo request",
        "11": "time exceeded",
        "12": "parameter problem",
    },
    "icmpv6": {
        "1": "unreachable",
        "1/1": "administratively prohibited",
        "1/4": "port unreachable",
        "2": "packet too big",
        "3": "time exceeded",
        "4": "parameter problem",
        "128": "echo request",
        "129": "echo reply",
        "133": "router solicitation",
        "134": "router advertisement",
        "135": "neighbour solicitation",
        "136": "neighbour advertisement",
        "143": "multicast listener report",
    },
}

# A Python dict of texts prints as DuckDB's literal for a map. A key that is not in the map gives NULL.
_NAME_MACRO = f"""
CREATE MACRO icmp_name(transport, key) AS
    if(transport = 'icmp', MAP {_ICMP_NAMES["icmp"]}, MAP {_ICMP_NAMES["icmpv6"]})[key]
"""

# Each message, with its `kind` in words.
_MESSAGES = """
SELECT *,
    icmp_name(transport, concat(icmp_type, '/', icmp_code)) AS code_name,
    icmp_name(transport, icmp_type::VARCHAR) AS type_name,
    coalesce(code_name, type_name, concat('type ', icmp_type)) AS kind
FROM packets WHERE icmp_type NOT NULL
"""

# Each echo request and reply. A reply repeats its request's `echo_id`: the identifier and the sequence number.
_ECHOES = """
SELECT frame, time, src, dst, kind,
    concat_ws(' ', "icmp.ident", "icmp.seq", "icmpv6.echo.identifier", "icmpv6.echo.sequence_number") AS echo_id
FROM icmp JOIN details USING (frame) WHERE kind LIKE 'echo%'
"""

_KINDS = """
SELECT transport AS version, kind,
    count(*) AS count,
    max(payload_bytes) AS max_data_bytes,
    min(frame) AS frame
FROM icmp GROUP BY transport, kind ORDER BY count DESC, frame
"""

# Each answered request, with the time to its first reply. The ASOF join gives a reply to the latest earlier request
# that matches: of those in the frames 3, 5 and 9, a reply in frame 7 answers that in 5.
_ROUND_TRIPS = """
SELECT requests.frame,
    min(replies.time - requests.time) AS rtt
FROM replies ASOF JOIN requests
    ON (requests.src, requests.dst, requests.echo_id) = (replies.dst, replies.src, replies.echo_id)
    AND requests.frame < replies.frame
GROUP BY requests.frame
"""

# The pings from one host to another.
_PING_TOTALS = """
SELECT src, dst,
    count(*) AS sent,
    count(rtt) AS answered,
    p50(rtt) AS p50_ms,
    ms(max(rtt)) AS max_ms,
    min(frame) AS frame
FROM requests LEFT JOIN round_trips USING (frame)
GROUP BY src, dst ORDER BY sent DESC, frame
"""

_PINGS = with_tables(
    requests="FROM echoes WHERE kind = 'echo request'",
    replies="FROM echoes WHERE kind = 'echo reply'",
    round_trips=_ROUND_TRIPS,
    select=_PING_TOTALS,
)

# Each kind of error that a host reported, with the sender and the target of the packets that caused it.
# An ICMP error quotes the start of such a packet, which is where the `quoted_` columns come from.
_ERRORS = """
SELECT kind, src AS reporter, quoted_src AS sender,
    endpoint(quoted_dst, quoted_dst_port) AS target,
    min(icmp_mtu) AS mtu,
    count(*) AS count,
    min(frame) AS frame
FROM icmp WHERE quoted_src NOT NULL
GROUP BY ALL ORDER BY count DESC, frame
"""

SUMMARY = Protocol(
    layers=("icmp", "icmpv6"),
    own_columns={"version", "kind"},
    setup=f"{_NAME_MACRO}; CREATE TABLE icmp AS {_MESSAGES}; CREATE TABLE echoes AS {_ECHOES}",
    views={"messages": _KINDS, "pings": _PINGS, "errors": _ERRORS},
)
PROTOCOLS.add("icmp", SUMMARY, order=50)
