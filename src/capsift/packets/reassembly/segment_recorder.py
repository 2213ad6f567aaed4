"""Chooses the connections worth reading, and records their segments in batches, so that memory stays bounded."""

import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from capsift import progress, sqlite_files
from capsift.packets.index.file_dissector import MIN_FRAMES
from capsift.packets.index.packet_index import PacketIndex
from capsift.packets.index.query_steps import with_tables
from capsift.packets.index.shard_executor import local_shards_at_once
from capsift.packets.index.tls import KEYS_FAILED
from capsift.packets.tcp_flag_conditions import OPENS_OR_CLOSES
from capsift.settings import MB

from .capture_excerpts import needs_whole_capture
from .connections import Endpoint, Transport
from .null_cipher_sessions import null_cipher_streams
from .segment_store import SegmentStore
from .segment_writer import ConnectionKey, SegmentWriter
from .tls_plaintext import TcpPacket, record_plaintext
from .tshark_payloads import TsharkReader

# tshark's memory grows with what it has read, so connections are read in batches of about this size.
_BATCH_PACKETS = 150_000
_BATCH_BYTES = 128 * MB

# Keys that failed on a session's first records may still open later ones.
_MAY_DECRYPT = f"coalesce(decrypted OR not_decrypted = '{KEYS_FAILED}', false)"
# `_record_chosen` fills the table `null_ciphers`.
_HAS_NULL_CIPHER = "(transport = 'tcp' AND stream IN (FROM null_ciphers))"
_HAS_KEYS = f"({_MAY_DECRYPT} AND NOT {_HAS_NULL_CIPHER})"

# Each connection with a payload, and whether its first payload is encrypted.
_FIRST_PAYLOADS = """
SELECT transport, stream, arg_min(encrypted, frame) AS opens_encrypted
FROM packets WHERE payload_bytes > 0 GROUP BY ALL
"""

# Each connection with a payload, QUIC excepted, and what tells whether it can be read.
_CANDIDATES = f"""
SELECT transport, stream, connections.protocol,
    connections.encrypted AND first_payloads.opens_encrypted AS is_all_encrypted,
    {_MAY_DECRYPT} OR {_HAS_NULL_CIPHER} AS may_give_plaintext
FROM connections LEFT JOIN tls USING (transport, stream) LEFT JOIN first_payloads USING (transport, stream)
WHERE client_payload + server_payload > 0 AND tls.protocol IS DISTINCT FROM 'quic'
"""

# Those that may hold an exchange, a login or a file. The protocol `udp` stands for any that is not identified.
_READABLE_CANDIDATES = """
SELECT transport, stream FROM candidates
WHERE (transport = 'tcp' AND (may_give_plaintext OR NOT is_all_encrypted))
    OR (transport != 'tcp' AND protocol IN ('snmp', 'kerberos', 'udp'))
"""

_READABLE = with_tables(first_payloads=_FIRST_PAYLOADS, candidates=_CANDIDATES, select=_READABLE_CANDIDATES)

# The connections to record. `wanted` has their transports and streams.
_CHOSEN = f"""
SELECT transport, stream, connections.first_frame, connections.packets AS packet_count, connections.bytes,
    connections.client, connections.client_port, connections.server, connections.server_port,
    {_HAS_KEYS} AS has_keys
FROM connections LEFT JOIN tls USING (transport, stream) SEMI JOIN wanted USING (transport, stream)
"""

_CHOOSE_BATCH = """
CREATE OR REPLACE TEMP TABLE batch AS
SELECT *, row_number() OVER (ORDER BY first_frame) - 1 AS position_in_batch FROM chosen
WHERE has_keys = $has_keys AND first_frame BETWEEN $first_frame AND $last_frame
"""
_ENDS = "SELECT transport, stream, client, client_port, server, server_port FROM batch ORDER BY position_in_batch"
# A bare acknowledgement (no payload, SYN, FIN or RST) adds nothing.
_PACKETS_OF_BATCH = f"FROM packets JOIN batch USING (transport, stream) WHERE (payload_bytes > 0 OR {OPENS_OR_CLOSES})"
_TLS_PACKETS = f"""
SELECT frame, position_in_batch, stream, if(from_client, 0, 1) AS sender, time
{_PACKETS_OF_BATCH} AND transport = 'tcp'
"""
_QUIC_FRAMES = "SELECT packets.frame FROM packets JOIN tls USING (transport, stream) WHERE tls.protocol = 'quic'"
_PDU_FRAMES = "SELECT frame FROM packets WHERE protocols LIKE 'exported_pdu%' AND stream IS NULL"


class _Batch(NamedTuple):
    """The chosen connections, with or without TLS keys, that begin in a range of frames."""

    has_keys: bool
    first_frame: int
    last_frame: int


def record_all(index: PacketIndex, file: Path) -> None:
    """Write a segment store of every connection that may hold an exchange, a login or a file."""
    with closing(sqlite_files.open_draft(file)) as db:
        null_trailers = null_cipher_streams(index)
        writer = SegmentWriter(db, index.summary.packets, null_trailers)
        _record_chosen(index, writer, _READABLE, null_trailers)
        if index.summary.has_decrypted_quic:
            _record_unnumbered(index, writer, "quic", _QUIC_FRAMES)
        if "exported_pdu" in index.summary.protocols:
            _record_unnumbered(index, writer, "pdu", _PDU_FRAMES)
        writer.finish()


def record_some(index: PacketIndex, query: str) -> SegmentStore:
    """Return a temporary store of some connections.

    `query` is SQL of our own that gives their transports and streams.
    """
    db = sqlite3.connect("")  # it spills to disk once it is large
    writer = SegmentWriter(db, index.summary.packets)
    _record_chosen(index, writer, query)
    writer.finish()
    return SegmentStore(db, index.plain_files())


def _record_chosen(index: PacketIndex, writer: SegmentWriter, query: str, null_streams: Iterable[int] = ()) -> None:
    """Record the connections that the query selects: straight from the file where possible, or else with tshark.

    `null_streams` are the TCP streams with a NULL TLS cipher, which need no decrypting.
    """
    index.db.put("null_ciphers", {"stream": "INTEGER"}, [[stream] for stream in null_streams])
    index.execute(f"CREATE OR REPLACE TEMP TABLE chosen AS {with_tables(wanted=query, select=_CHOSEN)}")
    for batch in [*_batches(index, has_keys=False), *_batches(index, has_keys=True)]:
        progress.report("reading connections", batch.first_frame / index.summary.packets)
        index.execute(_CHOOSE_BATCH, batch._asdict())
        _record_wire(index, writer)
        if batch.has_keys:
            record_plaintext(index, writer, _groups_to_decrypt(index))
        writer.close_connections()


def _record_wire(index: PacketIndex, writer: SegmentWriter) -> None:
    """Record the payloads of the connections in the table `batch`, as they were captured."""
    from .payload_references import PACKET_COLUMNS, record_plain

    ends = _ends(index)
    if index.is_foreign:  # a file format whose packets only tshark can read
        for_tshark = set(ends)
    else:
        # `half_stream` is one of `PACKET_COLUMNS`. It numbers the two directions of each connection in the batch.
        packets = index.arrays(f"SELECT {PACKET_COLUMNS} {_PACKETS_OF_BATCH} ORDER BY half_stream, frame")
        for_tshark = record_plain(index, writer, ends, packets)  # It returns the connections that it did not record.
    if for_tshark:
        TsharkReader(writer, ends).record(index, _frames(index, for_tshark))


def _groups_to_decrypt(index: PacketIndex) -> list[dict[int, TcpPacket]]:
    """Divide the connections in the table `batch` among runs of tshark, and return each run's packets by frame."""
    rows = index.rows(_TLS_PACKETS)
    group_count = 1
    if not index.is_foreign and not needs_whole_capture(index):
        worthwhile_runs = max(len(rows) // MIN_FRAMES, 1)
        group_count = min(worthwhile_runs, local_shards_at_once())
    groups: dict[int, dict[int, TcpPacket]] = defaultdict(dict)
    for frame, position_in_batch, stream, sender, time in rows:
        groups[position_in_batch % group_count][frame] = TcpPacket(stream, sender, time)
    return list(groups.values())


def _record_unnumbered(index: PacketIndex, writer: SegmentWriter, transport: Transport, query: str) -> None:
    """Record the QUIC connections or exported PDUs in the query's frames. The index has no numbers for these.

    They are read in a single run of tshark, so that QUIC connections get the same numbers as in Wireshark.
    """
    frames = {frame: (transport, 0) for (frame,) in index.rows(query)}  # the reader replaces the number 0
    TsharkReader(writer, ends={}).record(index, frames)
    writer.close_connections()


def _batches(index: PacketIndex, has_keys: bool) -> Iterator[_Batch]:
    """Divide the chosen connections with TLS keys, or those without, into batches of a limited size."""
    query = "SELECT first_frame, packet_count, bytes FROM chosen WHERE has_keys = ? ORDER BY first_frame"
    connections = index.rows(query, [has_keys])
    batch_start = 0
    batch_packets = 0
    batch_bytes = 0
    for number, (connection_start, packet_count, size) in enumerate(connections, 1):
        batch_packets += packet_count
        batch_bytes += size
        is_full = batch_packets >= _BATCH_PACKETS or batch_bytes >= _BATCH_BYTES
        is_last = number == len(connections)
        if is_full or is_last:
            yield _Batch(has_keys, first_frame=batch_start, last_frame=connection_start)
            batch_start = connection_start + 1
            batch_packets = 0
            batch_bytes = 0


def _ends(index: PacketIndex) -> dict[ConnectionKey, tuple[Endpoint, Endpoint]]:
    """Return the client and the server of each connection in the table `batch`, in its order."""
    ends = {}
    for transport, stream, client, client_port, server, server_port in index.rows(_ENDS):
        ends[transport, stream] = Endpoint(client, client_port), Endpoint(server, server_port)
    return ends


def _frames(index: PacketIndex, wanted: set[ConnectionKey]) -> dict[int, ConnectionKey]:
    """Return the frames of these connections in the table `batch`, each with its connection."""
    frames = {}
    for frame, transport, stream in index.rows(f"SELECT frame, transport, stream {_PACKETS_OF_BATCH}"):
        if (transport, stream) in wanted:
            frames[frame] = (transport, stream)
    return frames
