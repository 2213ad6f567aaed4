"""RADIUS."""

from collections.abc import Iterator

from capsift.packets.transactions.protocol import TRANSACTION_PROTOCOLS, Answer, Frame, Protocol, Request

_REQUESTS = {1: "Access-Request", 4: "Accounting-Request", 40: "Disconnect-Request", 43: "CoA-Request"}
_REFUSALS = {3: "Access-Reject", 42: "Disconnect-NAK", 45: "CoA-NAK"}


def read(frame: Frame) -> Iterator[Request | Answer]:
    for identifier, code in zip(frame.numbers("radius.id"), frame.numbers("radius.code"), strict=False):
        if code in _REQUESTS:
            yield Request(_REQUESTS[code], key=identifier)
        else:
            yield Answer(_REFUSALS.get(code, ""), identifier)


TRANSACTION_PROTOCOLS.add("radius", Protocol("radius", ("radius.id", "radius.code"), read))
