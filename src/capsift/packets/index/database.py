"""DuckDB over Parquet files: cancellable, bounded in memory, and raising capsift's errors."""

import copy
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from contextvars import copy_context
from pathlib import Path
from types import NoneType, UnionType
from typing import TYPE_CHECKING, Any, TypeVar, get_args, get_origin

import msgspec

from capsift import progress
from capsift.cache import DamagedIndex
from capsift.errors import DISK_FULL, ExecutionError

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

StructType = TypeVar("StructType", bound=msgspec.Struct)
Parameters = Sequence[Any] | Mapping[str, Any]

NO_EXTENSIONS = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
}
"""The settings that keep DuckDB from loading code and from reading Python's variables as tables."""

_MEMORY_WITH_SPILL = "400MB"
_MEMORY_WITHOUT_SPILL = "1GB"
_ERROR_HEAD_LENGTH = 500
_GLOB_CHARACTERS = str.maketrans({"*": "[*]", "?": "[?]", "[": "[[]"})
_SQL_TYPES = {bool: "BOOLEAN", int: "BIGINT", float: "DOUBLE", str: "VARCHAR"}


class DamagedTable(DamagedIndex):
    """A table could not be read or written."""


def literal(value: str | Path) -> str:
    """Return the value as an SQL string."""
    return "'" + str(value).replace("'", "''") + "'"


def file_literal(path: Path) -> str:
    """Return the path as an SQL string for DuckDB's readers, which take every name as a glob."""
    return literal(str(path).translate(_GLOB_CHARACTERS))


def parquet(*files: Path, by_name: bool = False) -> str:
    """Return an SQL expression that reads the files as one table. `by_name` is for files whose columns differ."""
    names = ", ".join(map(file_literal, files))
    # With Hive partitioning, a folder of the user's named `a=b` would become a column.
    return f"read_parquet([{names}], hive_partitioning = false, union_by_name = {by_name})"


class Database:
    """An in-memory database, for one thread."""

    def __init__(self, spill: Path | None = None, threads: int | None = None) -> None:
        """`spill` is a folder for the work that does not fit in memory."""
        import duckdb

        config: dict[str, Any] = {**NO_EXTENSIONS, "memory_limit": _MEMORY_WITHOUT_SPILL, "temp_directory": ""}
        if spill:
            config.update(memory_limit=_MEMORY_WITH_SPILL, temp_directory=str(spill))
        if threads:
            config["threads"] = threads
        self.connection: DuckDBPyConnection = duckdb.connect(config=config)
        self.connection.execute("SET enable_progress_bar = false")
        self.is_closed = False

    def rows(self, sql: str, parameters: Parameters = ()) -> list[tuple[Any, ...]]:
        """Run the statements, and return the rows of the last. Raises DamagedTable if a file cannot be used."""
        with self._guarded():
            return self.connection.execute(sql, parameters).fetchall()

    def arrays(self, sql: str, parameters: Parameters = ()) -> dict[str, Any]:
        """Return each column as a numpy array. The query must give no NULLs. Raises as `rows` does."""
        with self._guarded():
            return self.connection.execute(sql, parameters).fetchnumpy()

    def execute(self, sql: str, parameters: Parameters = ()) -> None:
        """Run statements for their effect. Raises as `rows` does."""
        self.rows(sql, parameters)

    @property
    def columns(self) -> list[str]:
        """The column names of the last query."""
        return [column[0] for column in self.connection.description]

    def save(self, query: str, target: Path) -> None:
        """Write the query's rows to a Parquet file."""
        self.execute(f"COPY ({query}) TO {literal(target)} (FORMAT parquet, ROW_GROUP_SIZE 65536)")

    @contextmanager
    def in_background(self, work: Callable[["Database"], object]) -> Iterator[None]:
        """Run `work` in another thread on a second connection while the block runs, and wait for it at the end.

        This saves time because a query of a small table keeps only one core busy.
        """
        other = copy.copy(self)
        other.connection = self.connection.cursor()  # in DuckDB, a further connection to the same database
        other.connection.execute("SET enable_progress_bar = false")
        with closing(other), ThreadPoolExecutor(1) as thread:
            done = thread.submit(copy_context().run, work, other)
            yield
            done.result()

    def put(self, name: str, columns: Mapping[str, str], rows: Iterable[Sequence[Any]]) -> None:
        """Make a table of Python values. `columns` gives each column's SQL type by its name."""
        self._put_records(name, columns, [dict(zip(columns, row, strict=True)) for row in rows])

    def put_structs(self, name: str, row_type: type[StructType], rows: Iterable[StructType]) -> None:
        """Make a table with a column for each field of the Struct."""
        columns = {field.name: _sql_type(field.type) for field in msgspec.structs.fields(row_type)}
        self._put_records(name, columns, list(rows))

    def _put_records(self, name: str, columns: Mapping[str, str], records: list[Any]) -> None:
        # The records travel as one JSON text, because binding their values one by one is far slower.
        shape = literal(msgspec.json.encode([columns]).decode())  # such as '[{"frame":"BIGINT"}]'
        # The inner `unnest` turns the list into rows, and the outer one turns each record into columns.
        query = f"SELECT unnest(record) FROM (SELECT unnest(from_json(?, {shape})) AS record)"
        self.execute(f"CREATE OR REPLACE TABLE {name} AS {query}", [msgspec.json.encode(records).decode()])

    def close(self) -> None:
        self.connection.close()
        self.is_closed = True

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        """Make the block's query cancellable, and turn DuckDB's errors into capsift's."""
        import duckdb

        if self.is_closed:
            raise ExecutionError("The capture has been closed. Read its results while it is open.")
        try:
            with progress.on_cancel(self.connection.interrupt):
                yield
        except duckdb.OutOfMemoryException:
            raise ExecutionError("The capture is too large for this question. Split it with edit_capture.") from None
        except duckdb.Error as error:
            if _is_disk_full(error):
                raise ExecutionError(DISK_FULL) from None
            if _is_bug_in_our_sql(error):
                raise
            raise DamagedTable("A file of the packet index could not be read or written. Check the disk.") from error


def _is_disk_full(error: Exception) -> bool:
    return "No space left" in str(error) or "not enough space" in str(error)


def _is_bug_in_our_sql(error: Exception) -> bool:
    import duckdb

    # A damaged Parquet file can raise the same classes of error as wrong SQL, but its message names the file.
    names_a_file = ".parquet" in str(error)[:_ERROR_HEAD_LENGTH]
    return isinstance(error, duckdb.ProgrammingError | duckdb.DataError) and not names_a_file


def _sql_type(annotation: Any) -> str:
    """Return DuckDB's type for bool, int, float or str, for a list of one of them, or for any of these `| None`."""
    if get_origin(annotation) is UnionType:
        (value_type,) = set(get_args(annotation)) - {NoneType}
        return _sql_type(value_type)
    if get_origin(annotation) is list:
        return _sql_type(get_args(annotation)[0]) + "[]"
    return _SQL_TYPES[annotation]
