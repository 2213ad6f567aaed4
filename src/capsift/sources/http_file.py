"""A file of HTTP exchanges, such as a HAR, as a source."""

from contextlib import closing
from functools import partial
from pathlib import Path

from capsift.cache import IndexFolder
from capsift.formats import capture_files
from capsift.settings import Settings
from capsift.store.reader import ExchangeStore

from .catalog_entry import CatalogEntry
from .source import STORE_PART, STRIPPED_HEADERS_NOTE, Source


class FileSource(Source):
    def __init__(self, entry: CatalogEntry, path: Path, folder: IndexFolder, settings: Settings) -> None:
        super().__init__(entry, folder, settings)
        self._path = path

    def content_files(self) -> list[Path]:
        return [self._path]

    def _store_file(self) -> Path:
        store_file = self._cached_store([self._path], partial(capture_files.read, self._path), capture_file=self._path)
        if not _missing_body_has_appeared(store_file):
            return store_file
        self.folder.drop(STORE_PART)  # so that it is built again, with that body
        return self._store_file()

    def stripped_headers_note(self) -> str | None:
        if self.store.looks_stripped():
            return STRIPPED_HEADERS_NOTE
        return None


def _missing_body_has_appeared(store_file: Path) -> bool:
    """Return whether a body file that was not beside the capture when it was indexed is there now."""
    with closing(ExchangeStore(store_file)) as store:
        return any(Path(name).is_file() for name in store.facts.missing_files)
