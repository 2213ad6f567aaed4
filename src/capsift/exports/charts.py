"""Bar, line and sequence charts as PNG. Text is drawn as it is given, so the caller masks it."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from . import chart_drawing
from .chart_drawing import COLOURS, GRID_COLOUR, MARGIN, WIDTH

MAX_ROWS = 50
"""Bars and arrows past this many are left out."""
_MAX_LIFELINES = 6

# Sizes and positions are in pixels.
_TOP = 64
_ROW_HEIGHT = 26
_CHARACTER_WIDTH = 6.5
_BARS_LEFT = 380
_LONGEST_BAR = 490
_PLOT_LEFT = 80
_PLOT_RIGHT = WIDTH - 2 * MARGIN
_PLOT_BOTTOM = 380
_LEGEND_TOP = _PLOT_BOTTOM + 46
_LEGEND_ROW_HEIGHT = 20
_LIFELINES_LEFT = 120
_LIFELINES_WIDTH = WIDTH - 130
_BAR_HEIGHT = 19
_BAR_LABEL_BASELINE = 14
_LABEL_GAP = 8
_VALUE_GAP = 6
_HALF_TEXT_HEIGHT = 4
_TIME_LABELS_Y = _PLOT_BOTTOM + 20
_LEGEND_LINE_LENGTH = 24
_ARROWHEAD_LENGTH = 8
_ARROWHEAD_HALF_WIDTH = 4
_SELF_ARROW_LENGTH = 24
_FIRST_ARROW_Y = _TOP + _ROW_HEIGHT + 10

_UNITS = {"G": 1e9, "M": 1e6, "k": 1e3}


class Bar(NamedTuple):
    label: str
    value: float


class Arrow(NamedTuple):
    margin_note: str
    source: str
    target: str
    label: str


def bars(title: str, values: Sequence[Bar]) -> bytes:
    """Draw a horizontal bar chart as a PNG."""
    shown = values[:MAX_ROWS]
    largest = max((bar.value for bar in shown), default=0) or 1
    shapes = []
    for number, bar in enumerate(shown):
        shapes += _bar_shapes(bar, y=_TOP + number * _ROW_HEIGHT, length=_LONGEST_BAR * bar.value / largest)
    return chart_drawing.png(title, _TOP + max(len(shown), 1) * _ROW_HEIGHT + MARGIN, shapes)


def _bar_shapes(bar: Bar, y: int, length: float) -> list[str]:
    """Return the bar's label, the bar itself and its value, from left to right."""
    size = f'width="{max(length, 1):.1f}" height="{_BAR_HEIGHT}"'
    text_y = y + _BAR_LABEL_BASELINE
    return [
        chart_drawing.text(_BARS_LEFT - _LABEL_GAP, text_y, bar.label, anchor="end", max_chars=50),
        f'<rect x="{_BARS_LEFT}" y="{y}" {size} fill="{COLOURS[0]}"/>',
        chart_drawing.text(_BARS_LEFT + length + _VALUE_GAP, text_y, _abbreviated(bar.value)),
    ]


class _Axes:
    """Converts times and values to pixel positions in a line chart."""

    def __init__(self, times: Sequence[float], largest_value: float) -> None:
        self._start = min(times, default=0)
        self._span = max(times, default=0) - self._start
        self._value_ticks = chart_drawing.ticks(largest_value)

    def x(self, time: float) -> float:
        return _PLOT_LEFT + (_PLOT_RIGHT - _PLOT_LEFT) * (time - self._start) / (self._span or 1)

    def y(self, value: float) -> float:
        return _PLOT_BOTTOM - (_PLOT_BOTTOM - _TOP) * value / self._value_ticks[-1]

    def shapes(self) -> list[str]:
        """Return the grid lines and the labels of both axes."""
        shapes = []
        for value in self._value_ticks:
            y = self.y(value)
            shapes.append(chart_drawing.line(_PLOT_LEFT, y, _PLOT_RIGHT, y, GRID_COLOUR))
            shapes.append(
                chart_drawing.text(_PLOT_LEFT - _LABEL_GAP, y + _HALF_TEXT_HEIGHT, _abbreviated(value), anchor="end")
            )
        for tick in chart_drawing.ticks(self._span):
            if tick <= self._span:
                time = self._start + tick
                shapes.append(chart_drawing.text(self.x(time), _TIME_LABELS_Y, f"{time:g} s", anchor="middle"))
        return shapes


def lines(title: str, times: Sequence[float], series: Mapping[str, Sequence[float]]) -> bytes:
    """Draw a line chart as a PNG. `times` are seconds, in order. Each series has a value for each of them."""
    peaks = [max(values, default=0) for values in series.values()]
    axes = _Axes(times, max(peaks, default=0))
    shapes = axes.shapes()
    legend_y = _LEGEND_TOP
    for name, colour in zip(series, COLOURS, strict=False):
        shapes.append(_polyline(axes, times, series[name], colour))
        shapes += _legend_entry(name, colour, legend_y)
        legend_y += _LEGEND_ROW_HEIGHT
    return chart_drawing.png(title, legend_y, shapes)


def _polyline(axes: _Axes, times: Sequence[float], values: Sequence[float], colour: str) -> str:
    points = [f"{axes.x(time):.1f},{axes.y(value):.1f}" for time, value in zip(times, values, strict=True)]
    points = points[:1] + points  # SVG draws nothing for a line of one point, so the first is repeated
    stroke = f'fill="none" stroke="{colour}" stroke-width="2" stroke-linejoin="round" stroke-linecap="round"'
    return f'<polyline points="{" ".join(points)}" {stroke}/>'


def _legend_entry(name: str, colour: str, text_y: float) -> list[str]:
    line_y = text_y - _HALF_TEXT_HEIGHT
    line_end = _PLOT_LEFT + _LEGEND_LINE_LENGTH
    return [
        chart_drawing.line(_PLOT_LEFT, line_y, line_end, line_y, colour, width=3),
        chart_drawing.text(line_end + _LABEL_GAP, text_y, name, max_chars=110),
    ]


class _Lifelines:
    """The columns of a sequence diagram. Participants past the first few share the last one."""

    def __init__(self, participants: list[str]) -> None:
        self._participants = participants
        self._names = participants
        if len(participants) > _MAX_LIFELINES:
            self._names = [*participants[: _MAX_LIFELINES - 1], "others"]
        self._spacing = _LIFELINES_WIDTH / max(len(self._names), 1)

    def x(self, participant: str) -> float:
        column = min(self._participants.index(participant), len(self._names) - 1)
        return self._middle_of(column)

    def _middle_of(self, column: int) -> float:
        return _LIFELINES_LEFT + self._spacing * (column + 0.5)

    def shapes(self, bottom: float) -> list[str]:
        """Return the name and the vertical line of each column."""
        max_chars = int(self._spacing / _CHARACTER_WIDTH)
        shapes = []
        for column, name in enumerate(self._names):
            x = self._middle_of(column)
            shapes.append(chart_drawing.text(x, _TOP, name, anchor="middle", max_chars=max_chars))
            shapes.append(chart_drawing.line(x, _TOP + _LABEL_GAP, x, bottom, GRID_COLOUR, width=2))
        return shapes


def sequence(title: str, arrows: Sequence[Arrow]) -> bytes:
    """Draw a sequence diagram as a PNG."""
    shown = arrows[:MAX_ROWS]
    lifelines = _Lifelines(_participants(shown))
    height = _TOP + (len(shown) + 1) * _ROW_HEIGHT + MARGIN
    shapes = lifelines.shapes(bottom=height - MARGIN)
    for number, arrow in enumerate(shown):
        y = _FIRST_ARROW_Y + number * _ROW_HEIGHT
        shapes += _arrow_shapes(arrow, lifelines.x(arrow.source), lifelines.x(arrow.target), y)
    return chart_drawing.png(title, height, shapes)


def _participants(arrows: Sequence[Arrow]) -> list[str]:
    """Return the participants in the order in which they first appear."""
    names = []
    for arrow in arrows:
        names += [arrow.source, arrow.target]
    return list(dict.fromkeys(names))


def _arrow_shapes(arrow: Arrow, start: float, end: float, y: float) -> list[str]:
    if start == end:
        start -= _SELF_ARROW_LENGTH
    if start < end:
        colour = COLOURS[0]
        head_base = end - _ARROWHEAD_LENGTH
    else:
        colour = COLOURS[1]
        head_base = end + _ARROWHEAD_LENGTH
    head = f"{end},{y} {head_base},{y - _ARROWHEAD_HALF_WIDTH} {head_base},{y + _ARROWHEAD_HALF_WIDTH}"
    return [
        chart_drawing.text(MARGIN, y + _HALF_TEXT_HEIGHT, arrow.margin_note),
        chart_drawing.line(start, y, end, y, colour, width=1.5),
        f'<polygon points="{head}" fill="{colour}"/>',
        chart_drawing.text((start + end) / 2, y - 5, arrow.label, anchor="middle", max_chars=48),
    ]


def _abbreviated(value: float) -> str:
    """Abbreviate a number, such as `1.5k` for 1500."""
    for unit, size in _UNITS.items():
        if value >= size:
            return f"{round(value / size, 2):g}{unit}"
    return f"{round(value, 2):g}"
