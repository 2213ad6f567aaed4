"""Which captures are open, under which names. It lives on disk, so that it holds from one command to the next."""

import os
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import msgspec

from capsift import cache, paths
from capsift.model import Options
from capsift.settings import MB, Settings

_ENTRY = "capture.json"


class CatalogEntry(msgspec.Struct):
    source: str
    """An absolute path, a glob, a URL or `live`."""
    options: Options = Options()
    names: list[str] = []
    opened: float = 0
    chosen_names: list[str] = []
    """Those of `names` that the user gave. The others were made from the file's name."""

    @property
    def key(self) -> str:
        return cache.fingerprint(self.source, self.options)

    @property
    def name(self) -> str:
        return self.names[-1] if self.names else self.source

    @property
    def is_download(self) -> bool:
        return self.source.lower().startswith(("http://", "https://"))


class Catalog:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._root = paths.private_dir(paths.cache_dir(settings) / "indexes")

    def folder(self, entry: CatalogEntry) -> cache.IndexFolder:
        return cache.IndexFolder(self._root / entry.key)

    def entries(self) -> list[CatalogEntry]:
        """The most recently opened first."""
        return sorted(self._read_all(), key=lambda entry: -entry.opened)

    def _read_all(self) -> Iterator[CatalogEntry]:
        for file in self._root.glob(f"*/{_ENTRY}"):
            with suppress(OSError, msgspec.DecodeError):
                yield msgspec.json.decode(paths.retry_while_in_use(file.read_bytes), type=CatalogEntry)

    def register(self, entry: CatalogEntry, name: str = "") -> None:
        """Record the entry as opened now. A name that is given moves to it; otherwise it gets a free one."""
        with cache.locked(self._root / "catalog.lock"):
            known = self.entries()
            earlier = next((other for other in known if other.key == entry.key), CatalogEntry(entry.source))
            entry.names, entry.chosen_names = earlier.names, earlier.chosen_names
            if name and name not in entry.chosen_names:
                entry.chosen_names.append(name)
            others = [other for other in known if other.key != entry.key]
            name = name or _free_name(
                entry, {n for other in others if other.source != entry.source for n in other.names}
            )
            for other in others:
                if name in other.names:
                    other.names.remove(name)
                    if name in other.chosen_names:
                        other.chosen_names.remove(name)
                    self._write(other)
            entry.names, entry.opened = [*(n for n in entry.names if n != name), name], time.time()
            self._write(entry)

    def _write(self, entry: CatalogEntry) -> None:
        with paths.replacing(paths.private_dir(self.folder(entry).path) / _ENTRY) as draft:
            draft.write_bytes(msgspec.json.encode(entry))

    def touch(self, entry: CatalogEntry) -> None:
        with suppress(OSError):
            os.utime(self.folder(entry).path)

    def remove(self, entry: CatalogEntry) -> None:
        cache.remove(self.folder(entry).path)

    def clear(self) -> None:
        for folder in self._folders():
            cache.remove(folder)

    def evict(self, *, by_size: bool) -> None:
        """Drop the indexes that went unused for a week and, if asked, the least recently used above the caps."""
        total = 0
        for position, folder in enumerate(self._folders()):
            with suppress(OSError):  # another process may be evicting too
                idle = time.time() - folder.stat().st_mtime
                total += sum(file.stat().st_size for file in folder.rglob("*")) if by_size else 0
                over = total > self._settings.store_max_mb * MB or position >= self._settings.store_max_captures
                if idle > cache.UNUSED_FOR_S or (by_size and over and position):
                    cache.remove(folder)

    def _folders(self) -> list[Path]:
        """The most recently used first."""
        used = {}
        for folder in self._root.iterdir():
            with suppress(OSError):
                if folder.is_dir():
                    used[folder] = folder.stat().st_mtime
        return sorted(used, key=used.__getitem__, reverse=True)


def _free_name(entry: CatalogEntry, taken: set[str]) -> str:
    for name in reversed(entry.names):
        if name in entry.chosen_names or not _is_another_file(name, entry):
            return name
    # Without its extension, a name cannot be mistaken for a file of another folder.
    stem = Path(entry.source.partition("?")[0]).name.partition(".")[0].strip("*")[:40] or "capture"
    name, number = stem, 1
    while name in taken or name == "live" or _is_another_file(name, entry):
        number += 1
        name = f"{stem}-{number}"
    return name


def _is_another_file(name: str, entry: CatalogEntry) -> bool:
    """Whether the name, read as a path, leads somewhere else than to the entry's source."""
    return os.path.exists(name) and os.path.realpath(name) != entry.source  # noqa: PTH110
