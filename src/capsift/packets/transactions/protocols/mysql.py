"""MySQL and MariaDB."""

from collections.abc import Iterator

from capsift.packets.transactions.protocol import TRANSACTION_PROTOCOLS, Answer, Frame, Protocol, Request
from capsift.packets.transactions.sql_shapes import sql_request

# Quit, Send BLOB and Close Statement.
_UNANSWERED_COMMANDS = (1, 24, 25)
# Send Binlog and its form with GTIDs.
_REPLICATION_COMMANDS = (18, 30)


def read(frame: Frame) -> Iterator[Request | Answer]:
    if not frame.from_client:
        code = frame.first("mysql.error_code")
        yield Answer(f"{code} {frame.first('mysql.error.message')}" if code else "")
    elif frame.all("mysql.query"):
        yield sql_request(frame.all("mysql.query")[-1], quotes_strings_twice=True)
    elif frame.all("mysql.user"):
        yield Request("login")
    else:
        for command in frame.numbers("mysql.command"):
            if command not in _UNANSWERED_COMMANDS:
                yield Request(frame.name_of("mysql.command", command), may_block=command in _REPLICATION_COMMANDS)


_FIELDS = ("mysql.command", "mysql.query", "mysql.user", "mysql.error_code", "mysql.error.message")
TRANSACTION_PROTOCOLS.add("mysql", Protocol("mysql", _FIELDS, read))
