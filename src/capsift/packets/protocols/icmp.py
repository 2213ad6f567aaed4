"""ICMP and ICMPv6: the kinds of message, pings with their loss and latency, and whom the errors concern."""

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

SUMMARY = Protocol(
    layers=("icmp", "icmpv6"),
    own_columns={"version", "kind"},
    setup=f"""
        CREATE MACRO icmp_name(transport, key) AS
            if(transport = 'icmp', MAP {_ICMP_NAMES["icmp"]}, MAP {_ICMP_NAMES["icmpv6"]})[key];
        CREATE TABLE icmp AS SELECT *, coalesce(icmp_name(transport, concat(icmp_type, '/', icmp_code)),
            icmp_name(transport, icmp_type::VARCHAR), concat('type ', icmp_type)) AS kind
        FROM packets WHERE icmp_type NOT NULL;
        CREATE TABLE echoes AS SELECT frame, time, src, dst, kind,
            concat_ws(' ', "icmp.ident", "icmp.seq", "icmpv6.echo.identifier", "icmpv6.echo.sequence_number") AS id
        FROM icmp JOIN details USING (frame) WHERE kind LIKE 'echo%'""",
    views={
        "messages": """
            SELECT transport AS version, kind, count(*) AS count, max(payload_bytes) AS max_data_bytes,
                min(frame) AS frame
            FROM icmp GROUP BY 1, 2 ORDER BY count DESC, frame""",
        # A reply answers the last request before it that has the same hosts, identifier and sequence number.
        "pings": """
            WITH replies AS (
                SELECT request.frame, min(reply.time - request.time) AS rtt
                FROM (FROM echoes WHERE kind = 'echo reply') reply
                ASOF JOIN (FROM echoes WHERE kind = 'echo request') request
                ON (request.src, request.dst, request.id) = (reply.dst, reply.src, reply.id)
                    AND reply.frame > request.frame
                GROUP BY 1
            )
            SELECT src, dst, count(*) AS sent, count(rtt) AS answered, p50(rtt) AS p50_ms, ms(max(rtt)) AS max_ms,
                min(frame) AS frame
            FROM echoes LEFT JOIN replies USING (frame) WHERE kind = 'echo request'
            GROUP BY 1, 2 ORDER BY sent DESC, frame""",
        "errors": """
            SELECT kind, src AS reporter, quoted_src AS sender, endpoint(quoted_dst, quoted_dst_port) AS target,
                min(icmp_mtu) AS mtu, count(*) AS count, min(frame) AS frame
            FROM icmp WHERE quoted_src NOT NULL GROUP BY 1, 2, 3, 4 ORDER BY count DESC, frame""",
    },
)
PROTOCOLS.add("icmp", SUMMARY, order=50)
