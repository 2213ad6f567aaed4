"""Ties a case to the content of its capture, wherever the file lies."""

import hashlib
from contextlib import suppress
from pathlib import Path
from typing import Literal

from msgspec.structs import replace

from capsift import paths
from capsift.cache import IndexFolder
from capsift.errors import FileNotFound, InvalidParameter, PermissionDenied
from capsift.model import Options, Url
from capsift.settings import Settings
from capsift.sources import resolver
from capsift.sources.catalog import Catalog, CatalogEntry
from capsift.sources.live.source import LIVE
from capsift.sources.pcap import packet_files
from capsift.sources.source import Source

from .model import Subject

State = Literal["unchanged", "changed", "missing"]


def sha256_of(capture: Source) -> str:
    """Kept with the index, so a file is read again only once it has been touched."""
    if capture.entry.source == LIVE:
        raise InvalidParameter(
            "The live session keeps changing, so no case can be tied to it. Save it with export_session, and "
            "investigate that file."
        )
    return _cached_digest(capture.settings, capture.entry, capture.folder)


def _cached_digest(settings: Settings, entry: CatalogEntry, folder: IndexFolder) -> str:
    files = folder.finished("download", "download") if entry.is_download else _files(settings, entry.source)

    def build(draft: Path) -> None:
        (draft / "sha256").write_text(_digest(files), encoding="ascii")

    return (folder.part("sha256", files, build) / "sha256").read_text(encoding="ascii")


def _files(settings: Settings, source: str) -> list[Path]:
    return packet_files(settings, source) or [paths.readable(settings, source)]


def _digest(files: list[Path]) -> str:
    """Of a set of files, it is the hash of their hashes, one to a line, in the order of their names."""
    digests = []
    for path in files:
        with path.open("rb") as file:
            digests.append(hashlib.file_digest(file, "sha256").hexdigest())
    return digests[0] if len(files) == 1 else hashlib.sha256("".join(f"{d}\n" for d in digests).encode()).hexdigest()


def source_of(entry: CatalogEntry) -> str:
    """A link's signature and login are left out."""
    url = Url.parse(entry.source)
    return f"{url.scheme}://{url.address}{url.path}" if entry.is_download else entry.source


def storable(options: Options) -> Options:
    """A key log is named by its path. Wi-Fi keys are the secret itself, and so may a preference be."""
    return replace(options, wpa_keys=(), preferences=())


def has_keys_of(entry: CatalogEntry, subject: Subject) -> bool:
    """As far as the case can tell."""
    options = storable(entry.options)
    return (options, options != entry.options) == (subject.options, subject.needs_keys)


def is_visible(settings: Settings, subject: Subject) -> bool:
    """A case tells what is in its capture, so it is as far out of reach as that is."""
    with suppress(PermissionDenied):
        return CatalogEntry(subject.source).is_download or bool(paths.allowed(settings, subject.source))
    return False


def is_evidence(settings: Settings, subject: Subject, path: Path) -> bool:
    with suppress(FileNotFound):
        if not CatalogEntry(subject.source).is_download and path in _files(settings, subject.source):
            return True
    return str(path) == subject.options.keylog


def state_of(settings: Settings, subject: Subject) -> State:
    """Whether the capture is still where, and what, it was. Nothing is indexed for it."""
    try:
        if entries := _open_entries(settings, subject):
            digest = _cached_digest(settings, entries[0], Catalog(settings).folder(entries[0]))
        elif CatalogEntry(subject.source).is_download:
            return "missing"
        else:
            digest = _digest(_files(settings, subject.source))
    except FileNotFound:
        return "missing"
    return "unchanged" if digest == subject.sha256 else "changed"


def reopen(settings: Settings, subject: Subject) -> Source:
    """The case's capture with the case's keys, without which its secrets would not be known."""
    for entry in _open_entries(settings, subject):
        if has_keys_of(entry, subject):
            return resolver.open_capture(settings, entry.name)
    if subject.needs_keys or CatalogEntry(subject.source).is_download:
        raise InvalidParameter(
            "The case's capture was opened with a link, Wi-Fi keys or preferences, which a case does not store. "
            "Call open_capture with them again, then investigate(capture, case)."
        )
    for file in filter(None, (subject.options.keylog, subject.options.proto_file)):
        paths.readable(settings, file)
    return resolver.open_source(settings, subject.source, "", subject.options)


def _open_entries(settings: Settings, subject: Subject) -> list[CatalogEntry]:
    return [entry for entry in resolver.visible_entries(settings) if entry.names and source_of(entry) == subject.source]
