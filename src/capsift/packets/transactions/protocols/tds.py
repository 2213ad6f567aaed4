"""TDS, the protocol of SQL Server."""

from collections.abc import Iterator

from capsift.packets.transactions.protocol_reader import TRANSACTION_PROTOCOLS, Answer, Frame, Protocol, Request
from capsift.packets.transactions.sql_shapes import sql_request

_REMOTE_PROCEDURE_CALL = 3
_LOGIN = 16
_END_OF_MESSAGE = 0x01


def read(frame: Frame) -> Iterator[Request | Answer]:
    if frame.from_client:
        yield from _request(frame)
        return
    number = frame.first("tds.error.number")
    yield Answer(f"{number} {frame.first('tds.error.msgtext')}" if number else "")


def _request(frame: Frame) -> Iterator[Request]:
    """Yield one request if the frame has a query, the end of a remote procedure call, or a login."""
    types = frame.numbers("tds.type")
    # Every packet of a long remote procedure call has its type, so only the last one counts as the request.
    ends_a_message = any(status & _END_OF_MESSAGE for status in frame.numbers("tds.status"))
    if frame.all("tds.query"):
        yield sql_request(frame.first("tds.query"))
    elif _REMOTE_PROCEDURE_CALL in types and ends_a_message:
        yield Request("EXECUTE", f"EXECUTE {frame.first('tds.rpc.name')}".strip())
    elif _LOGIN in types:
        yield Request("login")


_FIELDS = ("tds.type", "tds.status", "tds.query", "tds.rpc.name", "tds.error.number", "tds.error.msgtext")
TRANSACTION_PROTOCOLS.add("tds", Protocol("tds", _FIELDS, read))
