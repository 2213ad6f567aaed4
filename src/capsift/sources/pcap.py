"""A source that is a pcap or pcapng file, or a set of them."""

from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

from capsift.cache import IndexFolder, identity
from capsift.errors import DependencyMissing, UnsupportedFormat
from capsift.extract.credentials import packet_logins_and_secrets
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

from .catalog_entry import CatalogEntry
from .source import RECENT_CAPTURES, Source, declared_secrets, secrets_in


class PcapSource(Source):
    """A packet capture as a source.

    Its store of exchanges is built only for a question about HTTP. Its secrets are found without that store,
    unless the capture has `decrypt` rules: only the store holds the plain text that they give.
    """

    packets: PacketCapture

    def __init__(self, entry: CatalogEntry, files: list[Path], folder: IndexFolder, settings: Settings) -> None:
        super().__init__(entry, folder, settings)
        self.packets = PacketCapture(PacketIndex(self.settings, files, entry.options, folder))
        self._files = files

    def content_files(self) -> list[Path]:
        return self._files

    def _store_file(self) -> Path:
        def read(context: ReadContext) -> Iterator[Exchange]:
            first_file = self.packets.index.summary.files[0]
            context.format = first_file.format
            context.producer = first_file.application
            return self.packets.exchanges(context.note)

        return self._cached_store([self.packets.payload_file], read)

    def prepare(self) -> None:
        # Reading the property builds the packet index.
        self.packets.index.summary  # noqa: B018
        if self.entry.options.decrypt:
            super().prepare()

    def overview(self) -> PacketOverview:
        return overview(self.packets.index.summary, login_layers())

    def coverage(self) -> list[str]:
        """Return the coverage notes. Those on the exchanges are included once the exchanges have been used."""
        notes = list(self.packets.index.coverage())
        is_store_open = "store" in vars(self)  # the cached property has been read
        if is_store_open or self.entry.options.decrypt:
            notes += super().coverage()
        return notes

    def cleartext_logins(self) -> list[Login]:
        return packet_logins_and_secrets.cleartext_logins(self.packets)

    def secrets(self) -> list[str]:
        secrets = packet_logins_and_secrets.read_secrets(packet_logins_and_secrets.secrets_file(self.packets))
        values = [secret.value for secret in secrets]
        if self.entry.options.decrypt:
            values += self.store.secrets()
        return list(dict.fromkeys([*values, *self.entry.options.secrets]))

    def known_secrets(self) -> list[KnownSecrets]:
        file = packet_logins_and_secrets.secrets_file(self.packets)
        passphrases = [_without_ssid(key) for key in self.entry.options.wpa_keys]
        in_packets = _known_secrets(file, tuple(identity([file])))
        known = [in_packets, KnownSecrets(passphrases), declared_secrets(self.entry.options)]
        if self.entry.options.decrypt:
            known.append(secrets_in(self.store.path))
        return known

    def close(self) -> None:
        self.packets.close()
        super().close()


@lru_cache(maxsize=RECENT_CAPTURES)
def _known_secrets(secrets_file: Path, _identity: object) -> KnownSecrets:
    """Load the secrets in the file. `_identity` only makes the cache miss when the file has changed."""
    return KnownSecrets(packet_logins_and_secrets.read_secrets(secrets_file))


def _without_ssid(wpa_key: str) -> str:
    """Return the passphrase of a key that is written as `passphrase:SSID`, or any other key as it is."""
    passphrase, _, _ = wpa_key.rpartition(":")
    return passphrase or wpa_key


def open_packets(entry: CatalogEntry, files: list[Path], folder: IndexFolder, settings: Settings) -> Source:
    """Open a packet capture.

    Without tshark, raises DependencyMissing for a pcap or pcapng file, and UnsupportedFormat for any other.
    """
    try:
        programs.locate(settings, "tshark")
    except DependencyMissing:
        if detection.kind_of(files[0]) == "packets":
            raise
        raise UnsupportedFormat(f"{files[0].name} is not a capture. {supported_formats()}") from None
    return PcapSource(entry, files, folder, settings)
