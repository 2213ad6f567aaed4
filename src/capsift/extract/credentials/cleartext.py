"""Finds the logins that anyone on the path could read, at the cost of reading only the likely connections."""

from collections.abc import Iterator
from contextlib import closing

from msgspec.structs import replace

from capsift.model import Exchange
from capsift.packets.http import exchanges
from capsift.packets.index.packet_index import PacketIndex
from capsift.packets.reassembly import batches as reading
from capsift.packets.reassembly.batches import Wanted
from capsift.packets.reassembly.connections import TLS, Connection

from . import connection_logins, exchange_logins, field_logins
from .extractors import cleartext_layers, cleartext_tcp_ports
from .login import Login

_HTTP = """
SELECT transport, stream FROM connections WHERE NOT encrypted AND protocol IN ('http2', 'grpc')
UNION SELECT transport, stream FROM details JOIN packets USING (frame)
WHERE NOT encrypted AND (
    "http.authorization" NOT NULL OR "http.proxy_authorization" NOT NULL
    OR list_has_any("http.request.method", ['POST', 'PUT', 'PATCH'])
    OR regexp_matches(array_to_string("http.request.uri", ' '), '(?i)(pass|pw|pin|otp)[a-z_]*=|://[^/]*@'))
UNION SELECT transport, stream FROM connections WHERE NOT encrypted AND protocol = 'http'
    AND (lost_segments > 0 OR stream NOT IN (
        SELECT stream FROM details JOIN packets USING (frame)
        WHERE "http.request.method" NOT NULL AND transport = 'tcp'))
"""
"""Those where tshark saw a credential's place, and those where it could not see everything."""

# A login comes early. A connection that Wireshark cannot name may be one of these protocols on another port.
_OPENINGS = """
WITH likely AS (
    SELECT transport, stream, CASE WHEN protocol = transport THEN 128 ELSE 2048 END AS most FROM connections
    WHERE list_contains(?, protocol)
        OR (transport = 'tcp' AND NOT encrypted AND client_payload > 0
            AND (protocol = 'tcp' OR list_contains(?, server_port)))
)
SELECT frame, transport, stream FROM packets JOIN likely USING (transport, stream)
WHERE NOT encrypted AND (payload_bytes > 0 OR tcp_flags & 7 > 0)
QUALIFY row_number() OVER (PARTITION BY transport, stream ORDER BY frame) <= most
"""


def _wanted(index: PacketIndex) -> Iterator[list[Wanted]]:
    batches = reading.batches(index, _HTTP)
    # One run of tshark serves both, where there is as little as there mostly is.
    query = f"FROM ({_OPENINGS}) ANTI JOIN ({_HTTP}) USING (transport, stream)"
    yield [*map(Wanted._make, index.rows(query, [cleartext_layers(), cleartext_tcp_ports()])), *next(batches, [])]
    yield from batches


def _placed(login: Login, exchange: Exchange, connection: Connection) -> Login:
    """The connection knows better than the URL, which may name a host beyond a proxy."""
    server = connection.ends[str(connection.ends[0]) == exchange.client_address]
    return replace(
        login,
        port=server.port,
        encrypted=TLS in connection.layers and exchange.method != "CONNECT",
        transport="tcp",
        stream=connection.number,
    )


def logins(index: PacketIndex) -> list[Login]:
    found = list(field_logins.logins(index))
    with closing(reading.in_memory(index, _wanted(index))) as store:
        for connection in store:
            found += connection_logins.logins(connection)
            for exchange in exchanges.exchanges(connection, index.settings.max_body_bytes):
                found += (_placed(each, exchange, connection) for each in exchange_logins.logins(exchange))
    readable = (login for login in found if login.secret and login.kind != "md5" and not login.encrypted)
    return sorted(readable, key=lambda login: login.frames)
