"""DHCP: which client got which address, and what each server hands out.

A column named `label@field` is shown as `label`, with Wireshark's names in place of that field's numbers.
"""

from .framework.protocol import PROTOCOLS, Protocol

# Message types.
_OFFER = 2
_ACK = 5
_NAK = 6

_MESSAGES = 'SELECT *, num("dhcp.option.dhcp") AS kind FROM packet_details WHERE "dhcp.id" NOT NULL'

# Each client, with what it last said of itself and the last lease that it was given.
_CLIENTS = f"""
SELECT "dhcp.hw.mac_addr"[1] AS mac,
    arg_max("dhcp.option.hostname"[1], frame) AS host_name,
    arg_max("dhcp.option.vendor_class_id"[1], frame) AS vendor,
    arg_max(nullif("dhcp.ip.your"[1], '0.0.0.0'), frame) FILTER (kind = {_ACK}) AS address,
    arg_max(num("dhcp.option.ip_address_lease_time"), frame) FILTER (kind = {_ACK}) AS lease_s,
    arg_max("dhcp.option.dhcp_server_id"[1], frame) FILTER (kind = {_ACK}) AS server,
    arg_max(kind, frame) AS "last_message@dhcp.option.dhcp",
    min(frame) AS frame
FROM dhcp GROUP BY mac ORDER BY frame
"""

# Each server, with its answers and the settings in them.
_SERVERS = f"""
SELECT coalesce("dhcp.option.dhcp_server_id"[1], src) AS server,
    count(*) FILTER (kind = {_OFFER}) AS offers,
    count(*) FILTER (kind = {_ACK}) AS acks,
    count(*) FILTER (kind = {_NAK}) AS naks,
    each_of("dhcp.option.router") AS routers,
    each_of("dhcp.option.domain_name_server") AS dns_servers
FROM dhcp WHERE kind IN ({_OFFER}, {_ACK}, {_NAK})
GROUP BY server ORDER BY min(frame)
"""

_MESSAGE_TYPES = 'SELECT kind AS "type@dhcp.option.dhcp", count(*) AS count FROM dhcp GROUP BY kind ORDER BY kind'

SUMMARY = Protocol(
    layers=("dhcp",),
    setup=f"CREATE VIEW dhcp AS {_MESSAGES}",
    views={"clients": _CLIENTS, "servers": _SERVERS, "messages": _MESSAGE_TYPES},
)
PROTOCOLS.add("dhcp", SUMMARY, order=30)
