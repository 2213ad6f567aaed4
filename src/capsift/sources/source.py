"""What every kind of source gives: exchanges, logins, files, secrets and perhaps packets."""

import sqlite3
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

from capsift.cache import IndexFolder, identity
from capsift.errors import LimitExceeded, UnsupportedFormat
from capsift.extract.credentials import collection as credentials
from capsift.extract.credentials.login import Login
from capsift.extract.files import collection as file_collection
from capsift.extract.files.collection import ExtractedFile
from capsift.formats import files, proto
from capsift.formats.read_context import ReadContext
from capsift.model import Exchange
from capsift.packets.capture import PacketCapture
from capsift.redaction.finder import KnownSecrets
from capsift.settings import MB, Settings
from capsift.store.reader import ExchangeStore
from capsift.store.statistics import overview
from capsift.store.writer import StoreFacts, StoreWriter

from .catalog import CatalogEntry

DOWNLOAD = "download"
"""The part of the cache that holds a capture which was fetched by URL."""
RECENT_CAPTURES = 8
STRIPPED_HEADERS_NOTE = (
    "The capture has no Cookie, Set-Cookie or Authorization header. If the exporter stripped them, origins are "
    "missing: in Chrome, choose 'Export HAR (with sensitive data)'."
)


class Source(ABC):
    """For one call in one thread. Opening is cheap: indexes are built when first needed, and kept on disk."""

    packets: PacketCapture | None = None
    """None for a source that holds only HTTP exchanges."""

    def __init__(self, entry: CatalogEntry, folder: IndexFolder, settings: Settings) -> None:
        self.entry, self.folder, self.settings = entry, folder, settings

    @abstractmethod
    def _store_file(self) -> Path:
        """The store of this capture's HTTP exchanges, brought up to date."""

    @cached_property
    def store(self) -> ExchangeStore:
        return ExchangeStore(self._store_file())

    @cached_property
    def schema(self) -> proto.Schema | None:
        options = self.entry.options
        return proto.load(self.settings, options.proto_file, options.proto_root) if options.proto_file else None

    def prepare(self) -> None:
        """Build what is built at open, so that a source that cannot be read fails here."""
        self.store  # noqa: B018

    def overview(self) -> dict[str, Any]:
        """What open_capture reports."""
        return overview(self.store)

    def coverage(self) -> list[str]:
        """What the answers so far could not look at."""
        return self.store.coverage()

    def require_packets(self) -> PacketCapture:
        """Raises UnsupportedFormat if the source holds none."""
        if self.packets is None:
            raise UnsupportedFormat(
                f"{self.entry.name} holds HTTP requests and no packets. This tool needs a pcap or pcapng file; "
                "list_requests and get_request read this one."
            )
        return self.packets

    def logins(self) -> list[Login]:
        """Of every protocol, in time order. A token that every request carries is a login each time."""
        return credentials.all_logins(self.store, self.packets)

    def cleartext_logins(self) -> list[Login]:
        """The logins with a secret that anyone on the path could read."""
        return [login for login in self.logins() if login.secret and not login.encrypted]

    def files(self) -> Iterator[tuple[ExtractedFile, bytes]]:
        """Each transferred or carved file with its content, one at a time."""
        return file_collection.all_files(self.store, self.packets, self.settings.max_body_bytes)

    def secrets(self) -> list[str]:
        """The values that are secret by their place."""
        return self.store.secrets()

    def known_secrets(self) -> list[KnownSecrets]:
        return [secrets_in(self.store.path)]

    def close(self) -> None:
        """Release the open files. They are opened again if the source is used further."""
        if "store" in vars(self):
            self.store.close()
            del self.store

    def drop_indexes(self) -> None:
        """Drop all that was built from the source. A downloaded file stays."""
        self.close()
        self.folder.drop_all(but=DOWNLOAD)

    def _indexed(self, sources: list[Path], read: Callable[[ReadContext], Iterable[Exchange]]) -> Path:
        """The store file for what `read` yields, built once for these sources."""
        settings = self.settings

        def build(folder: Path) -> None:
            reading = ReadContext(settings)
            # A cached statement would keep its batch of bodies in memory.
            db = sqlite3.connect(folder / "exchanges.db", check_same_thread=False, cached_statements=0)
            with closing(db), ThreadPoolExecutor(1) as background:
                db.executescript("PRAGMA page_size = 16384; PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF")
                writer = StoreWriter(db, settings, self.schema, background)
                for index, exchange in enumerate(read(reading)):
                    if index >= settings.max_entries:
                        raise LimitExceeded(
                            f"The capture has more than {settings.max_entries} entries (max_entries). "
                            "Export a part of it, or raise the limit."
                        )
                    writer.put(index, exchange)
                    if writer.bytes_seen > settings.max_capture_mb * MB:
                        raise files.too_large(reading)
                writer.finish(StoreFacts(reading.format, reading.producer, reading.notes, reading.missing_files[:20]))
                db.commit()

        variant = [getattr(settings, name) for name in STORE_SETTINGS]
        schema_files = self.schema.files if self.schema else []
        return self.folder.part("http", sources + schema_files, build, variant) / "exchanges.db"


# The settings that decide what a store holds.
STORE_SETTINGS = (
    "sensitive_headers",
    "redact_sensitive_headers",
    "include_control_traffic",
    "control_host",
    "max_body_mb",
    "max_capture_mb",
    "max_entries",
)


def secrets_in(store_file: Path) -> KnownSecrets:
    return _known_secrets(store_file, tuple(identity([store_file])))


@lru_cache(maxsize=RECENT_CAPTURES)
def _known_secrets(store_file: Path, _identity: object) -> KnownSecrets:
    with closing(ExchangeStore(store_file)) as store:
        return KnownSecrets(store.secrets())


class FileSource(Source):
    def __init__(self, entry: CatalogEntry, path: Path, folder: IndexFolder, settings: Settings) -> None:
        super().__init__(entry, folder, settings)
        self._path = path

    def _store_file(self) -> Path:
        store_file = self._indexed([self._path], lambda reading: files.read(self._path, reading))
        with closing(ExchangeStore(store_file)) as store:
            if not any(Path(attached).is_file() for attached in store.facts.missing_files):
                return store_file
        self.folder.drop("http")
        return self._store_file()
