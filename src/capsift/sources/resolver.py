"""From what a caller names to an open capture."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from capsift import cache, freshness, outputs, paths
from capsift.errors import CapsiftError, FileNotFound, InvalidParameter, PermissionDenied, UnsupportedFormat, suggestion
from capsift.formats import files, proto
from capsift.model import Options
from capsift.net.download import download
from capsift.redaction.finder import KnownSecrets
from capsift.settings import Settings

from .catalog import Catalog, CatalogEntry
from .live.source import LIVE, open_live
from .pcap import open_packets, packet_files
from .source import DOWNLOAD, RECENT_CAPTURES, FileSource, Source, secrets_in


def checked_options(
    settings: Settings,
    *,
    keylog: str,
    wpa_keys: Sequence[str],
    decode_as: Sequence[str],
    preferences: Sequence[str],
    proto_file: str,
    proto_root: str,
) -> Options:
    """The options of a capture, with its files checked and their paths made absolute."""
    root = paths.folder(settings, proto_root) if proto_root else None
    return Options(
        keylog=str(paths.readable(settings, keylog)) if keylog else "",
        wpa_keys=tuple(wpa_keys),
        decode_as=tuple(decode_as),
        preferences=tuple(preferences),
        proto_file=str(proto.locate(settings, proto_file, root)) if proto_file else "",
        proto_root=str(root or ""),
    )


def open_source(settings: Settings, source: str, name: str, options: Options) -> Source:
    """Open a source with exactly these options, and index it."""
    if name == LIVE:
        raise InvalidParameter("The name `live` stands for the proxy's session. Choose another.")
    if source == LIVE:
        return open_live(settings, options)
    catalog = Catalog(settings)
    entry = CatalogEntry(source, options)
    if entry.is_download:
        catalog.folder(entry).drop(DOWNLOAD)
    else:
        entry.source = str(paths.allowed(settings, source))
    is_new = not catalog.folder(entry).path.exists()
    try:
        capture = _prepared(entry, catalog, settings)
    except Exception:
        if is_new:
            catalog.remove(entry)
        raise
    catalog.register(entry, name)
    catalog.evict(by_size=True)
    return capture


def _prepared(entry: CatalogEntry, catalog: Catalog, settings: Settings) -> Source:
    """The capture with its first index built. One that turns out to be damaged is built again."""
    capture = _capture(entry, catalog, settings)
    try:
        capture.prepare()
    except Exception as error:
        capture.close()
        if not cache.is_damage(error):
            raise
        capture.folder.drop_all(but=DOWNLOAD)
        capture = _capture(entry, catalog, settings)
        capture.prepare()
    return capture


def open_capture(settings: Settings, reference: str) -> Source:
    """A name from open_capture, or a source, which is opened at first use."""
    if reference == LIVE:
        return open_live(settings)
    outputs.remove_abandoned(settings)
    catalog = Catalog(settings)
    if not (entry := find(settings, reference)):
        if CatalogEntry(reference).is_download:
            raise InvalidParameter("Only open_capture fetches a URL. Open it first, then use the name that it gives.")
        if not Path(reference).suffix and "*" not in reference and not paths.allowed(settings, reference).exists():
            names = [name for entry in catalog.entries() for name in entry.names]
            raise FileNotFound(
                f"{reference} is neither a file nor the name of an open capture.{suggestion(reference, names)} "
                "Give the capture's path; list_captures shows what is open."
            )
        capture = open_source(settings, reference, "", Options())
    else:
        catalog.touch(entry)
        catalog.evict(by_size=False)
        capture = _capture(entry, catalog, settings)
    # The name may be given to another file, or the file be opened again with other keys.
    freshness.watch(f"the capture {reference}", lambda: _key_of(settings, reference))
    return capture


def _key_of(settings: Settings, reference: str) -> str | None:
    entry = find(settings, reference)
    return entry.key if entry else None


def visible_entries(settings: Settings) -> list[CatalogEntry]:
    """The open captures, less those that another process opened outside our allowed folders."""
    entries = []
    for entry in Catalog(settings).entries():
        with suppress(PermissionDenied):
            if entry.is_download or paths.allowed(settings, entry.source):
                entries.append(entry)
    return entries


def indexed_secrets(settings: Settings) -> Iterator[KnownSecrets]:
    """The secrets of the captures that were opened last, for a call that names none. Nothing is indexed for it."""
    catalog = Catalog(settings)
    for entry in catalog.entries()[:RECENT_CAPTURES]:
        yield from map(secrets_in, catalog.folder(entry).finished("http", "exchanges.db"))


def find(settings: Settings, reference: str) -> CatalogEntry | None:
    """The open capture that a name or path stands for. A file that exists wins over a name that capsift chose."""
    if not reference.strip():
        raise InvalidParameter("No capture was named. Give a path, or a name from open_capture.")
    entries = Catalog(settings).entries()
    for entry in entries:
        if reference == entry.source or reference in entry.chosen_names:
            return entry
        if reference in entry.names and not _names_a_source(settings, reference):
            return entry
    source = reference if CatalogEntry(reference).is_download else str(paths.allowed(settings, reference))
    return next((entry for entry in entries if entry.source == source), None)


def _names_a_source(settings: Settings, reference: str) -> bool:
    """Whether the reference is the path of a file, or of a folder of packet captures, that may be read."""
    try:
        path = paths.allowed(settings, reference)
        return path.is_file() or bool(packet_files(settings, str(path)))
    except (OSError, CapsiftError):
        return False


def _capture(entry: CatalogEntry, catalog: Catalog, settings: Settings) -> Source:
    folder = catalog.folder(entry)
    if entry.is_download:
        path = (
            folder.part(DOWNLOAD, [], lambda draft: download(entry.source, draft / "download", settings)) / "download"
        )
    elif rotated := packet_files(settings, entry.source):
        freshness.watch(f"the files of {entry.source}", lambda: packet_files(settings, entry.source))
        return open_packets(entry, rotated, folder, settings)
    else:
        path = paths.readable(settings, entry.source)
    if not path.stat().st_size:
        raise UnsupportedFormat(f"{path.name} is empty. Save or export the capture again.")
    if files.kind_of(path) in ("packets", "unknown"):
        return open_packets(entry, [path], folder, settings)
    return FileSource(entry, path, folder, settings)
