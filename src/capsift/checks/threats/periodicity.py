"""Whether a series of events keeps time. Medians are used throughout, so that a pause or a retry does not hide it."""

import math
from bisect import bisect_right
from collections.abc import Sequence
from itertools import pairwise
from statistics import fmean, median
from typing import NamedTuple

LEAST_EVENTS = 6
LEAST_SPAN_S = 30
BURST_S = 0.5
"""Events this close to the one before are part of it."""

# How much longer the longest gap may be than the shortest: jitter of 2, 10, 20, 35 and 50 per cent either way.
_SPREADS = (1.04, 1.23, 1.5, 2.1, 3.1)
# The share of gaps that must be on time, and the most that chance may explain. Steady sizes are evidence of their own.
_DEMANDS = {"steady": (0.7, 2e-4), "varying": (0.85, 1e-6)}


class Periodicity(NamedTuple):
    starts: list[int]
    """The positions of the events that began a burst."""
    period: float
    """The mean of the gaps that are no pause and no retry."""
    jitter: float
    """The gaps' median distance from their median, as a share of it."""
    span: float
    sent: float
    """The median size of a burst."""
    is_steady: bool
    """Whether the bursts are of about one size."""


def rhythm_of(times: Sequence[float], sizes: Sequence[int]) -> Periodicity | None:
    """`times` ascend. None unless chance explains the timing badly."""
    starts = [0, *(at for at in range(1, len(times)) if times[at] - times[at - 1] > BURST_S)]
    span = times[starts[-1]] - times[0]
    if len(starts) < LEAST_EVENTS or span < LEAST_SPAN_S:
        return None
    gaps = sorted(times[later] - times[earlier] for earlier, later in pairwise(starts))
    bursts = [sum(sizes[start:end]) for start, end in pairwise([*starts, len(times)])]
    middle, sent = median(gaps), median(bursts)
    is_steady = median(abs(size - sent) for size in bursts) <= max(0.15 * sent, 16)
    spreads = _allowed_spreads(middle, is_steady)
    share, chance = _DEMANDS["steady" if is_steady else "varying"]
    if min(_chance(gaps, spread, share) for spread in spreads) > chance:
        return None
    period = fmean([gap for gap in gaps if middle / 3 < gap < middle * 1.8] or [middle])
    return Periodicity(starts, period, median(abs(gap - middle) for gap in gaps) / middle, span, sent, is_steady)


def _allowed_spreads(usual_gap: float, is_steady: bool) -> Sequence[float]:
    """Steady traffic is loosely regular too once it is cut into bursts, and so are people."""
    if usual_gap < 10 * BURST_S:
        return _SPREADS[:3]
    return _SPREADS if is_steady else _SPREADS[:4]


def _chance(gaps: list[float], spread: float, least_share: float) -> float:
    """At most how often events at random times would put so many of their gaps within that spread."""
    count = len(gaps)
    on_time = max(bisect_right(gaps, gap * spread) - at for at, gap in enumerate(gaps[: count // 2 + 1]))
    if on_time < least_share * count:
        return 1
    # The most that an exponential distribution of any rate puts between a length and `spread` times it.
    expected = (1 - 1 / spread) * spread ** (-1 / (spread - 1))
    # Any gap may be the shortest of them. For the others, Chernoff's bound on the binomial tail.
    share = (on_time - 1) / (count - 1)
    divergence = share * math.log(share / expected)
    if share < 1:
        divergence += (1 - share) * math.log((1 - share) / (1 - expected))
    return count * math.exp(-(count - 1) * divergence)
