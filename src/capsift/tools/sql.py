"""SQL over a capture."""

from typing import Any

from capsift.redaction.marks import OwnText
from capsift.replies.paging import page_size, query_table
from capsift.sources import sql_tables as capture_sql

from .framework.call import Call
from .framework.definition import Reply, tool


@tool("packets")
def query_sql(call: Call, capture: str, sql: str, limit: int | None = None, offset: int = 0) -> Reply:
    """Run one read-only DuckDB SELECT over the tables packets, connections, dns, tls and requests (requests on any
    capture). DESCRIBE a table for its columns. Secrets are already masked in them.
    """
    opened = call.open_source(capture)
    names = capture_sql.tables_in(opened, sql)
    redactor = call.redactor
    result = capture_sql.ask(opened, names, redactor, sql, page_size(limit), offset)

    def shown(cell: Any) -> Any:
        # What looked random was masked in the tables. What does so now is a fingerprint, or of the query's own making.
        if isinstance(cell, str):
            return OwnText(redactor.text(cell, by_entropy=False))
        return list(map(shown, cell)) if isinstance(cell, list) else cell

    return query_table(result.columns, map(shown, result.rows), result.total, offset)
