"""Totals and groups, of requests or of packets."""

from typing import Literal

from capsift.library.statistics import By
from capsift.packets.statistics import Layer
from capsift.redaction.marks import Record
from capsift.replies import statistics as replies

from .framework.call import Call
from .framework.definition import tool


@tool("captures")
def get_session_stats(
    call: Call,
    capture: str,
    by: By | None = None,
    layer: Literal[Layer, "http"] | None = None,
    filter: str = "",
    interval: float = 0,
    chart: bool = False,
    limit: int | None = None,
    offset: int = 0,
) -> Record:
    """Totals and percentiles of requests or packets, grouped.

    layer: Of a packet capture; http counts its requests
    filter: host=x status=5xx; for packets, display filters joined by ;
    interval: Seconds, for by=time
    chart: Add a PNG
    """
    stats = call.open(capture).get_session_stats(by, layer, filter, interval)
    return replies.get_session_stats(call, stats, chart=chart, limit=limit, offset=offset)
