"""A view of a capture that was opened with `decrypt` rules, in which the bodies are still encrypted."""

from pathlib import Path

from capsift.redaction.finder import KnownSecrets
from capsift.store.builder import build_store
from capsift.store.decryption_records import captured_exchanges

from .source import STORE_FILE, Source

_PART = "http-undecrypted"


class UndecryptedSource(Source):
    """Another source's exchanges as they were captured. Its secrets include those found in the decrypted text."""

    def __init__(self, decrypted: Source) -> None:
        super().__init__(decrypted.entry, decrypted.folder, decrypted.settings)
        self._decrypted = decrypted

    def content_files(self) -> list[Path]:
        return self._decrypted.content_files()

    def _store_file(self) -> Path:
        store = self._decrypted.store

        def build(folder: Path) -> None:
            build_store(folder / STORE_FILE, lambda _: captured_exchanges(store), self.settings, self.schema)

        return self.folder.part(_PART, [store.path], build) / STORE_FILE

    def secrets(self) -> list[str]:
        return list(dict.fromkeys([*super().secrets(), *self._decrypted.secrets()]))

    def known_secrets(self) -> list[KnownSecrets]:
        return [*super().known_secrets(), *self._decrypted.known_secrets()]
