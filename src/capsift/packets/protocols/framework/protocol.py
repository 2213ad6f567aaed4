"""A protocol's summary is a few DuckDB queries, registered in `PROTOCOLS` under the name that the tool takes.

The queries may use:

- the tables of docs/sql.md;
- the view `packet_details`, which adds a column to `packets` for each of `DETAIL_FIELDS` and of the protocol's
  `extra_fields`. Each is a list of texts, and NULL where the packet lacks the field;
- the macros in `query_runner`, such as `num`, `each` and `p50`.

A column named `label@field` is shown as `label`, with Wireshark's names in place of that field's numbers.
"""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass

from capsift.packets.capture import PacketCapture
from capsift.packets.index.packet_index import PacketIndex
from capsift.registry import Registry
from capsift.store.reader import ExchangeStore


@dataclass(frozen=True)
class SummaryInput:
    """The capture, as a protocol's `load` sees it."""

    index: PacketIndex
    """The index's `db` belongs to this one summary."""
    packets: PacketCapture
    store: Callable[[], ExchangeStore]
    """Gives the capture's exchanges, and builds them if necessary."""


@dataclass(frozen=True, kw_only=True)
class Protocol:
    layers: tuple[str, ...]
    """The protocol's names in Wireshark's protocol stacks."""
    views: Mapping[str, str]
    """A query for each table by its name, the main one first."""
    facts: str = ""
    """A query of one row, for the totals."""
    setup: str = ""
    """Statements that the queries build on."""
    load: Callable[[SummaryInput], None] | None = None
    """Creates tables for data that Wireshark's fields lack. It runs before `setup`."""
    extra_fields: tuple[str, ...] = ()
    """Wireshark fields that the index does not keep. They cost a pass of tshark, once for each capture."""
    extra_fields_filter: str = ""
    """A display filter for the packets whose `extra_fields` are needed. By default, all packets that have any."""
    own_columns: Collection[str] = ()
    """The columns, in any view, that hold capsift's own words or fingerprints and not captured text. They stay
    unmasked.
    """
    suggested_by: tuple[str, ...] | None = None
    """The layers for which open_capture suggests this summary. By default, the first of `layers`."""

    @property
    def display_filter(self) -> str:
        return " or ".join(self.layers)

    def is_suggested_by(self, layer: str) -> bool:
        if self.suggested_by is None:
            return layer in self.layers[:1]
        return layer in self.suggested_by


PROTOCOLS: Registry[Protocol] = Registry("protocol summary", "capsift.packets.protocols")
