"""A packet capture: its index, and the connections and exchanges that its packets carry."""

from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path

from capsift import paths
from capsift.errors import NotFound
from capsift.model import Exchange

from .http.exchange_scan import exchange_scan, in_order_of_frames
from .index.packet_index import PacketIndex
from .reassembly import segment_format, segment_recorder
from .reassembly.connections import WIRE, Connection, Transport
from .reassembly.parallel_scan import Item, Scan, scan_connections
from .reassembly.segment_store import SegmentStore

_PAYLOAD_FILE = "payloads.db"


class PacketCapture:
    """An open packet capture. Its connections are read when first needed, and cached on disk with the index.

    An instance belongs to one tool call in one thread.
    """

    def __init__(self, index: PacketIndex) -> None:
        self.index = index
        self._open_stores: list[SegmentStore] = []

    @cached_property
    def payload_file(self) -> Path:
        """The SQLite file behind `payloads`. It is built on first use."""

        def build(draft: Path) -> None:
            segment_recorder.record_all(self.index, draft / _PAYLOAD_FILE)

        return self.index.part("payloads", build, segment_format.VERSION) / _PAYLOAD_FILE

    @cached_property
    def payloads(self) -> SegmentStore:
        """Every connection that may hold an exchange, a login or a file. Ciphertext, DNS and the like are left out."""
        store = SegmentStore.open(self.payload_file, self.index.plain_files())
        self._open_stores.append(store)
        return store

    def connection(self, transport: Transport, number: int) -> Connection:
        """Return any connection, whether or not it is in `payloads`.

        Raises NotFound if it does not exist or carried no data.
        """
        if transport == "quic":
            return self._quic_connection(number)
        self._check_stream(transport, number)
        connection = self.payloads.get(transport, number) or self._record_connection(transport, number)
        # `WIRE` gives each direction's bytes as they were captured, before any decryption.
        if not connection or not any(connection.half_streams(WIRE)):
            raise NotFound(f"{transport} stream {number} carried no data. list_packets shows its packets.")
        return connection

    def _quic_connection(self, number: int) -> Connection:
        connection = self.payloads.get("quic", number)
        if not connection:
            raise NotFound(
                f"There is no decrypted QUIC connection {number}. They are numbered by quic.connection.number, and "
                "need a key log (open_capture); protocol=udp shows the datagrams."
            )
        return connection

    def _check_stream(self, transport: Transport, number: int) -> None:
        query = "SELECT max(stream), bool_or(stream = ?) FROM connections WHERE transport = ?"
        last, exists = self.index.rows(query, [number, transport])[0]
        if not exists:
            available = "the capture has none" if last is None else f"they run from 0 to {last}"
            raise NotFound(f"There is no {transport} stream {number}: {available}.")

    def _record_connection(self, transport: Transport, number: int) -> Connection | None:
        """Read one connection from the capture file into a temporary store, since `payloads` does not have it."""
        store = segment_recorder.record_some(self.index, f"SELECT '{transport}' AS transport, {number:d} AS stream")
        self._open_stores.append(store)
        return store.get(transport, number)

    def scan(self, scan: Scan[Item]) -> Iterator[Item]:
        """Yield what a scanner finds in `payloads`, in the order of the connections. It may run on all cores."""
        return scan_connections(scan, self.payload_file, self.index.plain_files(), self._scratch())

    def exchanges(self, note: Callable[[str], None]) -> Iterator[Exchange]:
        """Yield the HTTP exchanges, in the order of their first frames.

        If connections lack packets, `note` is called with a sentence that says so.
        """
        scanned = self.scan(exchange_scan(self.index.settings.max_body_bytes))
        return in_order_of_frames(scanned, self._scratch(), note)

    def _scratch(self) -> Path:
        return paths.private_dir(self.index.cache.path)

    def close(self) -> None:
        """Release the open files. They are opened again if the capture is used further."""
        while self._open_stores:
            self._open_stores.pop().close()
        # Reset the cached properties.
        vars(self).pop("payloads", None)
        vars(self).pop("payload_file", None)
        self.index.close()
