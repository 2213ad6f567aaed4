"""Summaries of one protocol."""

from typing import Annotated

from capsift.packets.protocols import PROTOCOLS
from capsift.redaction.marks import Record
from capsift.replies import statistics as replies

from .framework.call import Call
from .framework.definition import tool


@tool("packets")
def analyze_protocol(
    call: Call,
    capture: str,
    protocol: Annotated[str, PROTOCOLS],
    view: str = "",
    limit: int | None = None,
    offset: int = 0,
) -> Record:
    """Summarise one protocol of a packet capture: who, what, failures and timing.

    view: One of the reply's views, to page through it
    """
    summary = call.open(capture).analyze_protocol(protocol, view)
    return replies.analyze_protocol(call, summary, limit=limit, offset=offset)
