"""The method of `Capture` that summarises one protocol of its packets."""

from dataclasses import dataclass

from capsift.errors import InvalidParameter, suggestion
from capsift.packets.protocols import PROTOCOLS
from capsift.packets.protocols.framework.runner import count_packets, run_summary
from capsift.wording import echoed

from .capture_base import CaptureBase
from .lazy_results import Table


@dataclass(frozen=True)
class ProtocolSummary:
    protocol: str
    packets: int | None
    """How many packets hold the protocol. None if Wireshark has no layer for it, as for `doh`."""
    display_filter: str
    """The Wireshark filter that selects those packets."""
    facts: dict[str, int | float | list[str]]
    """The protocol's totals by name."""
    main_view: str
    """The view that was asked for, or else the protocol's first."""
    views: dict[str, Table]
    """The tables by name. One whose query failed is missing, and `coverage` says so."""


class ProtocolSummaryMethods(CaptureBase):
    def analyze_protocol(self, protocol: str, view: str = "") -> ProtocolSummary:
        """Return one protocol's totals and tables, or with `view` only that table. docs/packets.md lists them.

        Raises InvalidParameter for an unknown protocol or view, and UnsupportedFormat if the capture has no packets.
        """
        view_names = _views_to_run(protocol, view)
        definition = PROTOCOLS[protocol]
        packets = self.source.require_packets()
        facts, views = run_summary(protocol, view_names, packets, lambda: self.source.store)
        main_view = view_names[0]
        packet_count = count_packets(definition, packets.index)
        # A view whose query failed is missing from `views`, and does not count as empty.
        is_main_view_empty = main_view in views and not views[main_view].total
        if is_main_view_empty and not packet_count:
            self._note(
                f"Wireshark found no {protocol} here. If it runs on an unusual port, open the capture with decode_as."
            )
        return ProtocolSummary(
            protocol=protocol,
            packets=packet_count if definition.layers else None,
            display_filter=definition.display_filter,
            facts=facts,
            main_view=main_view,
            views={name: self._table(rows) for name, rows in views.items()},
        )


def _views_to_run(protocol: str, view: str) -> list[str]:
    """Return the view that was asked for, or else all of the protocol's. Raises InvalidParameter for unknown names."""
    if protocol not in PROTOCOLS:
        raise InvalidParameter(
            f"There is no summary of {echoed(protocol)}.{suggestion(protocol, PROTOCOLS)} "
            f"Choose from {', '.join(PROTOCOLS)}."
        )
    view_names = list(PROTOCOLS[protocol].views)
    if not view:
        return view_names
    if view not in view_names:
        raise InvalidParameter(
            f"{protocol} has no view {echoed(view)}.{suggestion(view, view_names)} It has: {', '.join(view_names)}."
        )
    return [view]
