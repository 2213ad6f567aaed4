"""Joins the bulk reader's rows and those that tshark gave for the shards into the tables of the index.

The *bulk reader* reads plain TCP and UDP headers without tshark. A *shard* is a share of one capture file's packets,
which one run of tshark dissects.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from . import stream_numbering
from .clients_and_servers import CLIENTS_AND_SERVERS
from .connections_query import CONNECTIONS
from .database import Database, parquet
from .dns import DNS_TYPES, LOOKUPS
from .duplicates import create_duplicates
from .expert_messages import ERROR_LEVEL, expert_messages
from .file_layout import Opening
from .one_way_traffic import ONE_WAY_PATHS, ONE_WAY_STREAMS
from .packets_query import packets_query
from .stored_tables import attach, save, shard_table, table_file
from .tcp_analysis import TCP_ANALYSIS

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
    """The file that `RepeatFinder` wrote, from which the duplicate frames are found."""
    openings: list[Opening]
    """The frames whose payload, on an unusual port, starts like a known protocol."""


# Three working views, with the frame numbers of the whole capture:
# - `shard_rows`: what tshark gave, without the warm-up frames from the previous file, which are numbered 0;
# - `bulk_rows`: what the bulk reader gave, up to its file's count of `frames`, which is lower if tshark stopped early;
# - `frames`: a row for each frame, which is tshark's if there are both.
_SHARD_ROWS = """
CREATE VIEW shard_rows AS
SELECT in_file.* REPLACE ((frame + frames_before)::BIGINT AS frame), shards.shard, shards.file,
    in_file.frame AS frame_in_file
FROM {packets} in_file JOIN shards ON shards.shard = in_file.file_index WHERE in_file.frame > 0
"""
_BULK_ROWS = """
CREATE VIEW bulk_rows AS
SELECT in_file.* REPLACE ((frame + frames_before)::BIGINT AS frame), bulk_files.file,
    in_file.frame AS frame_in_file
FROM {rows} in_file JOIN bulk_files ON bulk_files.file_index = in_file.file_index
WHERE in_file.frame <= bulk_files.frames
"""
# An empty view with the same columns.
_NO_BULK_ROWS = "CREATE VIEW bulk_rows AS SELECT *, NULL::INTEGER AS tls_record FROM shard_rows WHERE false"
_FRAMES = "CREATE VIEW frames AS FROM shard_rows UNION ALL BY NAME FROM bulk_rows ANTI JOIN shard_rows USING (frame)"

# tshark's details, and the TLS record type of each frame that only the bulk reader has seen.
_DETAILS = """
SELECT in_file.* REPLACE ((frame + frames_before)::BIGINT AS frame)
FROM {details} in_file JOIN shards ON shards.shard = in_file.file_index
UNION ALL BY NAME
SELECT frame, [tls_record::VARCHAR] AS "tls.record.content_type" FROM bulk_rows ANTI JOIN shard_rows USING (frame)
WHERE tls_record NOT NULL
"""


def join(db: Database, files: Sequence[FileRows], folder: Path) -> None:
    """Write every table but `tls`.

    The files of `packets` have all frames. The view of that name, and the tables made from it, leave out duplicates.
    """
    shard_folders = [shard_folder for file in files for shard_folder in file.shard_folders]
    _create_working_tables(db, files, shard_folders)

    # Each `in_background` runs one step beside its block. Later steps need the results of both.
    with db.in_background(partial(_save_details_and_errors, shard_folders=shard_folders, folder=folder)):
        udp_flows = shard_table(shard_folders, "udp_flows")
        _run(db, stream_numbering.statements(udp_flows, is_single_pass=len(shard_folders) == 1))
    with db.in_background(partial(_run, statements=CLIENTS_AND_SERVERS)):
        _run(db, TCP_ANALYSIS)
    db.execute("DROP TABLE segments")  # the stream numbering made this table, for the TCP analysis

    _save_packets(db, files, folder)
    attach(db, folder, "packets", with_duplicates=False)
    _save_tables_made_from_packets(db, folder)


def _create_working_tables(db: Database, files: Sequence[FileRows], shard_folders: list[Path]) -> None:
    _create_shard_rows(db, files, shard_folders)
    _create_bulk_rows(db, files)
    db.execute(_FRAMES)
    _create_openings(db, files)
    db.put("dns_types", {"kind": "INTEGER", "type_name": "VARCHAR"}, DNS_TYPES.items())
    create_duplicates(db, {file.repeats: file.frames_before for file in files})


def _save_details_and_errors(db: Database, shard_folders: list[Path], folder: Path) -> None:
    save(db, folder, "details", _DETAILS.format(details=shard_table(shard_folders, "details")))
    originals = "shard_rows ANTI JOIN duplicates USING (frame)"
    save(db, folder, "expert_errors", expert_messages(originals, ERROR_LEVEL))


def _save_tables_made_from_packets(db: Database, folder: Path) -> None:
    db.execute(f"CREATE TABLE one_way_streams AS {ONE_WAY_STREAMS}")
    save(db, folder, "one_way_paths", ONE_WAY_PATHS)
    with db.in_background(partial(save, folder=folder, name="dns", query=LOOKUPS)):
        save(db, folder, "connections", CONNECTIONS)


def _save_packets(db: Database, files: Sequence[FileRows], folder: Path) -> None:
    """Write `packets` in the order of its frames, as one file for each range of frames.

    A large table could not be sorted in memory at once.
    """
    query_by_part = {}
    for number, query in enumerate(_packet_range_queries(files)):
        query_by_part[table_file(folder, f"packets.{number:09}")] = query
    _save_two_at_a_time(db, query_by_part)

    # A set of many small files gives as many small parts, which every later query would have to open.
    parts = list(query_by_part)
    frames_per_part = sum(file.frames for file in files) / len(parts)
    if len(parts) > 1 and frames_per_part < _MIN_FRAMES_PER_PART:
        _merge_parts(db, parts, table_file(folder, "packets"))


def _save_two_at_a_time(db: Database, query_by_file: Mapping[Path, str]) -> None:
    """Write each query's rows to its file. Writing one file keeps only one core busy."""

    def save_files(connection: Database, some_files: list[Path]) -> None:
        for file in some_files:
            connection.save(query_by_file[file], file)

    files = list(query_by_file)
    with db.in_background(partial(save_files, some_files=files[1::2])):
        save_files(db, files[::2])


def _merge_parts(db: Database, parts: list[Path], target: Path) -> None:
    db.save(f"FROM {parquet(*parts)}", target)
    for part in parts:
        part.unlink()


def _packet_range_queries(files: Sequence[FileRows]) -> Iterator[str]:
    """Yield a query of the packets for each range of frames, in order. A file without frames gets one too."""
    for file_number, file in enumerate(files):
        for first, last in _frame_ranges(max(file.frames, 1)):
            yield packets_query(file_number, file.frames_before, first, last)


def _frame_ranges(frames: int) -> Iterator[tuple[int, int]]:
    """Divide the frames from 1 to `frames` into about equal ranges, and yield the first and last frame of each."""
    range_count = math.ceil(frames / _MAX_FRAMES_PER_PART)
    if frames >= 2 * _MIN_FRAMES_PER_PART:
        range_count += range_count % 2  # an even number, for the two threads
    range_size = math.ceil(frames / range_count)
    for first in range(1, frames + 1, range_size):
        yield first, min(first + range_size - 1, frames)


def _run(db: Database, statements: Sequence[str]) -> None:
    for statement in statements:
        db.execute(statement)


def _create_openings(db: Database, files: Sequence[FileRows]) -> None:
    """Create the table `openings`: by frame, the protocol that a payload on an unusual port starts like."""
    protocol_by_frame = {}
    for file in files:
        for opening in file.openings:
            protocol_by_frame[file.frames_before + opening.frame] = opening.protocol
    db.put("openings", {"frame": "BIGINT", "opening": "VARCHAR"}, protocol_by_frame.items())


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
    """Create the view `bulk_rows`, and the table `bulk_files`, which gives each Parquet file's capture file."""
    paths: list[Path] = []
    bulk_files: list[tuple[int, ...]] = []
    for file_number, file in enumerate(files):
        for path in file.bulk_files:
            file_index = len(paths)
            paths.append(path)
            bulk_files.append((file_index, file_number, file.frames_before, file.frames))
    columns = {"file_index": "UBIGINT", "file": "INTEGER", "frames_before": "BIGINT", "frames": "BIGINT"}
    db.put("bulk_files", columns, bulk_files)
    if paths:
        db.execute(_BULK_ROWS.format(rows=parquet(*paths)))
    else:
        db.execute(_NO_BULK_ROWS)
