"""MySQL and MariaDB. A prepared statement is executed by the id that the server gave it."""

from collections.abc import Iterator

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
    # The answer to a Prepare gives the statement its id.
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
    sent_sql = frame.last("mysql.query")
    if _PREPARE in commands:
        frame.session[_LAST_PREPARED] = sent_sql
    prepared_sql = frame.session.get(frame.last("mysql.stmt_id"), "")
    sql = prepared_sql if _EXECUTE in commands else sent_sql

    if sql:
        request = sql_request(sql, is_mysql=True)
        if _PREPARE in commands and _EXECUTE not in commands:
            request = request._replace(operation="PREPARE")
        yield request
    elif frame.all("mysql.user"):
        yield Request("login")
    else:
        for command in commands:
            if command not in _UNANSWERED_COMMANDS:
                yield Request(frame.name_of("mysql.command", command), may_block=command in _REPLICATION_COMMANDS)


_FIELDS = ("mysql.command", "mysql.query", "mysql.stmt_id", "mysql.user", "mysql.error_code", "mysql.error.message")
TRANSACTION_PROTOCOLS.add("mysql", Protocol("mysql", _FIELDS, read))
