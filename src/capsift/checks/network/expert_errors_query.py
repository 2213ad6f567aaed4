"""The query for the errors that Wireshark's dissectors found in the traffic, summed up for each protocol.

Many rows of `expert_errors` are about the capture or about Wireshark, and not about the traffic. So an error is left
out if Wireshark may have misread the packet, or if the peers show that they understood each other.
"""

from capsift.packets.index.query_steps import with_tables

_PACKETS_EACH_WAY = 3
"""Peers that each send this many packets are taken to understand each other."""
_HARMLESS_MESSAGES = "(?i)checksum|fcs|overlap|reassembly|dissector bug|IPv. .*length"
"""Matches the messages that come of a checksum or length that the network card fills in later, of noise on the radio,
or of a fault in Wireshark.
"""

# The errors above TCP and IP in whole packets. A packet with a `quoted_src` holds only an ICMP error's excerpt.
_IN_WHOLE_PACKETS = f"""
SELECT frame, time, protocol, message, src, dst, transport, stream, from_client
FROM expert_errors JOIN packets USING (frame)
WHERE captured_length >= length AND ip_version NOT NULL AND quoted_src IS NULL
    AND protocol NOT IN ('tcp', 'ip', 'ipv6')
    AND NOT regexp_matches(message, '{_HARMLESS_MESSAGES}')
    -- Wireshark may misread a TCP stream whose packets were each captured twice.
    AND (NOT $has_duplicates OR transport IS DISTINCT FROM 'tcp')
"""

# The connections that Wireshark may misread, since they have holes, repeats or only one direction.
_INCOMPLETE = """
SELECT transport, stream FROM packets WHERE lost_segment OR retransmission OR out_of_order
UNION SELECT transport, stream FROM connections WHERE one_way
"""

# The connections whose requests were answered, so that the peer understood what Wireshark did not.
_UNDERSTOOD = "SELECT DISTINCT transport, stream FROM transactions WHERE transport = 'tcp' AND latency NOT NULL"

# For each side of an encrypted connection, the first frame of its *tail*, which is its last few packets with data.
# `max(frame, 3)` lists the three last frames, latest first, so `[-1]` picks the earliest of them.
_SIDE_TAILS = f"""
SELECT transport, stream, from_client,
    max(frame, {_PACKETS_EACH_WAY})[-1] AS tail_frame
FROM packets SEMI JOIN encrypted_connections USING (transport, stream)
WHERE transport = 'tcp' AND payload_bytes > 0 AND EXISTS (FROM expert_errors)  -- no scan if there are no errors
GROUP BY transport, stream, from_client HAVING count(*) >= {_PACKETS_EACH_WAY}
"""

# The connections in which both sides have such a tail. An encrypted connection goes on only if its peers accept each
# other's handshake, so they accepted whatever came before both tails.
_ACCEPTED = """
SELECT transport, stream,
    min(tail_frame) AS accepted_before_frame
FROM side_tails GROUP BY transport, stream HAVING count(*) = 2
"""

# The errors that none of the above explains.
_SUSPECTS = """
SELECT in_whole_packets.*
FROM in_whole_packets
ANTI JOIN incomplete USING (transport, stream)
ANTI JOIN understood USING (transport, stream)
LEFT JOIN accepted USING (transport, stream)
WHERE frame >= coalesce(accepted_before_frame, 0)
"""

# The UDP streams with several suspect datagrams in each direction. Peers that keep sending each other such datagrams
# understand them, as in a VPN that encrypts its headers too.
_MISREAD = f"""
SELECT transport, stream FROM suspects WHERE transport = 'udp'
GROUP BY transport, stream
HAVING count(DISTINCT frame) FILTER (from_client) >= {_PACKETS_EACH_WAY}
    AND count(DISTINCT frame) FILTER (NOT from_client) >= {_PACKETS_EACH_WAY}
"""

# How many packets each protocol with errors has in all.
_TOTALS = """
SELECT protocol, count(*) AS total FROM packets WHERE protocol IN (SELECT protocol FROM errors) GROUP BY protocol
"""

# A row for each protocol. `lowest_distinct` and `earliest` are macros of `context.py` that list the first few values.
_BY_PROTOCOL = """
SELECT protocol, total,
    count(DISTINCT frame) AS count,
    arg_min(src, frame) AS client,
    arg_min(dst, frame) AS server,
    lowest_distinct(message) AS messages,
    count(DISTINCT message) AS message_count,
    earliest(frame) AS frames,
    min(time) AS time
FROM errors JOIN totals USING (protocol) GROUP BY protocol, total ORDER BY count DESC, time
"""

ERRORS_BY_PROTOCOL = with_tables(
    in_whole_packets=_IN_WHOLE_PACKETS,
    incomplete=_INCOMPLETE,
    understood=_UNDERSTOOD,
    encrypted_connections="FROM connections WHERE encrypted",
    side_tails=_SIDE_TAILS,
    accepted=_ACCEPTED,
    suspects=_SUSPECTS,
    misread=_MISREAD,
    errors="FROM suspects ANTI JOIN misread USING (transport, stream)",
    totals=_TOTALS,
    select=_BY_PROTOCOL,
)
