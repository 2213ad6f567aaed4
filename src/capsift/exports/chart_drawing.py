"""The lines, text and colours that charts are made of, and their rendering as PNG. Sizes are in pixels."""

import math
from html import escape

WIDTH = 960
MARGIN = 24
_TITLE_Y = 32
_MAX_TICKS = 5

# Okabe and Ito's palette, whose colours colour-blind readers can tell apart.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
_TEXT_COLOUR = "#222222"
GRID_COLOUR = "#dddddd"
_FONTS = "DejaVu Sans, Segoe UI, Helvetica, Arial, Liberation Sans, Noto Sans, sans-serif"


def ticks(largest: float) -> list[float]:
    """Return about five round numbers, from 0 to at least `largest`."""
    largest = largest or 1
    step = _round_step(largest / _MAX_TICKS)
    return [number * step for number in range(math.ceil(largest / step) + 1)]


def _round_step(min_step: float) -> float:
    """Round up to 1, 2 or 5 times a power of ten."""
    power = 10.0 ** math.floor(math.log10(min_step))
    for factor in (1, 2, 5):
        if power * factor >= min_step:
            return power * factor
    return power * 10


def line(x1: float, y1: float, x2: float, y2: float, colour: str, width: float = 1) -> str:
    return f'<path d="M{x1:.1f} {y1:.1f}L{x2:.1f} {y2:.1f}" stroke="{colour}" stroke-width="{width}"/>'


def text(x: float, y: float, words: str, anchor: str = "start", max_chars: int = 100, size: int = 12) -> str:
    if len(words) > max_chars:
        words = words[: max_chars - 1] + "…"
    printable = "".join(char if char.isprintable() else "\N{REPLACEMENT CHARACTER}" for char in words)
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}" font-size="{size}">{escape(printable)}</text>'


def png(title: str, height: int, shapes: list[str]) -> bytes:
    import resvg_py

    svg = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" font-family="{_FONTS}" '
        f'fill="{_TEXT_COLOUR}">{text(MARGIN, _TITLE_Y, title, size=17)}{"".join(shapes)}</svg>'
    )
    return bytes(resvg_py.svg_to_bytes(svg_string=svg, background="#ffffff"))
