"""Builds a long SQL query from small, named steps."""

from collections.abc import Collection


def with_tables(*, select: str, materialized: Collection[str] = (), **tables: str) -> str:
    """Return the query `select`, preceded by a WITH clause that defines each of `tables` under its keyword.

    A table can read those before it. They exist only within the query, so DuckDB still plans it as a whole.
    The tables named in `materialized` are computed just once, however often they are read.
    """
    definitions = []
    for name, query in tables.items():
        hint = "MATERIALIZED " if name in materialized else ""
        definitions.append(f"{name} AS {hint}(\n{query.strip()}\n)")
    return "WITH " + ",\n".join(definitions) + "\n" + select
