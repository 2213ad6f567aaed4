"""Names the Parquet files of the index's tables and of the shards' tables, writes them, and gives them to queries."""

from collections.abc import Sequence
from pathlib import Path

from .database import Database, parquet
from .tshark_fields import DETAIL_FIELDS


def table_file(folder: Path, name: str) -> Path:
    return folder / f"{name}.parquet"


def table_files(folder: Path, name: str) -> list[Path]:
    """Return the files of a finished table, in the order of its rows. Only `packets` may have several."""
    return sorted(folder.glob(f"{name}.*.parquet")) or [table_file(folder, name)]


def shard_table(folders: Sequence[Path], name: str) -> str:
    """Return SQL that reads this table of all the shards. Its column `file_index` is the number of a row's shard."""
    files = [table_file(folder, name) for folder in folders]
    columns_may_differ = name == "details"  # each shard has only the fields that were asked for
    return parquet(*files, by_name=columns_may_differ)


def with_all_details(source: str) -> str:
    """Return a query of `source` that has every column of `details`.

    A stored file has only the fields that tshark was asked for. The query gives NULL for the other fields.
    """
    empty = ", ".join(f'NULL::VARCHAR[] AS "{field}"' for field in DETAIL_FIELDS)
    return f"FROM {source} UNION ALL BY NAME SELECT {empty} WHERE false"


def attach(db: Database, folder: Path, name: str, *, with_duplicates: bool = True) -> None:
    """Make a table's files available to queries, under the table's name."""
    source = parquet(*table_files(folder, name))
    query = with_all_details(source) if name == "details" else f"FROM {source}"
    if not with_duplicates and name == "packets":
        query += " WHERE duplicate_of IS NULL"
    if not with_duplicates and name == "details":
        copies = f"FROM {parquet(*table_files(folder, 'packets'))} WHERE duplicate_of NOT NULL"
        query = f"FROM ({query}) ANTI JOIN ({copies}) USING (frame)"
    db.execute(f"CREATE VIEW {name} AS {query}")


def save(db: Database, folder: Path, name: str, query: str) -> None:
    """Write a table, and attach it for the queries that follow."""
    db.save(query, table_file(folder, name))
    attach(db, folder, name)
