"""Builds the SQL table `contacts`: each connection, with its server's name and how many clients use that server."""

from capsift.checks.network.context import NetworkContext
from capsift.framing.tcp_flags import ACK, RST
from capsift.packets.index.query_steps import with_tables
from capsift.packets.wrapping_counters import TCP_SEQUENCE_SPACE

# A server that many clients use is more likely a legitimate service than an attacker's. It counts as common if half of
# all clients use it, within these two bounds: it takes 4 of 6 clients, 7 of 14, and 10 of 500.
_MIN_CLIENTS_FOR_COMMON = 4
_CLIENTS_ALWAYS_COMMON = 10


# The connections of which only the client's packets were captured.
_CLIENT_SIDE_ONLY = "FROM connections WHERE one_way AND server_packets = 0"

# How much the server sent in each of those connections, going by the client's first and last acknowledgement.
# The numbers wrap around, so from `TCP_SEQUENCE_SPACE - 10` to 5 is 15 bytes.
_ACKNOWLEDGED = f"""
SELECT transport, stream,
    (arg_max(ack, frame) - arg_min(ack, frame) + {TCP_SEQUENCE_SPACE}) % {TCP_SEQUENCE_SPACE} AS acknowledged_bytes
FROM packets SEMI JOIN client_side_only USING (transport, stream)
-- Only the packets that acknowledge, and are no reset.
WHERE tcp_flags & {ACK | RST} = {ACK} GROUP BY transport, stream
"""

# The connections to a single host.
_UNICAST = """
SELECT connections.* REPLACE (coalesce(acknowledged_bytes, server_payload) AS server_payload)
FROM connections LEFT JOIN acknowledged USING (transport, stream)
WHERE NOT is_multicast_or_broadcast(server)
"""

# Each time that a client resolved a name to a server's address.
_RESOLVED = "SELECT client, unnest(answers) AS server, lower(name) AS name, time FROM dns WHERE type IN ('A', 'AAAA')"

# Each connection with its server's name. A connection that carries no name gets the one that its client last resolved
# to the server's address. ASOF picks that look-up: of look-ups at 1 s, 5 s and 9 s, a start at 6 s takes the second.
_NAMED = """
SELECT unicast.*,
    coalesce(lower(unicast.server_name), resolved.name) AS name
FROM unicast ASOF LEFT JOIN resolved
    ON resolved.client = unicast.client AND resolved.server = unicast.server AND resolved.time <= unicast.started
"""

# One row, with the number of clients that makes a server common.
_THRESHOLD = f"""
SELECT least({_CLIENTS_ALWAYS_COMMON}, greatest({_MIN_CLIENTS_FOR_COMMON}, count(DISTINCT client) / 2)) FROM named
"""

# Each server, with how many clients use it.
_USAGE = """
SELECT server,
    count(DISTINCT client) AS client_count,
    client_count >= (FROM threshold) AS is_common
FROM named GROUP BY server
"""

_CONTACTS = with_tables(
    client_side_only=_CLIENT_SIDE_ONLY,
    acknowledged=_ACKNOWLEDGED,
    unicast=_UNICAST,
    resolved=_RESOLVED,
    named=_NAMED,
    threshold=_THRESHOLD,
    usage=_USAGE,
    select="FROM named JOIN usage USING (server)",
)


def create_contacts(packets: NetworkContext) -> None:
    """Create the table `contacts`: unicast connections, with the server's `name`, `client_count` and `is_common`.

    Where the server's side was not captured, `server_payload` is what the client acknowledged.
    """
    packets.create_table("contacts", _CONTACTS)
