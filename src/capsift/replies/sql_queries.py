"""The reply of query_sql."""

from typing import Any

from capsift.library.sql_queries import QueryResult
from capsift.redaction.reply_types import DerivedText, OwnText, Record

from .paging import LONGEST_CELL, Page, page_size
from .reply_context import ReplyContext


def query_sql(context: ReplyContext, result: QueryResult, *, limit: int | None = None, offset: int = 0) -> Record:
    """Present a query's rows. The envelope masks the columns' names too, since a query can make them from anything."""
    page = result.shortened_page(offset, page_size(limit), LONGEST_CELL)
    columns = list(page.columns)
    rows = list(page.rows)
    # If the tables were masked before the query ran, any random-looking text is the query's own, such as a hash.
    if result.is_from_masked_tables:
        columns = _as_derived(columns)
        rows = _as_derived(rows)
    return Record(columns=columns, rows=Page(rows, page.total, offset))


def _as_derived(value: Any) -> Any:
    """Mark each string as `DerivedText`, which is searched for known secrets but not masked for looking random."""
    if isinstance(value, list):
        return [_as_derived(item) for item in value]
    if isinstance(value, str) and not isinstance(value, OwnText):
        return DerivedText(value)
    return value
