"""A second recording of the same flow, which shows what changes from run to run."""

from capsift.content.field import Field
from capsift.content.walk import Node
from capsift.model import Exchange, Side

from .exchange_history import History
from .field_places import is_in_body
from .request_kinds import is_write


class SecondRecording:
    def __init__(self, first: History, second: History) -> None:
        self._first = first
        self._second = second
        self._counterparts: dict[int, Exchange | None] = {}

    def counterpart(self, exchange: Exchange) -> Exchange | None:
        """Return the exchange that does the same in the second recording, or None.

        Alike exchanges are paired in order: the third with the third, or with the last if there are fewer.
        """
        if exchange.index not in self._counterparts:
            self._counterparts[exchange.index] = self._find_counterpart(exchange)
        return self._counterparts[exchange.index]

    def _find_counterpart(self, exchange: Exchange) -> Exchange | None:
        field_names = _field_names(exchange, self._first)
        in_first = _most_alike(exchange, field_names, self._first)
        in_second = _most_alike(exchange, field_names, self._second)
        if not in_second:
            return None
        rank = [alike.index for alike in in_first].index(exchange.index)
        return in_second[min(rank, len(in_second) - 1)]

    def value_at(self, field: Field, exchange: Exchange, side: Side) -> str | None:
        """Return what the counterpart has in the field's place, or None if it has no value to pair with the field."""
        counterpart = self.counterpart(exchange)
        if counterpart is None:
            return None
        # One place may have several values, as in `tag=a&tag=b`. They are paired by position.
        in_first = _values_at(field, self._first.nodes(exchange.index, side))
        in_second = _values_at(field, self._second.nodes(counterpart.index, side))
        if field.value not in in_first or len(in_first) != len(in_second):
            return None
        return in_second[in_first.index(field.value)]

    def changes(self, field: Field, request: Exchange) -> bool | None:
        """Return whether the counterpart sends another value, or None if it has none to compare."""
        other = self.value_at(field, request, "request")
        return None if other is None else other != field.value

    def confirms(self, sent: Field, request: Exchange, offered: Field, producer: Exchange) -> bool | None:
        """Return whether the second recording also copies a value between these two places, or None if unknown.

        In the first recording, `request` sends in the field `sent` what the response of `producer` has in `offered`.
        """
        other_sent = self.value_at(sent, request, "request")
        other_offered = self.value_at(offered, producer, "response")
        if other_sent is None or other_offered is None:
            return None
        return other_sent == other_offered


def _values_at(place: Field, nodes: list[Node]) -> list[str]:
    return [node.field.value for node in nodes if node.field.steps == place.steps]


def _most_alike(exchange: Exchange, field_names: set[str], history: History) -> list[Exchange]:
    """Return the history's exchanges with this method and these fields whose paths are the most like this one's."""
    by_likeness: dict[int, list[Exchange]] = {}
    for other in history.exchanges:
        if other.method != exchange.method:
            continue
        likeness = _likeness(exchange.target.path, other.target.path)
        if likeness and _field_names(other, history) == field_names:
            by_likeness.setdefault(likeness, []).append(other)
    return by_likeness[max(by_likeness)] if by_likeness else []


def _likeness(path: str, other_path: str) -> int:
    """Return how many segments the two paths have in common, position by position.

    The result is 0 if the paths differ in their number of segments, or if no more than half of those are the same.
    The empty segment before the first `/` counts, so `/notes/7` and `/notes/8` give 2.
    """
    segments = path.split("/")
    other_segments = other_path.split("/")
    if len(segments) != len(other_segments):
        return 0
    same_count = sum(one == other for one, other in zip(segments, other_segments, strict=True))
    return same_count if same_count > len(segments) / 2 else 0


def _field_names(exchange: Exchange, history: History) -> set[str]:
    """Return the names of the outermost fields of the request's query and body."""
    if not is_write(exchange) and not exchange.target.query:
        return set()
    fields = [node.field for node in history.nodes(exchange.index, "request") if len(node.field.steps) == 1]
    return {field.name for field in fields if is_in_body(field) or field.kind == "query"}
