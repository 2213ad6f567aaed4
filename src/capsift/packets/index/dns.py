"""The query that makes the `dns` table: a row for each look-up."""

from .one_way_traffic import IS_ONE_WAY

# fmt: off
DNS_TYPES = {
    1: "A", 2: "NS", 5: "CNAME", 6: "SOA", 10: "NULL", 12: "PTR", 13: "HINFO", 15: "MX", 16: "TXT", 28: "AAAA",
    29: "LOC", 33: "SRV", 35: "NAPTR", 43: "DS", 46: "RRSIG", 47: "NSEC", 48: "DNSKEY", 52: "TLSA", 64: "SVCB",
    65: "HTTPS", 249: "TKEY", 251: "IXFR", 252: "AXFR", 255: "ANY", 257: "CAA",
}
# fmt: on
_TXT = 16
# Bits of the header's flags.
_RESPONSE = 0x8000
_TRUNCATED = 0x0200
_RCODE_BITS = 0x000F
_MAX_MESSAGES_PER_FRAME = 1024
_RCODES = "NOERROR FORMERR SERVFAIL NXDOMAIN NOTIMP REFUSED YXDOMAIN YXRRSET NXRRSET NOTAUTH NOTZONE".split()
# The fields that hold answers, by record type, in the order in which they are listed.
_ANSWER_FIELDS = {
    5: "cname",
    1: "a",
    28: "aaaa",
    12: "ptr.domain_name",
    15: "mx.mail_exchange",
    33: "srv.target",
    2: "ns",
}


def _answer_list(record_type: int, field: str) -> str:
    """Return SQL for a field's values in the answer section.

    A field such as `dns.a` lists the records of every section, with the answers first. So the list is cut to the
    number of records of its type in `answer_types`, the query's list of the answers' types.
    """
    count = f"len(list_filter(answer_types, lambda kind: kind = '{record_type}'))"
    return f'coalesce("dns.{field}"[:{count}], [])'


_ANSWER_LISTS = ", ".join(_answer_list(record_type, field) for record_type, field in _ANSWER_FIELDS.items())

# Queries and responses are paired here, because tshark sees only a part of the capture at a time.
# `dns_types` is a table of DNS_TYPES.
LOOKUPS = f"""
WITH frames AS (
    -- Each frame's DNS fields, as lists. Those of records are cut to the answer section.
    SELECT frame, "dns.id" AS ids, "dns.flags" AS all_flags, "dns.qry.name" AS names, "dns.qry.type" AS kinds,
        "dns.resp.type"[:TRY_CAST("dns.count.answers"[1] AS INTEGER)] AS answer_types,
        flatten([{_ANSWER_LISTS}, if(list_contains(answer_types, '{_TXT}'), coalesce("dns.txt", []), [])]) AS answers,
        list_min(TRY_CAST("dns.resp.ttl"[:len(answer_types)] AS BIGINT[])) AS ttl
    FROM details WHERE "dns.id" IS NOT NULL
), messages AS (
    -- A row for each message, which is the `nth` of its frame. Over TCP a frame may hold several messages. Their
    -- records cannot be told apart, so they get no answers. Messages that an ICMP error quotes are left out.
    SELECT frame, nth, time, protocol, transport, stream, payload_bytes, ids[nth] AS id, names[nth] AS asked,
        TRY_CAST(kinds[nth] AS INTEGER) AS asked_kind, TRY_CAST(all_flags[nth] AS INTEGER) AS flags,
        flags >= {_RESPONSE} AS is_response, if(len(ids) = 1, answers, NULL) AS answers, f.ttl,
        if(is_response, dst, src) AS client, if(is_response, dst_port, src_port) AS client_port,
        if(is_response, src, dst) AS server
    FROM (SELECT *, generate_subscripts(ids, 1) AS nth FROM frames) f JOIN packets USING (frame)
    WHERE icmp_type IS NULL AND flags IS NOT NULL
), questions AS (
    -- An error response may omit the question, so it takes that of the last message with the same id.
    SELECT *, last_value(asked IGNORE NULLS) OVER same_id AS name,
        last_value(asked_kind IGNORE NULLS) OVER same_id AS kind
    FROM messages WINDOW same_id AS (PARTITION BY client, client_port, server, id ORDER BY frame, nth)
), rounds AS (
    -- An id may be used again. A response ends one round of the same question, and the next query begins another.
    -- So `round` is the number of responses before this message.
    SELECT *, count(if(is_response, 1, NULL)) OVER (
        PARTITION BY client, client_port, server, id, lower(name), kind ORDER BY frame, nth
    ) - is_response::INTEGER AS round FROM questions
), lookups AS (
    -- A row for each round: its queries and its response. `position` sorts by the frame and then by `nth`.
    SELECT client, server, min(name) AS name, kind, min(protocol) AS protocol, min(transport) AS transport,
        min(stream) AS stream, min(frame * {_MAX_MESSAGES_PER_FRAME} + nth) AS position, min(time) AS time,
        count(*) FILTER (NOT is_response) AS attempts, min(frame) FILTER (NOT is_response) AS query_frame,
        min(frame) FILTER (is_response) AS response_frame, min(time) FILTER (is_response) AS answered_at,
        min(flags) FILTER (is_response) AS flags, any_value(answers) FILTER (is_response) AS answers,
        min(ttl) FILTER (is_response) AS ttl, max(payload_bytes) FILTER (NOT is_response) AS query_bytes,
        max(payload_bytes) FILTER (is_response) AS response_bytes
    FROM rounds GROUP BY client, client_port, server, id, lower(name), kind, round
)
SELECT query_frame, response_frame, time, client, server, protocol, transport, stream, name,
    coalesce(type_name, kind::VARCHAR) AS type,
    coalesce({_RCODES}[(flags & {_RCODE_BITS}) + 1], (flags & {_RCODE_BITS})::VARCHAR) AS rcode,
    answers, ttl, flags & {_TRUNCATED} > 0 AS truncated, attempts,
    CASE WHEN attempts > 0 THEN round(answered_at - time, 6) END AS rtt, query_bytes, response_bytes,
    {IS_ONE_WAY} AS one_way
FROM lookups LEFT JOIN dns_types USING (kind) ORDER BY position
"""
