"""Builds a long SQL query from small, named steps."""


def with_tables(*, select: str, **tables: str) -> str:
    """Return the query `select`, preceded by a WITH clause that defines each of `tables` under its keyword.

    A table can read those before it. They exist only within the query, so DuckDB still plans it as a whole.
    """
    definitions = [f"{name} AS (\n{query.strip()}\n)" for name, query in tables.items()]
    return "WITH " + ",\n".join(definitions) + "\n" + select
