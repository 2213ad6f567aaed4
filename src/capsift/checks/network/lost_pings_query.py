"""The query for the pairs of hosts between which pings were lost.

Each echo request is paired with its reply. One without a reply counts as lost only if the reply was due before the
capture ended, which is at `$ended`.
"""

from capsift.packets.index.query_steps import with_tables

from .context import MANY_HOSTS
from .icmp_errors import IS_DESTINATION_UNREACHABLE, IS_TOO_BIG

SEVERAL_LOST = 3
_MIN_LOST = 2
"""The first ping is often lost while a router finds the next hop."""
_MIN_LOSS = 0.01
_COPY_S = 0.05
_REPLY_TIMEOUT_S = 10
_DEFAULT_REPLY_DUE_S = 1
_TRACEROUTE_TTL = 30

# The echo requests and replies. A reply has the `id` of its request.
_ECHOES = """
SELECT frame, time, src, dst, ttl, payload_bytes,
    is_echo(transport, icmp_type) AS is_request,
    concat_ws(' ', "icmp.ident", "icmp.seq", "icmpv6.echo.identifier", "icmpv6.echo.sequence_number") AS id
FROM packets JOIN details USING (frame) WHERE is_echo(transport, icmp_type) OR is_echo_reply(transport, icmp_type)
"""

# The requests to a single host, with the signs of those that expect no reply of their own.
_REQUESTS = f"""
SELECT *,
    -- A capture on a router may show one request twice.
    coalesce(time - lag(time) OVER same_request <= {_COPY_S}, false) AS is_copy,
    -- Traceroute raises the TTL step by step, and expects no reply to the low ones.
    ttl <= {_TRACEROUTE_TTL} AND min(ttl) OVER pair < max(ttl) OVER pair AS is_traceroute
FROM echoes WHERE is_request AND NOT is_multicast_or_broadcast(dst)
WINDOW pair AS (PARTITION BY src, dst), same_request AS (PARTITION BY src, dst, id ORDER BY frame)
"""

# Each ping, with its round-trip time if a reply came. An ASOF join takes only the nearest match: for a request in
# frame 5 and replies with its id in frames 2, 6 and 9, the reply in frame 6.
_PINGS = f"""
SELECT request.frame, request.time, request.payload_bytes,
    request.src AS client,
    request.dst AS server,
    if(reply.time - request.time < {_REPLY_TIMEOUT_S}, reply.time - request.time, NULL) AS rtt
FROM requests request ASOF LEFT JOIN replies reply
    ON request.src = reply.dst AND request.dst = reply.src AND request.id = reply.id AND request.frame < reply.frame
WHERE NOT is_copy AND NOT is_traceroute
"""

# Each ping, with its position among those of its pair. Its reply is due within twice the pair's slowest round trip.
_TIMED = f"""
SELECT *,
    rtt IS NULL AS is_unanswered,
    row_number() OVER (PARTITION BY client, server ORDER BY frame) AS position,
    time + coalesce(2 * max(rtt) OVER (PARTITION BY client, server), {_DEFAULT_REPLY_DUE_S}) AS reply_due_at
FROM pings
"""

# The loss between each pair of hosts. The macro `earliest` lists the lowest frame numbers, as many as a finding cites.
_PAIRS = """
SELECT client, server,
    count(*) AS sent,
    count(*) FILTER (is_unanswered) AS lost,
    min(time) FILTER (is_unanswered) AS first_lost_at,
    max(time) FILTER (is_unanswered) AS last_lost_at,
    min(position) FILTER (is_unanswered) AS first_lost_position,
    max(position) FILTER (is_unanswered) AS last_lost_position,
    min(payload_bytes) FILTER (is_unanswered) AS smallest_lost,
    max(payload_bytes) FILTER (NOT is_unanswered) AS largest_answered,
    earliest(if(is_unanswered, frame, NULL)) AS frames
FROM timed WHERE NOT is_unanswered OR reply_due_at < $ended
GROUP BY client, server
"""

# The pairs whose loss an ICMP error explains. That error has a finding of its own. An ICMP error quotes the packet
# that caused it, and a quoted ping has no port.
_EXPLAINED = f"""
SELECT quoted_src AS client, quoted_dst AS server
FROM packets WHERE quoted_src_port IS NULL AND ({IS_DESTINATION_UNREACHABLE} OR {IS_TOO_BIG})
"""

# The other pairs with notable loss.
_LOSSY = f"""
SELECT *,
    first_lost_at AS time,
    last_lost_at - first_lost_at AS span_s,
    -- The lost pings are consecutive if they fill every position from the first of them to the last.
    last_lost_position - first_lost_position + 1 = lost AS is_one_run,
    lost = sent AS answered_none,
    server IN (SELECT src FROM packets WHERE src NOT NULL) AS sent_any_packet
FROM pairs ANTI JOIN explained USING (client, server)
WHERE lost >= {_MIN_LOST} AND lost >= sent * {_MIN_LOSS}
"""

# Those pairs, with the number of hosts that seem down to their client. A host that answered no ping seems down only if
# it missed several and sent nothing at all. One that sends other packets just ignores pings.
_JUDGED = f"""
SELECT *,
    answered_none AND lost >= {SEVERAL_LOST} AND NOT sent_any_packet AS seems_down,
    count(*) FILTER (seems_down) OVER (PARTITION BY client) AS hosts_down
FROM lossy
"""

# The pairs to report: those with some replies, and those whose server seems down. A client to which many hosts seem
# down is making a sweep, so those hosts are left out.
_REPORTED = f"""
FROM judged WHERE NOT answered_none OR (seems_down AND hosts_down <= {MANY_HOSTS}) ORDER BY lost DESC, time
"""

LOST_PINGS = with_tables(
    echoes=_ECHOES,
    requests=_REQUESTS,
    replies="FROM echoes WHERE NOT is_request",
    pings=_PINGS,
    timed=_TIMED,
    pairs=_PAIRS,
    explained=_EXPLAINED,
    lossy=_LOSSY,
    judged=_JUDGED,
    select=_REPORTED,
)
