"""Joins the bulk reader's rows and those that tshark gave for the shards into the tables of the index."""

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from capsift.packets.tcp_flags import SYN

from . import stream_numbering
from .connections_query import CONNECTIONS
from .database import Database, parquet
from .dns import DNS_TYPES, LOOKUPS
from .duplicates import create_duplicates
from .expert_messages import ERROR_LEVEL, expert_messages
from .one_way_traffic import ONE_WAY_PATHS, ONE_WAY_STREAMS
from .tcp_analysis import TCP_ANALYSIS, TCP_EVENTS
from .tshark_fields import DETAIL_FIELDS

PUBLIC = ("packets", "connections", "dns", "tls")
PRIVATE = ("details", "expert_errors", "one_way_paths")
"""The tables that query_sql may not read. The first two quote payloads."""

_MIN_FRAMES_PER_PART = 20_000
_MAX_FRAMES_PER_PART = 130_000


class FileRows(NamedTuple):
    """What has been read from one file of the capture."""

    frames: int
    frames_before: int
    """How many frames the earlier files have."""
    shard_folders: list[Path]
    bulk_files: list[Path]
    repeats: Path
    """What `RepeatFinder` wrote."""


# Three working views, with the frame numbers of the whole capture:
# - `shard_rows`: what tshark gave, without the warm-up frames from the previous file, which are numbered 0;
# - `bulk_rows`: what the bulk reader gave, up to its file's count of `frames`, which is lower if tshark stopped early;
# - `frames`: a row for each frame, which is tshark's if there are both.
_SHARD_ROWS = """
CREATE VIEW shard_rows AS
SELECT p.* REPLACE ((frame + frames_before)::BIGINT AS frame), shard, file, p.frame AS frame_in_file
FROM {packets} p JOIN shards ON shard = p.file_index WHERE p.frame > 0
"""
_BULK_ROWS = """
CREATE VIEW bulk_rows AS
SELECT p.* REPLACE ((frame + frames_before)::BIGINT AS frame), file, p.frame AS frame_in_file
FROM {rows} p JOIN bulk_files ON number = p.file_index WHERE p.frame <= bulk_files.frames
"""
# An empty view with the same columns.
_NO_BULK_ROWS = "CREATE VIEW bulk_rows AS SELECT *, NULL::INTEGER AS tls_record FROM shard_rows WHERE false"
_FRAMES = "CREATE VIEW frames AS FROM shard_rows UNION ALL BY NAME FROM bulk_rows ANTI JOIN shard_rows USING (frame)"

_EVENT_COLUMNS = ", ".join(f"coalesce({event}, false) AS {event}" for event in TCP_EVENTS)
# The packets in one range of frames. Each table is cut down to that range before it is joined.
# `place` identifies a TCP segment, and `side` its direction, as in `stream_numbering`. `place // 2` is its frame.
# `shift` is the window scale of that direction. A SYN's window is never scaled.
# The tables that it joins come from `stream_numbering`, `tcp_analysis` and `duplicates`.
_PACKETS = f"""
WITH placed AS (
    SELECT f.* EXCLUDE (stream), numbered.stream,
        if(f.transport = 'tcp', {stream_numbering.SEGMENT_PLACE}, NULL) AS place,
        hash(src, src_port) < hash(dst, dst_port) AS side
    FROM (FROM frames WHERE file = {{file}} AND frame_in_file BETWEEN {{first_in_file}} AND {{last_in_file}}) f
    LEFT JOIN (FROM numbered WHERE frame BETWEEN {{first}} AND {{last}}) numbered USING (frame)
)
SELECT frame, time, length, captured_length, protocol, protocols, src_mac, dst_mac, src, dst, vlan, ip_version, ttl,
    dont_fragment, p.transport, src_port, dst_port, p.stream, payload_bytes, tcp_flags, seq, ack,
    window_value << if(tcp_flags & {SYN} > 0, 0, coalesce(shift, 0)) AS window_size, mss, ack_rtt, {_EVENT_COLUMNS},
    icmp_type, icmp_code, icmp_mtu, quoted_src, quoted_dst, quoted_transport, quoted_src_port, quoted_dst_port,
    outer_src, outer_src_port, outer_dst, outer_dst_port, arp_opcode, arp_sender, arp_sender_mac, arp_target,
    encrypted, src = client AND src_port = client_port AS from_client, duplicate_of
FROM placed p LEFT JOIN streams USING (transport, stream) LEFT JOIN directions USING (stream, side)
LEFT JOIN (FROM ack_rtts WHERE place // 2 BETWEEN {{first}} AND {{last}}) USING (place)
LEFT JOIN tcp_events USING (place) LEFT JOIN duplicates USING (frame)
ORDER BY frame
"""

# tshark's details, and the TLS record type of each frame that only the bulk reader has seen.
_DETAILS = """
SELECT d.* REPLACE ((frame + frames_before)::BIGINT AS frame) FROM {details} d JOIN shards ON shard = d.file_index
UNION ALL BY NAME
SELECT frame, [tls_record::VARCHAR] AS "tls.record.content_type" FROM bulk_rows ANTI JOIN shard_rows USING (frame)
WHERE tls_record NOT NULL
"""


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
    """Return a query of `source` that has every column of `details`. A file has only the fields that were asked for."""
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


def join(db: Database, files: Sequence[FileRows], openings: Mapping[int, str], folder: Path) -> None:
    """Write every table but `tls`.

    The files of `packets` have all frames. The view of that name, and the tables made from it, leave out duplicates.
    `openings` gives, by frame, the protocol that a payload's first bytes suggest.
    """
    shard_folders = [shard_folder for file in files for shard_folder in file.shard_folders]
    _create_shard_rows(db, files, shard_folders)
    _create_bulk_rows(db, files)
    db.execute(_FRAMES)
    db.put("openings", {"frame": "BIGINT", "opening": "VARCHAR"}, openings.items())
    db.put("dns_types", {"kind": "INTEGER", "type_name": "VARCHAR"}, DNS_TYPES.items())
    create_duplicates(db, {file.repeats: file.frames_before for file in files})

    def save_details_and_errors(other: Database) -> None:
        save(other, folder, "details", _DETAILS.format(details=shard_table(shard_folders, "details")))
        originals = "shard_rows ANTI JOIN duplicates USING (frame)"
        save(other, folder, "expert_errors", expert_messages(originals, ERROR_LEVEL))

    # Each `in_background` runs one step beside its block. Later steps need the results of both.
    with db.in_background(save_details_and_errors):
        udp_flows = shard_table(shard_folders, "udp_flows")
        _run(db, stream_numbering.statements(udp_flows, is_single_pass=len(shard_folders) == 1))
    with db.in_background(partial(_run, statements=stream_numbering.CLIENTS_AND_SERVERS)):
        _run(db, TCP_ANALYSIS)
    db.execute("DROP TABLE segments")
    _save_packets(db, files, folder)
    attach(db, folder, "packets", with_duplicates=False)
    db.execute(ONE_WAY_STREAMS)
    save(db, folder, "one_way_paths", ONE_WAY_PATHS)
    with db.in_background(partial(save, folder=folder, name="dns", query=LOOKUPS)):
        save(db, folder, "connections", CONNECTIONS)


def _save_packets(db: Database, files: Sequence[FileRows], folder: Path) -> None:
    """Write `packets` in the order of its frames, as one file for each range of frames.

    A large table could not be sorted in memory at once. Writing one range keeps only one core busy, so two are written
    at a time.
    """
    queries = list(_packet_range_queries(files))
    query_by_part = {folder / f"packets.{number:09}.parquet": query for number, query in enumerate(queries)}
    parts = list(query_by_part)

    def save_parts(connection: Database, some_parts: list[Path]) -> None:
        for part in some_parts:
            connection.save(query_by_part[part], part)

    with db.in_background(partial(save_parts, some_parts=parts[1::2])):
        save_parts(db, parts[::2])

    # A set of many small files gives as many small parts, which every later query would have to open.
    frames_per_part = sum(file.frames for file in files) / len(parts)
    if len(parts) > 1 and frames_per_part < _MIN_FRAMES_PER_PART:
        db.save(f"FROM {parquet(*parts)}", table_file(folder, "packets"))
        for part in parts:
            part.unlink()


def _packet_range_queries(files: Sequence[FileRows]) -> Iterator[str]:
    """Yield a query of the packets for each range of frames, in order. A file without frames gets one too."""
    for file_number, file in enumerate(files):
        frames = max(file.frames, 1)
        range_count = math.ceil(frames / _MAX_FRAMES_PER_PART)
        if frames >= 2 * _MIN_FRAMES_PER_PART:
            range_count += range_count % 2  # an even number, for the two threads
        range_size = math.ceil(frames / range_count)
        for first_in_file in range(1, frames + 1, range_size):
            last_in_file = min(first_in_file + range_size - 1, frames)
            yield _PACKETS.format(
                file=file_number,
                first_in_file=first_in_file,
                last_in_file=last_in_file,
                first=file.frames_before + first_in_file,
                last=file.frames_before + last_in_file,
            )


def _run(db: Database, statements: Sequence[str]) -> None:
    for statement in statements:
        db.execute(statement)


def _create_shard_rows(db: Database, files: Sequence[FileRows], shard_folders: list[Path]) -> None:
    """Create the view `shard_rows`, and the table `shards`, which says what capture file each shard is from."""
    shards: list[tuple[int, ...]] = []
    for file_number, file in enumerate(files):
        for _ in file.shard_folders:
            file_index = len(shards)  # DuckDB numbers the Parquet files in the order in which it is given them
            shards.append((file_index, file_number, file.frames_before))
    db.put("shards", {"shard": "UBIGINT", "file": "INTEGER", "frames_before": "BIGINT"}, shards)
    db.execute(_SHARD_ROWS.format(packets=shard_table(shard_folders, "packets")))


def _create_bulk_rows(db: Database, files: Sequence[FileRows]) -> None:
    """Create the view `bulk_rows`, and the table `bulk_files`, which says what capture file each is from."""
    paths: list[Path] = []
    bulk_files: list[tuple[int, ...]] = []
    for file_number, file in enumerate(files):
        for path in file.bulk_files:
            file_index = len(paths)
            paths.append(path)
            bulk_files.append((file_index, file_number, file.frames_before, file.frames))
    columns = {"number": "UBIGINT", "file": "INTEGER", "frames_before": "BIGINT", "frames": "BIGINT"}
    db.put("bulk_files", columns, bulk_files)
    if paths:
        db.execute(_BULK_ROWS.format(rows=parquet(*paths)))
    else:
        db.execute(_NO_BULK_ROWS)
