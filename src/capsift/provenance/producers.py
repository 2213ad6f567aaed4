"""Finds the earlier response that gave a request one of its values."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import NamedTuple

from capsift.content.field import Field, Step
from capsift.content.walk import walk
from capsift.model import Exchange
from capsift.redaction.names import suspicion_of
from capsift.store import lookups
from capsift.store.reader import ExchangeStore

from . import trace
from .coincidence import is_beyond_chance, names_agree
from .inputs import has_password, input_roots
from .occurrences import Occurrence, Trace
from .target import MIN_LENGTH
from .timeline import moment

_RECENT_RESPONSES = 30
_MAX_OFFERS = 50


class _SmallNumbers(NamedTuple):
    """The numbers in one response that are too short to trace."""

    exchange: Exchange
    fields_by_value: dict[str, list[Field]]


class ProducerFinder:
    def __init__(self, store: ExchangeStore, preferred: Collection[int]) -> None:
        """Among several responses that gave a value, one in `preferred` wins. The caller may add to it later."""
        self._store = store
        self._preferred = preferred
        self._small_numbers: dict[int, _SmallNumbers] = {}
        self.traces: dict[str, Trace] = {}
        """The traces by value. `find` knows only of values that have been traced."""

    def trace(self, values: Sequence[str]) -> None:
        """Trace these values, in one scan of the capture."""
        for found in trace.trace(self._store, values):
            self.traces[found.value] = found

    def find(self, sent: Field, request: Exchange, is_certain: bool) -> Occurrence | None:
        """Return the best of the earlier responses that gave the value. With `is_certain`, no match is by chance."""
        if sent.value not in self.traces:
            if sent.value.isdecimal():
                return self._find_small_number(sent, request)
            return None
        earlier = self.traces[sent.value].before(moment(self._store, request, "request"))

        is_cookie = sent.kind == "cookie" and len(sent.steps) == 1
        if is_cookie and (is_certain or suspicion_of(sent.name)):
            setters = [each for each in earlier if each.field.steps == (Step("set-cookie", sent.name),)]
            if setters:
                return min(setters, key=lambda setter: setter.index not in self._preferred)

        offers = _offers(earlier)
        if not is_certain:
            offers = [offer for offer in offers if self._is_beyond_chance(sent, request, offer)]

        def rank(offer: Occurrence) -> tuple[bool, bool]:
            is_part_of_a_field = offer.field.value != sent.value
            return is_part_of_a_field, offer.index not in self._preferred

        return min(offers, key=rank, default=None)

    def last_login(self, cookie_value: str, request: Exchange) -> int | None:
        """Return the index of the last successful login that was sent with this cookie before the request.

        Many servers keep the cookie of the login page, and only mark its session as logged in.
        """
        if cookie_value not in self.traces:
            return None
        sent_at = moment(self._store, request, "request")
        earlier = [use.index for use in self.traces[cookie_value].uses if use.moment < sent_at]
        evident_logins = {login.request for login in self._store.evident_logins()}
        for exchange in self._store.heads(reversed(earlier)):
            has_succeeded = exchange.status and exchange.status < 400
            if exchange.method == "POST" and has_succeeded:
                self._store.with_content(exchange, "request")
                if exchange.index in evident_logins or has_password(input_roots(exchange)):
                    return exchange.index
        return None

    def _is_beyond_chance(self, sent: Field, request: Exchange, offer: Occurrence) -> bool:
        return is_beyond_chance(sent, request, offer.field, self._store.head(offer.index))

    def _find_small_number(self, sent: Field, request: Exchange) -> Occurrence | None:
        """Find a number that is too short to search for among the ids that recent responses gave."""
        sent_at = moment(self._store, request, "request")
        for index in lookups.api_calls_before(self._store, request.index, _RECENT_RESPONSES):
            producer, fields_by_value = self._small_numbers_in(index)
            answered_at = moment(self._store, producer, "response")
            is_echo = sent.value in producer.target.path.split("/")
            if answered_at >= sent_at or is_echo:
                continue
            for offered in fields_by_value.get(sent.value, ()):
                if names_agree(sent, request, offered, producer):
                    return Occurrence(answered_at, "response", offered, via=(), is_digest=False)
        return None

    def _small_numbers_in(self, index: int) -> _SmallNumbers:
        if index not in self._small_numbers:
            fields_by_value = defaultdict(list)
            for field, _, _ in walk(self._store.get(index), "response"):
                if field.value.isdecimal() and len(field.value) < MIN_LENGTH:
                    fields_by_value[field.value].append(field)
            self._small_numbers[index] = _SmallNumbers(self._store.head(index), fields_by_value)
        return self._small_numbers[index]


def _offers(occurrences: list[Occurrence]) -> list[Occurrence]:
    """Return the first occurrences in responses that do not echo their request, unless the client had it first."""
    if not occurrences or occurrences[0].side == "request":
        return []
    echoing = {each.index for each in occurrences if each.moment.is_request}
    offers = [each for each in occurrences if each.side == "response" and each.index not in echoing]
    return offers[:_MAX_OFFERS]
