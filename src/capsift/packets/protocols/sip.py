"""SIP: each call with its outcome, the media streams, and the methods."""

from .framework.protocol import PROTOCOLS, Protocol
from .rtp import MEDIA_STREAMS

SUMMARY = Protocol(
    layers=("sip", "rtp"),
    own_columns={"outcome", "codec"},
    setup="""
        CREATE TABLE sip AS
        -- Over TCP a packet may hold several messages. Each has a Call-ID and a CSeq, which names a method.
        -- Only requests have a Method and only responses a Status-Code, so those lists must be matched up.
        WITH numbered AS (
            -- A row for each message. `nth` is its place in the packet, from 1.
            SELECT *, generate_subscripts("sip.Call-ID", 1) AS nth FROM packet_details WHERE "sip.Call-ID" NOT NULL
        ), messages AS (
            -- The plural columns are lists for the whole packet.
            SELECT frame, time, nth, "sip.Call-ID"[nth] AS call,
                "sip.CSeq.method"[nth] AS cseq_method, "sip.from.addr"[nth] AS caller, "sip.to.addr"[nth] AS callee,
                "sip.CSeq.method" AS cseq_methods, coalesce("sip.Method", []) AS methods,
                nums("sip.Status-Code") AS statuses
            FROM numbered
        ), classified AS (
            -- If a packet has N requests of a method, they are taken to be its first N messages with that CSeq method.
            -- A packet without any status holds only requests.
            SELECT *, len(list_filter(cseq_methods[:nth], lambda name: name = cseq_method)) AS nth_of_method,
                len(list_filter(methods, lambda name: name = cseq_method)) AS request_count,
                statuses IS NULL OR (nth_of_method <= request_count AND list_contains(methods, cseq_method))
                    AS is_request
            FROM messages
        )
        SELECT frame, time, row_number() OVER (ORDER BY frame, nth) AS position, call, cseq_method, caller, callee,
            if(is_request, cseq_method, NULL) AS method,
            -- The running count of the packet's responses is this one's place in `statuses`.
            if(is_request, NULL, statuses[count(*) FILTER (NOT is_request) OVER (PARTITION BY frame ORDER BY nth)])
                AS status
        FROM classified""",
    views={
        "calls": """
            WITH calls AS (
                SELECT arg_min(caller, position) AS caller, arg_min(callee, position) AS callee, min(time) AS began,
                    min(time) FILTER (cseq_method = 'INVITE' AND status // 100 = 2) AS answered,
                    min(time) FILTER (method = 'BYE') AS ended, bool_or(method = 'CANCEL') AS cancelled,
                    arg_max(status, position) FILTER (cseq_method = 'INVITE') AS status, min(frame) AS frame,
                    min(position) AS position
                FROM sip GROUP BY call HAVING bool_or(cseq_method = 'INVITE')
            )
            SELECT caller, callee, CASE WHEN answered NOT NULL THEN if(ended NOT NULL, 'completed', 'in progress')
                    WHEN cancelled THEN 'cancelled' WHEN status >= 300 THEN 'rejected' ELSE 'unanswered' END AS outcome,
                status, ms(answered - began) AS setup_ms, round(ended - answered, 3) AS talk_s, frame
            FROM calls ORDER BY position""",
        "media": MEDIA_STREAMS,
        "methods": """
            SELECT cseq_method AS method, count(method) AS requests, each(status) AS statuses FROM sip
            GROUP BY cseq_method ORDER BY requests DESC, cseq_method""",
    },
)
PROTOCOLS.add("sip", SUMMARY, order=170)
