"""Tests whether a series of events is periodic. Medians are used throughout, so a pause or a retry does not hide it."""

import math
from bisect import bisect_right
from collections.abc import Sequence
from itertools import pairwise
from statistics import fmean, median
from typing import NamedTuple

MIN_EVENTS = 6
MIN_SPAN_S = 30
BURST_S = 0.5
"""An event this close to the one before belongs to the same burst."""

# How much longer the longest gap may be than the shortest: jitter of 2, 10, 20, 35 and 50 per cent either way.
_SPREADS = (1.04, 1.23, 1.5, 2.1, 3.1)
# Sizes are steady if they typically differ from their median by no more than this share, or this many bytes.
_STEADY_SHARE = 0.15
_STEADY_BYTES = 16


class _Threshold(NamedTuple):
    min_on_time: float
    """The share of the gaps that must lie within one spread."""
    max_chance: float
    """How likely it may be that events at random times do so."""


# Steady sizes are evidence of their own, so less is asked of their timing.
_WITH_STEADY_SIZES = _Threshold(min_on_time=0.7, max_chance=2e-4)
_WITH_VARYING_SIZES = _Threshold(min_on_time=0.85, max_chance=1e-6)


class Periodicity(NamedTuple):
    starts: list[int]
    """The positions of the events that began a burst."""
    period: float
    """The mean of the gaps that are neither a pause nor a retry, in seconds."""
    jitter: float
    """The gaps' median distance from their median, as a share of it."""
    span: float
    """The seconds from the first burst to the last."""
    sent: float
    """The median size of a burst."""
    is_steady: bool
    """Whether the bursts are of about one size."""

    def describe(self) -> str:
        """Return the timing as a phrase that follows a verb."""
        text = (
            f"{len(self.starts)} times in {self.span / 60:.0f} min, every {self.period:.1f} s with "
            f"{self.jitter:.0%} jitter"
        )
        if not self.sent:
            return text
        if self.is_steady:
            return f"{text}, sending about {self.sent:.0f} bytes each time"
        return f"{text}, in varying sizes"

    def numbers(self) -> dict[str, float]:
        """Return the measurements for a finding's evidence."""
        return {
            "count": len(self.starts),
            "period_s": self.period,
            "jitter": self.jitter,
            "sent_bytes": round(self.sent),
        }


def periodicity_of(times: Sequence[float], sizes: Sequence[int]) -> Periodicity | None:
    """Return the period of events at these ascending times, or None if chance could explain their timing."""
    starts = _burst_starts(times)
    span = times[starts[-1]] - times[0]
    if len(starts) < MIN_EVENTS or span < MIN_SPAN_S:
        return None
    gaps = sorted(times[later] - times[earlier] for earlier, later in pairwise(starts))
    burst_sizes = [sum(sizes[start:end]) for start, end in pairwise([*starts, len(times)])]
    usual_size = median(burst_sizes)
    is_steady = _median_deviation(burst_sizes) <= max(_STEADY_SHARE * usual_size, _STEADY_BYTES)
    if not _is_regular(gaps, is_steady):
        return None
    jitter = _median_deviation(gaps) / median(gaps)
    return Periodicity(starts, _period(gaps), jitter, span, usual_size, is_steady)


def _burst_starts(times: Sequence[float]) -> list[int]:
    starts = [0]
    for position in range(1, len(times)):
        if times[position] - times[position - 1] > BURST_S:
            starts.append(position)
    return starts


def _median_deviation(values: Sequence[float]) -> float:
    middle = median(values)
    return median(abs(value - middle) for value in values)


def _period(gaps: list[float]) -> float:
    """Measure the period of the gaps, ignoring retries (much shorter gaps) and pauses (nearly twice as long)."""
    usual_gap = median(gaps)
    ordinary = [gap for gap in gaps if usual_gap / 3 < gap < usual_gap * 1.8]
    if not ordinary:
        return usual_gap
    return fmean(ordinary)


def _is_regular(gaps: list[float], is_steady: bool) -> bool:
    threshold = _WITH_STEADY_SIZES if is_steady else _WITH_VARYING_SIZES
    for spread in _allowed_spreads(median(gaps), is_steady):
        on_time = _most_gaps_within(gaps, spread)
        if on_time < threshold.min_on_time * len(gaps):
            continue
        if _chance_of(on_time, len(gaps), spread) <= threshold.max_chance:
            return True
    return False


def _allowed_spreads(usual_gap: float, is_steady: bool) -> Sequence[float]:
    """Return the spreads at which gaps count as regular.

    Continuous traffic is loosely regular too once it is cut into bursts, and so are people.
    """
    if usual_gap < 10 * BURST_S:
        return _SPREADS[:3]
    if not is_steady:
        return _SPREADS[:4]
    return _SPREADS


def _most_gaps_within(gaps: list[float], spread: float) -> int:
    """Return the most of these ascending gaps that lie between one of the shorter half and `spread` times it."""
    shorter_half = gaps[: len(gaps) // 2 + 1]
    return max(bisect_right(gaps, gap * spread) - position for position, gap in enumerate(shorter_half))


def _chance_of(on_time: int, count: int, spread: float) -> float:
    """Return an upper bound on the chance that random events put `on_time` of `count` gaps within that spread."""
    # The most that an exponential distribution of any rate puts between a length and `spread` times it.
    expected = (1 - 1 / spread) * spread ** (-1 / (spread - 1))
    # Any gap may be the shortest of them. For the others, this is Chernoff's bound on the binomial tail.
    share = (on_time - 1) / (count - 1)
    divergence = share * math.log(share / expected)
    if share < 1:
        divergence += (1 - share) * math.log((1 - share) / (1 - expected))
    return count * math.exp(-(count - 1) * divergence)
