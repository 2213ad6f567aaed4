"""Runs a caller's SQL where it can read a few Parquet files and do nothing else.

DuckDB's own limits miss much: `repeat('x', 2e9)` ignores both the memory limit and an interrupt. So queries run in a
child process, which is this module, and which ends itself when it passes a limit. It is kept for the next query, since
loading DuckDB takes longer than most queries, and it ends with its parent.
"""

import atexit
import os
import subprocess
import sys
import threading
import time
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import msgspec

from capsift import progress
from capsift.errors import ExecutionError, InvalidParameter, LimitExceeded
from capsift.settings import MB

from .index.database import file_literal, literal, parquet

TABLES = "packets, connections, dns, tls and requests"
MOST_SECONDS, MOST_MB = 30.0, 1024
_LONGEST_CELL = 2000
_OUT_OF_TIME, _OUT_OF_MEMORY = 71, 72
_AS_IT_IS = frozenset(
    "boolean tinyint smallint integer bigint hugeint utinyint usmallint uinteger ubigint float double".split()
)


class Query(msgspec.Struct):
    sql: str
    tables: dict[str, str]
    """Names and their files."""
    limit: int
    offset: int
    seconds: float
    megabytes: int


class Result(msgspec.Struct):
    columns: list[str] = []
    rows: list[list[Any]] = []
    total: int = 0
    error: str = ""


_idle: "list[subprocess.Popen[bytes]]" = []


def run(sql: str, tables: dict[str, str], limit: int, offset: int) -> Result:
    child = _child()
    assert child.stdin and child.stdout
    answer = b""
    try:
        with progress.on_cancel(child.kill), suppress(OSError):
            child.stdin.write(msgspec.json.encode(Query(sql, tables, limit, offset, MOST_SECONDS, MOST_MB)) + b"\n")
            child.stdin.flush()
            answer = child.stdout.readline()
    finally:
        if answer.endswith(b"\n") and not _idle:
            _idle.append(child)
        else:
            _end(child)
    if child.returncode == _OUT_OF_TIME:
        raise LimitExceeded(f"The query ran for more than {MOST_SECONDS:g} s. Filter before joining, or aggregate.")
    if child.returncode == _OUT_OF_MEMORY:
        raise LimitExceeded(f"The query needs more than {MOST_MB} MB. Select fewer rows or columns.")
    if not answer.endswith(b"\n"):
        raise ExecutionError(f"The query ended DuckDB with status {child.returncode}. Try a simpler one.")
    result = msgspec.json.decode(answer, type=Result)
    if result.error:
        raise InvalidParameter(result.error)
    return result


def _child() -> "subprocess.Popen[bytes]":
    with suppress(IndexError):
        if (child := _idle.pop()).poll() is None:
            return child
        _end(child)
    return subprocess.Popen(
        [sys.executable, "-P", "-m", __name__],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
    )


def _end(child: "subprocess.Popen[bytes]") -> None:
    with suppress(OSError), child:
        with suppress(subprocess.TimeoutExpired):
            child.wait(0.05)  # one that is ending itself says why in its status
        child.kill()


@atexit.register
def _end_idle() -> None:
    while _idle:
        _end(_idle.pop())


def _watch(query: Query, done: threading.Event) -> None:
    import psutil

    deadline, process = time.monotonic() + query.seconds, psutil.Process()
    while not done.wait(0.02):
        if time.monotonic() > deadline:
            os._exit(_OUT_OF_TIME)
        if process.memory_info().rss > query.megabytes * MB:
            os._exit(_OUT_OF_MEMORY)


def _shown(position: int, kind: Any) -> str:
    """The column as something that JSON holds, of a bounded size."""
    column = f"#{position}"
    if kind.id in _AS_IT_IS:
        return column
    if kind.id == "decimal":
        return f"{column}::DOUBLE"
    if kind.id == "list" and kind.children[0][1].id in {*_AS_IT_IS, "varchar"}:
        # Past this, the reply's own limit cuts the list and says so.
        return f"{column}[:20000]"
    text = f"{column}::VARCHAR"
    return f"if(length({text}) > {_LONGEST_CELL}, left({text}, {_LONGEST_CELL}) || '…', {text})"


def _answer(query: Query) -> Result:
    import duckdb

    config: dict[str, Any] = {
        **dict.fromkeys(("autoinstall_known_extensions", "autoload_known_extensions"), False),
        "python_enable_replacements": False,
        "memory_limit": f"{query.megabytes * 3 // 4}MB",
        "temp_directory": "",
    }
    with closing(duckdb.connect(config=config)) as db:
        for name, file in query.tables.items():
            db.execute(f"CREATE VIEW {name} AS FROM {parquet(Path(file))}")
        readable = [form for file in query.tables.values() for form in (literal(file), file_literal(Path(file)))]
        db.execute(
            f"SET enable_progress_bar = false; SET TimeZone = 'UTC'; SET allowed_paths = [{', '.join(readable)}];"
            "SET enable_external_access = false; SET lock_configuration = true"
        )
        try:
            statements = db.extract_statements(query.sql)
            if [statement.type for statement in statements] != [duckdb.StatementType.SELECT]:
                return Result(error="Give one SELECT (or DESCRIBE, or SUMMARIZE). The tables are read-only.")
            relation = db.sql(query.sql)
            cells = ", ".join(_shown(position, kind) for position, kind in enumerate(relation.types, 1))
            rows = relation.limit(query.limit, query.offset).project(cells).fetchall()
            is_last_page = len(rows) < query.limit and (rows or not query.offset)
            total = query.offset + len(rows) if is_last_page else relation.count("*").fetchall()[0][0]
            return Result(relation.columns, [list(row) for row in rows], total)
        except duckdb.OutOfMemoryException:
            os._exit(_OUT_OF_MEMORY)
        except duckdb.PermissionException:
            return Result(error="A query can read the capture's tables and nothing else: no file, URL or extension.")
        except duckdb.Error as error:
            reason = " ".join(str(error).partition("\nLINE")[0].split())[:600]
            return Result(error=f"{reason} (The tables are {TABLES}; DESCRIBE one for its columns.)")


def _serve() -> None:
    for line in sys.stdin.buffer:
        query, done = msgspec.json.decode(line, type=Query), threading.Event()
        threading.Thread(target=_watch, args=(query, done), daemon=True).start()
        answer = msgspec.json.encode(_answer(query))
        done.set()
        sys.stdout.buffer.write(answer + b"\n")
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    _serve()
