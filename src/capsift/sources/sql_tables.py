"""Prepares a capture's tables for an SQL query.

Their text is masked before the query runs. Masking only the result would let `substr` or `hex` show a secret.
"""

import re
import tempfile
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

from capsift import paths
from capsift.errors import UnsupportedFormat
from capsift.packets import sql_sandbox
from capsift.packets.http.exchanges import first_frame
from capsift.packets.index.database import DamagedTable, Database, parquet
from capsift.packets.index.table_builder import PUBLIC
from capsift.packets.time_budget.connections_table import connections_file
from capsift.packets.transactions.table import public_columns, transactions_file
from capsift.redaction.redactor import Redactor
from capsift.store.request_rows import request_rows

from .source import Source

_ALL_TABLES = [*PUBLIC, "transactions", "requests"]
# The columns that hold text from the traffic. `packets` has only numbers, addresses and Wireshark's words.
_CAPTURED_COLUMNS = {
    "connections": ["server_name"],
    "dns": ["name", "answers"],
    "tls": ["sni", "alpn", "cert_subject", "cert_issuer", "cert_names"],
    "transactions": ["operation", "statement", "error"],
}
_LIST_COLUMNS = ("answers", "cert_names")
# Each is an attribute of `RequestRow`.
_REQUEST_COLUMNS = {
    "index": "BIGINT",
    "started": "DOUBLE",
    "method": "VARCHAR",
    "url": "VARCHAR",
    "host": "VARCHAR",
    "path": "VARCHAR",
    "template": "VARCHAR",
    "operation": "VARCHAR",
    "mime": "VARCHAR",
    "http_version": "VARCHAR",
    "resource_class": "VARCHAR",
    "status": "INTEGER",
    "failed": "BOOLEAN",
    "duration_ms": "DOUBLE",
    "request_bytes": "BIGINT",
    "response_bytes": "BIGINT",
    "messages": "BIGINT",
}
# A table's name in a query's syntax tree as JSON. It may be in quotes, which are escaped there.
_TABLE_NAME = re.compile(r'"table_name":"(?:\\")?(\w+)')
# The names that `SHOW TABLES` has in the syntax tree. Such a query needs every table.
_READ_BY_SHOW_TABLES = {"tables", "__show_tables_expanded"}


def tables_for(source: Source, query: str) -> list[str]:
    """Return the tables to give to a query: those that it names, or just `requests` if the source has no packets.

    Raises UnsupportedFormat if the source has no packets and the query names packet tables but not `requests`.
    """
    with closing(Database()) as db:
        syntax_tree = db.rows("SELECT json_serialize_sql(?::VARCHAR)", [query])[0][0]
    named = set(_TABLE_NAME.findall(syntax_tree.lower()))
    if named & _READ_BY_SHOW_TABLES:
        named.update(_ALL_TABLES)
    tables = [name for name in _ALL_TABLES if name in named]
    if source.packets:
        return tables
    if tables and "requests" not in tables:
        raise UnsupportedFormat(f"{source.entry.name} holds no packets. Its one table is requests.")
    return ["requests"]


def run_query(
    source: Source, tables: list[str], redactor: Redactor, query: str, window: sql_sandbox.Window
) -> sql_sandbox.Result:
    """Run the query in the sandbox, on these tables as the redactor masks them."""
    with tempfile.TemporaryDirectory(dir=paths.private_dir(source.folder.path), prefix="sql-") as folder:
        files = {}
        with closing(Database()) as db:
            for name in tables:
                copy = Path(folder, f"{name}.parquet")
                if name == "requests":
                    db.put("requests", _REQUEST_COLUMNS | {"frame": "BIGINT"}, _masked_requests(source, redactor))
                    db.save("FROM requests", copy)
                    files[name] = [copy]
                else:
                    files[name] = _masked_packet_table(db, source, name, redactor, copy)
        return sql_sandbox.run(query, files, window)


def _masked_requests(source: Source, redactor: Redactor) -> Iterator[list[Any]]:
    """Yield the rows of the `requests` table: the masked `_REQUEST_COLUMNS`, and then the first frame's number."""
    frames = {}
    if source.packets:
        frames = {head.index: first_frame(head) for head in source.store.heads()}
    for request in request_rows(source.store):
        row = []
        for column in _REQUEST_COLUMNS:
            cell = getattr(request, column)
            if isinstance(cell, str) and column != "resource_class":  # the class is our own word
                cell = redactor.text(cell)
            row.append(cell)
        row.append(frames.get(request.index))
        yield row


def _masked_packet_table(db: Database, source: Source, name: str, redactor: Redactor, copy: Path) -> list[Path]:
    """Return the table's Parquet files. If they hold a secret, write `copy` with placeholders and return that."""
    index = source.require_packets().index
    columns = _CAPTURED_COLUMNS.get(name, [])
    try:
        files = _unmasked_files(db, source, name, copy.parent, with_literals=redactor.reveal)
        table = parquet(*files)
        # A damaged file should fail here. In the sandbox, the error would be blamed on the user's query.
        db.rows(f"SELECT count(*) FROM {table}")
        masked_texts = _masked_texts(db, table, columns, redactor)
        if not masked_texts:
            return files
        db.put("masked_texts", {"raw": "VARCHAR", "masked": "VARCHAR"}, masked_texts.items())
        replacements = ", ".join(map(_masked_column, columns))
        # `file_index` and `file_row_number` are hidden columns of DuckDB's Parquet reader. They keep the rows in order.
        db.save(f"SELECT * REPLACE ({replacements}) FROM {table} ORDER BY file_index, file_row_number", copy)
    except DamagedTable:
        raise index.drop_damaged() from None
    return [copy]


def _unmasked_files(db: Database, source: Source, name: str, folder: Path, *, with_literals: bool) -> list[Path]:
    """Return the index's Parquet files for the table. For `transactions`, write its public columns to `folder`.

    `with_literals` says whether the `statement` of a transaction keeps its literal values, which may be secrets.
    """
    index = source.require_packets().index
    if name == "transactions":
        all_columns = transactions_file(index, lambda: source.store)
        public = folder / "public-transactions.parquet"
        db.save(public_columns(all_columns, with_literals=with_literals), public)
        return [public]
    if name == "connections":
        return [connections_file(index)]
    return index.table_files(name)


def _masked_texts(db: Database, table: str, columns: list[str], redactor: Redactor) -> dict[str, str]:
    """Return each text in these columns that holds a secret, and its masked form. `table` is SQL for their table."""
    if redactor.reveal:
        return {}
    masked_texts = {}
    for column in columns:
        for text in _distinct_texts(db, table, column):
            masked = redactor.text(text)
            if masked != text:
                masked_texts[text] = masked
    return masked_texts


def _distinct_texts(db: Database, table: str, column: str) -> list[str]:
    value = f"unnest({column})" if column in _LIST_COLUMNS else column
    return [text for (text,) in db.rows(f"SELECT DISTINCT {value} FROM {table}") if text]


def _masked_column(column: str) -> str:
    """Return SQL that selects the column, with each text replaced by its masked form if `masked_texts` has one."""
    if column in _LIST_COLUMNS:
        replacement = f"""
            SELECT list(coalesce(masked, item) ORDER BY place) FROM unnest({column}) WITH ORDINALITY items(item, place)
            LEFT JOIN masked_texts ON raw = item"""
    else:
        replacement = f"SELECT masked FROM masked_texts WHERE raw = {column}"
    return f"coalesce(({replacement}), {column}) AS {column}"
