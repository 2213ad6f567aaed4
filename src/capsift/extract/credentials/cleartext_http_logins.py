"""Finds the HTTP logins that anyone on the path could read, without building the store of exchanges."""

from collections.abc import Iterator

from msgspec.structs import replace

from capsift.content.form_syntax import unquote
from capsift.model import Exchange
from capsift.packets.capture import PacketCapture
from capsift.packets.http import exchanges
from capsift.packets.index.query_steps import with_tables
from capsift.packets.reassembly.connections import TLS, Connection
from capsift.redaction.evidence.submissions import submissions_of
from capsift.redaction.secret_names import Suspicion, suspicion_of

from . import exchange_logins
from .login import Login
from .protocols.http import form_login

# The names in the queries of a packet's URLs: `user` and `pass` for `/login?user=ann&pass=abc`.
_QUERY_NAMES = """regexp_extract_all(array_to_string("http.request.uri", ' '), '[?&;]([^?&;= ]+)=', 1)"""
_ALL_QUERY_NAMES = f'SELECT DISTINCT unnest({_QUERY_NAMES}) FROM details WHERE "http.request.uri" NOT NULL'

# The HTTP/1 requests that tshark found in the clear and that may hold a login.
_POSSIBLE_LOGINS = f"""
SELECT stream FROM details JOIN packets USING (frame)
WHERE transport = 'tcp' AND NOT encrypted AND (
    "http.authorization" NOT NULL OR "http.proxy_authorization" NOT NULL
    OR list_has_any("http.request.method", ['POST', 'PUT', 'PATCH'])
    OR list_has_any({_QUERY_NAMES}, $password_names::VARCHAR[])
    -- A URL like http://user@host
    OR regexp_matches(array_to_string("http.request.uri", ' '), '://[^/]*@'))
"""

# All the HTTP/1 requests that tshark found.
_REQUESTS = """
SELECT stream FROM details JOIN packets USING (frame) WHERE transport = 'tcp' AND "http.request.method" NOT NULL
"""

# The unencrypted HTTP streams whose requests the index may lack. The index has no HTTP/2 requests, and tshark may
# have missed HTTP/1 requests if segments were lost or if it found no request in the stream.
_UNREAD_STREAMS = """
SELECT stream FROM connections
WHERE transport = 'tcp' AND NOT encrypted AND (
    protocol IN ('http2', 'grpc')
    OR (protocol = 'http' AND (lost_segments > 0 OR stream NOT IN (FROM requests))))
"""

_LIKELY_STREAMS = with_tables(
    possible_logins=_POSSIBLE_LOGINS,
    requests=_REQUESTS,
    unread_streams=_UNREAD_STREAMS,
    select="SELECT stream FROM possible_logins UNION SELECT stream FROM unread_streams ORDER BY stream",
)


def logins(packets: PacketCapture, account_by_password: dict[str, str]) -> Iterator[Login]:
    """Yield the logins of the connections that begin as plain HTTP. Those inside a tunnel are marked as encrypted.

    `account_by_password` has the passwords that were recognised from their context and not from their field's name.
    Each maps to the name of its account, or to an empty string if the account is not known.
    """
    query_names = packets.index.values(_ALL_QUERY_NAMES)
    password_names = [name for name in query_names if suspicion_of(unquote(name)) is Suspicion.PASSWORD]
    for stream in packets.index.values(_LIKELY_STREAMS, {"password_names": password_names}):
        connection = packets.payloads.get("tcp", stream)
        if connection:
            yield from _logins_in(connection, packets.index.settings.max_body_bytes, account_by_password)


def _logins_in(connection: Connection, max_body_bytes: int, account_by_password: dict[str, str]) -> Iterator[Login]:
    for exchange in exchanges.exchanges(connection, max_body_bytes):
        # The connection knows the port and the encryption better than the URL, which may name a host beyond a proxy.
        # But its order of the two ends is a guess, while the exchange knows which end sent the request.
        guessed_client, guessed_server = connection.ends
        is_guess_right = str(guessed_client) == exchange.client_address
        server = guessed_server if is_guess_right else guessed_client
        # A CONNECT request travels in the clear, before the TLS of the tunnel that it opens.
        is_encrypted = TLS in connection.layers and exchange.method != "CONNECT"
        for login in _logins_of(exchange, account_by_password):
            yield replace(login, port=server.port, encrypted=is_encrypted, transport="tcp", stream=connection.number)


def _logins_of(exchange: Exchange, account_by_password: dict[str, str]) -> list[Login]:
    """Return the exchange's logins. Known passwords are sought only if no field is named like a password."""
    logins = exchange_logins.logins(exchange)
    has_named_password = any(login.kind == "form" for login in logins)
    if account_by_password and not has_named_password:
        logins += _logins_with_known_passwords(exchange, account_by_password)
    return logins


def _logins_with_known_passwords(exchange: Exchange, account_by_password: dict[str, str]) -> Iterator[Login]:
    """Yield a login for each known password that is submitted, along with its account if that is known."""
    for submission in submissions_of(exchange):
        submitted_values = {field.value for field in submission.fields}
        submitted_passwords = submitted_values.intersection(account_by_password)
        for password in sorted(submitted_passwords):
            account = account_by_password[password]
            if not account or account in submitted_values:
                yield form_login(exchange, account, password)
