"""SIP: each call with its outcome, the media streams, and the methods.

Over TCP a packet may hold several messages. Each has a Call-ID and a CSeq, which names a method. But only requests have
a Method and only responses a Status-Code, so the packet's lists of those must be matched up with its messages.
"""

from capsift.packets.index.query_steps import with_tables

from .framework.protocol import PROTOCOLS, Protocol
from .rtp import MEDIA_STREAMS

_FIRST_FAILURE_STATUS = 300

# A row for each message, which is the `nth` of its packet, from 1.
_NUMBERED = 'SELECT *, generate_subscripts("sip.Call-ID", 1) AS nth FROM packet_details WHERE "sip.Call-ID" NOT NULL'

# Each message, with the headers that all messages have, and with its packet's lists.
_WITH_HEADERS = """
SELECT frame, time, nth,
    "sip.Call-ID"[nth] AS call,
    "sip.CSeq.method"[nth] AS cseq_method,
    "sip.from.addr"[nth] AS caller,
    "sip.to.addr"[nth] AS callee,
    "sip.CSeq.method" AS packet_cseq_methods,
    coalesce("sip.Method", []) AS packet_methods,
    nums("sip.Status-Code") AS packet_statuses
FROM numbered
"""

# Each message, as a request or a response. Of a packet's messages with the same CSeq method, the requests are taken to
# come first: with the CSeq methods [BYE, INVITE, BYE] and the Methods [BYE], only the first message is a request.
# A packet without any status holds only requests.
_CLASSIFIED = """
SELECT *,
    len(list_filter(packet_cseq_methods[:nth], lambda name: name = cseq_method)) AS nth_of_method,
    len(list_filter(packet_methods, lambda name: name = cseq_method)) AS requests_of_method,
    list_contains(packet_methods, cseq_method) AND nth_of_method <= requests_of_method AS matches_a_request,
    matches_a_request OR packet_statuses IS NULL AS is_request
FROM with_headers
"""

# Each message, with its method or its status. `position` orders the messages, even within a packet.
_WITH_STATUSES = """
SELECT frame, time, call, cseq_method, caller, callee,
    row_number() OVER (ORDER BY frame, nth) AS position,
    count(*) FILTER (NOT is_request) OVER (PARTITION BY frame ORDER BY nth) AS nth_response,
    if(is_request, cseq_method, NULL) AS method,
    if(is_request, NULL, packet_statuses[nth_response]) AS status
FROM classified
"""

_MESSAGES = with_tables(numbered=_NUMBERED, with_headers=_WITH_HEADERS, classified=_CLASSIFIED, select=_WITH_STATUSES)

# The messages of each Call-ID that has an INVITE, summed up.
_CALLS = """
SELECT arg_min(caller, position) AS caller,
    arg_min(callee, position) AS callee,
    min(time) AS began,
    min(time) FILTER (cseq_method = 'INVITE' AND status BETWEEN 200 AND 299) AS answered,
    min(time) FILTER (method = 'BYE') AS ended,
    bool_or(method = 'CANCEL') AS cancelled,
    arg_max(status, position) FILTER (cseq_method = 'INVITE') AS status,
    min(frame) AS frame,
    min(position) AS position
FROM sip GROUP BY call HAVING bool_or(cseq_method = 'INVITE')
"""

_CALL_OUTCOMES = f"""
SELECT caller, callee,
    CASE WHEN answered NOT NULL AND ended NOT NULL THEN 'completed'
        WHEN answered NOT NULL THEN 'in progress'
        WHEN cancelled THEN 'cancelled'
        WHEN status >= {_FIRST_FAILURE_STATUS} THEN 'rejected'
        ELSE 'unanswered' END AS outcome,
    status,
    ms(answered - began) AS setup_ms,
    round(ended - answered, 3) AS talk_s,
    frame
FROM calls ORDER BY position
"""

# Each method, with its number of requests and the distinct statuses of its responses.
_METHODS = """
SELECT cseq_method AS method,
    count(sip.method) AS requests,
    each(status) AS statuses
FROM sip GROUP BY cseq_method ORDER BY requests DESC, cseq_method
"""

SUMMARY = Protocol(
    layers=("sip", "rtp"),
    own_columns={"outcome", "codec"},
    setup=f"CREATE TABLE sip AS {_MESSAGES}",
    views={"calls": with_tables(calls=_CALLS, select=_CALL_OUTCOMES), "media": MEDIA_STREAMS, "methods": _METHODS},
)
PROTOCOLS.add("sip", SUMMARY, order=170)
