"""What the packets carry: connections, exchanges, logins and files. Each is read at first need and kept on disk."""

import tempfile
from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path

import msgspec

from capsift import paths, progress
from capsift.errors import NotFound
from capsift.model import Exchange
from capsift.wording import counted

from .http import exchanges as building
from .index.packet_index import PacketIndex
from .reassembly import batches
from .reassembly.connections import TLS, WIRE, Connection, Transport
from .reassembly.segment_store import SegmentStore

_UNDECRYPTED_REST = "TLS [connection|connections] could not be decrypted after lost packets"
_HOLED = "HTTP [connection lacks|connections lack] packets, which may have held whole exchanges"


class PacketCapture:
    """For one call in one thread."""

    def __init__(self, index: PacketIndex) -> None:
        self.index = index
        self._stores: list[SegmentStore] = []
        self._alone: dict[tuple[Transport, int], SegmentStore] = {}

    def part(self, name: str, build: Callable[[Path], None], variant: object = None) -> Path:
        return self.index.cache.part(name, self.index.inputs, build, (self.index.variant, variant))

    @cached_property
    def payload_file(self) -> Path:
        return self.part("payloads", lambda draft: batches.on_disk(self.index, draft / "payloads.db")) / "payloads.db"

    @cached_property
    def payloads(self) -> SegmentStore:
        """Of every connection that is not ciphertext throughout."""
        self._stores.append(SegmentStore.open(self.payload_file))
        return self._stores[-1]

    def connection(self, transport: Transport, number: int, *, alone: bool = False) -> Connection | None:
        """None for a QUIC connection that was not decrypted. `alone` reads no other connection for it."""
        if transport == "quic":
            return self.payloads.get(transport, number) if self.index.summary.has_decrypted_quic else None
        query = "SELECT max(stream), bool_or(stream = ?) FROM connections WHERE transport = ?"
        last, exists = self.index.rows(query, [number, transport])[0]
        if not exists:
            held = "the capture has none" if last is None else f"they run from 0 to {last}"
            raise NotFound(f"There is no {transport} stream {number}: {held}.")
        found = None if alone else self.payloads.get(transport, number)
        found = found or self._read_alone(transport, number).get(transport, number)
        if not found or not any(found.half_streams(WIRE)):
            raise NotFound(f"{transport} stream {number} carried no data. list_packets shows its packets.")
        return found

    def _read_alone(self, transport: Transport, number: int) -> SegmentStore:
        if (transport, number) not in self._alone:
            chosen = f"SELECT '{transport}' AS transport, {number:d} AS stream"
            self._stores.append(batches.in_memory(self.index, batches.batches(self.index, chosen)))
            self._alone[transport, number] = self._stores[-1]
        return self._alone[transport, number]

    def exchanges(self, note: Callable[[str], None]) -> Iterator[Exchange]:
        """In the order of their first frames. Connections overlap, so their exchanges wait in a file to be sorted."""
        with tempfile.TemporaryFile(dir=paths.private_dir(self.index.cache.path)) as spool:
            places = [
                (building.first_frame(e), spool.tell(), spool.write(msgspec.msgpack.encode(e)))
                for e in self._by_connection(note)
            ]
            for _, offset, size in sorted(places):
                progress.checkpoint()
                spool.seek(offset)
                yield msgspec.msgpack.decode(spool.read(size), type=Exchange)

    def _by_connection(self, note: Callable[[str], None]) -> Iterator[Exchange]:
        holed: dict[str, list[int]] = {_UNDECRYPTED_REST: [], _HOLED: []}
        for number, connection in enumerate(self.payloads):
            progress.report("reading exchanges", number / len(self.payloads))
            is_http, is_decrypted = False, TLS in connection.layers
            for exchange in building.exchanges(connection, self.index.settings.max_body_bytes):
                is_http = True
                yield exchange
            if (is_decrypted or is_http) and any(flow.gaps for flow in connection.half_streams(WIRE)):
                holed[_UNDECRYPTED_REST if is_decrypted else _HOLED].append(connection.number)
        for phrase, streams in holed.items():
            if streams:
                more = ", …" if len(streams) > 5 else ""
                note(f"{counted(len(streams), phrase)} (tcp stream {', '.join(map(str, sorted(streams)[:5]))}{more})")

    def close(self) -> None:
        for store in self._stores:
            store.close()
        self.index.close()
