"""CoAP: each resource with its requests, replies and latency."""

from .framework.protocol import PROTOCOLS, Protocol

SUMMARY = Protocol(
    layers=("coap",),
    setup="""
        CREATE TABLE coap AS SELECT frame, time, src, dst, transport, stream, num("coap.code") AS code,
            coalesce("coap.token"[1], '') AS token, coalesce("coap.opt.uri_path_recon"[1], '/') AS path
        FROM packet_details WHERE code > 0""",
    views={
        # Codes below 32 are requests, those from 64 replies, and those from 128 errors. A token pairs them.
        "resources": """
            WITH requests AS (FROM coap WHERE code < 32), replies AS (
                SELECT q.frame, arg_min(r.code, r.frame) AS reply, min(r.time - q.time) AS seconds
                FROM (FROM coap WHERE code >= 64) r ASOF JOIN requests q
                ON q.transport = r.transport AND q.stream = r.stream AND q.token = r.token AND q.frame < r.frame
                GROUP BY 1
            )
            SELECT dst AS server, code AS "method@coap.code", path, count(*) AS requests,
                each(reply) AS "replies@coap.code", count(*) FILTER (reply >= 128) AS errors,
                count(*) - count(reply) AS unanswered, p50(seconds) AS p50_ms, min(frame) AS frame
            FROM requests LEFT JOIN replies USING (frame) GROUP BY 1, 2, 3 ORDER BY count(*) DESC, frame""",
    },
)
PROTOCOLS.add("coap", SUMMARY, order=200)
