"""SQL over a capture."""

from capsift.redaction.marks import Record
from capsift.replies import statistics as replies

from .framework.call import Call
from .framework.definition import tool


@tool("packets")
def query_sql(call: Call, capture: str, sql: str, limit: int | None = None, offset: int = 0) -> Record:
    """Run one read-only DuckDB SELECT over the tables packets, connections, dns, tls and requests (requests on any
    capture). DESCRIBE a table for its columns. Secrets are already masked in them.
    """
    result = call.open(capture).query_sql(sql)
    return replies.query_sql(call, result, limit=limit, offset=offset)
