"""Computes the coordinates of the parts of the timeline chart in the HTML report, in SVG units."""

from collections.abc import Iterator
from typing import NamedTuple

from capsift.cases.model import BINS

from .outline import Timeline, TimelineRow

_ROW_HEIGHT = 22
_MARK_HEIGHT = 14
_GAP_UNDER_VOLUME = 12
_GAP_BETWEEN_BARS = 1


class Rectangle(NamedTuple):
    x: float
    y: float
    width: float
    height: float


class Tick(NamedTuple):
    x: float
    label: str


class TimelineLayout:
    """The positions in the timeline's chart.

    Labels are on the left. To their right is the volume of traffic, and under that a row for each finding.
    """

    width = 1000
    label_width = 190
    volume_height = 70

    def __init__(self, timeline: Timeline) -> None:
        self._timeline = timeline
        self.bottom = self.row_top(len(timeline.rows))

    def row_top(self, position: int) -> int:
        return self.volume_height + _GAP_UNDER_VOLUME + position * _ROW_HEIGHT

    def ticks(self) -> Iterator[Tick]:
        labels = self._timeline.ticks
        # One less, so that the last line lies inside the picture.
        plot_width = self.width - self.label_width - 1
        for position, label in enumerate(labels):
            yield Tick(self.label_width + plot_width * position / (len(labels) - 1), label)

    def volume_bars(self) -> Iterator[Rectangle]:
        """Yield a bar for each time slice that has traffic, at least one unit high so that it is visible."""
        peak = max(self._timeline.volume)
        for bin_number, amount in enumerate(self._timeline.volume):
            if amount:
                height = max(self.volume_height * amount / peak, 1)
                yield self._rectangle(bin_number, self.volume_height - height, height)

    def marks(self, row: TimelineRow, top: int) -> list[Rectangle]:
        """Return a mark for each time slice in which the row's finding was active."""
        return [self._rectangle(bin_number, top, _MARK_HEIGHT) for bin_number in row.bins]

    def _rectangle(self, bin_number: int, top: float, height: float) -> Rectangle:
        bin_width = (self.width - self.label_width) / BINS
        left = self.label_width + bin_number * bin_width
        return Rectangle(left, top, bin_width - _GAP_BETWEEN_BARS, height)
