"""CoAP: each resource with its requests, replies and latency."""

from .framework.protocol import PROTOCOLS, Protocol

# A message's code tells its kind. Code 0 is an empty message.
_IS_REQUEST = "code < 32"
_IS_REPLY = "code >= 64"
_FIRST_ERROR_CODE = 128

SUMMARY = Protocol(
    layers=("coap",),
    setup="""
        CREATE TABLE coap AS SELECT frame, time, src, dst, transport, stream, num("coap.code") AS code,
            coalesce("coap.token"[1], '') AS token, coalesce("coap.opt.uri_path_recon"[1], '/') AS path
        FROM packet_details WHERE code > 0""",
    views={
        # A reply answers the latest request that has the same token. Of several replies, only the first counts.
        "resources": f"""
            WITH requests AS (FROM coap WHERE {_IS_REQUEST}), responses AS (FROM coap WHERE {_IS_REPLY}),
            first_replies AS (
                SELECT request.frame, arg_min(response.code, response.frame) AS reply,
                    min(response.time - request.time) AS seconds
                FROM responses response ASOF JOIN requests request
                ON request.transport = response.transport AND request.stream = response.stream
                    AND request.token = response.token AND request.frame < response.frame
                GROUP BY 1
            )
            SELECT dst AS server, code AS "method@coap.code", path, count(*) AS requests,
                each(reply) AS "replies@coap.code", count(*) FILTER (reply >= {_FIRST_ERROR_CODE}) AS errors,
                count(*) - count(reply) AS unanswered, p50(seconds) AS p50_ms, min(frame) AS frame
            FROM requests LEFT JOIN first_replies USING (frame) GROUP BY 1, 2, 3 ORDER BY count(*) DESC, frame""",
    },
)
PROTOCOLS.add("coap", SUMMARY, order=200)
