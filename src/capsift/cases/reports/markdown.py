"""Renders a report as GitHub-flavoured Markdown, escaping captured text so that it cannot become markup or a link."""

import re
from collections.abc import Iterable, Iterator

from .outline import (
    Answers,
    Badge,
    Block,
    Bullets,
    Code,
    CodeBlock,
    Facts,
    Line,
    Paragraph,
    Rankings,
    Section,
    Table,
    Waterfall,
    WaterfallRow,
    pieces,
)
from .value_formatting import printable

_BAR_CHARACTERS = 20
# In these patterns, `[^\W_]` is a letter or a digit.
_MARKUP = re.compile(
    r"""
    [\\`*\[\]|~$\#]
    | (?<![^\W_]) _ | _ (?![^\W_])  # an underscore, unless it is inside a word
    """,
    re.VERBOSE,
)
_ENTITIES = {"<": "&lt;", ">": "&gt;", "&": "&amp;"}
# An ampersand matters only where it starts an entity.
_HTML = re.compile(r"[<>]|&(?=#?\w+;)")
# Placeholders for secrets, and text that Markdown would turn into a link. A hostile URL must not be clickable.
_SHOWN_AS_CODE = re.compile(
    r"""
    <REDACTED[ ]len=\d+[ ]id=\w+>
    | (?<![^\W_]) www\. [^\s"]+                            # a host name that starts with www.
    | (?<![\w.+-]) [\w.+-]++ (?:                           # a whole word that starts
        :// (?: <REDACTED[ ]len=\d+[ ]id=\w+> | [^\s"] )*  # a URL
        | @[\w-]+\.[\w.-]+                                 # or a mail address
    )
    """,
    re.IGNORECASE | re.VERBOSE,
)
# The start of a line that would begin a list or underline a heading. `marker` is the character to escape: the dot of
# "1. a", or the dash of "- a".
_BLOCK_MARKER = re.compile(
    r"""
    ^ (?P<number>
        \d+ (?= [.)] (?:[ ]|$) )  # the number of a list item, as in "1." or "1)"
        | (?= [-+=] )             # or nothing, before a bullet or an underline
    )
    (?P<marker> . )
    """,
    re.VERBOSE,
)


def render(report: Section) -> str:
    return "\n\n".join(_paragraphs(report, depth=1)) + "\n"


def _paragraphs(block: Block, depth: int) -> Iterator[str]:
    """Yield the block as Markdown paragraphs. A `Timeline` chart yields nothing, since only HTML can draw it."""
    match block:
        case Section(title, blocks):
            yield f"{'#' * depth} {_line(title)}"
            for inner in blocks:
                yield from _paragraphs(inner, depth + 1)
        case Paragraph(text):
            yield _leading_line(text)
        case Bullets(items):
            yield "\n".join(f"- {_leading_line(item)}" for item in items)
        case Facts(pairs):
            yield "\n".join(f"- **{_line(name)}:** {_line(value)}" for name, value in pairs)
        case Answers(pairs):
            yield from (f"**{_line(name)}:** {_line(value)}" for name, value in pairs)
        case Waterfall():
            yield from _waterfall(block)
        case Table():
            yield _table(block)
        case CodeBlock(language, text):
            fence = _fence(text, min_length=3)
            yield f"{fence}{language}\n{text.rstrip()}\n{fence}"
        case Rankings(charts):
            for title, bars in charts.items():
                rows = [(bar.label, bar.amount_text) for bar in bars]
                yield _table(Table((title, "Amount"), rows))


def _waterfall(waterfall: Waterfall) -> Iterator[str]:
    """Yield the waterfall as a table, and its caption."""
    rows: list[list[Line]] = []
    for row in waterfall.rows:
        request = row.request
        if row.role:
            request = [Badge(row.role), " ", *pieces(request)]
        totals = "; ".join(f"{span.name} {span.took}" for span in row.totals)
        rows.append([request, row.route, row.starts, row.took, Code(_text_bar(row)), totals])
    yield _table(Table(("Request", "Between", "Starts at", "Took", "Waterfall", "Where the time went"), rows))
    if waterfall.caption:
        yield _leading_line(waterfall.caption)


def _text_bar(row: WaterfallRow) -> str:
    """Draw a waterfall's bar, such as `···░░██████░····`. The solid part is what most of the time went to.

    The row's `offset` and each span's `share` are fractions of the whole width.
    """
    bar = "·" * round(row.offset * _BAR_CHARACTERS)
    end_share = row.offset
    for span in row.spans:
        end_share += span.share
        is_longest_use = span.use == row.totals[0].use  # The totals are sorted, the longest first.
        bar = bar.ljust(round(end_share * _BAR_CHARACTERS), "█" if is_longest_use else "░")
    return bar.ljust(_BAR_CHARACTERS, "·")


def _table(table: Table) -> str:
    lines = [_row(table.columns), "|" + " --- |" * len(table.columns)]
    lines += map(_row, table.rows)
    return "\n".join(lines)


def _row(cells: Iterable[Line]) -> str:
    texts = [_line(cell, in_table=True) for cell in cells]
    return f"| {' | '.join(texts)} |"


def _leading_line(line: Line) -> str:
    """Render the first line of a paragraph or list item, also escaping what would start a list or a heading."""
    return _BLOCK_MARKER.sub(r"\g<number>\\\g<marker>", _line(line).lstrip())


def _line(line: Line, in_table: bool = False) -> str:
    written = ""
    for piece in _printable_pieces(line):
        if isinstance(piece, Badge):
            written += f"**{piece}**"
        elif isinstance(piece, Code):
            if written.endswith("`"):
                written += " "  # Two code spans side by side would read as one with a longer fence.
            written += _code_span(piece, in_table)
        else:
            written += _escaped(piece)
    return written


def _printable_pieces(line: Line) -> Iterator[str]:
    """Yield the line's pieces, made printable, with whatever looks like a link split off as `Code`."""
    for piece in pieces(line):
        if isinstance(piece, Badge):
            yield piece
        elif isinstance(piece, Code):
            yield Code(printable(piece))
        else:
            yield from _split_at_links(printable(piece))


def _split_at_links(text: str) -> Iterator[str]:
    position = 0
    for link in _SHOWN_AS_CODE.finditer(text):
        yield text[position : link.start()]
        yield Code(link[0])
        position = link.end()
    yield text[position:]


def _escaped(text: str) -> str:
    without_html = _HTML.sub(lambda match: _ENTITIES[match[0]], text)
    return _MARKUP.sub(r"\\\g<0>", without_html)


def _code_span(text: str, in_table: bool) -> str:
    if in_table:
        # A `|` would end the cell, so it is escaped. If the text already has a backslash before it, a space goes
        # between them, because renderers disagree on how to read two backslashes there.
        text = text.replace("\\|", "\\ |").replace("|", "\\|")
    if "`" in text or not text:
        text = f" {text} "
    fence = _fence(text, min_length=1)
    return fence + text + fence


def _fence(text: str, min_length: int) -> str:
    """Return a run of backticks that is longer than any in the text."""
    longest_run = max(map(len, re.findall("`+", text)), default=0)
    return "`" * max(min_length, longest_run + 1)
