"""Packet captures as captures."""

import glob
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from capsift import paths
from capsift.cache import IndexFolder
from capsift.errors import DependencyMissing, FileNotFound, PermissionDenied, UnsupportedFormat
from capsift.extract.credentials import packet_logins
from capsift.extract.credentials.extractors import login_layers
from capsift.extract.credentials.login import Login
from capsift.formats import detection
from capsift.formats.read_context import ReadContext
from capsift.formats.readers import supported_formats
from capsift.model import Exchange
from capsift.packets.capture import PacketCapture
from capsift.packets.index.packet_index import PacketIndex
from capsift.packets.overview import PacketOverview, overview
from capsift.packets.tshark import programs
from capsift.redaction.finder import KnownSecrets
from capsift.settings import Settings

from .catalog import CatalogEntry
from .source import Source, secrets_in


class PcapSource(Source):
    packets: PacketCapture

    def __init__(self, entry: CatalogEntry, sources: list[Path], folder: IndexFolder, settings: Settings) -> None:
        super().__init__(entry, folder, settings)
        self.packets = PacketCapture(PacketIndex(settings, sources, entry.options, folder))
        self._files = sources

    def content_files(self) -> list[Path]:
        return self._files

    def _store_file(self) -> Path:
        def read(reading: ReadContext) -> Iterator[Exchange]:
            first = self.packets.index.summary.files[0]
            reading.format, reading.producer = first.format, first.application
            return self.packets.exchanges(reading.note)

        return self._indexed([self.packets.payload_file], read)

    def prepare(self) -> None:
        self.packets.index.summary  # noqa: B018

    def overview(self) -> PacketOverview:
        return overview(self.packets.index.summary, login_layers())

    def coverage(self) -> list[str]:
        return [*self.packets.index.coverage(), *(self.store.coverage() if "store" in vars(self) else ())]

    def cleartext_logins(self) -> list[Login]:
        return packet_logins.cleartext_logins(self.packets)

    def secrets(self) -> list[str]:
        return list(dict.fromkeys([*self.store.secrets(), *self._login_secrets()]))

    def known_secrets(self) -> list[KnownSecrets]:
        passphrases = [key.rpartition(":")[0] or key for key in self.entry.options.wpa_keys]
        return [secrets_in(self._store_file()), KnownSecrets([*self._login_secrets(), *passphrases])]

    def _login_secrets(self) -> list[str]:
        return [login.secret for login in packet_logins.logins(self.packets) if login.secret]

    def close(self) -> None:
        self.packets.close()
        super().close()


def packet_files(settings: Settings, source: str) -> list[Path]:
    """The packet captures that a folder or glob names; none for any other source."""
    path = Path(source)
    if path.is_dir():
        candidates = list(paths.folder(settings, path).iterdir())
    elif not path.exists() and glob.has_magic(source):
        candidates = [Path(name) for name in glob.iglob(source)]  # noqa: PTH207
    else:
        return []
    found = set()
    for candidate in candidates:
        with suppress(PermissionDenied):
            file = paths.allowed(settings, candidate)
            if not candidate.name.startswith(".") and file.is_file() and detection.kind_of(file) == "packets":
                found.add(file)
    if not found:
        raise FileNotFound(
            f"{source} holds no pcap or pcapng file. Name one capture; list_captures(directory) shows them."
        )
    return sorted(found)


def open_packets(entry: CatalogEntry, sources: list[Path], folder: IndexFolder, settings: Settings) -> Source:
    try:
        programs.locate(settings, "tshark")
    except DependencyMissing:
        if detection.kind_of(sources[0]) == "packets":
            raise
        raise UnsupportedFormat(f"{sources[0].name} is not a capture. {supported_formats()}") from None
    return PcapSource(entry, sources, folder, settings)
