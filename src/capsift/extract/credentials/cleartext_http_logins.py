"""Finds the HTTP logins that anyone on the path could read, without building the store of exchanges."""

from collections.abc import Iterator

from msgspec.structs import replace

from capsift.model import Exchange
from capsift.packets.capture import PacketCapture
from capsift.packets.http import exchanges
from capsift.packets.reassembly.connections import TLS, Connection
from capsift.redaction.evidence.submissions import submissions_of

from . import exchange_logins
from .login import Login
from .protocols.http import form_login

# The unencrypted TCP streams that may hold an HTTP login.
_LIKELY_STREAMS = """
WITH likely AS (
    -- Any stream of HTTP/2.
    SELECT transport, stream FROM connections WHERE NOT encrypted AND protocol IN ('http2', 'grpc')
    -- A request has an authorization header, may have a body, or has a URL like ?password=… or http://user@host.
    UNION SELECT transport, stream FROM details JOIN packets USING (frame)
    WHERE NOT encrypted AND (
        "http.authorization" NOT NULL OR "http.proxy_authorization" NOT NULL
        OR list_has_any("http.request.method", ['POST', 'PUT', 'PATCH'])
        OR regexp_matches(array_to_string("http.request.uri", ' '), '(?i)(pass|pw|pin|otp)[a-z_]*=|://[^/]*@'))
    -- tshark may have missed a request of HTTP/1: segments were lost, or it saw no request at all.
    UNION SELECT transport, stream FROM connections WHERE NOT encrypted AND protocol = 'http'
        AND (lost_segments > 0 OR stream NOT IN (
            SELECT stream FROM details JOIN packets USING (frame)
            WHERE "http.request.method" NOT NULL AND transport = 'tcp'))
)
SELECT stream FROM likely WHERE transport = 'tcp' ORDER BY stream
"""


def logins(packets: PacketCapture, account_by_password: dict[str, str]) -> Iterator[Login]:
    """Yield the logins of the connections that begin as plain HTTP. Those inside a tunnel are marked as encrypted.

    `account_by_password` has the passwords that were recognised from their context and not from their field's name.
    An account is empty if it is not known.
    """
    for (stream,) in packets.index.rows(_LIKELY_STREAMS):
        connection = packets.payloads.get("tcp", stream)
        if connection:
            yield from _logins_in(connection, packets.index.settings.max_body_bytes, account_by_password)


def _logins_in(connection: Connection, max_body_bytes: int, account_by_password: dict[str, str]) -> Iterator[Login]:
    for exchange in exchanges.exchanges(connection, max_body_bytes):
        # The connection knows the port and the encryption better than the URL, which may name a host beyond a proxy.
        guessed_client, guessed_server = connection.ends
        is_guess_right = str(guessed_client) == exchange.client_address
        server = guessed_server if is_guess_right else guessed_client
        # A CONNECT request travels in the clear, before the TLS of the tunnel that it opens.
        is_encrypted = TLS in connection.layers and exchange.method != "CONNECT"
        for login in _logins_of(exchange, account_by_password):
            yield replace(login, port=server.port, encrypted=is_encrypted, transport="tcp", stream=connection.number)


def _logins_of(exchange: Exchange, account_by_password: dict[str, str]) -> list[Login]:
    """Return the exchange's logins.

    If none is a form login, a submission counts as one when it holds a password of `account_by_password`, along with
    that password's account if it is known.
    """
    logins = exchange_logins.logins(exchange)
    if not account_by_password or any(login.kind == "form" for login in logins):
        return logins
    for submission in submissions_of(exchange):
        submitted_values = {field.value for field in submission.fields}
        submitted_passwords = submitted_values.intersection(account_by_password)
        for password in sorted(submitted_passwords):
            account = account_by_password[password]
            if not account or account in submitted_values:
                logins.append(form_login(exchange, account, password))
    return logins
