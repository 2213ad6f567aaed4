"""Joins the shards' rows into the tables of the index, under the frame and stream numbers of the whole capture."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from .columns import DETAIL_FIELDS
from .database import Database, parquet

PUBLIC = ("packets", "connections", "dns", "tls")
PRIVATE = ("details", "experts")
"""They quote payload, and so are kept from query_sql."""

# fmt: off
DNS_TYPES = {
    1: "A", 2: "NS", 5: "CNAME", 6: "SOA", 10: "NULL", 12: "PTR", 13: "HINFO", 15: "MX", 16: "TXT", 28: "AAAA",
    29: "LOC", 33: "SRV", 35: "NAPTR", 43: "DS", 46: "RRSIG", 47: "NSEC", 48: "DNSKEY", 52: "TLSA", 64: "SVCB",
    65: "HTTPS", 249: "TKEY", 251: "IXFR", 252: "AXFR", 255: "ANY", 257: "CAA",
}
# fmt: on
_RCODES = "NOERROR FORMERR SERVFAIL NXDOMAIN NOTIMP REFUSED YXDOMAIN YXRRSET NXRRSET NOTAUTH NOTZONE".split()
_ANSWER_FIELDS = {
    5: "cname",
    1: "a",
    28: "aaaa",
    12: "ptr.domain_name",
    15: "mx.mail_exchange",
    33: "srv.target",
    2: "ns",
}


class Piece(NamedTuple):
    """One shard's rows."""

    folder: Path
    file: int
    frames_before: int


# Wireshark numbers streams in the order in which it meets them. A flow that does not begin with a SYN goes on with the
# last one between the same ends, if that was in an earlier file.
_STREAMS = """
CREATE TABLE streams AS
WITH flows AS (
    SELECT f.*, piece, file, (first_frame + frames_before)::HUGEINT << 32 | stream AS met
    FROM {flows} f JOIN pieces ON piece = f.file_index WHERE first_frame IS NOT NULL
), marked AS (
    SELECT *, NOT opens AND lag(file) OVER (PARTITION BY transport, ends ORDER BY met) < file AS goes_on FROM flows
), rooted AS (
    SELECT *, max(if(goes_on, NULL, met)) OVER (PARTITION BY transport, ends ORDER BY met) AS root FROM marked
), sides AS (
    SELECT transport, root, row_number() OVER (PARTITION BY transport ORDER BY root) - 1 AS number,
        arg_min(client, met) AS client, arg_min(client_port, met) AS client_port,
        arg_min(server, met) AS server, arg_min(server_port, met) AS server_port
    FROM rooted GROUP BY transport, root
)
SELECT piece, transport, stream, {number}::INTEGER AS number, sides.* EXCLUDE (transport, root, number)
FROM rooted JOIN sides USING (transport, root)
"""

_ROWS = """
CREATE VIEW dissected AS
SELECT p.* REPLACE ((frame + frames_before)::BIGINT AS frame, number AS stream),
    (src = client AND src_port = client_port) AS from_client
FROM {packets} p JOIN pieces ON pieces.piece = p.file_index
LEFT JOIN streams s ON s.piece = p.file_index AND s.transport = p.transport AND s.stream = p.stream
WHERE p.frame > 0
"""

# Without a handshake, the shards went by ports and by who spoke first. An HTTP request or a Client Hello is surer.
_CORRECT_CLIENTS = """
UPDATE streams SET client = server, client_port = server_port, server = client, server_port = client_port
WHERE (transport, number) IN (
    WITH requests AS (
        SELECT frame, "http.request.method" NOT NULL AS is_http, list_contains("tls.handshake.type", '1') AS is_hello
        FROM details WHERE is_http OR is_hello
    )
    SELECT transport, stream FROM dissected LEFT JOIN requests USING (frame)
    WHERE stream NOT NULL AND (tcp_flags & 2 = 2 OR is_hello OR (is_http AND transport = 'tcp'))
    GROUP BY transport, stream HAVING count(*) FILTER (tcp_flags & 2 = 2) = 0 AND NOT arg_min(from_client, frame)
)
"""

_PACKETS = "SELECT * EXCLUDE (depth, nested, expert_messages, expert_severities) FROM dissected ORDER BY frame"

_DETAILS = """
SELECT d.* REPLACE ((frame + frames_before)::BIGINT AS frame) FROM {details} d JOIN pieces ON piece = d.file_index
"""

# Chat, the lowest severity, only narrates the traffic. A frame number in a message would be the shard's.
_EXPERTS = r"""
SELECT frame, CASE level WHEN 4 THEN 'note' WHEN 6 THEN 'warning' ELSE 'error' END AS severity,
    regexp_replace(message, '(?i)\bframe #?\d+', 'another frame', 'g') AS message
FROM (
    SELECT (frame + frames_before)::BIGINT AS frame, unnest(string_split(expert_messages, chr(31))) AS message,
        TRY_CAST(unnest(string_split(expert_severities, chr(31))) AS INTEGER) >> 20 AS level
    FROM {packets} p JOIN pieces ON piece = p.file_index WHERE p.frame > 0 AND expert_messages IS NOT NULL
) WHERE level >= 4 ORDER BY ALL
"""

_CONNECTIONS = """
WITH totals AS (
    SELECT transport, stream, min(frame) AS first_frame, max(frame) AS last_frame, min(time) AS started,
        max(time) AS ended, count(*) AS packets, sum(length)::BIGINT AS bytes,
        count(*) FILTER (from_client) AS client_packets,
        sum(if(from_client, payload_bytes, 0))::BIGINT AS client_payload,
        sum(if(from_client, 0, payload_bytes))::BIGINT AS server_payload,
        bit_or(if(from_client, tcp_flags, 0)) AS client_flags, bit_or(if(from_client, 0, tcp_flags)) AS server_flags,
        min(time) FILTER (tcp_flags & 18 = 2) AS syn_at, min(time) FILTER (tcp_flags & 18 = 18) AS syn_ack_at,
        count(*) FILTER (tcp_flags & 18 = 2) AS syns,
        min(time) FILTER (from_client AND tcp_flags & 22 = 16) AS ack_at,
        min(frame) FILTER (payload_bytes > 0) AS first_payload,
        count(*) FILTER (retransmission OR fast_retransmission OR spurious_retransmission) AS retransmissions,
        count(*) FILTER (lost_segment) AS lost_segments, count(*) FILTER (zero_window) AS zero_windows,
        bool_or(encrypted) AS encrypted
    FROM packets WHERE stream IS NOT NULL GROUP BY ALL
), deepest AS (
    SELECT transport, stream, arg_max(protocol, (depth::BIGINT << 40) - frame) AS dissected_as
    FROM dissected WHERE stream IS NOT NULL AND depth >= 0 GROUP BY ALL
), named AS (
    SELECT transport, stream,
        arg_min(coalesce("tls.handshake.extensions_server_name", "http.host")[1], frame) AS server_name
    FROM details JOIN packets USING (frame)
    WHERE "tls.handshake.extensions_server_name" IS NOT NULL OR "http.host" IS NOT NULL GROUP BY ALL
), sides AS (
    SELECT DISTINCT transport, number AS stream, client, client_port, server, server_port FROM streams
)
SELECT transport, stream, client, client_port, server, server_port, server_name,
    -- On a port that belongs to another protocol, Wireshark believes the port. The first bytes know better.
    CASE WHEN opening IS NULL OR (opening = 'tls' AND encrypted) THEN coalesce(dissected_as, transport)
        WHEN opening LIKE 'http%' AND dissected_as IN ('http2', 'grpc', 'websocket') THEN dissected_as
        ELSE opening END AS protocol,
    coalesce(opening IN ('tls', 'ssh'), encrypted) AS encrypted,
    CASE WHEN transport = 'udp' THEN if(client_packets < packets AND client_packets > 0, 'answered', 'unanswered')
        WHEN syns > 0 AND client_packets = packets AND client_flags & 16 = 0 THEN 'unanswered'
        WHEN syns > 0 AND syn_ack_at IS NULL AND server_flags & 4 = 4 AND first_payload IS NULL THEN 'refused'
        WHEN syn_ack_at IS NOT NULL AND syns > 0 AND ack_at IS NULL THEN 'half_open'
        WHEN client_flags & server_flags & 1 = 1 THEN 'closed'
        WHEN (client_flags | server_flags) & 4 = 4 THEN 'reset'
        WHEN (client_flags | server_flags) & 1 = 1 THEN 'closed' ELSE 'open' END AS state,
    syns > 0 AS saw_syn, first_frame, last_frame, started, round(ended - started, 6) AS duration,
    CASE WHEN syns = 1 AND syn_at <= syn_ack_at AND syn_ack_at <= ack_at THEN round(ack_at - syn_at, 6) END AS rtt,
    packets, bytes, client_packets, packets - client_packets AS server_packets, client_payload, server_payload,
    retransmissions, lost_segments, zero_windows
FROM totals JOIN sides USING (transport, stream) LEFT JOIN deepest USING (transport, stream)
LEFT JOIN named USING (transport, stream) LEFT JOIN openings ON openings.frame = first_payload
ORDER BY first_frame
"""

# A field lists the records of every section, so each is cut to as many as the answer section has of its type.
_ANSWERS = ", ".join(
    f"""coalesce("dns.{field}"[:len(list_filter(answer_types, lambda kind: kind = '{number}'))], [])"""
    for number, field in _ANSWER_FIELDS.items()
)

# Queries are paired here and not by tshark, whose links would hold a shard's frame numbers and end with its file.
_DNS = f"""
WITH frames AS (
    SELECT frame, "dns.id" AS ids, "dns.flags" AS all_flags, "dns.qry.name" AS names, "dns.qry.type" AS kinds,
        "dns.resp.type"[:TRY_CAST("dns.count.answers"[1] AS INTEGER)] AS answer_types,
        flatten([{_ANSWERS}, if(list_contains(answer_types, '16'), coalesce("dns.txt", []), [])]) AS answers,
        list_min(TRY_CAST("dns.resp.ttl"[:len(answer_types)] AS BIGINT[])) AS ttl
    FROM details WHERE "dns.id" IS NOT NULL
), messages AS (
    SELECT frame, nth, time, protocol, transport, stream, payload_bytes, ids[nth] AS id, names[nth] AS asked,
        TRY_CAST(kinds[nth] AS INTEGER) AS asked_kind, TRY_CAST(all_flags[nth] AS INTEGER) AS flags,
        flags >= 32768 AS is_response, if(len(ids) = 1, answers, NULL) AS answers, f.ttl,
        if(is_response, dst, src) AS client, if(is_response, dst_port, src_port) AS client_port,
        if(is_response, src, dst) AS server
    FROM (SELECT *, generate_subscripts(ids, 1) AS nth FROM frames) f JOIN packets USING (frame)
    WHERE icmp_type IS NULL AND flags IS NOT NULL
), questions AS (
    -- A refusal need not repeat the question.
    SELECT *, last_value(asked IGNORE NULLS) OVER same_id AS name,
        last_value(asked_kind IGNORE NULLS) OVER same_id AS kind
    FROM messages WINDOW same_id AS (PARTITION BY client, client_port, server, id ORDER BY frame, nth)
), rounds AS (
    SELECT *, count(*) FILTER (is_response) OVER (
        PARTITION BY client, client_port, server, id, lower(name), kind ORDER BY frame, nth
    ) - is_response::INTEGER AS round FROM questions
), lookups AS (
    SELECT client, server, min(name) AS name, kind, min(protocol) AS protocol, min(transport) AS transport,
        min(stream) AS stream, min(frame * 1024 + nth) AS position, min(time) AS time,
        count(*) FILTER (NOT is_response) AS attempts, min(frame) FILTER (NOT is_response) AS query_frame,
        min(frame) FILTER (is_response) AS response_frame, min(time) FILTER (is_response) AS answered_at,
        min(flags) FILTER (is_response) AS flags, any_value(answers) FILTER (is_response) AS answers,
        min(ttl) FILTER (is_response) AS ttl, max(payload_bytes) FILTER (NOT is_response) AS query_bytes,
        max(payload_bytes) FILTER (is_response) AS response_bytes
    FROM rounds GROUP BY client, client_port, server, id, lower(name), kind, round
)
SELECT query_frame, response_frame, time, client, server, protocol, transport, stream, name,
    coalesce(type_name, kind::VARCHAR) AS type, coalesce({_RCODES}[(flags & 15) + 1], (flags & 15)::VARCHAR) AS rcode,
    answers, ttl, flags & 512 > 0 AS truncated, attempts,
    CASE WHEN attempts > 0 THEN round(answered_at - time, 6) END AS rtt, query_bytes, response_bytes
FROM lookups LEFT JOIN dns_types USING (kind) ORDER BY position
"""


def every_detail(source: str) -> str:
    """A file of details has only the fields that were asked for. This query has them all."""
    empty = ", ".join(f'NULL::VARCHAR[] AS "{field}"' for field in DETAIL_FIELDS)
    return f"FROM {source} UNION ALL BY NAME SELECT {empty} WHERE false"


def offer(db: Database, folder: Path, name: str) -> None:
    source = parquet(folder / f"{name}.parquet")
    db.rows(f"CREATE VIEW {name} AS {every_detail(source) if name == 'details' else f'FROM {source}'}")


def save(db: Database, folder: Path, name: str, query: str) -> None:
    """Write a table, and offer it to the queries that follow."""
    db.save(query, folder / f"{name}.parquet")
    offer(db, folder, name)


def join(db: Database, pieces: Sequence[Piece], openings: Sequence[tuple[int, str]], folder: Path) -> None:
    """Write every table but `tls`. `openings` are frames and the protocol that their first bytes suggest."""
    sources = {
        table: parquet(*(piece.folder / f"{table}.parquet" for piece in pieces), by_name=table == "details")
        for table in ("packets", "details", "flows")
    }
    places = ((number, piece.file, piece.frames_before) for number, piece in enumerate(pieces))
    db.put("pieces", {"piece": "UBIGINT", "file": "INTEGER", "frames_before": "BIGINT"}, places)
    db.put("openings", {"frame": "BIGINT", "opening": "VARCHAR"}, openings)
    db.put("dns_types", {"kind": "INTEGER", "type_name": "VARCHAR"}, DNS_TYPES.items())
    db.rows(_STREAMS.format(**sources, number="stream" if len(pieces) == 1 else "number"))
    db.rows(_ROWS.format(**sources))
    save(db, folder, "details", _DETAILS.format(**sources))
    db.rows(_CORRECT_CLIENTS)
    save(db, folder, "packets", _PACKETS)
    save(db, folder, "experts", _EXPERTS.format(**sources))
    save(db, folder, "connections", _CONNECTIONS)
    save(db, folder, "dns", _DNS)
