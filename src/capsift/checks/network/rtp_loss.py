"""RTP streams with holes in their sequence numbers."""

from collections.abc import Iterator
from dataclasses import dataclass

from capsift.checks.evidence import frames_as_evidence
from capsift.checks.findings import Finding, Severity
from capsift.checks.registry import NETWORK_CHECKS, check

from . import display_filters
from .context import NetworkContext, PairRow
from .rtp_loss_query import RTP_LOSS

_AUDIBLE_LOSS = 0.03
_UNUSABLE_LOSS = 0.2


@dataclass(frozen=True, kw_only=True)
class _MediaLoss(PairRow):
    """The RTP streams from `client` to `server` that lack packets."""

    stream_count: int
    expected: int
    lost: int
    longest_gap_s: float


@check(NETWORK_CHECKS, "rtp_loss", order=22, kinds=["packet_loss"])
def lost_media(packets: NetworkContext) -> Iterator[Finding]:
    packets.require_ip()
    if "rtp" not in packets.index.summary.protocols:
        return
    for row in packets.select(_MediaLoss, RTP_LOSS):
        sender, receiver = packets.describe_ends(row)
        share = row.lost / row.expected
        streams = "An RTP stream" if row.stream_count == 1 else f"{row.stream_count} RTP streams"
        summary = (
            f"{streams} from {sender} to {receiver} lacked {row.lost} of {row.expected} packets ({share:.0%}). "
            f"The longest gap was {row.longest_gap_s:.1f} s."
        )
        evidence = frames_as_evidence(
            row.frames,
            display_filters.between(row.client, row.server, "rtp"),
            expected=row.expected,
            lost=row.lost,
            share=share,
            longest_gap_s=row.longest_gap_s,
        )
        severity = _severity(share)
        # Nothing acknowledges RTP, so it may also be the recorder that missed the packets.
        yield Finding("packet_loss", severity, "likely", summary, evidence, hosts=packets.hosts(row), time=row.time)


def _severity(share: float) -> Severity:
    if share >= _UNUSABLE_LOSS:
        return "high"
    return "medium" if share >= _AUDIBLE_LOSS else "low"
