"""Finds the earlier response that gave a request a value which is too particular to be there by chance.

An *offer* is a place in an earlier response that holds the value. The *producer* is the offer chosen as its source.
"""

from collections.abc import Collection, Iterable, Iterator

from capsift.content.field import Field
from capsift.model import Exchange

from .coincidence import is_beyond_chance
from .exchange_history import History
from .login_sessions import Sessions
from .occurrences import Occurrence, Trace
from .search_target import MIN_LENGTH
from .trace import Tracer


class ProducerFinder:
    def __init__(self, history: History, sessions: Sessions, in_chain: Collection[int]) -> None:
        """`in_chain` holds the indexes of the requests that a script sends anyway. The caller may add indexes later.

        Among several responses that gave a value, the response to one of those requests is preferred.
        """
        self._history = history
        self._sessions = sessions
        self._in_chain = in_chain
        self._tracer = Tracer(history.store, history.bodies)
        self.traces: dict[str, Trace] = {}
        """The traces by value. The other methods know only of values that have been traced."""

    def untraced(self, values: Iterable[str]) -> list[str]:
        """Return those of the values that are long enough to trace and have not been traced, each once."""
        return [value for value in dict.fromkeys(values) if len(value) >= MIN_LENGTH and value not in self.traces]

    def trace(self, values: Iterable[str]) -> None:
        """Trace these values, in one scan of the capture."""
        for trace in self._tracer.trace(self.untraced(values)):
            self.traces[trace.value] = trace

    def earlier(self, value: str, request: Exchange) -> list[Occurrence]:
        """Return the value's occurrences before the request was sent, in time order."""
        if value not in self.traces:
            return []
        return self.traces[value].before(self._history.sent_at(request))

    def offers(self, sent: Field, request: Exchange, is_certain: bool) -> list[Occurrence]:
        """Return the places in earlier responses that gave the value, in time order.

        Those that may hold it by chance are left out, unless `is_certain` says that the value is too random for that.
        Another client's responses count only if the sender's own did not give the value.
        """
        for occurrences in self._from_near_to_far(self.earlier(sent.value, request), request):
            offers = _offers_among(occurrences)
            if not is_certain:
                offers = [offer for offer in offers if is_beyond_chance(sent, request, offer.field, self._head(offer))]
            if offers:
                return offers
        return []

    def _from_near_to_far(self, occurrences: list[Occurrence], request: Exchange) -> Iterator[list[Occurrence]]:
        """Yield the sender's own occurrences, then all on its side of any reverse proxy, and then all."""
        own = [each for each in occurrences if self._history.is_own(self._head(each), request)]
        yield own
        if len(own) < len(occurrences):
            yield [each for each in occurrences if self._history.is_same_side(self._head(each), request)]
            yield occurrences

    def _head(self, occurrence: Occurrence) -> Exchange:
        return self._history.head(occurrence.index)

    def best(self, offers: list[Occurrence], value: str) -> Occurrence | None:
        """Return the offer with the mildest drawbacks. Of equal ones, the first wins."""

        def cost(offer: Occurrence) -> tuple[bool, bool, bool, bool]:
            """Return a tuple of the offer's drawbacks, with the gravest in its first place."""
            is_in_websocket_message = offer.moment.message_number is not None
            adds_request = offer.index not in self._in_chain
            adds_write_or_failed_login = adds_request and self._sessions.is_unwanted(self._head(offer))
            is_in_longer_text = offer.field.value != value
            return is_in_websocket_message, adds_write_or_failed_login, adds_request, is_in_longer_text

        return min(offers, key=cost, default=None)

    def may_be_from_lost_response(self, value: str) -> bool:
        """Return whether the value's trace could not tell if the client or a server made the value."""
        return value in self.traces and self.traces[value].maker == "unknown"


def _offers_among(occurrences: list[Occurrence]) -> list[Occurrence]:
    """Return the occurrences that are in responses, except in those that echo their own request.

    There are none if the value's first occurrence is on the request side, since the client then had the value first.
    """
    if not occurrences or occurrences[0].side == "request":
        return []
    # An occurrence's `index` is that of its exchange, which a request shares with its response.
    exchanges_that_may_echo = {occurrence.index for occurrence in occurrences if _is_echoable_request_place(occurrence)}
    in_responses = [occurrence for occurrence in occurrences if occurrence.side == "response"]
    return [occurrence for occurrence in in_responses if occurrence.index not in exchanges_that_may_echo]


def _is_echoable_request_place(occurrence: Occurrence) -> bool:
    """Return whether the occurrence is in an HTTP request, in a place that the response may merely repeat.

    A cookie and the Referer are no such places: a page that is fetched with them may well issue the same token anew.
    """
    is_in_http_request = occurrence.moment.is_request  # the request side also has the client's WebSocket messages
    if not is_in_http_request:
        return False
    return occurrence.field.kind != "cookie" and not occurrence.where.startswith("header:referer")
