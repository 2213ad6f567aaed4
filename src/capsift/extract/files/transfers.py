"""Every file outside HTTP: by its protocol where that is known, otherwise by carving."""

from collections.abc import Iterator
from pathlib import Path

from capsift import progress
from capsift.extract.credentials.commands import protocol_of
from capsift.packets.http import framers
from capsift.packets.index.packet_index import PacketIndex
from capsift.packets.reassembly.connections import TLS, WIRE, Connection
from capsift.packets.reassembly.segment_store import SegmentStore

from . import ftp, mail, tshark_objects
from .carver import carve
from .transfer import Transfer, transfer


def transfers(index: PacketIndex, store: SegmentStore, scratch: Path) -> Iterator[tuple[Transfer, bytes]]:
    """Carved files come last, so that a caller can drop those that it already has."""
    explained: set[str] = set()
    for number, connection in enumerate(store):
        progress.report("finding files", number / len(store))
        for found, data, carrier in _by_protocol(connection, store):
            explained.add(carrier.label)
            yield found, data
    yield from tshark_objects.transfers(index, scratch)
    for connection in store:
        if connection.label not in explained and not next(framers.transactions(connection), None):
            yield from _carved(connection, index.settings.max_body_bytes)


def _by_protocol(connection: Connection, store: SegmentStore) -> Iterator[tuple[Transfer, bytes, Connection]]:
    for lane in (lane for lane in (WIRE, TLS) if lane in connection.layers and connection.transport == "tcp"):
        client, server = (
            connection.half_stream(lane, connection.client),
            connection.half_stream(lane, 1 - connection.client),
        )
        protocol = protocol_of(client, server)
        if protocol == "ftp":
            yield from ftp.transfers(connection, client, server, store)
        elif protocol in ("smtp", "pop3", "imap"):
            yield from (
                (found, data, connection) for found, data in mail.transfers(protocol, connection, client, server)
            )


def _carved(connection: Connection, largest: int) -> Iterator[tuple[Transfer, bytes]]:
    for flow in (flow for lane in connection.layers for flow in connection.half_streams(lane)):
        start = 0
        while start < len(flow):
            end = flow.unbroken_until(start)
            for first, last, extension in carve(flow.data, start, end, largest):
                name = f"{connection.transport}-{connection.number}-at-{first}.{extension}"
                yield transfer(name, "carved", connection, flow, [(first, last)]), flow.data[first:last]
            start = end
