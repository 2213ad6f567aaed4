"""Records, verifies and reopens a case's subject: the capture that it investigates, identified by its SHA-256.

A `CatalogEntry` describes a capture that is open at present; a `Subject` is what the case has stored about one.
"""

from contextlib import suppress
from pathlib import Path
from typing import Literal

from msgspec.structs import asdict, replace

from capsift import paths
from capsift.checks.grouping import distinct
from capsift.errors import FileNotFound, InvalidParameter, PermissionDenied
from capsift.model import Url
from capsift.open_options import Options
from capsift.settings import Settings
from capsift.sources import resolver
from capsift.sources.catalog import Catalog
from capsift.sources.catalog_entry import CatalogEntry
from capsift.sources.content_hashes import cached_sha256_of, sha256_of
from capsift.sources.packet_file_sets import packet_files
from capsift.sources.source import DOWNLOAD, Source

from .model import Subject

CaptureState = Literal["unchanged", "changed", "missing"]
SHORT_HASH_LENGTH = 8


def short_hash(sha256: str) -> str:
    """Return the part of a capture's hash that ends the default name of its case."""
    return sha256[:SHORT_HASH_LENGTH]


def storable_source(entry: CatalogEntry) -> str:
    """Return the capture's path, or its URL without the login and query, which may be secret."""
    if not entry.is_download:
        return entry.source
    url = Url.parse(entry.source)
    return f"{url.scheme}://{url.address}{url.path}"


def storable_options(options: Options) -> Options:
    """Return the options without those that may be secret: `secrets`, `decrypt`, Wi-Fi keys and preferences.

    The TLS key log is kept, since the option is only its path.
    """
    return replace(options, wpa_keys=(), preferences=(), secrets=(), decrypt=())


def has_same_options(entry: CatalogEntry, subject: Subject) -> bool:
    """Return whether the capture is open with the case's options. Secret options are compared only by presence."""
    options = storable_options(entry.options)
    has_secret_options = options != entry.options
    return options == subject.options and has_secret_options == subject.needs_keys


def is_visible(settings: Settings, subject: Subject) -> bool:
    """Return whether the case's capture is a download or lies in the allowed folders.

    Other cases are hidden, because a case reveals the content of its capture.
    """
    if _is_download(subject):
        return True
    try:
        paths.allowed(settings, subject.source)  # called only to see whether it raises
    except PermissionDenied:
        return False
    return True


def is_evidence(settings: Settings, subject: Subject, path: Path) -> bool:
    """Return whether the path is one of the capture's files, or its key log."""
    with suppress(FileNotFound):
        if not _is_download(subject) and path in _local_files(settings, subject.source):
            return True
    return str(path) == subject.options.keylog


def state_of(settings: Settings, subject: Subject) -> CaptureState:
    """Return "unchanged", "changed" or "missing", by comparing the file's present hash with the stored one."""
    try:
        sha256 = _present_sha256(settings, subject)
    except FileNotFound:
        return "missing"
    if sha256 != subject.sha256:
        return "changed"
    return "unchanged"


def _present_sha256(settings: Settings, subject: Subject) -> str:
    """Return the capture's current hash, which is cached if the capture is open. Raises FileNotFound if it is gone."""
    open_entries = _open_entries(settings, subject)
    if not open_entries:
        if _is_download(subject):
            raise FileNotFound("The downloaded capture is no longer in the cache.")
        return sha256_of(_local_files(settings, subject.source))
    return _sha256_of_entry(settings, open_entries[0])


def _sha256_of_entry(settings: Settings, entry: CatalogEntry) -> str:
    cache_folder = Catalog(settings).folder(entry)
    if entry.is_download:
        downloaded_files = cache_folder.finished(DOWNLOAD, "download")
        return cached_sha256_of(downloaded_files, cache_folder)
    return cached_sha256_of(_local_files(settings, entry.source), cache_folder)


def reopen(settings: Settings, subject: Subject) -> Source:
    """Open the case's capture with its stored options, so that the same secrets are found and masked.

    - If it is open with those options already, that entry is used.
    - Otherwise, if it needs a link or secret options, which a case does not store, InvalidParameter is raised.
    - Any other capture is opened anew. If it is open with other options, it keeps those too.
    """
    open_entries = _open_entries(settings, subject)
    for entry in open_entries:
        if has_same_options(entry, subject):
            return resolver.open_capture(settings, entry.name)
    if subject.needs_keys or _is_download(subject):
        raise InvalidParameter(
            "The case's capture was opened with a link, secrets, Wi-Fi keys or preferences, or with decrypt, which a "
            "case does not store. Call open_capture with them again, then investigate(capture, case)."
        )
    options = subject.options
    if open_entries:  # the new entry will replace this one, whose declared secrets must not be lost
        options = _combined(options, open_entries[0].options)
    for file in (options.keylog, options.proto_file):
        if file:
            paths.readable(settings, file)  # raises if it is gone, or outside the allowed folders
    return resolver.open_source(settings, subject.source, "", options)


def open_with_declared_secrets(settings: Settings, subject: Subject) -> list[Source]:
    """Return the case's capture for each time that it is open with `secrets`, or with further `secret_fields`."""
    sources = []
    for entry in _open_entries(settings, subject):
        has_further_fields = not set(entry.options.secret_fields).issubset(subject.options.secret_fields)
        if entry.options.secrets or has_further_fields:
            sources.append(resolver.open_capture(settings, entry.name))
    return sources


def _combined(of_case: Options, of_open_capture: Options) -> Options:
    """Return the options of both. Where both set one, the case's wins, except that `secret_fields` add up."""
    chosen = {name: value for name, value in asdict(of_case).items() if value}
    chosen["secret_fields"] = tuple(distinct(of_case.secret_fields + of_open_capture.secret_fields))
    return replace(of_open_capture, **chosen)


def _is_download(subject: Subject) -> bool:
    return CatalogEntry(subject.source).is_download


def _local_files(settings: Settings, source: str) -> list[Path]:
    """Return the packet captures of a folder or a glob, or else the one file. Raises FileNotFound if there is none."""
    return packet_files(settings, source) or [paths.readable(settings, source)]


def _open_entries(settings: Settings, subject: Subject) -> list[CatalogEntry]:
    """Return the catalog entries of the open captures that have the subject's path or URL.

    The stored URL has no query, so it may fit several downloads. If any have the subject's hash, only they count.
    """
    visible = resolver.visible_entries(settings)
    entries = [entry for entry in visible if entry.names and storable_source(entry) == subject.source]
    if _is_download(subject):
        with_same_hash = [entry for entry in entries if _sha256_of_entry(settings, entry) == subject.sha256]
        return with_same_hash or entries
    return entries
