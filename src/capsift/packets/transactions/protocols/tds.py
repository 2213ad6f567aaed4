"""TDS, the protocol of SQL Server."""

from collections.abc import Iterator

from capsift.packets.transactions.protocol import TRANSACTION_PROTOCOLS, Answer, Frame, Protocol, Request
from capsift.packets.transactions.sql_shapes import sql_request

_REMOTE_PROCEDURE_CALL = 3
_LOGIN = 16


def read(frame: Frame) -> Iterator[Request | Answer]:
    types = frame.numbers("tds.type")
    if not frame.from_client:
        number = frame.first("tds.error.number")
        yield Answer(f"{number} {frame.first('tds.error.msgtext')}" if number else "")
    elif frame.all("tds.query"):
        yield sql_request(frame.first("tds.query"))
    elif _REMOTE_PROCEDURE_CALL in types:
        yield Request("EXECUTE", f"EXECUTE {frame.first('tds.rpc.name')}".strip())
    elif _LOGIN in types:
        yield Request("login")


_FIELDS = ("tds.type", "tds.query", "tds.rpc.name", "tds.error.number", "tds.error.msgtext")
TRANSACTION_PROTOCOLS.add("tds", Protocol("tds", _FIELDS, read))
