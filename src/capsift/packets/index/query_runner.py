"""Runs the queries behind statistics and protocol summaries, a page at a time."""

from typing import Any, NamedTuple

from capsift.packets.tshark import fields

from .packet_index import PacketIndex, Parameters

_MACROS = """
CREATE OR REPLACE MACRO num(field) AS TRY_CAST(field[1] AS BIGINT);
CREATE OR REPLACE MACRO nums(field) AS TRY_CAST(field AS BIGINT[]);
CREATE OR REPLACE MACRO is_set(field) AS TRY_CAST(field[1] AS BOOLEAN);
CREATE OR REPLACE MACRO ms(seconds) AS round(seconds * 1000, 3);
CREATE OR REPLACE MACRO p50(seconds) AS ms(quantile_disc(seconds, 0.5));
CREATE OR REPLACE MACRO p95(seconds) AS ms(quantile_disc(seconds, 0.95));
CREATE OR REPLACE MACRO sorted_set(items) AS list_sort(list_distinct(items));
CREATE OR REPLACE MACRO each(value) AS sorted_set(list(DISTINCT value));
CREATE OR REPLACE MACRO each_of(field) AS sorted_set(flatten(list(DISTINCT field)));
CREATE OR REPLACE MACRO endpoint(address, port) AS
    if(contains(address, ':') AND port NOT NULL, '[' || address || ']', address) || coalesce(':' || port, '');
CREATE OR REPLACE MACRO has_layer(stack, layer) AS contains(':' || stack || ':', ':' || layer || ':');
"""
_LONGEST_LIST = 12


class QueryPage(NamedTuple):
    columns: list[str]
    rows: list[list[Any]]
    """Those from the offset that was asked for."""
    total: int


class QueryRunner:
    """A column named `label@field` is shown as `label`, with Wireshark's names for that field's numbers."""

    def __init__(self, index: PacketIndex) -> None:
        self.index = index
        index.rows(_MACROS)

    def page(self, sql: str, limit: int, offset: int = 0, parameters: Parameters = ()) -> QueryPage:
        index = self.index
        index.rows(f"CREATE OR REPLACE TABLE answer AS {sql}", parameters)
        total = index.rows("SELECT count(*) FROM answer")[0][0]
        rows = index.rows(f"FROM answer LIMIT {limit:d} OFFSET {offset:d}")
        labels, _, named = zip(*(column.partition("@") for column in index.db.columns), strict=True)
        names = [fields.value_names(index.settings, field) if field and rows else {} for field in named]
        return QueryPage(list(labels), [list(map(_shown, row, names)) for row in rows], total)

    def facts(self, sql: str) -> dict[str, Any]:
        """The one row of a query, without its empty cells."""
        answer = self.page(sql, 1)
        cells = zip(answer.columns, answer.rows[0], strict=True)
        return {label: value for label, value in cells if value not in (None, [])}


def _shown(value: Any, names: dict[int, str]) -> Any:
    if isinstance(value, list):
        more = [f"… {len(value) - _LONGEST_LIST} more"] if len(value) > _LONGEST_LIST else []
        return [_shown(item, names) for item in value[:_LONGEST_LIST]] + more
    return names.get(value, value) if isinstance(value, int) else value
