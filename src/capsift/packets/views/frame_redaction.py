"""Hides the secrets in whatever tshark prints about one frame."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from itertools import islice
from typing import NamedTuple

from capsift.content.text import looks_like_text, to_bytes
from capsift.packets.capture import PacketCapture
from capsift.packets.reassembly.connections import Connection
from capsift.packets.reassembly.half_stream import HalfStream, Piece, Range
from capsift.redaction.marks import Redacted
from capsift.redaction.occurrences import is_namesake_at
from capsift.redaction.redactor import Redactor
from capsift.redaction.remnants import Remnants

from . import partial_secrets
from .checksums import without_checksums
from .connection_redaction import ConnectionRedaction, LoginFinder
from .datagram_redaction import DatagramRedaction, Parts
from .frame_bytes import FrameBytes
from .masked_bytes import HIDDEN, SECRET, MaskedBytes

_MAX_OCCURRENCES = 16
# Fields whose values look random and are no secrets: fingerprints, facts about the frame, and addresses.
_HARMLESS_RANDOM_FIELD = re.compile(r"^tls\.handshake\.ja[34]|^frame\.|^_ws\.col\.(?:Source|Destination)")
# Control characters and bytes that are not UTF-8, as they are or as tshark escapes them.
_BINARY_IN_TEXT = re.compile(r"[\ufffd\x00-\x08\x0e-\x1f]|\\[0-3][0-7]{2}|\\x[0-9a-f]{2}")


class _Payload(NamedTuple):
    """The piece of a half stream that a frame carried."""

    redaction: ConnectionRedaction
    stream: HalfStream
    piece: Piece

    def masked(self) -> MaskedBytes:
        return self.redaction.masked(self.stream, self.piece.start, self.piece.end)

    def occurrences(self, data: bytes) -> Iterator[MaskedBytes]:
        """Each place where the half stream has these bytes, at least partly within the piece."""
        if not data:
            return
        search_end = self.piece.end + len(data) - 1
        start = self.stream.data.find(data, max(self.piece.start - len(data) + 1, 0), search_end)
        while start >= 0:
            yield self.redaction.masked(self.stream, start, start + len(data))
            start = self.stream.data.find(data, start + 1, search_end)


class FrameRedaction:
    def __init__(
        self,
        redactor: Redactor,
        frame: int,
        connections: Sequence[ConnectionRedaction],
        remnants: Remnants,
        parts: Sequence[Parts],
        captured: Callable[[], bytes],
    ) -> None:
        """`connections` are those that the frame belongs to, and `captured` gives its bytes."""
        self._parts = parts
        self._masked_parts = [masked for each in parts for masked in each.masked]
        self._captured = captured
        self.redactor = redactor
        self._remnants = remnants
        self._payloads: list[_Payload] = []
        for redaction in connections:
            for stream, piece in redaction.connection.carried_by(frame):
                self._payloads.append(_Payload(redaction, stream, piece))

    @cached_property
    def _masked_payloads(self) -> list[MaskedBytes]:
        return [payload.masked() for payload in self._payloads]

    @cached_property
    def _carries_hidden_message(self) -> bool:
        for redaction, stream, piece in self._payloads:
            if redaction.hides_a_whole_message(stream, piece.start, piece.end):
                return True
        return False

    @cached_property
    def has_secret(self) -> bool:
        """Return whether the frame's checksums may cover one."""
        if self.redactor.reveal:
            return False
        if any(masked.has_secret for masked in self._masked_payloads):
            return True
        if any(part.covers_secret for part in self._parts):
            return True
        return bool(self.redactor.spans(self._captured()))

    def is_unread(self, name: str) -> bool:
        """Return whether this protocol or field belongs to a quoted payload that is hidden altogether."""
        protocol = name.partition(".")[0]
        return any(part.readable_layers and protocol not in part.readable_layers for part in self._parts)

    def without_context(self, data: bytes) -> MaskedBytes:
        """The bytes, masked only where a search of these bytes alone finds a secret."""
        return MaskedBytes.from_spans(data, self.redactor.spans(data))

    def data(self, data: bytes, *, is_plain: bool = False, payload_start: int | None = None) -> MaskedBytes:
        """Mask bytes that tshark shows for the frame: all of it, a field, or something reassembled or unpacked.

        `is_plain` says that they cannot be the still compressed bytes of a body. `payload_start` is where the frame's
        payload may start in them.
        """
        masked = self.without_context(data)
        is_accounted_for = is_plain
        for payload, masked_payload in zip(self._payloads, self._masked_payloads, strict=True):
            occurrences = list(islice(payload.occurrences(data), _MAX_OCCURRENCES))
            if occurrences:  # the data is a part of the stream
                for occurrence in occurrences:
                    masked = masked.also_hiding(0, occurrence.mask)
                is_accounted_for = True
            elif masked_payload.data in data:
                start = _find_payload(data, masked_payload.data, payload_start)
                masked = masked.also_hiding(start, masked_payload.mask)
                is_accounted_for = True
        for part in self._masked_parts:
            masked = _with_mask_of(part, masked)
        if not is_accounted_for and self._carries_hidden_message and not looks_like_text(data):
            return MaskedBytes(data, SECRET * len(data))
        return masked

    def text(self, text: str, sources: Sequence[MaskedBytes] = (), field: str = "") -> Redacted:
        """Mask text that tshark made of the frame, or of these further `sources`. `field` is its field's name."""
        if self.redactor.reveal:
            return Redacted(text)
        if _BINARY_IN_TEXT.search(text) and self._carries_hidden_message:
            return Redacted(HIDDEN)
        by_entropy = not _HARMLESS_RANDOM_FIELD.match(field)
        sources = [*self._masked_payloads, *self._masked_parts, *sources]
        unchecked = without_checksums(text, field)
        if unchecked != text and (self.has_secret or any(source.has_secret for source in sources)):
            text = unchecked

        # Parts come first: once the redactor has hidden the random-looking end of one, the rest would match nothing.
        encoded = to_bytes(text)
        parts = self._long_parts(encoded, sources)
        if parts:
            whole_secrets = self.redactor.spans(encoded, by_entropy=by_entropy)
            text = partial_secrets.hide_parts(encoded, parts, whole_secrets)
        text = self.redactor.text(text, by_entropy=by_entropy)
        for source in sources:
            for start, end in source.secret_ranges():
                if end - start < partial_secrets.SHORTEST_DISTINCT_PART:
                    text = partial_secrets.hide_short_part(text, source.data, start, end)
        return Redacted(text)

    def _long_parts(self, text: bytes, sources: Sequence[MaskedBytes]) -> list[Range]:
        """Where the text has secret bytes of the sources, or what a cut has left of any known secret."""
        parts: list[Range] = []
        for source in sources:
            for start, end in source.secret_ranges():
                parts += partial_secrets.find_long_part(text, source.data[start:end])
        parts = [(start, end) for start, end in parts if not is_namesake_at(text, start, end)]
        for cut in partial_secrets.cut_positions(text):
            parts += self._remnants.before(text, cut)
            parts += partial_secrets.find_short_head(text, cut, sources, self._remnants)
        return parts


def _with_mask_of(part: MaskedBytes, masked: MaskedBytes) -> MaskedBytes:
    """Carry over the mask of a fragment or a quote, if either of the two holds the other."""
    if not part.has_secret:
        return masked
    for mask in islice(part.masks_of(masked.data), _MAX_OCCURRENCES):
        masked = masked.also_hiding(0, mask)
    start = masked.data.rfind(part.data)
    if start >= 0:
        masked = masked.also_hiding(start, part.mask)
    return masked


def _find_payload(data: bytes, payload: bytes, likely_start: int | None) -> int:
    """A short payload may also occur in a header or trailer by chance, so the likely start is tried first."""
    if likely_start is not None and data.startswith(payload, likely_start):
        return likely_start
    return data.rfind(payload)


class CaptureRedaction:
    """Gives the redaction of any frame or connection. Many frames share a connection, which is examined once."""

    def __init__(
        self, packets: PacketCapture, redactor: Redactor, remnants: Remnants, find_logins: LoginFinder
    ) -> None:
        self._packets = packets
        self._redactor = redactor
        self._remnants = remnants
        self._find_logins = find_logins
        self._by_label: dict[str, ConnectionRedaction] = {}
        self._frame_bytes = FrameBytes(packets.index)

    def of_connection(self, connection: Connection) -> ConnectionRedaction:
        if connection.label not in self._by_label:
            self._by_label[connection.label] = ConnectionRedaction(connection, self._redactor, self._find_logins)
        return self._by_label[connection.label]

    @cached_property
    def _datagrams(self) -> DatagramRedaction:
        return DatagramRedaction(self._packets, self._frame_bytes, self._redactor, self._remnants, self.of_connection)

    def of_frame(self, frame: int) -> FrameRedaction:
        return next(self.of_frames([frame]))

    def of_frames(self, frames: Sequence[int]) -> Iterator[FrameRedaction]:
        """The frames are looked up together, and each is examined when its turn comes."""

        def captured(frame: int) -> bytes:
            return self._frame_bytes.captured(frame, along_with=frames)

        if not self._redactor.reveal:
            self._datagrams.load(frames)
        for frame in frames:
            connections = []
            parts = []
            if not self._redactor.reveal:
                connections = [self.of_connection(connection) for connection in self._packets.payloads.carrying(frame)]
                parts = list(self._datagrams.parts_of(frame))
            yield FrameRedaction(self._redactor, frame, connections, self._remnants, parts, partial(captured, frame))
