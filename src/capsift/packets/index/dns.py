"""The query that makes the `dns` table: a row for each look-up.

Queries and responses are paired here, because tshark sees only a part of the capture at a time.
"""

from .one_way_traffic import IS_ONE_WAY
from .query_steps import with_tables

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
_TXT_LIST = f"""if(list_contains(answer_types, '{_TXT}'), coalesce("dns.txt", []), [])"""

# Each frame's DNS fields, as lists. The lists about records are cut to the answer section.
# In all of these steps, a `kind` is a record type's number, such as 28 for AAAA.
_DNS_FRAMES = f"""
SELECT frame,
    "dns.id" AS ids,
    "dns.flags" AS all_flags,
    "dns.qry.name" AS names,
    "dns.qry.type" AS kinds,
    "dns.resp.type"[:TRY_CAST("dns.count.answers"[1] AS INTEGER)] AS answer_types,
    flatten([{_ANSWER_LISTS}, {_TXT_LIST}]) AS frame_answers,
    list_min(TRY_CAST("dns.resp.ttl"[:len(answer_types)] AS BIGINT[])) AS answer_ttl
FROM details WHERE "dns.id" NOT NULL
"""

# Each frame, once for each of its messages, which `nth` counts from 1. Over TCP a frame may hold several.
_SLOTS = "SELECT *, generate_subscripts(ids, 1) AS nth FROM dns_frames"

# Each message's own fields.
_MESSAGES = f"""
SELECT frame, nth, answer_ttl,
    ids[nth] AS id,
    names[nth] AS stated_name,
    TRY_CAST(kinds[nth] AS INTEGER) AS stated_kind,
    TRY_CAST(all_flags[nth] AS INTEGER) AS flags,
    flags & {_RESPONSE} > 0 AS is_response,
    -- The records of several messages in one frame cannot be told apart, so those get no answers.
    if(len(ids) = 1, frame_answers, NULL) AS answers
FROM slots WHERE flags NOT NULL
"""

# Each message with its packet and its ends. Those that an ICMP error quotes are left out.
_ADDRESSED = """
SELECT messages.*, time, protocol, transport, stream, payload_bytes,
    if(is_response, dst, src) AS client,
    if(is_response, dst_port, src_port) AS client_port,
    if(is_response, src, dst) AS server
FROM messages JOIN packets USING (frame) WHERE icmp_type IS NULL
"""

# Each message with its question. An error response may omit it, and takes that of the last message with the same id.
_WITH_QUESTION = """
SELECT *,
    last_value(stated_name IGNORE NULLS) OVER same_id AS name,
    last_value(stated_kind IGNORE NULLS) OVER same_id AS kind
FROM addressed WINDOW same_id AS (PARTITION BY client, client_port, server, id ORDER BY frame, nth)
"""

_SAME_QUESTION = "client, client_port, server, id, lower(name), kind"

# Each message with the number of earlier responses to its question, which tells look-ups with the same id apart.
# The messages query, query, response, query, response get 0, 0, 0, 1, 1.
_NUMBERED = f"""
SELECT *,
    count(if(is_response, 1, NULL)) OVER same_question - is_response::INTEGER AS responses_before
FROM with_question WINDOW same_question AS (PARTITION BY {_SAME_QUESTION} ORDER BY frame, nth)
"""

# Each look-up: its queries and its response.
_PAIRED = f"""
SELECT client, server, kind,
    min(name) AS name,
    min(protocol) AS protocol,
    min(transport) AS transport,
    min(stream) AS stream,
    min(time) AS time,
    -- This sorts by the frame, and then by `nth`.
    min(frame * {_MAX_MESSAGES_PER_FRAME} + nth) AS position,
    -- Its queries.
    count(*) FILTER (NOT is_response) AS attempts,
    min(frame) FILTER (NOT is_response) AS query_frame,
    max(payload_bytes) FILTER (NOT is_response) AS query_bytes,
    -- Its one response. These are NULL without it.
    min(frame) FILTER (is_response) AS response_frame,
    min(time) FILTER (is_response) AS answered_at,
    max(payload_bytes) FILTER (is_response) AS response_bytes,
    min(flags & {_RCODE_BITS}) FILTER (is_response) AS rcode_number,
    bool_or(flags & {_TRUNCATED} > 0) FILTER (is_response) AS truncated,
    any_value(answers) FILTER (is_response) AS answers,
    min(answer_ttl) FILTER (is_response) AS ttl
FROM numbered_messages GROUP BY {_SAME_QUESTION}, responses_before
"""

# Each look-up in the table's columns, with names in place of numbers. `dns_types` is a table of DNS_TYPES.
_COLUMNS = f"""
SELECT query_frame, response_frame, time, client, server, protocol, transport, stream, name,
    coalesce(dns_types.type_name, kind::VARCHAR) AS type,
    coalesce({_RCODES}[rcode_number + 1], rcode_number::VARCHAR) AS rcode,
    answers, ttl, truncated, attempts,
    if(attempts > 0, round(answered_at - time, 6), NULL) AS rtt,
    query_bytes, response_bytes,
    {IS_ONE_WAY} AS one_way
FROM paired LEFT JOIN dns_types USING (kind) ORDER BY position
"""

LOOKUPS = with_tables(
    dns_frames=_DNS_FRAMES,
    slots=_SLOTS,
    messages=_MESSAGES,
    addressed=_ADDRESSED,
    with_question=_WITH_QUESTION,
    numbered_messages=_NUMBERED,
    paired=_PAIRED,
    select=_COLUMNS,
)
