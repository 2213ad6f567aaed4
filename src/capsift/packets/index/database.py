"""DuckDB over Parquet files: cancellable, bounded in memory, with its failures put into words."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from capsift import progress
from capsift.cache import DamagedIndex
from capsift.errors import DISK_FULL, ExecutionError

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

MEMORY_LIMIT = "400MB"


class DamagedTable(DamagedIndex):
    """A table could not be read or written."""


def literal(value: str | Path) -> str:
    return "'" + str(value).replace("'", "''") + "'"


def file_literal(path: Path) -> str:
    """For DuckDB's readers, which take every name as a glob."""
    return literal("".join(f"[{char}]" if char in "*?[" else char for char in str(path)))


def parquet(*files: Path, by_name: bool = False) -> str:
    """`by_name` is for files whose columns differ."""
    # A folder of the user's named `a=b` is no column.
    names = ", ".join(map(file_literal, files))
    return f"read_parquet([{names}], hive_partitioning = false, union_by_name = {by_name})"


class Database:
    """For one thread."""

    def __init__(self, spill: Path | None = None, threads: int | None = None) -> None:
        import duckdb

        config: dict[str, Any] = {
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "python_enable_replacements": False,
            "memory_limit": MEMORY_LIMIT if spill else "1GB",
            "temp_directory": str(spill or ""),
        }
        self.connection: DuckDBPyConnection = duckdb.connect(config=config | ({"threads": threads} if threads else {}))
        self.connection.execute("SET enable_progress_bar = false")

    def rows(self, sql: str, parameters: Sequence[Any] | Mapping[str, Any] = ()) -> list[tuple[Any, ...]]:
        with self._guarded():
            return self.connection.execute(sql, parameters).fetchall()

    @property
    def columns(self) -> list[str]:
        """Of the last query."""
        return [column[0] for column in self.connection.description]

    def save(self, query: str, target: Path) -> None:
        self.rows(f"COPY ({query}) TO {literal(target)} (FORMAT parquet, ROW_GROUP_SIZE 65536)")

    def put(self, name: str, columns: Mapping[str, str], rows: Iterable[Sequence[Any]]) -> None:
        """Make a table of Python values. They travel as one JSON text: binding them one by one is far slower."""
        records = msgspec.json.encode([dict(zip(columns, row, strict=True)) for row in rows]).decode()
        shape = literal(msgspec.json.encode([columns]).decode())
        query = f"SELECT unnest(record) FROM (SELECT unnest(from_json(?, {shape})) AS record)"
        self.rows(f"CREATE OR REPLACE TABLE {name} AS {query}", [records])

    def close(self) -> None:
        self.connection.close()

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        import duckdb

        try:
            with progress.on_cancel(self.connection.interrupt):
                yield
        except duckdb.OutOfMemoryException:
            raise ExecutionError("The capture is too large for this question. Split it with edit_capture.") from None
        except duckdb.Error as error:
            if "No space left" in str(error) or "not enough space" in str(error):
                raise ExecutionError(DISK_FULL) from None
            if isinstance(error, duckdb.ProgrammingError | duckdb.DataError) and ".parquet" not in str(error)[:500]:
                raise
            raise DamagedTable("A file of the packet index could not be read or written. Check the disk.") from error
