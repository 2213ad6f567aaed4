"""Builds the SQL table `peers`: the UDP ports at which a host takes part in a peer-to-peer network.

Such a host calls many addresses that have left the network, is called by strangers, and greets its neighbours at fixed
times. That would otherwise pass for a scan, a flood and a beacon.
"""

from capsift.checks.network.context import NetworkContext

_MIN_CALLED = 10
_MIN_CALLERS = 5

# One socket is both a client and a server, and holds conversations in either role. A scanner's socket is not called,
# and a server's does not call.
_PEERS = f"""
WITH conversations AS (FROM connections WHERE transport = 'udp' AND client_packets > 0 AND server_packets > 0)
SELECT transport, client AS host, client_port AS port FROM conversations
GROUP BY ALL HAVING count(DISTINCT server) >= {_MIN_CALLED}
INTERSECT
SELECT transport, server, server_port FROM conversations GROUP BY ALL HAVING count(DISTINCT client) >= {_MIN_CALLERS}
"""

IS_PEER_TRAFFIC = """(
    (transport, client, client_port) IN (SELECT (transport, host, port) FROM peers)
    OR (transport, server, server_port) IN (SELECT (transport, host, port) FROM peers))"""
"""SQL that is true for a connection with a peer's port at either end."""


def create_peers(packets: NetworkContext) -> None:
    packets.create_table("peers", _PEERS)
