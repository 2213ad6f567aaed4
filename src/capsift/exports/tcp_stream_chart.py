"""Draws one direction of a TCP stream as a PNG: sequence numbers as tcptrace draws them, and under them the window."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from . import chart_drawing
from .chart_drawing import COLOURS, GRID_COLOUR, MARGIN, WIDTH

# Sizes and positions are in pixels.
_LEFT = 90
_RIGHT = WIDTH - 2 * MARGIN
_SEQUENCE_TOP = 84
_SEQUENCE_BOTTOM = 384
_WINDOW_TOP = 450
_WINDOW_BOTTOM = 580
_LEGEND_Y = 644
_LEGEND_COLUMN_WIDTH = 210
_LEGEND_ROW_HEIGHT = 22
_SHORTEST_SEGMENT = 3
_MARK_RADIUS = 4
_SHORTEST_AXIS_BYTES = 5

_DATA_COLOUR, _RETRANSMISSION_COLOUR, _ACK_COLOUR, _ZERO_WINDOW_COLOUR, _WINDOW_COLOUR, _ = COLOURS
_GAP_COLOUR = "#222222"
_BYTE_UNITS = {"GB": 1e9, "MB": 1e6, "kB": 1e3}
_MAX_HEADROOM = 1.25
"""The sequence axis reaches this far past the data to show the window's edge. A far edge would flatten the data."""


class Slice(NamedTuple):
    """What happened in one interval of the stream's time. Positions count bytes from the first that was captured."""

    time: float
    frame: int
    data_from: int | None
    """The lowest position of the data that was sent in this interval. `data_to` is the highest."""
    data_to: int | None
    sent_bytes: int | None
    """The position up to which data has been sent. `acked_bytes` is the position up to which it is acknowledged."""
    acked_bytes: int | None
    window_edge: int | None
    """The position up to which the receiver accepts data."""
    window_bytes: int | None
    peak_in_flight_bytes: int | None
    """The most that was sent but not yet acknowledged in this interval. `in_flight_bytes` is the amount at its end."""
    in_flight_bytes: int | None
    retransmissions: int
    zero_windows: int
    gaps: int


class _Panel:
    """A plot of bytes over time. `x` and `y` convert to pixels. Only the lines of `steps` are clipped to the plot."""

    def __init__(self, top: int, bottom: int, slices: Sequence[Slice], lowest: float, highest: float) -> None:
        self._top = top
        self._bottom = bottom
        self._time_ticks = _round_ticks(slices[0].time, slices[-1].time)
        self._start = self._time_ticks[0]
        self._span = slices[-1].time - self._start
        self._value_ticks = _round_ticks(lowest, max(highest, lowest + _SHORTEST_AXIS_BYTES))
        self._lowest = self._value_ticks[0]

    def x(self, time: float) -> float:
        return _LEFT + (_RIGHT - _LEFT) * (time - self._start) / (self._span or 1)

    def y(self, value: float) -> float:
        share = (value - self._lowest) / (self._value_ticks[-1] - self._lowest)
        return self._bottom - (self._bottom - self._top) * share

    def axes(self, heading: str) -> list[str]:
        shapes = [chart_drawing.text(_LEFT, self._top - 14, heading, size=13)]
        for value in self._value_ticks:
            y = self.y(value)
            shapes.append(chart_drawing.line(_LEFT, y, _RIGHT, y, GRID_COLOUR))
            shapes.append(chart_drawing.text(_LEFT - 8, y + 4, _size_label(value, self._value_ticks[-1]), anchor="end"))
        for time in self._time_ticks:
            if time - self._start <= self._span:
                x = self.x(time)
                shapes.append(chart_drawing.line(x, self._top, x, self._bottom, GRID_COLOUR))
                label = _time_label(time, self._time_ticks[-1])
                shapes.append(chart_drawing.text(x, self._bottom + 20, label, anchor="middle"))
        return shapes

    def steps(self, points: Sequence[tuple[float, int | None]], colour: str) -> str:
        """Return a line that keeps each value until the next. Points without a value are passed over."""
        path = ""
        for time, value in points:
            if value is None:
                continue
            x, y = self.x(time), self.y(value)
            if path:
                path += f"H{x:.1f}V{y:.1f}"  # across, then up or down
            else:
                path = f"M{x:.1f} {y:.1f}"
        return self._clipped(f'<path d="{path}" fill="none" stroke="{colour}" stroke-width="1.5"/>')

    def _clipped(self, shape: str) -> str:
        """Return the shape in an inner <svg>, which hides what lies above or below the plot."""
        top = self._top - 1
        height = self._bottom - self._top + 2
        frame = f'x="0" y="{top}" width="{WIDTH}" height="{height}" viewBox="0 {top} {WIDTH} {height}"'
        return f"<svg {frame}>{shape}</svg>"


def draw(title: str, slices: Sequence[Slice]) -> bytes:
    """Draw the slices, which are in time order. The title is drawn as it is given, so the caller masks it."""
    if not slices:
        return chart_drawing.png(title, _SEQUENCE_TOP, [])
    shapes = [*_sequence_panel(slices), *_window_panel(slices), *_legend_of_lines(), *_legend_of_marks(slices)]
    axis_name_y = _WINDOW_BOTTOM + 38
    shapes.append(
        chart_drawing.text((_LEFT + _RIGHT) / 2, axis_name_y, "Time since the stream's first packet", "middle")
    )
    return chart_drawing.png(title, _LEGEND_Y + 2 * _LEGEND_ROW_HEIGHT, shapes)


def _sequence_panel(slices: Sequence[Slice]) -> list[str]:
    lowest, highest = _range_of_positions(slices)
    farthest_edge = max(sample.window_edge or 0 for sample in slices)
    heading = "Sequence: position in the sender's data"
    if farthest_edge - lowest <= (highest - lowest) * _MAX_HEADROOM:
        highest = max(highest, farthest_edge)
    else:
        heading += " (the window's edge may lie above the top)"

    panel = _Panel(_SEQUENCE_TOP, _SEQUENCE_BOTTOM, slices, lowest, highest)
    shapes = panel.axes(heading)
    shapes.append(panel.steps([(sample.time, sample.window_edge) for sample in slices], _WINDOW_COLOUR))
    shapes.append(panel.steps([(sample.time, sample.acked_bytes) for sample in slices], _ACK_COLOUR))
    shapes += _data_segments(slices, panel)
    for sample in slices:
        shapes += _marks(sample, panel, lowest)
    return shapes


def _range_of_positions(slices: Sequence[Slice]) -> tuple[int, int]:
    """Return the lowest and the highest position that was sent or acknowledged."""
    positions = []
    for sample in slices:
        positions += [value for value in (sample.data_from, sample.sent_bytes, sample.acked_bytes) if value is not None]
    return min(positions, default=0), max(positions, default=0)


def _data_segments(slices: Sequence[Slice], panel: _Panel) -> list[str]:
    """Return a vertical line over the positions that were sent in each slice."""
    segments = []
    for sample in slices:
        if sample.data_from is not None and sample.data_to is not None:
            x, bottom = panel.x(sample.time), panel.y(sample.data_from)
            top = min(panel.y(sample.data_to), bottom - _SHORTEST_SEGMENT)
            segments.append(chart_drawing.line(x, bottom, x, top, _DATA_COLOUR, width=2))
    return segments


def _marks(sample: Slice, panel: _Panel, lowest: int) -> list[str]:
    """Return the marks for a slice's gaps, retransmissions and zero windows. `lowest` stands in for a missing value."""
    x = panel.x(sample.time)
    marks = []
    if sample.gaps:
        reached = panel.y(sample.sent_bytes or lowest)
        if sample.acked_bytes is not None:
            marks.append(chart_drawing.line(x, panel.y(sample.acked_bytes), x, reached, _GAP_COLOUR))
        marks.append(_square(x, reached))
    if sample.retransmissions:  # data that is sent again has the lowest position in its slice
        marks.append(_cross(x, panel.y(sample.data_from or lowest)))
    if sample.zero_windows:
        marks.append(_ring(x, panel.y(sample.acked_bytes or lowest)))
    return marks


def _window_panel(slices: Sequence[Slice]) -> list[str]:
    highest = max(max(sample.window_bytes or 0, sample.peak_in_flight_bytes or 0) for sample in slices)
    panel = _Panel(_WINDOW_TOP, _WINDOW_BOTTOM, slices, 0, highest)
    in_flight = []
    for sample in slices:
        in_flight += [(sample.time, sample.peak_in_flight_bytes), (sample.time, sample.in_flight_bytes)]
    shapes = panel.axes(_window_heading(slices))
    shapes.append(panel.steps(in_flight, _DATA_COLOUR))
    shapes.append(panel.steps([(sample.time, sample.window_bytes) for sample in slices], _WINDOW_COLOUR))
    shapes += [_ring(panel.x(sample.time), panel.y(0)) for sample in slices if sample.zero_windows]
    return shapes


def _window_heading(slices: Sequence[Slice]) -> str:
    if all(sample.acked_bytes is None for sample in slices):
        return "Window and data in flight are unknown: the capture has no acknowledgements"
    if all(sample.window_bytes is None for sample in slices):
        return "Data in flight (not yet acknowledged where the capture was taken). The window's scale is unknown."
    return "Receive window, and data in flight (not yet acknowledged where the capture was taken)"


def _legend_of_lines() -> list[str]:
    shapes = []
    lines = {"Data sent, or in flight": _DATA_COLOUR, "Acknowledged": _ACK_COLOUR, "Receive window": _WINDOW_COLOUR}
    for column, (name, colour) in enumerate(lines.items()):
        x = _LEFT + column * _LEGEND_COLUMN_WIDTH
        shapes.append(chart_drawing.line(x, _LEGEND_Y - 4, x + 20, _LEGEND_Y - 4, colour, width=3))
        shapes.append(chart_drawing.text(x + 28, _LEGEND_Y, name))
    return shapes


def _legend_of_marks(slices: Sequence[Slice]) -> list[str]:
    shapes = []
    marks = {
        f"Retransmissions: {sum(sample.retransmissions for sample in slices)}": _cross,
        f"Zero windows: {sum(sample.zero_windows for sample in slices)}": _ring,
        f"Jumps over data that was not captured: {sum(sample.gaps for sample in slices)}": _square,
    }
    y = _LEGEND_Y + _LEGEND_ROW_HEIGHT
    for column, (name, mark) in enumerate(marks.items()):
        x = _LEFT + column * _LEGEND_COLUMN_WIDTH
        shapes += [mark(x + 10, y - 4), chart_drawing.text(x + 28, y, name)]
    return shapes


def _cross(x: float, y: float) -> str:
    reach = _MARK_RADIUS
    falling = chart_drawing.line(x - reach, y - reach, x + reach, y + reach, _RETRANSMISSION_COLOUR, width=2)
    rising = chart_drawing.line(x - reach, y + reach, x + reach, y - reach, _RETRANSMISSION_COLOUR, width=2)
    return falling + rising


def _ring(x: float, y: float) -> str:
    outline = f'fill="none" stroke="{_ZERO_WINDOW_COLOUR}" stroke-width="2"'
    return f'<circle cx="{x:.1f}" cy="{y:.1f}" r="{_MARK_RADIUS + 1}" {outline}/>'


def _square(x: float, y: float) -> str:
    size = f'width="{2 * _MARK_RADIUS}" height="{2 * _MARK_RADIUS}"'
    return f'<rect x="{x - _MARK_RADIUS:.1f}" y="{y - _MARK_RADIUS:.1f}" {size} fill="none" stroke="{_GAP_COLOUR}"/>'


def _round_ticks(low: float, high: float) -> list[float]:
    """Return about five round numbers, from at most `low` to at least `high`."""
    step = chart_drawing.ticks(high - low)[1]  # those ticks start at 0, so the second one equals the step
    first = math.floor(low / step)
    last = max(math.ceil(high / step), first + 1)
    return [number * step for number in range(first, last + 1)]


def _time_label(seconds: float, largest: float) -> str:
    if largest < 1:
        return f"{round(seconds * 1000, 4):.9g} ms"
    return f"{round(seconds, 6):.9g} s"


def _size_label(value: float, largest: float) -> str:
    """Return a tick's label in the unit that suits the largest tick, such as `1.5 MB`."""
    for unit, size in _BYTE_UNITS.items():
        if largest >= size:
            return f"{round(value / size, 9):.9g} {unit}"
    return f"{value:g} bytes"
