"""What tracing finds: the places that hold a value, and who made it."""

import dataclasses
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from msgspec import Struct

from capsift.content.field import Field
from capsift.model import Side

from .message_order import Moment

Maker = Literal["server", "client", "unknown"]


class Occurrence(Struct, frozen=True):
    """One place that holds a value."""

    moment: Moment
    side: Side
    field: Field
    """The innermost field that holds the value."""
    via: tuple[str, ...]
    """The encodings around the value, outermost first."""
    is_digest: bool
    """Whether the place holds a digest of the value, not the value itself."""

    @property
    def index(self) -> int:
        """The exchange's index."""
        return self.moment.exchange

    @property
    def where(self) -> str:
        """The place within the message, such as `header:location|query:code`."""
        return self.field.where


def first_use(occurrences: Iterable[Occurrence]) -> Occurrence | None:
    """Return the first occurrence in a request that is the value itself, and not a digest of it.

    A response that holds the value before this use issued the value. A later response only repeats it.
    """
    for occurrence in occurrences:
        if occurrence.side == "request" and not occurrence.is_digest:
            return occurrence
    return None


@dataclass
class Trace:
    """Every place that holds a value, and who made it."""

    value: str
    occurrences: list[Occurrence]
    """In time order."""
    maker: Maker = "unknown"
    uncaptured_responses: list[int] = dataclasses.field(default_factory=list)
    """Earlier responses that were not captured, where the value may have come from."""
    open_stream: int | None = None
    """The index of a streamed response that holds the value and was still arriving when the value was first used.

    If there is such a response, `maker` is only inferred.
    """

    @property
    def origin(self) -> Occurrence | None:
        """The earliest occurrence that is not a digest."""
        for occurrence in self.occurrences:
            if not occurrence.is_digest:
                return occurrence
        return None

    @property
    def uses(self) -> list[Occurrence]:
        return [occurrence for occurrence in self.occurrences if occurrence.side == "request"]

    def before(self, moment: Moment) -> list[Occurrence]:
        """Return the earlier occurrences of the value itself."""
        return [
            occurrence for occurrence in self.occurrences if occurrence.moment < moment and not occurrence.is_digest
        ]
