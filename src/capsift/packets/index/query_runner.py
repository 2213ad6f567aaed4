"""Runs the queries behind statistics and protocol summaries, and keeps their rows to be read a page at a time."""

from collections.abc import Callable, Collection, Sequence
from functools import partial
from itertools import count
from typing import Any, NamedTuple

from capsift.packets.tshark import field_catalogue
from capsift.redaction.reply_types import OwnText

from .database import Database, Parameters
from .packet_index import PacketIndex

_MACROS = """
-- A column of `details` is a list of texts, one for each time that the field occurs in the packet.
CREATE MACRO num(field) AS TRY_CAST(field[1] AS BIGINT);
CREATE MACRO nums(field) AS TRY_CAST(field AS BIGINT[]);
CREATE MACRO is_set(field) AS TRY_CAST(field[1] AS BOOLEAN);
-- These take seconds and give milliseconds.
CREATE MACRO ms(seconds) AS round(seconds * 1000, 3);
CREATE MACRO p50(seconds) AS ms(quantile_disc(seconds, 0.5));
CREATE MACRO p95(seconds) AS ms(quantile_disc(seconds, 0.95));
-- The distinct items of a list, sorted.
CREATE MACRO sorted_set(items) AS list_sort(list_distinct(items));
-- Aggregates: the sorted distinct values of a column, and those of a column of lists.
CREATE MACRO each(value) AS sorted_set(list(DISTINCT value));
CREATE MACRO each_of(field) AS sorted_set(flatten(list(DISTINCT field)));
-- 192.0.2.1:80 or [2001:db8::1]:80, or the address alone where there is no port.
CREATE MACRO endpoint(address, port) AS
    if(contains(address, ':') AND port NOT NULL, '[' || address || ']', address) || coalesce(':' || port, '');
CREATE MACRO has_layer(stack, layer) AS contains(':' || stack || ':', ':' || layer || ':');
"""


class ResultSet(NamedTuple):
    columns: list[str]
    total: int
    """How many rows it has."""
    fetch: Callable[[int, int], Sequence[Sequence[Any]]]
    """`fetch(offset, count)` gives up to that many rows."""

    @classmethod
    def of(cls, columns: list[str], rows: Sequence[Sequence[Any]]) -> "ResultSet":
        return cls(columns, len(rows), lambda offset, limit: rows[offset : offset + limit])


class _Column(NamedTuple):
    label: str
    field: str
    """The Wireshark field whose names replace the column's numbers, if any."""
    is_own_text: bool

    @classmethod
    def named(cls, name: str, own_columns: Collection[str]) -> "_Column":
        """Interpret a column's name in a query, which is `label` or `label@field`."""
        label, _, field = name.partition("@")
        return cls(label, field, is_own_text=label in own_columns)


class QueryRunner:
    """Runs queries in a database of its own, so that the tables and views they create clash with no others.

    The queries see no duplicate frames.
    """

    def __init__(self, index: PacketIndex) -> None:
        self.index = index.without_duplicates()
        self.index.execute(_MACROS)
        self._result_numbers = count()

    def run(self, sql: str, parameters: Parameters = (), own_columns: Collection[str] = ()) -> ResultSet:
        """Run the query, and keep its rows for paging.

        The text in `own_columns` is not from the traffic, so it is marked as `OwnText`, which is never masked. A column
        named `label@field` is returned as `label`, with Wireshark's names in place of that field's numbers.
        """
        table = f"result_{next(self._result_numbers)}"
        self.index.execute(f"CREATE TABLE {table} AS {sql}", parameters)
        total = self.index.value(f"SELECT count(*) FROM {table}")
        db = self.index.db
        columns = [_Column.named(name, own_columns) for name in db.connection.table(table).columns]
        return ResultSet([column.label for column in columns], total, partial(self._fetch, db, table, columns))

    def _fetch(self, db: Database, table: str, columns: list[_Column], offset: int, limit: int) -> list[list[Any]]:
        rows = [list(row) for row in db.rows(f"FROM {table} LIMIT {limit:d} OFFSET {offset:d}")]
        for position, column in enumerate(columns):
            self._convert_column(rows, position, column)
        return rows

    def _convert_column(self, rows: list[list[Any]], position: int, column: _Column) -> None:
        """Convert the cells of a `label@field` column or one of `own_columns`, in place. Others stay as they are.

        In both kinds of column, all text becomes `OwnText`.
        """
        if not rows or not (column.field or column.is_own_text):
            return
        names = {}
        if column.field:
            names = field_catalogue.value_names(self.index.settings, column.field)
        for row in rows:
            row[position] = _as_own_text(row[position], names)


def _as_own_text(cell: Any, names: dict[int, str]) -> Any:
    """Return the cell with each text marked as `OwnText`, and each number in `names` replaced by its name."""
    if isinstance(cell, list):
        return [_as_own_text(item, names) for item in cell]
    if isinstance(cell, str):
        return OwnText(cell)
    if cell in names:
        return OwnText(names[cell])
    return cell
