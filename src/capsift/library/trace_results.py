"""The result of tracing a value."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from capsift.content.jwt import Jwt
from capsift.model import Exchange, Side
from capsift.provenance.occurrences import Maker, Occurrence, Trace, first_use
from capsift.store.reader import ExchangeStore

Role = Literal["set_by", "used_in", "echoed_in"]


@dataclass(frozen=True)
class Origin:
    """The earliest place in time that holds a value itself. A digest is never an origin."""

    kind: Maker
    """Who made the value: `server`, `client`, or `unknown` where the capture cannot tell."""
    index: int
    """The exchange's index."""
    side: Side
    where: str
    """The place within the message, such as `header:location|query:code`."""
    name: str
    """What the message calls the value."""
    via: tuple[str, ...]
    """The encodings around the value, outermost first."""
    exchange: Exchange = field(repr=False)
    """The exchange, without its bodies."""
    uncaptured_earlier_responses: list[int]
    """The earlier responses that were not captured whole, any of which may have given the value."""
    open_stream: int | None
    """A streamed response that holds the value and was still arriving at its first use. `kind` is then inferred."""


@dataclass(frozen=True)
class TracedValue:
    """Where a value came from and where it went."""

    value: str
    origin: Origin | None
    """None if the value appears nowhere, or only as a digest."""
    occurrences: list[Occurrence] = field(repr=False)
    """Every place that holds it, in time order."""
    other_values: Sequence["TracedValue"] = ()
    """The header's further values, if a header was traced. Each is traced when it is read."""

    @property
    def set_by(self) -> list[Occurrence]:
        """The occurrences in responses that had the value before any request did."""
        return self._in_role("set_by")

    @property
    def used_in(self) -> list[Occurrence]:
        """The occurrences in requests."""
        return self._in_role("used_in")

    @property
    def echoed_in(self) -> list[Occurrence]:
        """The occurrences in responses that repeat the value after the client sent it, or that hold its digest."""
        return self._in_role("echoed_in")

    @cached_property
    def jwt(self) -> Jwt | None:
        """The header and claims, if the value is a JWT."""
        return Jwt.parse(self.value)

    def with_roles(self) -> Iterator[tuple[Role, Occurrence]]:
        """Yield each occurrence, in time order, with the name of the list that it belongs to."""
        first_sent = first_use(self.occurrences)
        for occurrence in self.occurrences:
            if occurrence.side == "request":
                yield "used_in", occurrence
            elif occurrence.is_digest or (first_sent and occurrence.moment > first_sent.moment):
                yield "echoed_in", occurrence
            else:
                yield "set_by", occurrence

    def _in_role(self, wanted: Role) -> list[Occurrence]:
        return [occurrence for role, occurrence in self.with_roles() if role == wanted]


def traced_value(store: ExchangeStore, trace: Trace) -> TracedValue:
    earliest = trace.origin
    if earliest is None:
        return TracedValue(trace.value, None, trace.occurrences)
    origin = Origin(
        kind=trace.maker,
        index=earliest.index,
        side=earliest.side,
        where=earliest.where,
        name=earliest.field.name,
        via=earliest.via,
        exchange=store.head(earliest.index),
        uncaptured_earlier_responses=trace.uncaptured_responses,
        open_stream=trace.open_stream,
    )
    return TracedValue(trace.value, origin, trace.occurrences)
