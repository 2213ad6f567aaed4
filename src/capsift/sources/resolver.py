"""Turns what a caller names, such as a path, a URL or `live`, into an open source."""

from collections.abc import Callable, Iterator
from pathlib import Path

from capsift import cache, input_tracking, output_files, paths
from capsift.errors import CapsiftError, FileNotFound, InvalidParameter, PermissionDenied, UnsupportedFormat, suggestion
from capsift.formats import detection
from capsift.net.download import download
from capsift.open_options import Options
from capsift.packets.index.snapshots import SNAPSHOT_PART
from capsift.redaction.finder import KnownSecrets
from capsift.settings import Settings

from .catalog import Catalog
from .catalog_entry import CatalogEntry
from .http_file import FileSource
from .live.source import LIVE, open_live
from .packet_file_sets import packet_files
from .pcap import open_packets
from .source import DOWNLOAD, RECENT_CAPTURES, STORE_FILE, STORE_PART, Source, declared_secrets, secrets_in


def open_source(settings: Settings, location: str, name: str, options: Options) -> Source:
    """Open a path, a URL or `live` with exactly these options, index it, and enter it in the catalog."""
    if name == LIVE:
        raise InvalidParameter("The name `live` stands for the proxy's session. Choose another.")
    if location == LIVE:
        return _prepared(lambda: open_live(settings, options))
    catalog = Catalog(settings)
    entry = CatalogEntry(location, options)
    # Opening again should show the current content, so any cached copy of the capture is dropped.
    if entry.is_download:
        catalog.folder(entry).drop(DOWNLOAD)
    else:
        entry.source = str(paths.allowed(settings, location))
        catalog.folder(entry).drop(SNAPSHOT_PART)
    # After a failure, the capture's cache folder is removed only if this call made it. A folder from an earlier call
    # may hold the capture's options, which include the secrets that the user declared.
    is_new_folder = not catalog.folder(entry).path.exists()
    try:
        source = _prepared(lambda: _source_for(entry, catalog, settings))
    except Exception:
        if is_new_folder:
            cache.remove(catalog.folder(entry).path)
        raise
    catalog.register(entry, name)
    catalog.evict(by_size=True)  # drops expired indexes, and the least recently used if the cache is over its limits
    return source


def _prepared(make_source: Callable[[], Source]) -> Source:
    """Return a source that is prepared for use. If a cached index proves damaged, the indexes are built once more."""
    source = make_source()
    try:
        _prepare_or_close(source)
    except Exception as error:
        if not cache.is_damage(error):
            raise
        source.drop_indexes()
        source = make_source()
        _prepare_or_close(source)
    return source


def _prepare_or_close(source: Source) -> None:
    try:
        source.prepare()
    except BaseException:
        source.close()
        raise


def open_capture(settings: Settings, reference: str) -> Source:
    """Open a capture by its name, or by its path. A path that is not open yet is opened with default options."""
    if reference == LIVE:
        return open_live(settings)
    output_files.remove_abandoned(settings)
    entry = find(settings, reference)
    if entry:
        catalog = Catalog(settings)
        catalog.touch(entry)
        catalog.evict(by_size=False)  # drops only expired indexes
        source = _source_for(entry, catalog, settings)
    else:
        _check_is_path(settings, reference)
        source = open_source(settings, reference, "", Options())
    # This call's result is stale once the name is given to another file, or the file is opened with other options.
    input_tracking.watch(f"the capture {reference}", lambda: _key_of(settings, reference))
    return source


def open_entry(settings: Settings, entry: CatalogEntry) -> Source:
    """Open a source again with the options that it had, even if it has since been closed or opened with others."""
    if entry.source == LIVE:
        return open_live(settings)
    catalog = Catalog(settings)
    catalog.touch(entry)
    return _source_for(entry, catalog, settings)


def check_exists(settings: Settings, reference: str) -> None:
    """Raise a CapsiftError if the reference plainly leads to no capture. Nothing is indexed or fetched."""
    if reference == LIVE or CatalogEntry(reference).is_download or find(settings, reference):
        return
    _check_is_path(settings, reference)
    file_set = packet_files(settings, str(paths.allowed(settings, reference)))  # what a folder or a pattern stands for
    if not file_set:
        paths.readable(settings, reference)  # raises unless it is a file that may be read


def _check_is_path(settings: Settings, reference: str) -> None:
    """Raise an error if the reference, which is not open, is a URL or looks like a mistyped name."""
    if CatalogEntry(reference).is_download:
        raise InvalidParameter("Only open_capture fetches a URL. Open it first, then use the name that it gives.")
    looks_like_path = Path(reference).suffix or "*" in reference
    if looks_like_path or paths.allowed(settings, reference).exists():
        return
    names = []
    for entry in Catalog(settings).entries():
        names += entry.names
    raise FileNotFound(
        f"{reference} is neither a file nor the name of an open capture.{suggestion(reference, names)} "
        "Give the capture's path; list_captures shows what is open."
    )


def _key_of(settings: Settings, reference: str) -> str | None:
    entry = find(settings, reference)
    if entry is None:
        return None
    return entry.key


def visible_entries(settings: Settings) -> list[CatalogEntry]:
    """Return the catalog's captures, except those that another process opened outside our allowed folders."""
    return [entry for entry in Catalog(settings).entries() if _is_allowed(settings, entry)]


def _is_allowed(settings: Settings, entry: CatalogEntry) -> bool:
    if entry.is_download:
        return True
    try:
        paths.allowed(settings, entry.source)
    except PermissionDenied:
        return False
    return True


def indexed_secrets(settings: Settings) -> Iterator[KnownSecrets]:
    """Yield the secrets of the most recently opened captures, for a call that names no capture.

    Only stores that already exist are read.
    """
    catalog = Catalog(settings)
    for entry in catalog.entries()[:RECENT_CAPTURES]:
        yield declared_secrets(entry.options)
        for store_file in catalog.folder(entry).finished(STORE_PART, STORE_FILE):
            yield secrets_in(store_file)


def find(settings: Settings, reference: str) -> CatalogEntry | None:
    """Return the open capture that a name or path stands for, or None if it is not open."""
    if not reference.strip():
        raise InvalidParameter("No capture was named. Give a path, or a name from open_capture.")
    entries = Catalog(settings).entries()
    for entry in entries:
        if _goes_by(settings, entry, reference):
            return entry
    is_url = CatalogEntry(reference).is_download
    location = reference if is_url else str(paths.allowed(settings, reference))
    return next((entry for entry in entries if entry.source == location), None)


def _goes_by(settings: Settings, entry: CatalogEntry, reference: str) -> bool:
    """Return whether the reference is the capture's exact location, or one of its names.

    `entry.names` has all of the names, and `entry.chosen_names` has those that the user gave, which always count.
    A name that capsift made up counts only if no file has that path.
    """
    if reference == entry.source or reference in entry.chosen_names:
        return True
    return reference in entry.names and not _is_existing_source(settings, reference)


def _is_existing_source(settings: Settings, reference: str) -> bool:
    """Return whether the reference is the path of a file, or of a folder of packet captures, that may be read."""
    try:
        path = paths.allowed(settings, reference)
        return path.is_file() or bool(packet_files(settings, str(path)))
    except (OSError, CapsiftError):
        return False


def _source_for(entry: CatalogEntry, catalog: Catalog, settings: Settings) -> Source:
    """Return the kind of source that the entry's content calls for."""
    folder = catalog.folder(entry)
    if entry.is_download:
        return _source_for_file(entry, _downloaded(entry.source, folder, settings), folder, settings)
    file_set = packet_files(settings, entry.source)
    if file_set:
        input_tracking.watch(f"the files of {entry.source}", lambda: packet_files(settings, entry.source))
        return open_packets(entry, file_set, folder, settings)
    return _source_for_file(entry, paths.readable(settings, entry.source), folder, settings)


def _source_for_file(entry: CatalogEntry, path: Path, folder: cache.IndexFolder, settings: Settings) -> Source:
    if not path.stat().st_size:
        raise UnsupportedFormat(f"{path.name} is empty. Save or export the capture again.")
    if detection.kind_of(path) != "http":
        return open_packets(entry, [path], folder, settings)
    return FileSource(entry, path, folder, settings)


def _downloaded(url: str, folder: cache.IndexFolder, settings: Settings) -> Path:
    """Return the file behind the URL, which is fetched unless the cache holds it."""

    def fetch(draft: Path) -> None:
        download(url, draft / DOWNLOAD, settings)

    return folder.part(DOWNLOAD, [], fetch) / DOWNLOAD
