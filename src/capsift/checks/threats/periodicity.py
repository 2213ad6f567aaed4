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

# A spread is a ratio of the longest gap to the shortest. These allow jitter of about 2, 10, 20, 35 and 50 per cent.
_SPREADS = (1.04, 1.23, 1.5, 2.1, 3.1)
_FAST_SPREADS = _SPREADS[:3]
_VARYING_SIZE_SPREADS = _SPREADS[:4]
_FAST_GAP_S = 10 * BURST_S
# A gap under a third of the usual one is a retry. One of nearly twice the usual is a pause or a missed event.
_RETRY_DIVISOR = 3
_PAUSE_FACTOR = 1.8
# Sizes are steady if they typically differ from their median by no more than this share, or this many bytes.
_STEADY_SHARE = 0.15
_STEADY_BYTES = 16
_EXACT_TIMER_JITTER = 0.03


class _Threshold(NamedTuple):
    min_on_time: float
    """The share of the gaps that must lie within one spread."""
    max_chance: float
    """The highest acceptable probability that events at random times would look as regular."""


# Steady sizes already suggest a program, so the timing may then be less regular.
_WITH_STEADY_SIZES = _Threshold(min_on_time=0.7, max_chance=2e-4)
_WITH_VARYING_SIZES = _Threshold(min_on_time=0.85, max_chance=1e-6)


class Periodicity(NamedTuple):
    starts: list[int]
    """The positions of the events that began a burst."""
    period: float
    """The mean of the gaps that are neither a pause nor a retry, in seconds."""
    jitter: float
    """The median absolute deviation of the gaps, divided by their median."""
    span: float
    """The seconds from the first burst to the last."""
    sent: float
    """The median size of a burst."""
    has_steady_size: bool
    """Whether the bursts are of about one size."""

    @property
    def has_exact_timer(self) -> bool:
        return self.jitter <= _EXACT_TIMER_JITTER

    def describe(self) -> str:
        """Return a phrase such as "12 times in 11 min, every 60.0 s with 2% jitter"."""
        text = (
            f"{len(self.starts)} times in {self.span / 60:.0f} min, every {self.period:.1f} s with "
            f"{self.jitter:.0%} jitter"
        )
        if not self.sent:
            return text
        if self.has_steady_size:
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
    """Return the period of events at these ascending times, or None if chance could explain their timing.

    `sizes` has the bytes sent in each event. Events in quick succession count as one burst.
    """
    starts = _burst_starts(times)
    span = times[starts[-1]] - times[0]
    if len(starts) < MIN_EVENTS or span < MIN_SPAN_S:
        return None
    gaps = sorted(times[later] - times[earlier] for earlier, later in pairwise(starts))
    burst_sizes = _burst_sizes(sizes, starts)
    has_steady_size = _are_steady(burst_sizes)
    if not _is_regular(gaps, has_steady_size):
        return None
    return Periodicity(
        starts=starts,
        period=_period(gaps),
        jitter=_median_deviation(gaps) / median(gaps),
        span=span,
        sent=median(burst_sizes),
        has_steady_size=has_steady_size,
    )


def _burst_starts(times: Sequence[float]) -> list[int]:
    """Return the position of each burst's first event."""
    starts = [0]
    for position in range(1, len(times)):
        if times[position] - times[position - 1] > BURST_S:
            starts.append(position)
    return starts


def _burst_sizes(sizes: Sequence[int], starts: list[int]) -> list[int]:
    """Return the bytes of each burst: sizes of 5, 1 and 7, with bursts that start at 0 and 2, give 6 and 7."""
    return [sum(sizes[start:end]) for start, end in pairwise([*starts, len(sizes)])]


def _are_steady(sizes: list[int]) -> bool:
    return _median_deviation(sizes) <= max(_STEADY_SHARE * median(sizes), _STEADY_BYTES)


def _median_deviation(values: Sequence[float]) -> float:
    middle = median(values)
    return median(abs(value - middle) for value in values)


def _period(gaps: list[float]) -> float:
    """Return the mean gap, ignoring retries and pauses."""
    usual_gap = median(gaps)
    ordinary = [gap for gap in gaps if usual_gap / _RETRY_DIVISOR < gap < usual_gap * _PAUSE_FACTOR]
    if not ordinary:
        return usual_gap
    return fmean(ordinary)


def _is_regular(gaps: list[float], has_steady_size: bool) -> bool:
    """Return whether most of the sorted gaps are of about one length, more of them than chance would explain."""
    threshold = _WITH_STEADY_SIZES if has_steady_size else _WITH_VARYING_SIZES
    for spread in _allowed_spreads(median(gaps), has_steady_size):
        on_time = _most_gaps_within(gaps, spread)
        if on_time < threshold.min_on_time * len(gaps):
            continue
        if _chance_of(on_time, len(gaps), spread) <= threshold.max_chance:
            return True
    return False


def _allowed_spreads(usual_gap: float, has_steady_size: bool) -> Sequence[float]:
    """Return the spreads within which the gaps may count as regular.

    Continuous traffic (short gaps) and people (varying sizes) are loosely regular too, so those get less tolerance.
    """
    if usual_gap < _FAST_GAP_S:
        return _FAST_SPREADS
    if not has_steady_size:
        return _VARYING_SIZE_SPREADS
    return _SPREADS


def _most_gaps_within(gaps: list[float], spread: float) -> int:
    """Return the largest number of the sorted gaps that fit between some gap and `spread` times that gap.

    Only the shorter half is tried as the lower bound, since the caller needs a majority to fit.
    """
    shorter_half = gaps[: len(gaps) // 2 + 1]
    most = 0
    for start, shortest in enumerate(shorter_half):
        end = bisect_right(gaps, shortest * spread)
        most = max(most, end - start)
    return most


def _chance_of(on_time: int, count: int, spread: float) -> float:
    """Return an upper bound on the chance that random events put `on_time` of `count` gaps within that spread."""
    # Random events have exponentially distributed gaps. Whatever their rate, this is the highest probability that one
    # gap falls between some length and `spread` times that length.
    chance_per_gap = (1 - 1 / spread) * spread ** (-1 / (spread - 1))
    # One gap sets the range, and any of the `count` may be that one. The chance that enough of the others fall in the
    # range is a binomial tail, for which this is the Chernoff bound with the Kullback-Leibler divergence.
    share = (on_time - 1) / (count - 1)
    divergence = share * math.log(share / chance_per_gap)
    if share < 1:
        divergence += (1 - share) * math.log((1 - share) / (1 - chance_per_gap))
    return count * math.exp(-(count - 1) * divergence)
