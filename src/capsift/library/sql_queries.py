"""The method of `Capture` that runs SQL over its tables."""

from collections.abc import Iterator
from typing import Any

from capsift.packets import sql_sandbox
from capsift.redaction.reply_types import OwnText
from capsift.sources import sql_tables

from .capture_base import CaptureBase
from .lazy_results import Table, TablePage
from .system_errors import explained

_LONGEST_SQL_CELL = 1_000_000


class QueryResult(Table):
    """The rows of an SQL query. The query runs each time that they are read."""

    def __init__(self, capture: CaptureBase, sql: str) -> None:
        super().__init__(self._page)
        self._capture = capture
        self._sql = sql
        self._tables = sql_tables.tables_for(capture.source, sql)

    @property
    def is_from_masked_tables(self) -> bool:
        return not self._capture.workspace.view_redactor.reveal

    def shortened_page(self, offset: int, count: int, longest_cell: int) -> TablePage:
        """Return a page whose texts are cut at `longest_cell` characters.

        A column name that comes from capsift's own tables is marked as `OwnText`, so that it is not masked.
        """
        source = self._capture.source
        window = sql_sandbox.Window(offset, count, longest_cell)
        with explained(source.settings, [source]):
            result = sql_tables.run_query(
                source, self._tables, self._capture.workspace.view_redactor, self._sql, window
            )
        columns = [OwnText(name) if name in result.table_columns else name for name in result.columns]
        return TablePage(columns, result.rows, result.total)

    def _page(self, offset: int, count: int) -> TablePage:
        return self.shortened_page(offset, count, _LONGEST_SQL_CELL)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        # All rows come from one run, since a query without ORDER BY may order them differently each time.
        page = self._first_page
        if len(page.rows) < page.total:
            page = self._page(0, page.total)
        for row in page.rows:
            yield dict(zip(page.columns, row, strict=True))


class SqlMethods(CaptureBase):
    def query_sql(self, sql: str) -> QueryResult:
        """Return the rows of one read-only DuckDB SELECT over the tables that docs/sql.md describes.

        The query runs when the result is read. That raises InvalidParameter if the query is faulty or is not a SELECT,
        and LimitExceeded past 30 s or 1,024 MB. Text is cut at a million characters, and a list at 20,000 items.
        Raises UnsupportedFormat at once if the query needs packets and the capture has none.
        """
        return QueryResult(self, sql)
