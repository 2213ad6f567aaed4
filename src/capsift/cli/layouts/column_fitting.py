"""Decides which columns of a table a terminal has room for, and how wide each is.

One column is the main column: the URL, or else the first text. A table that is too wide is narrowed in steps until the
main column has room: repeated text is stated once, a list of requests loses its lesser columns, and then columns move
to a line under their row. Text may wrap within its cell, but a number, an address or a time never does.
"""

import re
from dataclasses import dataclass

from .line_breaking import PLACEHOLDER_START, glued, width_of

COLUMN_GAP = "  "
LONGEST_UNWRAPPED_CELL = 22
_URL_COLUMNS = ("url", "endpoint", "uri", "path")
_PACKET_SUMMARY = "info"
_PREFERRED_MAIN_COLUMNS = (*_URL_COLUMNS, _PACKET_SUMMARY)
_REMARK_COLUMNS = ("error", "changed_by", "snippet")
"""Columns that read better under their row than squeezed beside the main column."""
_FIRST_COLUMNS_OF_REQUEST_LIST = ["index", "method", "url"]
_LESSER_REQUEST_COLUMNS = ("priority", "resource_class", "mime")
"""In the order in which they are left out."""
# The start of a URL up to its path, such as `https://shop.test`.
_ORIGIN = re.compile(r"\w+://[^/?#]+(?=/)")
# A cell such as `10.0.0.1:443`, `[2001:db8::1]:53` or `2026-03-01T09:30:05Z`.
_ADDRESS_OR_TIME = re.compile(r"[-\da-fA-F.:\[\]TZ]{1,47}")
_PLACEHOLDER_WIDTH = 35
"""The room for a placeholder, the text that stands for a masked secret."""
_TOLERATED_HEADER_OVERHANG = 2
"""By how many characters a column's name may be wider than its cells and still stay on one line."""
_URL_SHARE_OF_TABLE_WIDTH = 0.42
_LEAST_MAIN_WIDTH = 30


@dataclass(eq=False)
class Column:
    name: str
    cells: list[str]
    is_numeric: bool
    header: list[str]
    """The name, on one line or two."""
    width: int = 0
    """Set by `FittedColumns`."""

    @property
    def full_width(self) -> int:
        """The width at which nothing wraps."""
        return max(map(width_of, [*self.header, *self.cells]))

    @property
    def least_width(self) -> int:
        """The narrowest that the column may be made by wrapping its cells."""
        if self.is_numeric or all(_ADDRESS_OR_TIME.fullmatch(cell) for cell in self.cells if cell):
            return self.full_width
        has_placeholder = any(PLACEHOLDER_START in cell for cell in self.cells)
        cell_width = _PLACEHOLDER_WIDTH if has_placeholder else LONGEST_UNWRAPPED_CELL
        header_width = max(map(width_of, self.header))
        return min(self.full_width, max(cell_width, header_width))


class FittedColumns:
    """The columns of a table, fitted to `table_width`. Fitting sets their widths, and may change headers and cells."""

    def __init__(self, columns: list[Column], table_width: int) -> None:
        self.columns = list(columns)
        """Those that stand side by side."""
        self.under_row: list[Column] = []
        """Those that are shown as `name: value` under each row."""
        self.left_out: list[str] = []
        """The names of those that are not shown."""
        self.notes: list[str] = []
        """Sentences that state once what was taken out of every row."""
        self.main = _main_column(columns)
        self.is_request_list = [column.name for column in columns[:3]] == _FIRST_COLUMNS_OF_REQUEST_LIST
        self._table_width = table_width
        self._narrow()
        self._assign_widths()

    def _narrow(self) -> None:
        """Take the steps that narrow the table, the mildest first, and each only if it is still needed."""
        if not self._fits_unwrapped():
            self._move_remarks_under_row()
        if not self._fits_unwrapped():
            self._state_shared_origin_once()
        if self.is_request_list:
            self._drop_lesser_columns()
        else:
            self._split_long_headers()
            if not self._fits_unwrapped():
                self._state_constants_once()
        if self.main.name == _PACKET_SUMMARY and not self._fits_wrapped():
            self._move_packet_summary_under_row()
        self._move_columns_under_row()

    def _spare_width(self, widths: list[int]) -> int:
        """Return what columns of these widths leave of the table's width. It is negative if they do not fit."""
        return self._table_width - sum(widths) - len(COLUMN_GAP) * (len(widths) - 1)

    def _fits_unwrapped(self) -> bool:
        return self._spare_width([column.full_width for column in self.columns]) >= 0

    def _fits_wrapped(self) -> bool:
        return self._spare_width([self._least_width(column) for column in self.columns]) >= 0

    def _least_width(self, column: Column) -> int:
        """Return the column's own least width, or more for the main column if its cells can use more."""
        if column is not self.main:
            return column.least_width
        reserved = _LEAST_MAIN_WIDTH
        if column.name in _URL_COLUMNS:
            reserved = max(reserved, int(self._table_width * _URL_SHARE_OF_TABLE_WIDTH))
        usable = min(reserved, column.full_width)
        return max(column.least_width, usable)

    def _removable_columns(self) -> list[Column]:
        """Return all columns but the first and the main one."""
        return [column for column in self.columns[1:] if column is not self.main]

    def _move_remarks_under_row(self) -> None:
        for column in self._removable_columns():
            if column.name in _REMARK_COLUMNS:
                self.columns.remove(column)
                self.under_row.append(column)

    def _state_shared_origin_once(self) -> None:
        urls = self.main.cells
        if self.main.name not in _URL_COLUMNS or len(urls) == 1:
            return
        match = _ORIGIN.match(urls[0])
        if not match:
            return
        origin = match[0]
        if all(url.startswith(f"{origin}/") for url in urls):
            self.main.cells = [url.removeprefix(origin) for url in urls]
            self.notes.append(f"All on {origin}")

    def _drop_lesser_columns(self) -> None:
        """Leave out a request list's lesser columns until it fits. The media type stays if shortening it is enough."""
        for column in self._lesser_columns():
            if self._fits_unwrapped():
                return
            if column.name == "mime":
                column.cells = [_mime_subtype(cell) for cell in column.cells]
                if self._fits_wrapped():
                    continue
            self.columns.remove(column)
            self.left_out.append(column.name)

    def _lesser_columns(self) -> list[Column]:
        """Return the columns that a request list can do without, the least useful first."""
        lesser = [column for column in self._removable_columns() if column.name in _LESSER_REQUEST_COLUMNS]
        return sorted(lesser, key=lambda column: _LESSER_REQUEST_COLUMNS.index(column.name))

    def _split_long_headers(self) -> None:
        """Break the names that are wider than their cells at their last underscore, until the table fits."""
        longest_name_first = sorted(self.columns, key=lambda column: len(column.name), reverse=True)
        for column in longest_name_first:
            first_words, _, last_word = column.name.rpartition("_")
            overhang = width_of(column.name) - max(map(width_of, column.cells))
            if first_words and overhang > _TOLERATED_HEADER_OVERHANG and not self._fits_unwrapped():
                column.header = [f"{first_words}_", last_word]

    def _state_constants_once(self) -> None:
        constants = []
        for column in self._removable_columns():
            is_constant = len(column.cells) > 1 and len(set(column.cells)) == 1
            if is_constant:
                self.columns.remove(column)
                constants.append(glued(f"{column.name} {column.cells[0] or '-'}"))
        if constants:
            self.notes.append(f"In every row: {', '.join(constants)}")

    def _move_packet_summary_under_row(self) -> None:
        """Give a packet's summary a line of its own, so that its addresses and protocol stay in their columns."""
        if len(self.columns) > 1:
            self.columns.remove(self.main)
            self.under_row.append(self.main)
            self.main = _main_column(self.columns)

    def _move_columns_under_row(self) -> None:
        """Move columns under their row until the table fits: from the right, and those of long text before others."""
        while not self._fits_wrapped():
            removable = self._removable_columns()
            if not removable:
                return
            long_texts = [column for column in removable if column.full_width > column.least_width]
            column = long_texts[-1] if long_texts else removable[-1]
            self.columns.remove(column)
            self.under_row.insert(0, column)

    def _assign_widths(self) -> None:
        """Give each column its least width. The rest goes to a URL or a packet's summary first, and then to all."""
        for column in self.columns:
            column.width = self._least_width(column)
        spare = max(self._spare_width([column.width for column in self.columns]), 0)
        if self.main.name in _PREFERRED_MAIN_COLUMNS:
            extra = min(spare, _missing_width(self.main))
            self.main.width += extra
            spare -= extra
        _widen_evenly(self.columns, spare)


def _widen_evenly(columns: list[Column], spare: int) -> None:
    """Share the spare width among the columns. What one does not need goes to those that need more."""
    columns_left = len(columns)
    for column in sorted(columns, key=_missing_width):
        extra = min(_missing_width(column), spare // columns_left)
        column.width += extra
        spare -= extra
        columns_left -= 1


def _missing_width(column: Column) -> int:
    return column.full_width - column.width


def _mime_subtype(mime: str) -> str:
    """Shorten a media type: `application/x-protobuf` becomes `protobuf`."""
    return mime.rpartition("/")[2].removeprefix("x-")


def _main_column(columns: list[Column]) -> Column:
    for name in _PREFERRED_MAIN_COLUMNS:
        for column in columns:
            if column.name == name:
                return column
    for column in columns:
        if not column.is_numeric:
            return column
    return columns[0]
