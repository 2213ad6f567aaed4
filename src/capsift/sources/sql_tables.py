"""Offers a capture to SQL. Secrets are masked before SQL sees them, so no function of a value can show one."""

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
from capsift.packets.index.tables import PUBLIC
from capsift.redaction.redactor import Redactor
from capsift.store.rows import request_rows

from .pcap import PcapSource
from .source import Source

# The columns that hold text from the traffic, and whether they are lists. `packets` has only numbers and addresses.
_CAPTURED_TEXT = {
    "connections": {"server_name": False},
    "dns": {"name": False, "answers": True},
    "tls": {"sni": False, "alpn": False, "cert_subject": False, "cert_issuer": False, "cert_names": True},
}
_REQUESTS = {
    "index": "BIGINT",
    "started": "DOUBLE",
    **dict.fromkeys("method url host path template operation mime http_version".split(), "VARCHAR"),
    "resource_class": "VARCHAR",
    "status": "INTEGER",
    "failed": "BOOLEAN",
    "duration_ms": "DOUBLE",
    **dict.fromkeys("request_bytes response_bytes messages frame".split(), "BIGINT"),
}
_TABLE_NAME = re.compile(r'"table_name":"(?:\\")?(\w+)')


def tables_in(capture: Source, query: str) -> list[str]:
    """Those that a query reads. It readies them, and with that the capture's secrets."""
    with closing(Database()) as db:
        tree = db.rows("SELECT json_serialize_sql(?::VARCHAR)", [query])[0][0]
    named = set(_TABLE_NAME.findall(tree.lower()))
    if named & {"tables", "__show_tables_expanded"}:
        named = {"requests", *PUBLIC}
    names = [name for name in (*PUBLIC, "requests") if name in named]
    if not isinstance(capture, PcapSource):
        if names and "requests" not in names:
            raise UnsupportedFormat(f"{capture.entry.name} holds no packets. Its one table is requests.")
        names = ["requests"]
    if "requests" in names:
        capture.store  # noqa: B018
    return names


def ask(
    capture: Source, names: list[str], redactor: Redactor, query: str, limit: int, offset: int
) -> sql_sandbox.Result:
    with tempfile.TemporaryDirectory(dir=paths.private_dir(capture.folder.path), prefix="sql-") as folder:
        files = {name: Path(folder, f"{name}.parquet") for name in names}
        with closing(Database()) as db:
            for name in names:
                if isinstance(capture, PcapSource) and name != "requests":
                    try:
                        files[name] = _masked_table(
                            db, name, capture.packets.index.table_file(name), redactor, files[name]
                        )
                    except DamagedTable:
                        raise capture.packets.index.dropped() from None
                else:
                    db.put("requests", _REQUESTS, _requests(capture, redactor))
                    db.save("FROM requests", files[name])
        return sql_sandbox.run(query, {name: str(file) for name, file in files.items()}, limit, offset)


def _masked_table(db: Database, name: str, source: Path, redactor: Redactor, copy: Path) -> Path:
    """The table's own file if it holds no secret, and otherwise a copy with placeholders."""
    db.rows(f"SELECT count(*) FROM {parquet(source)}")  # damage is the index's fault, not the query's
    if redactor.reveal or not (columns := _CAPTURED_TEXT.get(name)):
        return source
    texts = ", ".join(f"coalesce({column}, [])" if is_list else f"[{column}]" for column, is_list in columns.items())
    distinct = db.rows(f"SELECT DISTINCT unnest(flatten([{texts}])) FROM {parquet(source)}")
    changed = [(text, safe) for (text,) in distinct if text and (safe := redactor.text(text)) != text]
    if not changed:
        return source
    db.put("changed", {"raw": "VARCHAR", "safe": "VARCHAR"}, changed)
    replacements = (
        f"""(SELECT list(coalesce(safe, item) ORDER BY place) FROM unnest({column}) WITH ORDINALITY items(item, place)
            LEFT JOIN changed ON raw = item)"""
        if is_list
        else f"(SELECT safe FROM changed WHERE raw = {column})"
        for column, is_list in columns.items()
    )
    replaced = ", ".join(
        f"coalesce({new}, {column}) AS {column}" for column, new in zip(columns, replacements, strict=True)
    )
    db.save(f"SELECT * REPLACE ({replaced}) FROM {parquet(source)} ORDER BY file_row_number", copy)
    return copy


def _requests(capture: Source, redactor: Redactor) -> Iterator[list[Any]]:
    store = capture.store
    frames = {}
    if isinstance(capture, PcapSource):
        frames = {head.index: first_frame(head) for head in store.heads()}
    stored_columns = [name for name in _REQUESTS if name != "frame"]
    for row in request_rows(store):
        cells = [getattr(row, name) for name in stored_columns]
        yield [*(redactor.text(cell) if isinstance(cell, str) else cell for cell in cells), frames.get(row.index)]
