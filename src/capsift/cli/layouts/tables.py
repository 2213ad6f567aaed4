"""Writes a table for a terminal, wrapping its cells to the widths that `column_fitting` chooses."""

from collections.abc import Sequence
from itertools import zip_longest
from typing import Any

from rich.text import Text

from capsift.content.json_numbers import Number

from .column_fitting import COLUMN_GAP, LONGEST_UNWRAPPED_CELL, Column, FittedColumns
from .line_breaking import glued, line_spans, width_of
from .printable_values import inline
from .screen import INDENT, Screen

_MOST_LINES_OF_URL = 3
_DEEPEST_INDENT_UNDER_ROW = 8
_STYLES_BY_STATUS_CLASS = {4: "yellow", 5: "red"}


def write_table(screen: Screen, names: list[str], rows: list[Any], indent: str = "") -> None:
    """Write the rows under these column names.

    A reply that was clipped may have a partial row, or a note in place of one. Those are written after the table.
    """
    if not rows:
        screen.paragraph("No rows.", indent=indent)
        return
    whole_rows = [row for row in rows if _is_whole(row, names)]
    if whole_rows and names:
        values_by_column = zip(*whole_rows, strict=True)
        columns = list(map(_column, names, values_by_column))
        _TableWriter(screen, columns, indent).write()
    for row in rows:
        if not _is_whole(row, names):
            screen.paragraph(inline(row), indent=indent)


def _is_whole(row: Any, column_names: list[str]) -> bool:
    return isinstance(row, list) and len(row) == len(column_names)


def _column(name: str, values: Sequence[Any]) -> Column:
    is_numeric = all(value is None or isinstance(value, int | float | Number) for value in values)
    return Column(inline(name), [inline(value) for value in values], is_numeric, header=[inline(name)])


class _TableWriter:
    def __init__(self, screen: Screen, columns: list[Column], indent: str) -> None:
        self._screen = screen
        self._indent = indent
        self._row_count = len(columns[0].cells)
        self._fitted = FittedColumns(columns, screen.width - len(indent))
        self._has_cut_url = False

    def write(self) -> None:
        for note in self._fitted.notes:
            self._screen.paragraph((note, "dim"), indent=self._indent, hanging=self._indent + INDENT)
        self._write_header()
        for row in range(self._row_count):
            self._write_cells([self._cell_lines(column, row) for column in self._fitted.columns])
            self._write_under_row(row)
        self._write_what_is_left_out()

    def _write_header(self) -> None:
        """Write the columns' names. If some take two lines, the others stand on the lower one."""
        height = max(len(column.header) for column in self._fitted.columns)
        headers = []
        for column in self._fitted.columns:
            empty_lines = [""] * (height - len(column.header))
            headers.append(empty_lines + column.header)
        self._write_cells(headers, is_header=True)

    def _cell_lines(self, column: Column, row: int) -> list[str]:
        """Return the cell wrapped to its column. In a list of requests, a URL is cut after a few lines."""
        cell = column.cells[row]
        if width_of(cell) <= column.width:
            return [cell]
        lines = [cell[span] for span in line_spans(cell, column.width, column.width)]
        # The main column of a list of requests is that of the URLs.
        is_request_url = self._fitted.is_request_list and column is self._fitted.main
        if is_request_url and len(lines) > _MOST_LINES_OF_URL:
            self._has_cut_url = True
            lines = lines[:_MOST_LINES_OF_URL]
            lines[-1] = self._with_ellipsis(lines[-1], column.width)
        return lines

    def _with_ellipsis(self, line: str, width: int) -> str:
        """Return the line with an ellipsis at its end, shortened if necessary to stay within `width`."""
        ellipsis = self._screen.glyphs.ellipsis
        kept = line_spans(line, first_width=width - len(ellipsis), later_width=width)[0]
        return line[kept] + ellipsis

    def _write_cells(self, lines_of_each_cell: list[list[str]], is_header: bool = False) -> None:
        """Write one row, on as many lines as its tallest cell has."""
        for texts_on_line in zip_longest(*lines_of_each_cell, fillvalue=""):
            cells = []
            for column, text in zip(self._fitted.columns, texts_on_line, strict=True):
                style = "bold" if is_header else _style_of(column, text)
                cells.append(Text.assemble((_padded(column, text), style)))
            self._screen.line(self._indent, Text(COLUMN_GAP).join(cells))

    def _write_under_row(self, row: int) -> None:
        """Write `name: value` for each column that had no room in the row, indented past the first column."""
        pairs = []
        for column in self._fitted.under_row:
            cell = column.cells[row]
            if cell in ("", "-"):
                continue
            label = f"{column.name}: "
            if width_of(cell) <= LONGEST_UNWRAPPED_CELL:
                label = glued(label)  # A short value stays on the line of its name.
            pairs.append(Text.assemble((label, "cyan"), cell))
        if pairs:
            second_column_start = self._fitted.columns[0].width + len(COLUMN_GAP)
            indent = self._indent + " " * min(second_column_start, _DEEPEST_INDENT_UNDER_ROW)
            self._screen.paragraph(Text(COLUMN_GAP).join(pairs), indent=indent, hanging=indent + INDENT)

    def _write_what_is_left_out(self) -> None:
        left_out = list(self._fitted.left_out)
        if self._has_cut_url:
            left_out.append("the ends of long URLs")
        if left_out:
            self._screen.paragraph((f"No room for {', '.join(left_out)}: see --json.", "dim"), indent=self._indent)


def _padded(column: Column, text: str) -> str:
    padding = " " * (column.width - width_of(text))
    return padding + text if column.is_numeric else text + padding


def _style_of(column: Column, cell: str) -> str:
    is_http_status = column.name == "status" and len(cell) == 3 and cell.isdecimal()
    if is_http_status:
        return _STYLES_BY_STATUS_CLASS.get(int(cell) // 100, "")
    return ""
