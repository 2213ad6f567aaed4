"""MongoDB. A command is a document whose first member names it."""

from collections.abc import Iterator

from capsift.packets.transactions.protocol import TRANSACTION_PROTOCOLS, Answer, Frame, Protocol, Request

# A change stream or a monitor waits in these for something to happen.
_WAITING_MEMBERS = ("getMore", "maxAwaitTimeMS")


def read(frame: Frame) -> Iterator[Request | Answer]:
    names = frame.all("mongo.element.name")
    if not frame.from_client:
        error = _error_message(frame) if "errmsg" in names else ""
        for request_id in frame.numbers("mongo.response_to"):
            yield Answer(error, request_id)
    elif names:
        command = names[0]
        may_block = any(member in names for member in _WAITING_MEMBERS)
        yield Request(command, statement=command, key=frame.numbers("mongo.request_id")[0], may_block=may_block)


def _error_message(frame: Frame) -> str:
    # tshark does not tell which value belongs to `errmsg`. But in an error, that is by far the longest text.
    return max(frame.all("mongo.element.value.string"), key=len, default="")


_FIELDS = ("mongo.request_id", "mongo.response_to", "mongo.element.name", "mongo.element.value.string")
TRANSACTION_PROTOCOLS.add("mongodb", Protocol("mongo", _FIELDS, read, plain_port=27017))
