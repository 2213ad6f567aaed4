"""Chooses the connections worth reading, and has tshark read just those."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from capsift import database, progress
from capsift.packets.index import stacks
from capsift.packets.index.packet_index import PacketIndex
from capsift.packets.index.tls import KEYS_FAILED
from capsift.packets.tshark import programs
from capsift.settings import MB

from . import payloads
from .connections import Endpoint, Transport
from .excerpts import protocol_stacks, with_context
from .segment_store import SegmentStore, SegmentWriter

# tshark's memory grows with what it has read, so each run gets only so much, in whole connections.
_MOST_PACKETS, _MOST_BYTES = 150_000, 128 * MB

_DECRYPTABLE = f"SELECT transport, stream FROM tls WHERE decrypted OR not_decrypted = '{KEYS_FAILED}'"
READABLE = f"""
SELECT transport, stream FROM connections c LEFT JOIN tls USING (transport, stream)
LEFT JOIN (
    SELECT transport, stream, arg_min(encrypted, frame) AS opens_encrypted
    FROM packets WHERE payload_bytes > 0 GROUP BY ALL
) USING (transport, stream)
WHERE client_payload + server_payload > 0 AND tls.protocol IS DISTINCT FROM 'quic' AND CASE transport
    WHEN 'tcp' THEN decrypted OR not_decrypted = '{KEYS_FAILED}' OR NOT c.encrypted OR NOT opens_encrypted
    ELSE c.protocol IN ('snmp', 'kerberos', 'udp') END
"""
"""All that may hold an exchange, a login or a file: not ciphertext, and not DNS or the like."""

# A bare acknowledgement adds nothing, unless tshark is to reassemble TLS.
_PACKETS_OF = """
SELECT frame, transport, stream FROM packets JOIN (
    SELECT transport, stream, encrypted AS has_tls FROM connections SEMI JOIN ({chosen}) USING (transport, stream)
    WHERE first_frame BETWEEN ? AND ?
) USING (transport, stream)
WHERE payload_bytes > 0 OR tcp_flags & 7 > 0 OR has_tls
"""
_QUIC = """
SELECT frame, 'quic', 0 FROM packets SEMI JOIN (FROM tls WHERE protocol = 'quic') USING (transport, stream)
WHERE EXISTS (FROM tls WHERE protocol = 'quic' AND decrypted)
"""
_PDUS = "SELECT frame, 'pdu', 0 FROM packets WHERE protocols LIKE 'exported_pdu%' AND stream IS NULL"


class Wanted(NamedTuple):
    frame: int
    transport: Transport
    stream: int


def batches(index: PacketIndex, chosen: str) -> Iterator[list[Wanted]]:
    """`chosen` is SQL of our own that gives transports and streams."""
    query = (
        f"SELECT first_frame, packets, bytes FROM connections SEMI JOIN ({chosen}) USING (transport, stream) ORDER BY 1"
    )
    connections = index.rows(query)
    first = packets = size = 0
    for number, (frame, more_packets, more_bytes) in enumerate(connections, 1):
        packets, size = packets + more_packets, size + more_bytes
        if packets >= _MOST_PACKETS or size >= _MOST_BYTES or number == len(connections):
            yield list(map(Wanted._make, index.rows(_PACKETS_OF.format(chosen=chosen), [first, frame])))
            first, packets, size = frame + 1, 0, 0


def everything(index: PacketIndex) -> Iterator[list[Wanted]]:
    for join in ("ANTI", "SEMI"):
        yield from batches(index, f"FROM ({READABLE}) {join} JOIN ({_DECRYPTABLE}) USING (transport, stream)")
    # Each is read in one run, which gives QUIC connections Wireshark's numbers.
    for query in (_QUIC, _PDUS):
        yield list(map(Wanted._make, index.rows(query)))


def record(index: PacketIndex, wanted: Iterator[list[Wanted]], db: sqlite3.Connection) -> None:
    writer, decryptable = SegmentWriter(db), set(index.rows(_DECRYPTABLE))
    for batch in filter(None, wanted):
        by_frame, recorder = {each.frame: each for each in batch}, payloads.Recorder(writer, _clients(index, batch))
        decrypting = not decryptable.isdisjoint((each.transport, each.stream) for each in batch)
        inside_tls = _inside_tls(index) if decrypting else ()
        arguments = [*index.arguments, *payloads.arguments(index.settings, inside_tls, decrypting)]
        with with_context(index, list(by_frame)) as excerpt:
            for done, line in enumerate(programs.lines(index.settings, ["-r", excerpt.file, *arguments])):
                printed = payloads.Printed._make(line.split(b"\t"))
                if each := by_frame.get(excerpt.original(int(printed.frame))):
                    recorder.take(printed, *each)
                if not done & 0x3FF:
                    progress.report("reading connections", done / len(excerpt.frames))
        writer.end_connections()
    writer.finish()


def _clients(index: PacketIndex, batch: list[Wanted]) -> dict[tuple[Transport, int], Endpoint]:
    streams = [each.stream for each in batch]
    query = "SELECT transport, stream, client, client_port FROM connections WHERE stream BETWEEN ? AND ?"
    rows = index.rows(query, [min(streams), max(streams)])
    return {(transport, stream): Endpoint(address, port) for transport, stream, address, port in rows}


def in_memory(index: PacketIndex, wanted: Iterator[list[Wanted]]) -> SegmentStore:
    db = sqlite3.connect("")  # a temporary database, which spills to disk once it is large
    record(index, wanted, db)
    return SegmentStore(db)


def on_disk(index: PacketIndex, file: Path) -> None:
    with closing(database.open_draft(file)) as db:
        record(index, everything(index), db)


def _inside_tls(index: PacketIndex) -> set[str]:
    above = (stacks.layers_of(stack.rpartition(":tls:")[2]) for stack in protocol_stacks(index) if ":tls:" in stack)
    return {layers[0] for layers in above if layers}
