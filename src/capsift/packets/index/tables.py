"""Joins the rows of the shards (the separately dissected parts of a capture) into the tables of the index.

Frames and streams are renumbered as Wireshark would number them in the whole capture.
"""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from capsift.packets.tcp_flags import SYN

from .columns import DETAIL_FIELDS, TCP_EVENTS
from .connections import CONNECTIONS
from .database import Database, parquet
from .dns import DNS_TYPES, LOOKUPS
from .duplicates import create_duplicates
from .one_way import ONE_WAY_PATHS, ONE_WAY_STREAMS

PUBLIC = ("packets", "connections", "dns", "tls")
PRIVATE = ("details", "experts", "one_way_paths")
"""The tables that query_sql may not read. The first two quote payloads."""


class ShardRows(NamedTuple):
    """One shard's rows."""

    folder: Path
    file: int
    """The position of its capture file in the set."""
    frames_before: int
    """How many frames the earlier files have."""


# Wireshark numbers streams in the order in which it meets them. A flow that does not begin with a SYN continues the
# last one between the same ends, if that was in an earlier file. `root` is the position of a stream's first flow.
_STREAMS = """
CREATE TABLE streams AS
WITH flows AS (
    SELECT f.*, shard, file, (first_frame + frames_before)::HUGEINT << 32 | stream AS position
    FROM {flows} f JOIN shards ON shard = f.file_index WHERE first_frame IS NOT NULL
), marked AS (
    SELECT *, NOT opens AND lag(file) OVER (PARTITION BY transport, ends ORDER BY position) < file AS continues
    FROM flows
), rooted AS (
    SELECT *, max(if(continues, NULL, position)) OVER (PARTITION BY transport, ends ORDER BY position) AS root
    FROM marked
), sides AS (
    SELECT transport, root, row_number() OVER (PARTITION BY transport ORDER BY root) - 1 AS number,
        arg_min(client, position) AS client, arg_min(client_port, position) AS client_port,
        arg_min(server, position) AS server, arg_min(server_port, position) AS server_port
    FROM rooted GROUP BY transport, root
)
SELECT shard, transport, stream, {number}::INTEGER AS number, sides.* EXCLUDE (transport, root, number)
FROM rooted JOIN sides USING (transport, root)
"""

# The packets under the numbers of the whole capture, without the warm-up frames.
_DISSECTED = """
CREATE VIEW dissected AS
SELECT p.* REPLACE ((frame + frames_before)::BIGINT AS frame, number AS stream),
    (src = client AND src_port = client_port) AS from_client
FROM {packets} p JOIN shards ON shards.shard = p.file_index
LEFT JOIN streams s ON s.shard = p.file_index AND s.transport = p.transport AND s.stream = p.stream
WHERE p.frame > 0
"""

# Without a handshake, the client was guessed from the ports and from who sent first. An HTTP request or a Client Hello
# is better evidence, so the ends are swapped in each stream that has no SYN and whose first request came from its
# supposed server.
_CORRECT_CLIENTS = f"""
UPDATE streams SET client = server, client_port = server_port, server = client, server_port = client_port
WHERE (transport, number) IN (
    WITH requests AS (
        SELECT frame, "http.request.method" NOT NULL AS is_http, list_contains("tls.handshake.type", '1') AS is_hello
        FROM details WHERE is_http OR is_hello
    )
    SELECT transport, stream FROM dissected LEFT JOIN requests USING (frame)
    WHERE stream NOT NULL AND (tcp_flags & {SYN} = {SYN} OR is_hello OR (is_http AND transport = 'tcp'))
    GROUP BY transport, stream
    HAVING count(*) FILTER (tcp_flags & {SYN} = {SYN}) = 0 AND NOT arg_min(from_client, frame)
)
"""

# Wireshark takes a duplicate for a retransmission or a duplicate ACK.
_EVENTS_OF_ORIGINALS = ", ".join(f"{event} AND duplicate_of IS NULL AS {event}" for event in TCP_EVENTS)
_PACKETS = f"""
SELECT * EXCLUDE (depth, nested, expert_messages, expert_severities) REPLACE ({_EVENTS_OF_ORIGINALS})
FROM dissected LEFT JOIN duplicates USING (frame) ORDER BY frame
"""

_DETAILS = """
SELECT d.* REPLACE ((frame + frames_before)::BIGINT AS frame) FROM {details} d JOIN shards ON shard = d.file_index
"""

# Wireshark's expert messages, without the lowest severity ("chat"). Frame numbers are removed from them, since they
# count within a shard. So are checksum values, which may give a secret away.
# Wireshark keeps the severity above bit 20: 4 is a note, 6 a warning and 8 an error. chr(31) joins a field's repeats.
_EXPERTS = r"""
SELECT frame, CASE level WHEN 4 THEN 'note' WHEN 6 THEN 'warning' ELSE 'error' END AS severity,
    message.regexp_replace('(?i)\bframe #?\d+', 'another frame', 'g')
        .regexp_replace('(?i)((?:checksum|fcs|crc).*?)0x[0-9a-f]+(.*0x[0-9a-f]+)?', '\1…') AS message
FROM (
    SELECT (frame + frames_before)::BIGINT AS frame, unnest(string_split(expert_messages, chr(31))) AS message,
        TRY_CAST(unnest(string_split(expert_severities, chr(31))) AS INTEGER) >> 20 AS level
    FROM {packets} p JOIN shards ON shard = p.file_index WHERE p.frame > 0 AND expert_messages IS NOT NULL
) ANTI JOIN duplicates USING (frame) WHERE level >= 4 ORDER BY ALL
"""


def table_file(folder: Path, name: str) -> Path:
    return folder / f"{name}.parquet"


def shard_table(folders: Sequence[Path], name: str) -> str:
    """Return SQL for this table of several shards as one. Its column `file_index` is the position of a row's folder."""
    files = [table_file(folder, name) for folder in folders]
    return parquet(*files, by_name=name == "details")


def with_all_details(source: str) -> str:
    """Return a query of `source` that has every column of `details`. A file has only the fields that were asked for."""
    empty = ", ".join(f'NULL::VARCHAR[] AS "{field}"' for field in DETAIL_FIELDS)
    return f"FROM {source} UNION ALL BY NAME SELECT {empty} WHERE false"


def attach(db: Database, folder: Path, name: str, *, with_duplicates: bool = True) -> None:
    """Make a table's file available to queries, under the table's name."""
    source = parquet(table_file(folder, name))
    query = with_all_details(source) if name == "details" else f"FROM {source}"
    if not with_duplicates and name == "packets":
        query += " WHERE duplicate_of IS NULL"
    if not with_duplicates and name == "details":
        copies = f"FROM {parquet(table_file(folder, 'packets'))} WHERE duplicate_of NOT NULL"
        query = f"FROM ({query}) ANTI JOIN ({copies}) USING (frame)"
    db.execute(f"CREATE VIEW {name} AS {query}")


def save(db: Database, folder: Path, name: str, query: str) -> None:
    """Write a table, and attach it for the queries that follow."""
    db.save(query, table_file(folder, name))
    attach(db, folder, name)


def join(
    db: Database,
    shards: Sequence[ShardRows],
    openings: Mapping[int, str],
    repeat_files: Mapping[Path, int],
    folder: Path,
) -> None:
    """Write every table but `tls`. The view `packets` is left without duplicates, and no other table counts them.

    `openings` gives, by frame, the protocol that a payload's first bytes suggest. `create_duplicates` describes
    `repeat_files`.
    """
    folders = [shard.folder for shard in shards]
    packets = shard_table(folders, "packets")
    shard_rows = [(number, shard.file, shard.frames_before) for number, shard in enumerate(shards)]
    db.put("shards", {"shard": "UBIGINT", "file": "INTEGER", "frames_before": "BIGINT"}, shard_rows)
    db.put("openings", {"frame": "BIGINT", "opening": "VARCHAR"}, openings.items())
    db.put("dns_types", {"kind": "INTEGER", "type_name": "VARCHAR"}, DNS_TYPES.items())
    # After a single pass, tshark's own stream numbers are right.
    stream_number = "stream" if len(shards) == 1 else "number"
    details = _DETAILS.format(details=shard_table(folders, "details"))
    with db.in_background(partial(save, folder=folder, name="details", query=details)):
        db.execute(_STREAMS.format(flows=shard_table(folders, "flows"), number=stream_number))
        db.execute(_DISSECTED.format(packets=packets))
        create_duplicates(db, packets, repeat_files)
        save(db, folder, "experts", _EXPERTS.format(packets=packets))
    db.execute(_CORRECT_CLIENTS)
    db.save(_PACKETS, table_file(folder, "packets"))
    attach(db, folder, "packets", with_duplicates=False)
    db.execute(ONE_WAY_STREAMS)
    save(db, folder, "one_way_paths", ONE_WAY_PATHS)
    with db.in_background(partial(save, folder=folder, name="dns", query=LOOKUPS)):
        save(db, folder, "connections", CONNECTIONS)
