"""Runs a protocol's queries on a capture. One that fails is reported and left out."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from capsift.packets.capture import PacketCapture
from capsift.packets.index.packet_index import PacketIndex
from capsift.packets.index.query_runner import QueryRunner, ResultSet
from capsift.packets.index.tshark_fields import DETAIL_FIELDS
from capsift.store.reader import ExchangeStore

from .extra_fields import extra_fields_table
from .protocol import PROTOCOLS, Protocol, SummaryInput


class SummaryTables(NamedTuple):
    facts: dict[str, Any]
    """The totals that are not empty."""
    views: dict[str, ResultSet]


def run_summary(
    name: str, view_names: Sequence[str], packets: PacketCapture, store: Callable[[], ExchangeStore]
) -> SummaryTables:
    """Return the facts and these views of the protocol that is registered under `name`."""
    protocol = PROTOCOLS[name]
    runner = QueryRunner(packets.index)
    facts = {}
    views = {}
    with PROTOCOLS.guarding(name):
        _prepare(protocol, SummaryInput(runner.index, packets, store))
        for view in view_names:
            with PROTOCOLS.guarding(f"{name} (view {view})"):
                views[view] = runner.run(protocol.views[view], own_columns=protocol.own_columns)
        if protocol.facts:
            facts = _non_empty_cells(runner.run(protocol.facts, own_columns=protocol.own_columns))
    return SummaryTables(facts, views)


def count_packets(protocol: Protocol, index: PacketIndex) -> int:
    """Return how many packets hold any of the protocol's layers."""
    total = 0
    for stack, count in index.rows("SELECT protocols, count(*) FROM packets GROUP BY protocols"):
        if set(stack.split(":")).intersection(protocol.layers):
            total += count
    return total


def _prepare(protocol: Protocol, capture: SummaryInput) -> None:
    queries = [protocol.facts, protocol.setup, *protocol.views.values()]
    if any("packet_details" in query for query in queries):
        _create_packet_details(protocol, capture.index)
    if protocol.load:
        protocol.load(capture)
    if protocol.setup:
        capture.index.execute(protocol.setup)


def _create_packet_details(protocol: Protocol, index: PacketIndex) -> None:
    """Create the view `packet_details`.

    ICMP errors, which are the packets with a `quoted_src`, are left out: their fields are those of the quoted packet.
    """
    source = "details"
    missing_fields = tuple(field for field in protocol.extra_fields if field not in DETAIL_FIELDS)
    if missing_fields:
        extra_fields = extra_fields_table(index, missing_fields, protocol.extra_fields_filter)
        source += f" FULL JOIN {extra_fields} USING (frame)"
    index.execute(f"CREATE VIEW packet_details AS FROM {source} JOIN packets USING (frame) WHERE quoted_src IS NULL")


def _non_empty_cells(result: ResultSet) -> dict[str, Any]:
    """Return the cells of the first row by column name."""
    (row,) = result.fetch(0, 1)
    return {name: cell for name, cell in zip(result.columns, row, strict=True) if cell not in (None, [])}
