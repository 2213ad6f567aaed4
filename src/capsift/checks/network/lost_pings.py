"""Pings that got no reply: some of them, all of them, or just the large ones."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from capsift.checks.evidence import frames_as_evidence
from capsift.checks.findings import Confidence, Finding, Severity
from capsift.checks.registry import NETWORK_CHECKS, check

from . import display_filters
from .context import NetworkContext, PairRow
from .lost_pings_query import LOST_PINGS, SEVERAL_LOST

_HEAVY_LOSS = 0.05
_LARGE_PING_BYTES = 1200
_ECHO_FILTER = "(icmp.type == 8 || icmpv6.type == 128)"


@dataclass(frozen=True, kw_only=True)
class _Pings(PairRow):
    sent: int
    lost: int
    span_s: float
    """From the first lost ping to the last."""
    is_one_run: bool
    """Whether no ping between the first lost one and the last was answered."""
    smallest_lost: int | None
    largest_answered: int | None
    """Like `smallest_lost`, this is the size of a ping's data in bytes."""

    @property
    def share(self) -> float:
        return self.lost / self.sent

    @property
    def are_only_large_ones_lost(self) -> bool:
        if self.smallest_lost is None or self.largest_answered is None:
            return False
        return self.smallest_lost >= _LARGE_PING_BYTES and self.smallest_lost > self.largest_answered


class _Verdict(NamedTuple):
    kind: str
    severity: Severity
    confidence: Confidence
    explanation: str = ""


@check(NETWORK_CHECKS, "ping_loss", order=21, kinds=["packet_loss", "unreachable", "mtu"])
def lost_pings(packets: NetworkContext) -> Iterator[Finding]:
    for row in packets.select(_Pings, LOST_PINGS, ended=packets.ended):
        # A capture that holds only one direction of some traffic may have missed every reply.
        may_have_missed_replies = row.lost == row.sent and packets.quality.one_way
        if not may_have_missed_replies:
            yield _finding(packets, row)


def _finding(packets: NetworkContext, row: _Pings) -> Finding:
    kind, severity, confidence, explanation = _verdict(row)
    client, server = packets.describe_ends(row)
    summary = f"{row.lost} of {row.sent} pings from {client} to {server} got no reply ({row.share:.0%})."
    if explanation:
        summary += f" {explanation}"
    display_filter = display_filters.between(row.client, row.server, _ECHO_FILTER)
    evidence = frames_as_evidence(row.frames, display_filter, sent=row.sent, lost=row.lost, share=row.share)
    return Finding(kind, severity, confidence, summary, evidence, hosts=packets.hosts(row), time=row.time)


def _verdict(row: _Pings) -> _Verdict:
    """Judge what the loss points to. It is never confirmed, since a host may limit its replies to pings."""
    if row.lost == row.sent:
        return _Verdict("unreachable", "low", "possible", "The host is down, or pings are filtered.")
    if row.are_only_large_ones_lost:
        explanation = (
            f"Those with up to {row.largest_answered} bytes of data did, and none with {row.smallest_lost} or more, "
            "which points to an MTU black hole."
        )
        return _Verdict("mtu", "medium", "likely", explanation)
    is_heavy = row.lost >= SEVERAL_LOST and row.share >= _HEAVY_LOSS
    explanation = f"They were lost in a row, over {row.span_s:.1f} s, as in an outage." if row.is_one_run else ""
    return _Verdict("packet_loss", "medium" if is_heavy else "low", "likely", explanation)
