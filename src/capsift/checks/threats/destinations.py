"""Where clients went, by name where the capture tells, and how many of them went there."""

from capsift.checks.network.context import NetworkContext

# A destination that much of the network uses is more likely a service than one machine's secret.
_CONTACTS = """
WITH resolved AS (
    SELECT client, unnest(answers) AS server, lower(name) AS name, time FROM dns WHERE type IN ('A', 'AAAA')
), named AS (
    SELECT c.*, coalesce(lower(server_name), r.name) AS name
    FROM connections c ASOF LEFT JOIN resolved r ON r.client = c.client AND r.server = c.server AND r.time <= c.started
    WHERE NOT is_group(c.server)
), audiences AS (
    SELECT server, count(DISTINCT client) AS audience FROM named GROUP BY ALL
)
SELECT *, audience >= least(10, greatest(4, (SELECT count(DISTINCT client) FROM named) / 2)) AS is_common
FROM named JOIN audiences USING (server)
"""


def need_contacts(packets: NetworkContext) -> None:
    """The table `contacts`: the connections to single hosts, with `name`, `audience` and `is_common`."""
    packets.table("contacts", _CONTACTS)
