"""PostgreSQL. With the extended protocol, a statement is parsed once and may then be executed many times."""

from collections.abc import Iterator
from itertools import pairwise

from capsift.packets.transactions.protocol_reader import TRANSACTION_PROTOCOLS, Answer, Frame, Protocol, Request
from capsift.packets.transactions.sql_shapes import sql_request

_LOGIN_MESSAGES = ("Startup message", "Password message", "SASLInitialResponse message", "SASLResponse message")
_UNASKED_MESSAGES = {"Notice", "Notification"}
_WAITING_STATEMENTS = ("START_REPLICATION", "BASE_BACKUP")
_LAST_BOUND = "\0bound"
"""The key in `frame.session` for the name of the statement that was bound last.

Under its other keys, which are statements' names and so have no NUL, the session holds their SQL.
"""


def read(frame: Frame) -> Iterator[Request | Answer]:
    types = frame.all("pgsql.type")
    return _request(frame, types) if frame.from_client else _answer(frame, types)


def _answer(frame: Frame, types: list[str]) -> Iterator[Answer]:
    if "Error" in types:
        yield Answer(f"{frame.last('pgsql.code')} {frame.last('pgsql.message')}")
    elif any(message not in _UNASKED_MESSAGES for message in types):
        yield Answer()


def _request(frame: Frame, types: list[str]) -> Iterator[Request]:
    """Yield one request for the frame's messages, which is about the last statement among them."""
    _note_prepared_statements(frame, types)
    if "Simple query" in types:
        sql = frame.last("pgsql.query")
        yield sql_request(sql)._replace(may_block=sql.startswith(_WAITING_STATEMENTS))
    elif "Execute" in types:
        name = frame.session.get(_LAST_BOUND, "")
        if name in frame.session:
            yield sql_request(frame.session[name])
        else:  # it was prepared before the capture began
            yield Request("EXECUTE", f"EXECUTE {name}".strip())
    elif "Parse" in types:
        yield sql_request(frame.last("pgsql.query"))._replace(operation="PREPARE")
    elif any(message in types for message in _LOGIN_MESSAGES):
        yield Request("login")


def _note_prepared_statements(frame: Frame, types: list[str]) -> None:
    """Keep the SQL of each Parse under its name, and the name in the last Bind.

    tshark lists the statement names of all the frame's messages in one field, and their SQL in another. So every
    message that has a name or SQL must take the next one from that list, even if it is not kept.

    A Describe or a Close names a statement or a portal, and only a statement's name is in the list. It is taken to be
    about a portal if it directly follows a Bind or an Execute.
    """
    names = iter(frame.all("pgsql.statement"))
    queries = iter(frame.all("pgsql.query"))
    for previous, message in pairwise(["", *types]):
        if message == "Parse":
            name = next(names, "")
            frame.session[name] = next(queries, "")
        elif message == "Bind":
            frame.session[_LAST_BOUND] = next(names, "")
        elif message == "Simple query":
            next(queries, "")
        elif message in ("Describe", "Close"):
            is_about_portal = previous in ("Bind", "Execute")
            if not is_about_portal:  # so it names a statement
                next(names, "")


_FIELDS = ("pgsql.type", "pgsql.query", "pgsql.statement", "pgsql.code", "pgsql.message")
TRANSACTION_PROTOCOLS.add("postgresql", Protocol("pgsql", _FIELDS, read))
