"""Finds TCP segments that were delivered but are missing from the capture."""

from collections.abc import Iterator
from dataclasses import dataclass

from capsift.checks.evidence import frames_as_evidence
from capsift.checks.findings import Finding
from capsift.checks.registry import NETWORK_CHECKS, check
from capsift.wording import counted

from .context import EvidenceRow, NetworkContext
from .mtu import create_black_holes

# A segment lost by the network is retransmitted, so a gap that is never filled was lost by the capture itself. Here a
# gap counts as unfilled if no retransmitted or out-of-order segment follows it in the same direction. The gap that
# an MTU black hole leaves is real.
_GAPS = """
WITH segments AS (
    SELECT stream, frame, time, from_client, lost_segment,
        retransmission OR fast_retransmission OR out_of_order AS fills_gap
    FROM packets JOIN connections USING (transport, stream) ANTI JOIN black_holes USING (stream)
    WHERE transport = 'tcp' AND lost_segments > 0
), unfilled_gaps AS (
    SELECT *, max(frame) FILTER (fills_gap) OVER (PARTITION BY stream, from_client) AS last_filling_frame
    FROM segments QUALIFY lost_segment AND frame > coalesce(last_filling_frame, 0)
)
SELECT count(*) AS gaps, count(DISTINCT stream) AS streams, earliest(frame) AS frames, min(time) AS time
FROM unfilled_gaps HAVING gaps > 0
"""


@dataclass(frozen=True, kw_only=True)
class _Gaps(EvidenceRow):
    gaps: int
    streams: int


@check(NETWORK_CHECKS, "capture_gaps", order=140, kinds=["capture_gaps"])
def capture_gaps(packets: NetworkContext) -> Iterator[Finding]:
    create_black_holes(packets)
    for row in packets.select(_Gaps, _GAPS):
        summary = (
            f"{counted(row.gaps, '[gap|gaps]')} in {counted(row.streams, 'TCP [connection|connections]')} never got "
            "filled. That is mostly the recorder missing packets, not the network losing them."
        )
        evidence = frames_as_evidence(row.frames, "tcp.analysis.lost_segment", gaps=row.gaps)
        yield Finding("capture_gaps", "info", "likely", summary, evidence, time=row.time)
