"""MySQL and MariaDB. A prepared statement is executed by the id that the server gave it."""

from collections.abc import Container, Iterator

from capsift.packets.transactions.protocol_reader import TRANSACTION_PROTOCOLS, Answer, Frame, Protocol, Request
from capsift.packets.transactions.sql_shapes import sql_request

_PREPARE = 22
_EXECUTE = 23
# Quit, Send BLOB and Close Statement.
_UNANSWERED_COMMANDS = (1, 24, 25)
# Send Binlog and its form with GTIDs.
_REPLICATION_COMMANDS = (18, 30)
_LAST_PREPARED = "4294967295"
"""The id by which MariaDB's clients execute the statement that they prepared last.

`frame.session` holds the SQL of each prepared statement by its id, and the latest SQL under this one too.
"""


def read(frame: Frame) -> Iterator[Request | Answer]:
    if frame.from_client:
        yield from _requests(frame)
        return
    # The answer to a Prepare has the statement's id, under which the SQL that was prepared last is now kept too.
    statement_id = frame.first("mysql.stmt_id")
    if statement_id and _LAST_PREPARED in frame.session:
        frame.session[statement_id] = frame.session[_LAST_PREPARED]
    code = frame.first("mysql.error_code")
    yield Answer(f"{code} {frame.first('mysql.error.message')}" if code else "")


def _requests(frame: Frame) -> Iterator[Request]:
    """Yield one request for the frame's last statement or its login.

    Without either, yield one for each command that the server answers.
    """
    commands = frame.numbers("mysql.command")
    if _PREPARE in commands:  # noted first, since the same frame may also execute it
        frame.session[_LAST_PREPARED] = frame.last("mysql.query")
    statement = _last_statement(frame, commands)
    if statement:
        yield statement
        return
    if frame.all("mysql.user"):
        yield Request("login")
        return
    for command in commands:
        if command not in _UNANSWERED_COMMANDS:
            yield Request(frame.name_of("mysql.command", command), may_block=command in _REPLICATION_COMMANDS)


def _last_statement(frame: Frame, commands: Container[int]) -> Request | None:
    """Return the request for the SQL that the frame executes, prepares or sends, or None if no SQL is known."""
    if _EXECUTE in commands:
        prepared_sql = frame.session.get(frame.last("mysql.stmt_id"))
        return sql_request(prepared_sql, is_mysql=True) if prepared_sql else None
    sent_sql = frame.last("mysql.query")
    if not sent_sql:
        return None
    request = sql_request(sent_sql, is_mysql=True)
    return request._replace(operation="PREPARE") if _PREPARE in commands else request


_FIELDS = ("mysql.command", "mysql.query", "mysql.stmt_id", "mysql.user", "mysql.error_code", "mysql.error.message")
TRANSACTION_PROTOCOLS.add("mysql", Protocol("mysql", _FIELDS, read))
