"""Joins the requests and the answers of one connection into transactions."""

from collections import deque

from .connection_ends import Ends
from .protocol_reader import Answer, Frame, Request
from .transaction import Transaction


class Pairing:
    """Takes a connection's messages in the order of their frames."""

    def __init__(self, protocol: str, ends: Ends) -> None:
        self.transactions: list[Transaction] = []
        self.session: dict[str, str] = {}
        """What the protocol's reader keeps between the frames of this connection."""
        self.ends = ends
        """The stream that the next messages are in."""
        self._protocol = protocol
        self._open_by_key: dict[tuple[bool, object], Transaction] = {}
        """The unanswered requests that have a key, by whether the client sent them and by that key."""
        self._open_in_order: deque[Transaction] = deque()
        """The unanswered requests without a key."""
        self._last_answered: Transaction | None = None

    def add(self, message: Request | Answer, frame: Frame) -> None:
        if isinstance(message, Request):
            self._add_request(message, frame)
        elif message.key is None:
            self._add_answer_in_order(message, frame)
        else:
            self._add_answer_by_key(message, frame)

    def _add_request(self, request: Request, frame: Frame) -> None:
        if (frame.from_client, request.key) in self._open_by_key:
            return  # it is sent again, as is usual over UDP
        # In some protocols, such as SIP, either side may ask.
        ends = self.ends if frame.from_client else self.ends.reversed()
        self._open(ends, request, frame)

    def _open(self, ends: Ends, request: Request, frame: Frame) -> None:
        transaction = Transaction.unanswered(self._protocol, ends, request, frame.time, frame.number)
        self.transactions.append(transaction)
        if request.key is None:
            self._open_in_order.append(transaction)
        else:
            self._open_by_key[frame.from_client, request.key] = transaction

    def _add_answer_by_key(self, answer: Answer, frame: Frame) -> None:
        client_asked = not frame.from_client
        transaction = self._open_by_key.pop((client_asked, answer.key), None)
        if transaction:
            transaction.answer(frame.number, frame.time, answer.error)

    def _add_answer_in_order(self, answer: Answer, frame: Frame) -> None:
        """Mark every open request without a key as answered, since a client may send several before it reads.

        An error is given to the request that was answered last, even if an earlier frame began that answer.
        """
        if answer.error and not self.transactions:
            # A server that is full says so before it is asked anything.
            self._open(self.ends, Request("connect"), frame)
        while self._open_in_order:
            self._last_answered = self._open_in_order.popleft()
            self._last_answered.answer(frame.number, frame.time)
        if answer.error and self._last_answered and not self._last_answered.error:
            self._last_answered.error = answer.error
