"""Reports flaws of the recording itself, which limit what the other checks can see."""

from collections.abc import Iterator
from typing import NamedTuple

from capsift.checks.evidence import frames_as_evidence
from capsift.checks.findings import MAX_EVIDENCE, Finding
from capsift.checks.registry import NETWORK_CHECKS, check
from capsift.redaction.reply_types import OwnText
from capsift.wording import listed

from . import display_filters
from .context import NetworkContext

# For each flaw, a query for the number and time of the frames that show it. The network card's offloading is left
# out: most captures made on a host have it, and it hides nothing.
_FRAMES_QUERY_BY_FLAW = {
    "duplicates": "SELECT frame, time FROM packets WHERE duplicate_of NOT NULL",
    "one_way": "SELECT first_frame AS frame, started AS time FROM connections WHERE one_way",
    "snap_length": "SELECT frame, time FROM packets WHERE captured_length < length",
}


class _Frame(NamedTuple):
    frame: int
    time: float


@check(NETWORK_CHECKS, "capture_quality", order=5, kinds=["capture_quality"])
def capture_quality(packets: NetworkContext) -> Iterator[Finding]:
    packets.require_ip()
    quality = packets.quality
    for flaw, summary in quality.notes().items():
        if flaw == "one_way" and quality.one_way:
            summary += f" The captured side is that of {listed(quality.one_way.senders)}."
        if flaw in _FRAMES_QUERY_BY_FLAW:
            yield _finding(packets, flaw, summary)


def _finding(packets: NetworkContext, flaw: str, summary: str) -> Finding:
    query = f"{_FRAMES_QUERY_BY_FLAW[flaw]} ORDER BY frame LIMIT {MAX_EVIDENCE}"
    rows = packets.as_recorded.select(_Frame, query)
    frames = [row.frame for row in rows]
    evidence = frames_as_evidence(frames, display_filters.among("frame.number", frames), flaw=OwnText(flaw))
    return Finding("capture_quality", "info", "confirmed", summary, evidence, time=rows[0].time)
