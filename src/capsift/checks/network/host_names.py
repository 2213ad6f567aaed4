"""Finds the names of a capture's addresses, in its DNS answers and DHCP leases."""

from capsift.packets.index.packet_index import PacketIndex
from capsift.packets.index.query_steps import with_tables

# Each address that a client got as an answer.
_RESOLVED = "SELECT client, name, time, unnest(answers) AS address FROM dns WHERE type IN ('A', 'AAAA')"

# For each client and address, the name that most recently resolved to it. The latest look-ups come last.
_LATEST = """
SELECT client, address,
    arg_max(name, time) AS latest_name
FROM resolved GROUP BY client, address ORDER BY max(time), client
"""
_DNS_NAMES = with_tables(resolved=_RESOLVED, select=_LATEST)

# For each MAC address, the IP address of its latest DHCP lease and the host name that it announced.
_DHCP_NAMES = """
SELECT arg_max(nullif("dhcp.ip.your"[1], '0.0.0.0'), frame) AS address,
    arg_min("dhcp.option.hostname"[1], frame) AS name
FROM details WHERE "dhcp.hw.mac_addr" NOT NULL GROUP BY "dhcp.hw.mac_addr"[1]
"""


class HostNames:
    def __init__(self, index: PacketIndex) -> None:
        self._latest: dict[str, str] = {}
        self._by_client: dict[tuple[str | None, str], str] = {}
        if "dhcp" in index.summary.protocols:
            self._latest = {address: name for address, name in index.rows(_DHCP_NAMES) if name}
        for client, address, name in index.rows(_DNS_NAMES):
            self._latest[address] = name
            self._by_client[client, address] = name

    def get(self, address: str, client: str | None) -> str:
        """Return the name that this client looked up, else the address's latest name, else an empty string."""
        return self._by_client.get((client, address)) or self._latest.get(address, "")
