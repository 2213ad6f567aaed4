"""Creates the table `dhcp_messages`, with a row for each DHCP message."""

from .context import NetworkContext

# The types of message, as the column `kind` holds them.
DISCOVER = 1
OFFER = 2
REQUEST = 3
ACK = 5
NAK = 6

_MESSAGES = """
SELECT frame, time,
    "dhcp.hw.mac_addr"[1] AS mac,
    try_cast("dhcp.option.dhcp"[1] AS INTEGER) AS kind,
    coalesce("dhcp.option.dhcp_server_id"[1], src) AS server,
    "dhcp.option.dhcp_server_id" NOT NULL AS names_server,
    "dhcp.ip.your"[1] AS address
FROM details JOIN packets USING (frame) WHERE "dhcp.hw.mac_addr" NOT NULL AND transport = 'udp'
"""


def create_dhcp_messages(packets: NetworkContext) -> None:
    """Create the table `dhcp_messages`.

    A row has the message's `kind`, the client's `mac`, the `server`, and the `address` that the server gives out.
    """
    packets.create_table("dhcp_messages", _MESSAGES)
