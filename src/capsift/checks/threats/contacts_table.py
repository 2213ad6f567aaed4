"""Builds the SQL table `contacts`: each connection, with its server's name and how many clients use that server."""

from capsift.checks.network.context import NetworkContext
from capsift.packets.tcp_flags import ACK, RST

# A server that many clients use is more likely a legitimate service than an attacker's. It counts as common if half of
# all clients use it. Fewer than the first number are never enough, and the second number always is.
_MIN_CLIENTS_FOR_COMMON = 4
_CLIENTS_ALWAYS_COMMON = 10

# Where only the client's side was captured, its acknowledgements tell how much the server sent.
_ACKNOWLEDGED = f"""
WITH client_side_only AS (FROM connections WHERE one_way AND server_packets = 0)
-- The distance from the first acknowledgement to the last, allowing for 32-bit wrap-around.
SELECT transport, stream, (arg_max(ack, frame) - arg_min(ack, frame) + (1::BIGINT << 32)) % (1::BIGINT << 32) AS acked
FROM packets SEMI JOIN client_side_only USING (transport, stream)
WHERE tcp_flags & {ACK | RST} = {ACK} GROUP BY ALL
"""

# A connection that names no server itself gets the name that its client last resolved to that address.
_CONTACTS = f"""
WITH resolved AS (
    SELECT client, unnest(answers) AS server, lower(name) AS name, time FROM dns WHERE type IN ('A', 'AAAA')
), named AS (
    SELECT c.* REPLACE (coalesce(acked, server_payload) AS server_payload), coalesce(lower(server_name), r.name) AS name
    FROM connections c LEFT JOIN ({_ACKNOWLEDGED}) USING (transport, stream)
    ASOF LEFT JOIN resolved r ON r.client = c.client AND r.server = c.server AND r.time <= c.started
    WHERE NOT is_multicast_or_broadcast(c.server)
), usage AS (
    SELECT server, count(DISTINCT client) AS client_count FROM named GROUP BY ALL
)
SELECT *, client_count >= least({_CLIENTS_ALWAYS_COMMON},
    greatest({_MIN_CLIENTS_FOR_COMMON}, (SELECT count(DISTINCT client) FROM named) / 2)) AS is_common
FROM named JOIN usage USING (server)
"""


def create_contacts(packets: NetworkContext) -> None:
    """Create the table `contacts`: unicast connections, with the server's `name`, `client_count` and `is_common`.

    Where the server's side was not captured, `server_payload` is what the client acknowledged.
    """
    packets.create_table("contacts", _CONTACTS)
