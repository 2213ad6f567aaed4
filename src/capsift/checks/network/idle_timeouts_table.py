"""Creates the table `idle_timeouts`: the TCP connections in which one end seems to be gone after a long silence.

    both ends talk  ...  silence  ...  one end sends again  ->  nothing comes back, or only a reset

The end that seems to be gone is called the *peer*. Each end of a connection is tried as the peer, and `is_peer_client`
says which one a row is about. What the connection carried after the peer was last heard is its *ending*.
"""

from capsift.framing.tcp_flags import ACK, FIN, RST, SYN
from capsift.packets.index.query_steps import with_tables

from .black_holes_table import create_black_holes
from .context import NetworkContext

_IDLE_S = 3
"""The shortest silence that counts as idling."""
# A peer counts as silent only if the sender repeats itself this often and for this long. Without repeats, the
# acknowledgements came and only the capture lacks them.
_MIN_REPEATS = 2
_MIN_TRYING_S = 1
_TIMER_SLACK = 1.25
"""Devices expire their entries in batches, so a connection may outlive the time-out by this factor."""

# The established connections that lasted long enough to idle.
_LONG_LIVED = f"""
FROM connections
WHERE transport = 'tcp' AND state IN ('open', 'reset', 'closed')
    AND client_packets > 0 AND server_packets > 0
    AND duration >= {_IDLE_S}
"""

# Their packets, each with the silence before it.
_SEGMENTS = f"""
SELECT stream, frame, time, from_client, ttl, tcp_flags, payload_bytes, keep_alive,
    tcp_flags & {RST} > 0 AS is_reset,
    retransmission OR spurious_retransmission AS is_repeat,
    time - lag(time) OVER (PARTITION BY stream ORDER BY frame) AS idle_s
FROM packets SEMI JOIN long_lived USING (transport, stream)
"""

# Both ends of each connection, as possible peers. A reset does not count as hearing from an end, since a device in
# between may have sent it.
_PEERS = """
SELECT stream,
    from_client AS is_peer_client,
    max(frame) AS last_heard_frame,
    min(ttl) AS lowest_ttl,
    max(ttl) AS highest_ttl
FROM segments WHERE NOT is_reset GROUP BY stream, from_client
"""

# The packets that came after a peer was last heard. A mere acknowledgement is left out, since it expects no answer.
_ENDING_SEGMENTS = f"""
SELECT *,
    is_reset AND from_client = is_peer_client AS is_peer_reset,
    -- A reset with another TTL than the peer's was sent by a device in between.
    ttl NOT BETWEEN lowest_ttl AND highest_ttl AS has_odd_ttl,
    -- A reset without ACK comes from a host that does not know the connection. One that aborts it sets ACK.
    tcp_flags & {ACK} = 0 AS lacks_ack
FROM segments JOIN peers USING (stream)
WHERE frame > last_heard_frame AND (payload_bytes > 0 OR keep_alive OR is_reset)
"""

# Those packets, summed up for each peer. The macro `earliest` lists the first few frames, as a finding's evidence.
_ENDINGS = """
SELECT stream, is_peer_client,
    earliest(frame) AS frames,
    -- The first packet, which ended the silence.
    min(frame) AS first_frame,
    arg_min(time, frame) AS time,
    arg_min_null(idle_s, frame) AS idle_s,
    arg_min(is_repeat, frame) AS began_with_repeat,
    -- How hard the other end tried.
    count(*) FILTER (NOT is_reset) AS tries,
    count(*) FILTER (is_repeat OR keep_alive) AS repeats,
    max(time) - min(time) AS trying_s,
    bool_or(NOT is_reset AND NOT keep_alive) AS carried_data,
    -- The first reset from the peer's address. These are NULL without one.
    arg_min(has_odd_ttl, frame) FILTER (is_peer_reset) AS reset_has_odd_ttl,
    arg_min(lacks_ack, frame) FILTER (is_peer_reset) AS reset_lacks_ack
FROM ending_segments GROUP BY stream, is_peer_client
"""

# The last SYN and the first FIN or RST of each connection. Either is NULL if it was not captured.
_LIFETIMES = f"""
SELECT stream,
    max(frame) FILTER (tcp_flags & {SYN} > 0) AS opening_frame,
    min(frame) FILTER (tcp_flags & {FIN | RST} > 0) AS closing_frame
FROM segments GROUP BY stream
"""

# The endings that followed idling in an open connection. `outcome` is NULL for one that looks like no time-out.
_IDLE_ENDINGS = f"""
SELECT *,
    CASE WHEN repeats >= {_MIN_REPEATS} AND trying_s >= {_MIN_TRYING_S} THEN 'silence'
        WHEN tries > 0 AND (reset_has_odd_ttl OR reset_lacks_ack) THEN 'reset'
        WHEN reset_has_odd_ttl THEN 'unprompted' END AS outcome
FROM endings JOIN lifetimes USING (stream)
WHERE idle_s >= {_IDLE_S} AND NOT began_with_repeat
    AND (opening_frame IS NULL OR first_frame > opening_frame)
    AND (closing_frame IS NULL OR first_frame <= closing_frame)
"""

# For each connection, the frame up to which both ends are known to have been there.
_BOTH_HEARD = "SELECT stream, min(last_heard_frame) AS both_heard_frame FROM peers GROUP BY stream"

# For each client and service, the longest silence that one of their connections survived.
_SURVIVALS = f"""
SELECT client, server, server_port, max(idle_s) AS survived_s
FROM segments JOIN both_heard USING (stream) JOIN long_lived USING (stream)
WHERE frame <= both_heard_frame AND idle_s >= {_IDLE_S}
GROUP BY client, server, server_port
"""

# The connections with an ending that looks like a time-out.
_SUSPECTS = f"""
SELECT stream, client, server, server_port, server_name,
    is_peer_client, outcome, frames, time, idle_s, tries, trying_s, carried_data, survived_s,
    coalesce(reset_has_odd_ttl, false) AS has_odd_ttl
FROM idle_endings
JOIN long_lived USING (stream)
ANTI JOIN black_holes USING (stream)
LEFT JOIN survivals USING (client, server, server_port)
WHERE outcome NOT NULL
    -- There is no such time-out if a connection to that service outlived a much longer silence.
    AND coalesce(survived_s, 0) <= idle_s * {_TIMER_SLACK}
-- If both ends qualify as the peer, the earlier ending counts.
QUALIFY row_number() OVER (PARTITION BY stream ORDER BY idle_endings.first_frame) = 1
"""

# When each client last began a connection that its server answered, and one that it did not.
_LAST_ATTEMPTS = """
SELECT client, server,
    max(started) FILTER (client_packets > 0 AND server_packets > 0) AS last_answered,
    max(started) FILTER (state = 'unanswered') AS last_unanswered
FROM connections WHERE transport = 'tcp' GROUP BY client, server
"""

# Each suspect, with what later connections between its two hosts show. If they all went unanswered, the peer really
# went away, so its silence was no time-out.
_RETRIED_SUSPECTS = """
SELECT suspects.*,
    coalesce(last_answered > time, false) AS is_peer_alive,
    coalesce(last_unanswered >= time, false) AND NOT is_peer_alive AS is_peer_down
FROM suspects JOIN last_attempts USING (client, server)
"""

_IDLE_TIMEOUTS = with_tables(
    long_lived=_LONG_LIVED,
    segments=_SEGMENTS,
    peers=_PEERS,
    ending_segments=_ENDING_SEGMENTS,
    endings=_ENDINGS,
    lifetimes=_LIFETIMES,
    idle_endings=_IDLE_ENDINGS,
    both_heard=_BOTH_HEARD,
    survivals=_SURVIVALS,
    suspects=_SUSPECTS,
    last_attempts=_LAST_ATTEMPTS,
    retried_suspects=_RETRIED_SUSPECTS,
    select="FROM retried_suspects WHERE NOT (outcome = 'silence' AND is_peer_down)",
)


def create_idle_timeouts(packets: NetworkContext) -> None:
    """Create the table `idle_timeouts`, with a row for each TCP `stream` that did not survive its idling.

    Its `outcome` is one of these:

    - `silence`: the other end sends again and again, and nothing comes back.
    - `reset`: what the other end sends is answered by a reset that has a foreign TTL or no ACK.
    - `unprompted`: a reset with a foreign TTL ends the idling.
    """
    create_black_holes(packets)
    packets.create_table("idle_timeouts", _IDLE_TIMEOUTS)
