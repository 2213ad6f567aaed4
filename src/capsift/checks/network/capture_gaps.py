"""Finds TCP segments that were delivered but are missing from the capture.

A segment lost by the network is retransmitted, so a gap that is never filled was lost by the capture itself.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from capsift.checks.evidence import frames_as_evidence
from capsift.checks.findings import Finding
from capsift.checks.registry import NETWORK_CHECKS, check
from capsift.packets.index.query_steps import with_tables
from capsift.wording import counted

from .black_holes_table import create_black_holes
from .context import EvidenceRow, NetworkContext

# The packets of the connections with gaps in their sequence numbers. Connections in an MTU black hole are left out,
# since there the network did lose the segments.
_SEGMENTS = """
SELECT stream, frame, time, from_client,
    lost_segment AS follows_gap,
    retransmission OR fast_retransmission OR out_of_order AS may_fill_gap
FROM packets JOIN connections USING (transport, stream) ANTI JOIN black_holes USING (stream)
WHERE transport = 'tcp' AND lost_segments > 0
"""

# Each of those packets, with the last frame in its direction that may have filled a gap.
_WITH_LAST_FILL = """
SELECT *,
    max(frame) FILTER (may_fill_gap) OVER (PARTITION BY stream, from_client) AS last_filling_frame
FROM segments
"""

# One row that sums up the gaps after that frame, or no row if there are none. `earliest` lists the first few frames.
_UNFILLED_GAPS = """
SELECT count(*) AS gaps,
    count(DISTINCT stream) AS streams,
    earliest(frame) AS frames,
    min(time) AS time
FROM with_last_fill WHERE follows_gap AND frame > coalesce(last_filling_frame, 0)
HAVING gaps > 0
"""

_GAPS = with_tables(segments=_SEGMENTS, with_last_fill=_WITH_LAST_FILL, select=_UNFILLED_GAPS)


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
