"""A protocol's summary is data: a few queries, which may use the macros of `answers` and the view `seen`."""

from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple
from typing import Protocol as Interface

from capsift.model import Exchange
from capsift.packets.capture import PacketCapture
from capsift.packets.index.packet_index import PacketIndex
from capsift.packets.index.query_runner import QueryRunner

_SEEN = "CREATE OR REPLACE VIEW seen AS FROM details JOIN packets USING (frame) WHERE quoted_src IS NULL"


class Store(Interface):
    def heads(self) -> Iterator[Exchange]: ...
    def with_content(self, exchange: Exchange) -> Exchange: ...


class Traffic(NamedTuple):
    content: PacketCapture
    store: Callable[[], Store]
    """The capture's exchanges, which are built if this is called."""


class Protocol(NamedTuple):
    layers: tuple[str, ...]
    """Its names in Wireshark's protocol stacks."""
    views: Mapping[str, str]
    """Tables, the most telling first."""
    facts: str = ""
    """A query of one row."""
    setup: str = ""
    """Statements that the queries build on."""
    load: Callable[[Traffic], None] | None = None
    """Makes tables of what the index does not hold."""

    @property
    def display_filter(self) -> str:
        return " or ".join(self.layers)

    def packets(self, index: PacketIndex) -> int:
        query = "SELECT protocols, count(*) FROM packets GROUP BY 1"
        return sum(count for stack, count in index.rows(query) if not set(self.layers).isdisjoint(stack.split(":")))

    def prepared(self, traffic: Traffic) -> QueryRunner:
        index = traffic.content.index
        asker = QueryRunner(index)
        if any("seen" in sql for sql in (self.facts, self.setup, *self.views.values())):
            index.rows(_SEEN)
        if self.load:
            self.load(traffic)
        if self.setup:
            index.rows(self.setup)
        return asker
