"""The reply of query_sql."""

from typing import Any

from capsift.library.sql_queries import QueryResult
from capsift.redaction.reply_types import DerivedText, OwnText, Record

from .paging import LONGEST_CELL, Page, page_size
from .reply_context import ReplyContext


def query_sql(context: ReplyContext, result: QueryResult, *, limit: int | None = None, offset: int = 0) -> Record:
    """Present a query's rows.

    A query can make a column's name from anything, so the names are masked like the cells.
    """
    page = result.shortened_page(offset, page_size(limit), LONGEST_CELL)
    columns = list(page.columns)
    rows = list(page.rows)
    if result.is_from_masked_tables:
        columns = _as_derived(columns)
        rows = _as_derived(rows)
    return Record(columns=columns, rows=Page(rows, page.total, offset))


def _as_derived(value: Any) -> Any:
    """Mark each string as `DerivedText`, so that a hash which the query computed is not masked for looking random."""
    if isinstance(value, list):
        return [_as_derived(item) for item in value]
    if isinstance(value, str) and not isinstance(value, OwnText):
        return DerivedText(value)
    return value
