"""The child process of `sql_sandbox`. It answers each line of JSON on its input, a `Query`, with a `Result`."""

import os
import sys
import threading
import time
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import msgspec

from capsift.settings import MB

from .index.database import NO_EXTENSIONS, file_literal, literal, parquet

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection, DuckDBPyRelation

# The exit statuses with which the worker reports that a query exceeded a limit.
OUT_OF_TIME = 71
OUT_OF_MEMORY = 72

_TABLES = "packets, connections, dns, tls, transactions and requests"
_JSON_TYPES = frozenset(
    "boolean tinyint smallint integer bigint hugeint utinyint usmallint uinteger ubigint float double".split()
)
_LONGEST_LIST = 20_000
_LONGEST_ERROR = 600
_WATCH_INTERVAL_S = 0.02


class Window(NamedTuple):
    """The part of a query's result to return."""

    offset: int
    limit: int
    longest_cell: int
    """Longer text is cut to this many characters and an ellipsis."""


class Query(msgspec.Struct):
    sql: str
    tables: dict[str, list[str]]
    """Each table's files by its name."""
    window: Window
    seconds: float
    megabytes: int


class Result(msgspec.Struct):
    columns: list[str] = []
    rows: list[list[Any]] = []
    total: int = 0
    table_columns: set[str] = set()
    """The column names of the tables that the query was given."""
    error: str = ""


def _enforce_limits(query: Query, done: threading.Event) -> None:
    """End this process if the query takes too long or too much memory."""
    import psutil

    deadline = time.monotonic() + query.seconds
    process = psutil.Process()
    while not done.wait(_WATCH_INTERVAL_S):
        if time.monotonic() > deadline:
            os._exit(OUT_OF_TIME)
        if process.memory_info().rss > query.megabytes * MB:
            os._exit(OUT_OF_MEMORY)


def _json_cell(position: int, sql_type: Any, longest: int) -> str:
    """Return SQL that converts the column at this position to a JSON-compatible value of bounded size."""
    column = f"#{position}"
    if sql_type.id in _JSON_TYPES:
        return column
    if sql_type.id == "decimal":
        return f"{column}::DOUBLE"
    if sql_type.id == "list":
        _, item_type = sql_type.children[0]
        if item_type.id in _JSON_TYPES or item_type.id == "varchar":
            return f"{column}[:{_LONGEST_LIST}]"  # a reply's own limit cuts the list sooner, and says so
    text = f"{column}::VARCHAR"
    return f"if(length({text}) > {longest}, left({text}, {longest}) || '…', {text})"


def _lock_down(db: "DuckDBPyConnection", tables: dict[str, list[str]]) -> None:
    """Attach the tables, and forbid every other file and any change of settings."""
    allowed_paths = []
    for name, files in tables.items():
        db.execute(f"CREATE VIEW {name} AS FROM {parquet(*map(Path, files))}")
        for file in files:
            allowed_paths += [literal(file), file_literal(Path(file))]  # plain, and with glob characters escaped
    db.execute(
        f"SET enable_progress_bar = false; SET TimeZone = 'UTC'; SET allowed_paths = [{', '.join(allowed_paths)}];"
        "SET enable_external_access = false; SET lock_configuration = true"
    )


def _select(db: "DuckDBPyConnection", query: Query) -> Result:
    """Run the query, and return the rows in its window with the total number of rows."""
    window = query.window
    relation = db.sql(query.sql)
    cells = [_json_cell(position, sql_type, window.longest_cell) for position, sql_type in enumerate(relation.types, 1)]
    rows = relation.limit(window.limit, window.offset).project(", ".join(cells)).fetchall()
    total = _total_rows(relation, window, rows_in_window=len(rows))
    return Result(relation.columns, [list(row) for row in rows], total, _column_names(db, query.tables))


def _total_rows(relation: "DuckDBPyRelation", window: Window, rows_in_window: int) -> int:
    """Return how many rows the query has. On its last page that is known without running it again."""
    may_be_past_the_end = window.offset > 0 and rows_in_window == 0
    is_last_page = rows_in_window < window.limit and not may_be_past_the_end
    if is_last_page:
        return window.offset + rows_in_window
    return int(relation.count("*").fetchall()[0][0])


def _column_names(db: "DuckDBPyConnection", table_names: Iterable[str]) -> set[str]:
    names = set()
    for table_name in table_names:
        names.update(db.view(table_name).columns)
    return names


def _answer(query: Query) -> Result:
    import duckdb

    duckdb_megabytes = query.megabytes * 3 // 4  # the rest is left to Python
    config: dict[str, Any] = {**NO_EXTENSIONS, "memory_limit": f"{duckdb_megabytes}MB", "temp_directory": ""}
    with closing(duckdb.connect(config=config)) as db:
        _lock_down(db, query.tables)
        try:
            statement_types = [statement.type for statement in db.extract_statements(query.sql)]
            if statement_types != [duckdb.StatementType.SELECT]:
                return Result(error="Give one SELECT (or DESCRIBE, or SUMMARIZE). The tables are read-only.")
            return _select(db, query)
        except duckdb.OutOfMemoryException:
            os._exit(OUT_OF_MEMORY)
        except duckdb.PermissionException:
            return Result(error="A query can read the capture's tables and nothing else: no file, URL or extension.")
        except duckdb.Error as error:
            without_quoted_query = str(error).partition("\nLINE")[0]
            reason = " ".join(without_quoted_query.split())[:_LONGEST_ERROR]
            return Result(error=f"{reason} (The tables are {_TABLES}; DESCRIBE one for its columns.)")


def _serve() -> None:
    for line in sys.stdin.buffer:
        query = msgspec.json.decode(line, type=Query)
        done = threading.Event()
        threading.Thread(target=_enforce_limits, args=(query, done), daemon=True).start()
        answer = msgspec.json.encode(_answer(query))
        done.set()
        sys.stdout.buffer.write(answer + b"\n")
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    _serve()
