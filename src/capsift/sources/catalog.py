"""Which captures are open, under which names, and when their indexes are evicted.

The catalog lives on disk, so that it holds from one command to the next.

An entry lies in the cache, with its index. An entry whose options declare secrets also has a copy among the user's
data. If such an entry were lost with the cache, the next call on its file would show those secrets.
"""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec

from capsift import cache, file_locks, file_replacement, paths
from capsift.errors import ExecutionError
from capsift.open_options import Options
from capsift.settings import MB, Settings

from .automatic_names import automatic_name
from .catalog_entry import CatalogEntry

LIVE_OPTIONS_FILE = "options.json"
"""The live session has no entry. Its folder holds its options in this file."""

_ENTRY = "capture.json"
_DECLARED_FILE = "declared-secrets.json"
_DECLARED_VERSION = 1


class _Declared(msgspec.Struct):
    """The stored copies of the entries and options that declare secrets."""

    version: int = _DECLARED_VERSION
    captures: list[CatalogEntry] = []
    live: dict[str, Options] = {}
    """The options of each proxy's session, by the proxy's name."""


class Catalog:
    """The entries on disk. Each is a file in its capture's index folder. Only declared secrets outlive that folder."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._root = paths.private_dir(paths.cache_dir(settings) / "indexes")
        self._declared_file = paths.data_dir(settings) / _DECLARED_FILE

    def folder(self, entry: CatalogEntry) -> cache.IndexFolder:
        return cache.IndexFolder(self._root / entry.key)

    def entries(self) -> list[CatalogEntry]:
        """Return all entries, the most recently opened first."""
        by_key = {entry.key: entry for entry in _read_declared(self._declared_file).captures}
        for entry in self._cached_entries():
            by_key[entry.key] = entry  # the cached entry is written first, so it is never older than its copy
        return sorted(by_key.values(), key=lambda entry: -entry.opened)

    def _cached_entries(self) -> Iterator[CatalogEntry]:
        for file in self._root.glob(f"*/{_ENTRY}"):
            entry = _read_entry(file)
            if entry:
                yield entry

    def register(self, entry: CatalogEntry, name: str = "") -> None:
        """Record the entry as opened now, and make `name` its current name. It keeps the names that it had before.

        Any other entry with that name loses it. If `name` is empty, one is chosen automatically.
        """
        with self._changing() as declared:
            others = {other.key: other for other in self.entries()}
            earlier = others.pop(entry.key, CatalogEntry(entry.source))
            entry.names = earlier.names
            entry.chosen_names = earlier.chosen_names
            if name and name not in entry.chosen_names:
                entry.chosen_names.append(name)
            name = name or automatic_name(entry, others.values())
            for other in others.values():
                self._take_name_from(other, name)
            entry.names = [*_without(entry.names, name), name]
            entry.opened = time.time()
            self._write(entry)
            declared.captures = _worth_keeping(self.entries())

    @contextmanager
    def _changing(self) -> Iterator[_Declared]:
        """Lock the catalog and yield the declared secrets. They are saved afterwards, if the block changed them."""
        with file_locks.locked(self._root / "catalog.lock"):
            declared = _read_declared(self._declared_file)
            before = msgspec.json.encode(declared)
            yield declared
            after = msgspec.json.encode(declared)
            if after == before:
                return
            if declared == _Declared():
                file_replacement.retry_while_in_use(self._declared_file.unlink)
                return
            with file_replacement.replacing(self._declared_file) as draft:
                draft.write_bytes(after)

    def live_options(self, folder: cache.IndexFolder) -> Options:
        """Return the options of the chosen proxy's session, whose index has this folder."""
        if (folder.path / LIVE_OPTIONS_FILE).exists():
            return _options_in(folder.path)
        return _read_declared(self._declared_file).live.get(self._settings.proxy, Options())

    def save_live_options(self, folder: cache.IndexFolder, options: Options) -> None:
        """Replace the options that `live_options` returns."""
        with self._changing() as declared:
            with file_replacement.replacing(paths.private_dir(folder.path) / LIVE_OPTIONS_FILE) as draft:
                draft.write_bytes(msgspec.json.encode(options))
            declared.live.pop(self._settings.proxy, None)
            if _declares_secrets(options):
                declared.live[self._settings.proxy] = options

    def forget_live_secrets(self) -> None:
        """Drop the copy of the options of the chosen proxy's session."""
        with self._changing() as declared:
            declared.live.pop(self._settings.proxy, None)

    def _take_name_from(self, entry: CatalogEntry, name: str) -> None:
        if name in entry.names:
            entry.names = _without(entry.names, name)
            entry.chosen_names = _without(entry.chosen_names, name)
            self._write(entry)

    def _write(self, entry: CatalogEntry) -> None:
        with file_replacement.replacing(paths.private_dir(self.folder(entry).path) / _ENTRY) as draft:
            draft.write_bytes(msgspec.json.encode(entry))

    def touch(self, entry: CatalogEntry) -> None:
        """Record that the entry was used now, so that it is evicted later."""
        with suppress(OSError):
            os.utime(self.folder(entry).path)

    def remove(self, entry: CatalogEntry) -> None:
        """Drop the entry with its index and its declared secrets."""
        with self._changing() as declared:
            declared.captures = [other for other in declared.captures if other.key != entry.key]
            cache.remove(self.folder(entry).path)

    def clear(self) -> None:
        """Drop all entries, indexes and declared secrets."""
        with self._changing() as declared:
            declared.captures.clear()
            declared.live.clear()
            for folder in self._folders():
                cache.remove(folder)

    def evict(self, *, by_size: bool) -> None:
        """Drop the indexes that went unused for a week, with their entries. The live session keeps its options.

        With `by_size`, also drop the least recently used beyond `store_max_mb` and `store_max_captures`. A capture
        that is dropped for that reason keeps its entry if it was opened with options.
        """
        folders = self._folders()
        over_caps = self._over_caps(folders) if by_size else set()
        expired = []
        for folder in folders:
            with suppress(OSError):  # another process may be evicting too
                is_unused = time.time() - folder.stat().st_mtime > cache.UNUSED_FOR_S
                # The live session's traffic outlasts its index, and so must its options.
                is_live_session = (folder / LIVE_OPTIONS_FILE).exists()
                if is_unused and not is_live_session:
                    expired.append(folder)
                    continue
                if is_unused or folder in over_caps:
                    _make_room(folder)
        if expired:
            self._remove_expired(expired)

    def _remove_expired(self, folders: list[Path]) -> None:
        # First copy the entries that declare secrets. One that an earlier version of capsift wrote has no copy yet.
        with self._changing() as declared:
            declared.captures = _worth_keeping(self.entries())
        for folder in folders:
            cache.remove(folder)

    def _over_caps(self, latest_first: list[Path]) -> set[Path]:
        """Return the folders beyond `store_max_mb` or `store_max_captures`, but never the most recently used one."""
        over_caps = set()
        total_bytes = 0
        for position, folder in enumerate(latest_first):
            with suppress(OSError):  # another process may be evicting too
                total_bytes += _size_of(folder)
                is_too_large = total_bytes > self._settings.store_max_mb * MB
                is_too_many = position >= self._settings.store_max_captures
                if position > 0 and (is_too_large or is_too_many):
                    over_caps.add(folder)
        return over_caps

    def _folders(self) -> list[Path]:
        """Return all index folders, the most recently used first."""
        last_used = {}
        for folder in self._root.iterdir():
            with suppress(OSError):
                if folder.is_dir():
                    last_used[folder] = folder.stat().st_mtime
        return sorted(last_used, key=lambda folder: last_used[folder], reverse=True)


def _read_entry(file: Path) -> CatalogEntry | None:
    try:
        return msgspec.json.decode(file_replacement.retry_while_in_use(file.read_bytes), type=CatalogEntry)
    except (OSError, msgspec.DecodeError):
        return None


def _read_declared(file: Path) -> _Declared:
    """Return the file's content. Raises ExecutionError if it is unusable, since going on would show the secrets."""
    try:
        declared = msgspec.json.decode(file_replacement.retry_while_in_use(file.read_bytes), type=_Declared)
    except FileNotFoundError:
        return _Declared()
    except (msgspec.DecodeError, UnicodeDecodeError):
        raise ExecutionError(
            f"{file}, which holds the secrets that were given to open_capture, is damaged. "
            "Delete it, and open those captures with their secrets again."
        ) from None
    if declared.version > _DECLARED_VERSION:
        raise ExecutionError(f"{file} was saved by a newer capsift. Upgrade this one.")
    return declared


def _declares_secrets(options: Options) -> bool:
    """Return whether the options make capsift mask something that it might otherwise show."""
    return bool(options.secrets or options.secret_fields or options.decrypt or options.wpa_keys)


def _worth_keeping(newest_first: list[CatalogEntry]) -> list[CatalogEntry]:
    """Return the entries that declare secrets, and to which a name or their path still leads.

    A download is left out: once its entry is gone, nothing of it is shown until it is opened again.
    """
    kept = []
    seen_sources = set()
    for entry in newest_first:
        is_newest_of_source = entry.source not in seen_sources  # a path leads only to this one
        is_reachable = bool(entry.names) or is_newest_of_source
        seen_sources.add(entry.source)
        if is_reachable and _declares_secrets(entry.options) and not entry.is_download:
            kept.append(entry)
    return kept


def _options_in(folder: Path) -> Options:
    """Return the options of the capture or live session that has this index folder."""
    entry = _read_entry(folder / _ENTRY)
    if entry:
        return entry.options
    try:
        return msgspec.json.decode((folder / LIVE_OPTIONS_FILE).read_bytes(), type=Options)
    except (OSError, msgspec.DecodeError):
        return Options()


def _make_room(folder: Path) -> None:
    """Remove a capture's folder, or only its indexes if it has options.

    Without its options, the next call on that capture would silently lack its keys, and show its declared secrets.
    """
    if _options_in(folder) == Options():
        cache.remove(folder)
        return
    last_used = folder.stat().st_mtime
    for part in folder.glob("*/"):
        cache.remove(part)
    os.utime(folder, (last_used, last_used))


def _size_of(folder: Path) -> int:
    return sum(file.stat().st_size for file in folder.rglob("*"))


def _without(names: list[str], name: str) -> list[str]:
    return [other for other in names if other != name]
