"""Breaks generated code into lines, between the items of its brackets."""

from dataclasses import dataclass, replace
from typing import TypeAlias

WIDTH = 120

_DEEPEST_ALIGNMENT = 40


@dataclass(frozen=True)
class Group:
    """Items between brackets. If they do not fit on one line, they go on lines of their own, indented."""

    opening: str
    items: list["Code"]
    closing: str
    separator: str = ","
    is_filled: bool = False
    """Whether a broken group has as many items on each line as fit, rather than one item on each."""
    on_one_line: str = ""
    """The group's text when it fits on one line. Empty if that is simply the brackets and the items."""


Code: TypeAlias = str | Group


def flat(code: Code) -> str:
    """Return the code on one line, however long."""
    if isinstance(code, str):
        return code
    if code.on_one_line:
        return code.on_one_line
    items = f"{code.separator} ".join(map(flat, code.items))
    return f"{code.opening}{items}{code.closing}"


def around(before: str, code: Code, after: str = "") -> Code:
    """Return the code with text before and after it."""
    if isinstance(code, str):
        return f"{before}{code}{after}"
    on_one_line = f"{before}{code.on_one_line}{after}" if code.on_one_line else ""
    return replace(code, opening=before + code.opening, closing=code.closing + after, on_one_line=on_one_line)


def lines_of(code: Code, indent: str = "", step: str = "    ", may_align: bool = False) -> list[str]:
    """Return the code's lines. `step` is one level of indentation.

    With `may_align`, items are aligned with their opening bracket where that saves lines.
    """
    whole = indent + flat(code)
    if isinstance(code, str) or len(whole) <= WIDTH or not code.items:
        return [whole]
    indented = _indented_lines(code, indent, step, may_align)
    aligned = _aligned_lines(code, indent, step) if may_align else None
    if aligned and len(aligned) < len(indented):
        return aligned
    return indented


def _indented_lines(group: Group, indent: str, step: str, may_align: bool) -> list[str]:
    """Return the brackets on lines of their own, and the items between them, one level deeper."""
    inner_indent = indent + step
    all_items = inner_indent + f"{group.separator} ".join(map(flat, group.items))
    if len(all_items) <= WIDTH:
        inner = [all_items]
    else:
        ending = "," if group.separator == "," else ""  # a comma may follow the last item too; an operator may not
        inner = _item_lines(group, ending, inner_indent, step, may_align)
    return [indent + group.opening, *inner, indent + group.closing]


def _aligned_lines(group: Group, indent: str, step: str) -> list[str] | None:
    """Return the first item after the opening bracket and the others below it, or None if they do not fit so."""
    column = len(indent + group.opening)
    if column > _DEEPEST_ALIGNMENT or any(column + len(flat(item)) >= WIDTH for item in group.items):
        return None
    first, *others = _item_lines(group, group.closing, " " * column, step, may_align=False)
    lines = [indent + group.opening + first.lstrip(), *others]
    return lines if max(map(len, lines)) <= WIDTH else None


def _item_lines(group: Group, ending: str, indent: str, step: str, may_align: bool) -> list[str]:
    """Return the lines of a group's items, without its opening bracket. `ending` follows the last item."""
    lines: list[str] = []
    may_extend_last_line = False
    for position, item in enumerate(group.items, 1):
        separated = around("", item, group.separator if position < len(group.items) else ending)
        if may_extend_last_line and len(f"{lines[-1]} {flat(separated)}") <= WIDTH:
            lines[-1] += f" {flat(separated)}"
            continue
        item_lines = lines_of(separated, indent, step, may_align)
        lines += item_lines
        may_extend_last_line = group.is_filled and len(item_lines) == 1
    return lines


def chunks_of(text: str | bytes, longest: int = 80) -> list[str | bytes]:
    """Cut a literal into pieces that fit on a line once they are escaped. A line break ends a piece."""
    chunks: list[str | bytes] = []
    start = 0
    while start < len(text):
        length = _length_of_first_chunk(text[start : start + longest + 1], longest)
        chunks.append(text[start : start + length])
        start += length
    return chunks or [text]


def _length_of_first_chunk(text: str | bytes, longest: int) -> int:
    """Return where to cut: after a line break, or after the last separator in the second half, or at the limit.

    Only a `str` is cut at separators.
    """
    width = 0
    after_separator = 0
    for position in range(len(text)):
        character = text[position : position + 1]  # an index into bytes would give a number
        width += _escaped_width(character)
        if width > longest:
            return after_separator or position
        if character in ("\n", b"\n"):
            return position + 1
        if character in (" ", "&", ",", ">") and width > longest / 2:
            after_separator = position + 1
    return len(text)


def _escaped_width(character: str | bytes) -> int:
    if character in ('"', b'"'):
        return len('\\"')
    empty_literal = repr(character[:0])
    return len(repr(character)) - len(empty_literal)
