"""Builds the SQL table `peers`: the UDP ports at which a host takes part in a peer-to-peer network.

Such a host calls many addresses that have left the network, is called by strangers, and greets its neighbours at fixed
times. That would otherwise pass for a scan, a flood and a beacon.
"""

from capsift.checks.network.context import NetworkContext
from capsift.packets.index.query_steps import with_tables

_MIN_HOSTS_CALLED = 10
_MIN_CALLERS = 5

_CONVERSATIONS = "FROM connections WHERE transport = 'udp' AND client_packets > 0 AND server_packets > 0"

# The sockets that call many hosts.
_CALLING = f"""
SELECT transport, client AS host, client_port AS port
FROM conversations GROUP BY ALL HAVING count(DISTINCT server) >= {_MIN_HOSTS_CALLED}
"""

# The sockets that many hosts call.
_CALLED = f"""
SELECT transport, server AS host, server_port AS port
FROM conversations GROUP BY ALL HAVING count(DISTINCT client) >= {_MIN_CALLERS}
"""

# A peer's socket does both. A scanner's is not called, and a server's does not call.
_PEERS = with_tables(
    conversations=_CONVERSATIONS,
    calling_sockets=_CALLING,
    called_sockets=_CALLED,
    select="FROM calling_sockets INTERSECT FROM called_sockets",
)

IS_PEER_TRAFFIC = """(
    (transport, client, client_port) IN (SELECT (transport, host, port) FROM peers)
    OR (transport, server, server_port) IN (SELECT (transport, host, port) FROM peers))"""
"""SQL that is true for a connection with a peer's port at either end."""


def create_peers(packets: NetworkContext) -> None:
    packets.create_table("peers", _PEERS)
