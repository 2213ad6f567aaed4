"""Where clients went, by name where the capture tells, and how many of them went there."""

from capsift.checks.network.context import NetworkContext

# A server that much of the network uses is more likely a service than one machine's secret. It counts as common from
# half of all clients, but from no fewer than 4, and always from 10.
_CONTACTS = """
WITH resolved AS (
    SELECT client, unnest(answers) AS server, lower(name) AS name, time FROM dns WHERE type IN ('A', 'AAAA')
), named AS (
    SELECT c.*, coalesce(lower(server_name), r.name) AS name
    FROM connections c ASOF LEFT JOIN resolved r ON r.client = c.client AND r.server = c.server AND r.time <= c.started
    WHERE NOT is_multicast_or_broadcast(c.server)
), usage AS (
    SELECT server, count(DISTINCT client) AS client_count FROM named GROUP BY ALL
)
SELECT *, client_count >= least(10, greatest(4, (SELECT count(DISTINCT client) FROM named) / 2)) AS is_common
FROM named JOIN usage USING (server)
"""


def create_contacts(packets: NetworkContext) -> None:
    """Create the table `contacts`: unicast connections, with the server's `name`, `client_count` and `is_common`."""
    packets.create_table("contacts", _CONTACTS)
