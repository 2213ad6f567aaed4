"""A report as one HTML page. It has no script and loads nothing, and its policy forbids both."""

from collections.abc import Iterable
from html import escape
from importlib import resources

from capsift.cases.model import BINS

from .outline import (
    Badge,
    Block,
    Bullets,
    Code,
    Facts,
    Line,
    Listing,
    Paragraph,
    Rankings,
    Reference,
    Section,
    Table,
    Timeline,
    pieces,
)
from .text_formats import printable

_POLICY = "default-src 'none'; style-src 'unsafe-inline'; base-uri 'none'; form-action 'none'"
_WIDTH, _LABELS, _VOLUME, _LANE = 1000, 190, 70, 22
_SHORT_CELL = 24


def render(report: Section) -> str:
    style = (resources.files("capsift.cases.reports") / "page.css").read_text(encoding="utf-8")
    sections = (block for block in report.blocks if isinstance(block, Section))
    links = "".join(f'<a href="#{escape(section.anchor)}">{_line(section.title)}</a>' for section in sections)
    return (
        '<!DOCTYPE html>\n<html lang="en">\n<head>\n<meta charset="utf-8">\n'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f"<title>{_line(report.title)}</title>\n<style>\n{style}</style>\n</head>\n"
        f"<body>\n<nav>{links}</nav>\n<main>\n{_block(report, 1)}\n</main>\n</body>\n</html>\n"
    )


def _block(block: Block, depth: int) -> str:
    match block:
        case Section():
            return _section(block, depth)
        case Paragraph(text):
            return f"<p>{_line(text)}</p>"
        case Bullets(items):
            return f"<ul>{''.join(f'<li>{_line(item)}</li>' for item in items)}</ul>"
        case Facts(pairs):
            return f"<dl>{''.join(f'<dt>{_line(name)}</dt><dd>{_line(value)}</dd>' for name, value in pairs)}</dl>"
        case Table(columns, rows):
            body = "\n".join(_row("td", row) for row in rows)
            return (
                f'<div class="table"><table><thead>{_row("th", columns)}</thead>\n<tbody>{body}</tbody></table></div>'
            )
        case Listing(_, text):
            return f"<pre>{escape(text)}</pre>"
        case Timeline():
            return _timeline(block)
        case Rankings(charts):
            return f'<div class="rankings">{"".join(_ranking(title, rows) for title, rows in charts.items())}</div>'


def _section(section: Section, depth: int) -> str:
    inner = "\n".join(_block(block, depth + 1) for block in section.blocks)
    if section.folded:
        return f"<details><summary>{_line(section.title)}</summary>\n{inner}\n</details>"
    anchor = f' id="{escape(section.anchor)}"' if section.anchor else ""
    return f'<section{anchor} class="level{depth}"><h{depth}>{_line(section.title)}</h{depth}>\n{inner}\n</section>'


def _row(tag: str, cells: Iterable[Line]) -> str:
    def cell(line: Line) -> str:
        kind = ' class="short"' if sum(map(len, pieces(line))) <= _SHORT_CELL else ""
        return f"<{tag}{kind}>{_line(line)}</{tag}>"

    return f"<tr>{''.join(map(cell, cells))}</tr>"


def _line(line: Line) -> str:
    return "".join(map(_piece, pieces(line)))


def _piece(piece: str) -> str:
    text = escape(printable(piece))
    if isinstance(piece, Code):
        return f"<code>{text}</code>"
    if isinstance(piece, Badge):
        return f'<span class="badge {text}">{text}</span>'
    return f'<a href="#{text}">{text}</a>' if isinstance(piece, Reference) else text


def _ranking(title: str, rows: list[tuple[str, int, str]]) -> str:
    most = max(amount for _, amount, _ in rows) or 1
    bars = (
        f'<span>{_line(label)}</span><span><i style="width:{amount / most:.1%}"></i></span><span>{_line(words)}</span>'
        for label, amount, words in rows
    )
    return f'<figure><figcaption>{_line(title)}</figcaption><div class="bars">{"".join(bars)}</div></figure>'


def _timeline(chart: Timeline) -> str:
    step, most = (_WIDTH - _LABELS) / BINS, max(chart.volume) or 1
    bottom = _VOLUME + 12 + len(chart.lanes) * _LANE

    def bar(number: int, top: float, height: float, kind: str) -> str:
        place = f'x="{_LABELS + number * step:.1f}" y="{top:.1f}" width="{step - 1:.1f}" height="{height:.1f}"'
        return f'<rect class="{escape(kind)}" {place}/>'

    shapes = [
        f'<text y="{_VOLUME - 18}">All traffic</text><text class="faint" y="{_VOLUME}">{_line(chart.peak)}</text>'
    ]
    for position, label in enumerate(chart.ticks):
        x = _LABELS + (_WIDTH - _LABELS - 1) * position / (len(chart.ticks) - 1)
        anchor = "end" if position == len(chart.ticks) - 1 else "middle"
        shapes.append(f'<path d="M{x:.1f} 0V{bottom}"/>')
        shapes.append(f'<text class="faint" x="{x:.1f}" y="{bottom + 16}" text-anchor="{anchor}">{_line(label)}</text>')
    for number, amount in enumerate(chart.volume):
        height = max(_VOLUME * amount / most, 1)
        shapes += [bar(number, _VOLUME - height, height, "volume")] if amount else []
    for position, lane in enumerate(chart.lanes):
        top = _VOLUME + 12 + position * _LANE
        shapes.append(f'<path d="M{_LABELS} {top + 7}H{_WIDTH}"/>')
        shapes.append(
            f'<a href="#{escape(lane.id)}"><text y="{top + 12}">{_line(f"{lane.id} {lane.label}")}</text></a>'
        )
        shapes += (bar(number, top, 14, lane.severity) for number in lane.bins)
    return (
        f'<figure><svg viewBox="0 0 {_WIDTH} {bottom + 22}" role="img" aria-label="Traffic and findings over time">'
        f"{''.join(shapes)}</svg><figcaption>{_line(chart.caption)}</figcaption></figure>"
    )
