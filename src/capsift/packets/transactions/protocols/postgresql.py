"""PostgreSQL. With the extended protocol, a statement is parsed once and may then be executed many times."""

from collections.abc import Iterator

from capsift.packets.transactions.protocol import TRANSACTION_PROTOCOLS, Answer, Frame, Protocol, Request
from capsift.packets.transactions.sql_shapes import sql_request

_LOGIN_MESSAGES = ("Startup message", "Password message", "SASLInitialResponse message", "SASLResponse message")


def read(frame: Frame) -> Iterator[Request | Answer]:
    types = frame.all("pgsql.type")
    if not frame.from_client:
        is_error = "Error" in types
        yield Answer(f"{frame.all('pgsql.code')[-1]} {frame.all('pgsql.message')[-1]}" if is_error else "")
    elif frame.all("pgsql.query"):
        yield sql_request(frame.all("pgsql.query")[-1])
    elif "Execute" in types:
        yield Request("EXECUTE", f"EXECUTE {frame.first('pgsql.statement')}".strip())
    elif any(message in types for message in _LOGIN_MESSAGES):
        yield Request("login")


_FIELDS = ("pgsql.type", "pgsql.query", "pgsql.statement", "pgsql.code", "pgsql.message")
TRANSACTION_PROTOCOLS.add("postgresql", Protocol("pgsql", _FIELDS, read))
