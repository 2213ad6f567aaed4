"""CoAP: each resource with its requests, replies and latency."""

from capsift.packets.index.query_steps import with_tables

from .framework.protocol import PROTOCOLS, Protocol

# A message's code tells its kind.
_EMPTY_MESSAGE = 0
_LAST_REQUEST_CODE = 31
_FIRST_REPLY_CODE = 64
_FIRST_ERROR_CODE = 128

# Each request and each reply. A column of `packet_details` is a list of texts, and `num` gives its first as a number.
_MESSAGES = f"""
SELECT frame, time, src, dst, transport, stream,
    num("coap.code") AS code,
    coalesce("coap.token"[1], '') AS token,
    coalesce("coap.opt.uri_path_recon"[1], '/') AS path
FROM packet_details WHERE code > {_EMPTY_MESSAGE}
"""

# Each answered request, with its first reply. The ASOF join gives a reply to the latest earlier request with its token:
# of the requests in the frames 3, 5 and 9, a reply in frame 7 answers that in 5.
_FIRST_REPLIES = """
SELECT requests.frame,
    arg_min(replies.code, replies.frame) AS reply_code,
    min(replies.time - requests.time) AS seconds
FROM replies ASOF JOIN requests
    ON requests.transport = replies.transport AND requests.stream = replies.stream
    AND requests.token = replies.token AND requests.frame < replies.frame
GROUP BY requests.frame
"""

# Each method that was used on a server's path. The column `method@coap.code` is shown as `method`, with Wireshark's
# name for each code, such as GET for 1. `each` lists the distinct values, and `p50` gives the median in milliseconds.
_RESOURCE_TOTALS = f"""
SELECT dst AS server,
    code AS "method@coap.code",
    path,
    count(*) AS requests,
    each(reply_code) AS "replies@coap.code",
    count(*) FILTER (reply_code >= {_FIRST_ERROR_CODE}) AS errors,
    count(*) - count(reply_code) AS unanswered,
    p50(seconds) AS p50_ms,
    min(frame) AS frame
FROM requests LEFT JOIN first_replies USING (frame)
GROUP BY dst, code, path ORDER BY count(*) DESC, frame
"""

_RESOURCES = with_tables(
    requests=f"FROM coap WHERE code <= {_LAST_REQUEST_CODE}",
    replies=f"FROM coap WHERE code >= {_FIRST_REPLY_CODE}",
    first_replies=_FIRST_REPLIES,
    select=_RESOURCE_TOTALS,
)

SUMMARY = Protocol(layers=("coap",), setup=f"CREATE TABLE coap AS {_MESSAGES}", views={"resources": _RESOURCES})
PROTOCOLS.add("coap", SUMMARY, order=200)
