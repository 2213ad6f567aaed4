"""MongoDB. A command is a document whose first member names it."""

from collections.abc import Iterator

from capsift.packets.transactions.protocol_reader import TRANSACTION_PROTOCOLS, Answer, Frame, Protocol, Request

# A change stream or a monitor waits in these for something to happen.
_WAITING_MEMBERS = ("getMore", "maxAwaitTimeMS")
# With this flag a client asks for no answer, as for a write with w=0.
_MORE_TO_COME = 0x2


def read(frame: Frame) -> Iterator[Request | Answer]:
    if frame.from_client:
        yield from _requests(frame)
        return
    request_ids = frame.numbers("mongo.response_to")
    # With several answers in a frame, tshark does not tell which one an error belongs to.
    error = _error(frame) if len(request_ids) == 1 else ""
    for request_id in request_ids:
        yield Answer(error, request_id)


def _requests(frame: Frame) -> Iterator[Request]:
    """Yield a request for each message in the frame.

    tshark gives the members of all the messages in one list, so only the first message's command is known.
    """
    names = frame.all("mongo.element.name")
    if not names:
        return
    waits = any(member in names for member in _WAITING_MEMBERS)
    flags = iter(frame.numbers("mongo.msg.flags"))  # the older kinds of message have none
    for position, request_id in enumerate(frame.numbers("mongo.request_id")):
        wants_no_answer = bool(next(flags, 0) & _MORE_TO_COME)
        name = names[0] if position == 0 else ""
        yield Request(name or "command", statement=name, key=request_id, may_block=waits or wants_no_answer)


def _error(frame: Frame) -> str:
    if "errmsg" not in frame.all("mongo.element.name"):
        return ""
    # tshark does not tell which value belongs to `errmsg`. But in an error, that is by far the longest text.
    return max(frame.all("mongo.element.value.string"), key=len, default="")


_FIELDS = (
    "mongo.request_id",
    "mongo.response_to",
    "mongo.msg.flags",
    "mongo.element.name",
    "mongo.element.value.string",
)
TRANSACTION_PROTOCOLS.add("mongodb", Protocol("mongo", _FIELDS, read, plain_port=27017))
