"""Reports flaws of the recording itself, which limit what the other checks can see."""

from collections.abc import Iterator

from capsift.checks.evidence import frames_as_evidence
from capsift.checks.findings import MAX_EVIDENCE, Finding
from capsift.checks.registry import NETWORK_CHECKS, check
from capsift.redaction.reply_types import OwnText
from capsift.wording import listed

from . import display_filters
from .context import NetworkContext

# For each flaw, a query for the number and time of the frames that show it. The network card's offloading is left
# out: most captures made on a host have it, and it hides nothing.
_FRAMES = {
    "duplicates": "SELECT frame, time FROM packets WHERE duplicate_of NOT NULL",
    "one_way": "SELECT first_frame, started FROM connections WHERE one_way",
    "snap_length": "SELECT frame, time FROM packets WHERE captured_length < length",
}


@check(NETWORK_CHECKS, "capture_quality", order=5, kinds=["capture_quality"])
def capture_quality(packets: NetworkContext) -> Iterator[Finding]:
    packets.require_ip()
    quality = packets.quality
    for flaw, summary in quality.notes().items():
        if flaw not in _FRAMES:
            continue
        rows = packets.as_recorded.rows(f"{_FRAMES[flaw]} ORDER BY 1 LIMIT {MAX_EVIDENCE}")
        frames = [frame for frame, _ in rows]
        _, first_time = rows[0]
        if flaw == "one_way" and quality.one_way:
            summary += f" The captured side is that of {listed(quality.one_way.senders)}."
        display_filter = display_filters.among("frame.number", frames)
        evidence = frames_as_evidence(frames, display_filter, flaw=OwnText(flaw))
        yield Finding("capture_quality", "info", "confirmed", summary, evidence, time=first_time)
