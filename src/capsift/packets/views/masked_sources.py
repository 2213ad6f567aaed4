"""Masks the bytes of one frame's dissection.

A *source* is a block of bytes that the fields of PDML, tshark's XML output, point into: the frame itself, or data that
tshark reassembled, decrypted or decompressed.
"""

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from capsift.packets.tshark.secret_fields import is_secret_field

from .checksum_redaction import is_checksum_field
from .dissection import Dissection
from .frame_redaction import FrameRedaction
from .masked_bytes import SECRET, MaskedBytes

if TYPE_CHECKING:
    from xml.etree.ElementTree import Element

_HEX = re.compile(r"(?:[0-9a-f]{2})+")
_UNPACKED_SOURCE = re.compile(r"(?i)(?:un|de)compressed")


class MaskedSources:
    def __init__(self, dissection: Dissection, document: "Element", redaction: FrameRedaction) -> None:
        """`document` is the dissection's parsed PDML."""
        self._dissection = dissection
        self._redaction = redaction
        self._sources = self._mask_sources(document)
        if not redaction.redactor.reveal:
            self._hide_secret_fields(document)
        self.with_secrets = [source for source in self._sources if source.has_secret]
        """The masked bytes of these are looked for in every label."""
        self.hides_checksums = bool(self.with_secrets) or redaction.has_secret
        self.shown = self._without_checksums(document) if self.hides_checksums else self._sources
        """All sources, with checksums masked too if the frame has a secret.

        They are kept apart from `with_secrets`, since a checksum's two bytes would match labels by chance.
        """

    def of_field(self, field: "Element") -> MaskedBytes:
        data = _bytes_of(field)
        masked = MaskedBytes(data, bytes(len(data)))
        for number, start in self._places(field):
            masked = masked.also_hiding(0, self.shown[number].mask[start : start + len(data)])
        return masked

    def _mask_sources(self, document: "Element") -> list[MaskedBytes]:
        payload_start = None
        for field in document.iter("field"):
            if field.get("name") in ("tcp.payload", "udp.payload"):
                payload_start = int(field.get("pos", 0))  # the last is the innermost
        masked = []
        for number, source in enumerate(self._dissection.sources):
            is_frame_itself = number == 0
            # The frame and what tshark unpacked are plain. A reassembled source may be a body that is still compressed.
            is_plain = is_frame_itself or bool(_UNPACKED_SOURCE.search(source.name))
            masked.append(self._redaction.data(bytes(source.data), is_plain=is_plain, payload_start=payload_start))
        return masked

    def _hide_secret_fields(self, document: "Element") -> None:
        """Hide the bytes of the fields that Wireshark names as passwords or keys."""
        for field in document.iter("field"):
            if not is_secret_field(field.get("name", "")):
                continue
            size = len(_bytes_of(field))
            if size <= 1:  # a flag or a length, such as MQTT's "Password Flag"
                continue
            for number, start in self._places(field):
                self._sources[number] = self._sources[number].also_hiding(start, SECRET * size)

    def _without_checksums(self, document: "Element") -> list[MaskedBytes]:
        sources = list(self._sources)
        for field in document.iter("field"):
            if is_checksum_field(field.get("name", "")):
                for number, start in self._places(field):
                    sources[number] = sources[number].also_hiding(start, SECRET * len(_bytes_of(field)))
        return sources

    def _places(self, field: "Element") -> Iterator[tuple[int, int]]:
        """Yield the source number and the position of each place where the field's bytes may lie.

        PDML gives a field's position but not its source, so every source that has those bytes there counts.
        """
        data = _bytes_of(field)
        start = int(field.get("pos", 0))
        for number, source in enumerate(self._sources):
            if data and source.data.startswith(data, start):
                yield number, start


def _bytes_of(field: "Element") -> bytes:
    # For a bit field, PDML has only its bits in `value`, and the whole bytes in `unmaskedvalue`.
    digits = field.get("unmaskedvalue") or field.get("value") or ""
    if not _HEX.fullmatch(digits):
        return b""
    return bytes.fromhex(digits)
