"""A report as GitHub-flavoured Markdown. Captured text makes no tag, link, picture or table cell."""

import re
from collections.abc import Iterable, Iterator

from .outline import Badge, Block, Bullets, Code, Facts, Line, Listing, Paragraph, Rankings, Section, Table, pieces
from .text_formats import printable

_MARKUP = re.compile(r"[\\`*\[\]|~$#]|(?<![^\W_])_|_(?![^\W_])")
_ENTITIES = {"<": "&lt;", ">": "&gt;", "&": "&amp;"}
_HTML = re.compile(r"[<>]|&(?=#?\w+;)")
# Renderers make links of these by themselves, and a report's URLs must not be one click away.
_LINK_LIKE = re.compile(
    r"(<REDACTED len=\d+ id=\w+>"
    r"""|(?<![^\W_])www\.[^\s"]+|(?<![\w.+-])[\w.+-]++(?:://[^\s"]*|@[\w-]+\.[\w.-]+))""",
    re.IGNORECASE,
)
_STARTS_BLOCK = re.compile(r"^(\d+(?=[.)](?: |$))|(?=[-+=]))(.)")


def render(report: Section) -> str:
    return "\n\n".join(_blocks(report, 1)) + "\n"


def _blocks(block: Block, depth: int) -> Iterator[str]:
    match block:
        case Section(title, blocks):
            yield f"{'#' * depth} {_line(title)}"
            yield from (text for inner in blocks for text in _blocks(inner, depth + 1))
        case Paragraph(text):
            yield _opening(text)
        case Bullets(items):
            yield "\n".join(f"- {_opening(item)}" for item in items)
        case Facts(pairs):
            yield "\n".join(f"- **{_line(name)}:** {_line(value)}" for name, value in pairs)
        case Table(columns, rows):
            yield "\n".join([_row(columns), "|" + " --- |" * len(columns), *map(_row, rows)])
        case Listing(language, text):
            fence = _fence(text, 3)
            yield f"{fence}{language}\n{text.rstrip()}\n{fence}"
        case Rankings(charts):
            for title, ranked in charts.items():
                yield from _blocks(Table((title, "Amount"), [(label, words) for label, _, words in ranked]), depth)


def _opening(line: Line) -> str:
    """At the start of a line, more characters mean something."""
    return _STARTS_BLOCK.sub(r"\1\\\2", _line(line).lstrip())


def _row(cells: Iterable[Line]) -> str:
    return f"| {' | '.join(_line(cell, in_table=True) for cell in cells)} |"


def _line(line: Line, in_table: bool = False) -> str:
    written = ""
    for piece in pieces(line):
        if isinstance(piece, Badge):
            written += f"**{piece}**"
            continue
        parts = ["", printable(piece)] if isinstance(piece, Code) else _LINK_LIKE.split(printable(piece))
        for position, part in enumerate(parts):
            is_code = position % 2
            if is_code and written.endswith("`"):
                written += " "  # two code spans side by side would read as one with a longer fence
            written += _code(part, in_table) if is_code else _text(part)
    return written


def _text(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", _HTML.sub(lambda match: _ENTITIES[match[0]], text))


def _code(text: str, in_table: bool) -> str:
    fence, padding = _fence(text, 1), " " if "`" in text or not text else ""
    if in_table:
        # Renderers differ on whether a backslash before an escaped bar undoes the escape.
        text = text.replace("\\|", "\\ |").replace("|", "\\|")
    return f"{fence}{padding}{text}{padding}{fence}"


def _fence(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])
