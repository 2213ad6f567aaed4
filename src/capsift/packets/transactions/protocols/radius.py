"""RADIUS."""

from collections.abc import Iterator

from capsift.packets.transactions.protocol_reader import TRANSACTION_PROTOCOLS, Answer, Frame, Protocol, Request

_REQUESTS = {1: "Access-Request", 4: "Accounting-Request", 40: "Disconnect-Request", 43: "CoA-Request"}
_REFUSALS = {3: "Access-Reject", 42: "Disconnect-NAK", 45: "CoA-NAK"}


def read(frame: Frame) -> Iterator[Request | Answer]:
    # There are only 256 identifiers, so it takes the authenticator to tell a new request from one that is sent again.
    # An answer repeats just the identifier, and is for the latest request with it.
    identifiers = frame.all("radius.id")
    authenticators = frame.all("radius.authenticator")
    latest_authenticators = frame.session  # by identifier; kept between the frames of one connection
    for identifier, authenticator, code in zip(identifiers, authenticators, frame.numbers("radius.code"), strict=False):
        if code in _REQUESTS:
            latest_authenticators[identifier] = authenticator
            yield Request(_REQUESTS[code], key=(identifier, authenticator))
        else:
            yield Answer(error=_REFUSALS.get(code, ""), key=(identifier, latest_authenticators.get(identifier)))


TRANSACTION_PROTOCOLS.add("radius", Protocol("radius", ("radius.id", "radius.code", "radius.authenticator"), read))
