"""`Source`, the base class of every kind of capture. It gives exchanges, logins, files, secrets and perhaps packets."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from capsift.cache import IndexFolder, identity
from capsift.decryption.key_forms import key_forms
from capsift.errors import InvalidParameter, UnsupportedFormat
from capsift.extract.credentials import all_logins as credentials
from capsift.extract.credentials.login import Login
from capsift.extract.files import all_files as file_collection
from capsift.extract.files.all_files import ExtractedFile
from capsift.formats import proto_schema
from capsift.formats.read_context import ReadContext
from capsift.model import Exchange
from capsift.open_options import Options
from capsift.packets.capture import PacketCapture
from capsift.packets.overview import PacketOverview
from capsift.redaction.finder import KnownSecrets
from capsift.redaction.secret import Secret
from capsift.settings import Settings
from capsift.store import decryption_records
from capsift.store.builder import build_store
from capsift.store.overview import HttpOverview, overview
from capsift.store.reader import ExchangeStore
from capsift.store.store_settings import store_variant

from .catalog_entry import CatalogEntry
from .content_hashes import cached_sha256_of

if TYPE_CHECKING:
    from capsift.decryption.decryptor import Decryptor

DOWNLOAD = "download"
"""The part of the cache that holds a capture which was fetched by URL."""
STORE_PART = "http"
STORE_FILE = "exchanges.db"
RECENT_CAPTURES = 8
STRIPPED_HEADERS_NOTE = (
    "The capture has no Cookie, Set-Cookie or Authorization header. If the exporter stripped them, origins are "
    "missing: in Chrome, choose 'Export HAR (with sensitive data)', or for a NetLog 'Include raw bytes'."
)


class Source(ABC):
    """An open capture, for one call in one thread.

    Opening is cheap: indexes are built when first needed, and kept on disk.
    """

    packets: PacketCapture | None = None
    """None for a source that holds only HTTP exchanges."""
    has_native_export = False
    """Whether the source is a proxy's session, so that `export_native` can have the proxy write its own formats."""

    def __init__(self, entry: CatalogEntry, folder: IndexFolder, settings: Settings) -> None:
        self.entry = entry
        self.folder = folder
        named_fields = settings.sensitive_fields + entry.options.secret_fields
        self.settings = replace(settings, sensitive_fields=named_fields)

    @abstractmethod
    def _store_file(self) -> Path:
        """Bring the store of this capture's HTTP exchanges up to date, and return its file."""

    @abstractmethod
    def content_files(self) -> list[Path]:
        """Return the files that hold the capture. Raises InvalidParameter for a source that keeps changing."""

    @cached_property
    def store(self) -> ExchangeStore:
        return ExchangeStore(self._store_file())

    @cached_property
    def schema(self) -> proto_schema.Schema | None:
        """The compiled .proto file that the capture was opened with, if any."""
        options = self.entry.options
        if not options.proto_file:
            return None
        return proto_schema.load(self.settings, options.proto_file, options.proto_root)

    def prepare(self) -> None:
        """Build the source's first index now, so that a source that cannot be read fails when it is opened."""
        # Reading the property builds the store.
        self.store  # noqa: B018

    def overview(self) -> HttpOverview | PacketOverview:
        """Return what open_capture reports."""
        return overview(self.store)

    def coverage(self) -> list[str]:
        """Return notes on what the answers so far could not examine."""
        return self.store.coverage() + decryption_records.rule_notes(self.store, self.entry.options.decrypt)

    def decryptor(self) -> "Decryptor | None":
        """Return a decryptor for the capture's `decrypt` rules, or None if there are none.

        It starts with what was learned about the rules while the capture was indexed.
        """
        rules = self.entry.options.decrypt
        if not rules:
            return None
        from capsift.decryption.decryptor import Decryptor

        return Decryptor(rules, self.settings.max_body_bytes, decryption_records.stored_evidence(self.store))

    def stripped_headers_note(self) -> str | None:
        """Return a sentence for `coverage` if an exporter seems to have left out cookies and authorization headers."""
        return None

    def content_digest(self) -> str:
        """Return the SHA-256 of the capture's files, kept with the index.

        Raises InvalidParameter as `content_files` does.
        """
        return cached_sha256_of(self.content_files(), self.folder)

    def refresh(self, *, force: bool = False) -> None:  # noqa: B027
        """Read what the proxy has recorded since the last read. For a file, this does nothing.

        Charles may record our reads, so that each read makes its session grow. `force` reads even then.
        Code in the library's `Capture` must call `Capture._refresh` instead, which also masks the new secrets.
        """

    def unseen(self) -> set[int]:
        """Return the requests that are new or changed since `mark_seen`. Raises InvalidParameter for a file."""
        raise InvalidParameter(
            'only_new and wait_s follow the proxy. Use them with capture="live", or leave them out for a file.'
        )

    def wait_for_traffic(self, deadline: float) -> bool:
        """Wait until the proxy may have recorded more, and refresh. Meanwhile other calls can use the session.

        Returns False at once if `deadline`, on the monotonic clock, has passed, or if nothing can arrive.
        """
        return False

    def mark_seen(self, index: int) -> None:  # noqa: B027
        """Leave this request out of `unseen`, in later calls too, until it changes."""

    def export_native(self, format: str, target: Path) -> list[str]:
        """Have the proxy write its whole session in one of its own formats, and return notes for `coverage`.

        Raises InvalidParameter unless the source `has_native_export`.
        """
        raise InvalidParameter(
            f"Only Charles writes {format}: of capture=live, whole and unsanitised. Use har or chlsj."
        )

    def require_packets(self) -> PacketCapture:
        """Return the packet capture. Raises UnsupportedFormat if the source has no packets."""
        if self.packets is None:
            raise UnsupportedFormat(
                f"{self.entry.name} holds HTTP requests and no packets. This tool needs a pcap or pcapng file; "
                "list_requests and get_request read this one."
            )
        return self.packets

    def logins(self) -> list[Login]:
        """Return the logins of every protocol, in time order.

        A token that every request carries is a login each time.
        """
        return credentials.all_logins(self.store, self.packets)

    def cleartext_logins(self) -> list[Login]:
        """Return the logins with a secret that anyone on the path could read."""
        return [login for login in self.logins() if login.secret and not login.encrypted]

    def files(self) -> Iterator[tuple[ExtractedFile, bytes]]:
        """Return each transferred or carved file with its content, one at a time."""
        return file_collection.all_files(self.store, self.packets, self.settings.max_body_bytes)

    def secrets(self) -> list[str]:
        """Return the distinct secrets: those that were found while indexing, and those that the user declared."""
        return list(dict.fromkeys([*self.store.secrets(), *self.entry.options.secrets]))

    def known_secrets(self) -> list[KnownSecrets]:
        """Return the same secrets as `secrets`, prepared for searching text."""
        return [secrets_in(self.store.path), declared_secrets(self.entry.options)]

    def close(self) -> None:
        """Release the open files. They are opened again if the source is used further."""
        self.close_store()

    def close_store(self) -> None:
        """Release the exchange store alone. It is opened again at its next use."""
        if "store" in vars(self):  # the cached property has been read
            self.store.close()
            del self.store

    def drop_indexes(self) -> None:
        """Drop all that was built from the source. A downloaded file stays."""
        self.close()
        self.folder.drop_all(but=DOWNLOAD)

    def _cached_store(
        self, files: list[Path], read: Callable[[ReadContext], Iterable[Exchange]], capture_file: Path | None = None
    ) -> Path:
        """Return the store of the exchanges that `read` yields. It is rebuilt only if `files` or the settings change.

        `capture_file` is the file that `read` reads, if it reads just one. A large HAR is then read on all cores.
        """

        def build(folder: Path) -> None:
            build_store(folder / STORE_FILE, read, self.settings, self.schema, self.entry.options.decrypt, capture_file)

        if self.schema:
            files = files + self.schema.files
        return self.folder.part(STORE_PART, files, build, store_variant(self.settings)) / STORE_FILE


def declared_secrets(options: Options) -> KnownSecrets:
    """Return the values that the user named as secrets, and the keys of `decrypt`, ready for masking."""
    values = [*options.secrets, *key_forms(options.decrypt)]
    return KnownSecrets(Secret(value, is_declared=True) for value in values)


def secrets_in(store_file: Path) -> KnownSecrets:
    """Return the store's secrets, ready for masking. Those of the most recent stores are kept in memory."""
    return _known_secrets(store_file, tuple(identity([store_file])))


@lru_cache(maxsize=RECENT_CAPTURES)
def _known_secrets(store_file: Path, _identity: object) -> KnownSecrets:
    """Load the store's secrets. `_identity` only makes the cache miss when the file has changed."""
    with closing(ExchangeStore(store_file)) as store:
        return KnownSecrets(store.named_secrets())
