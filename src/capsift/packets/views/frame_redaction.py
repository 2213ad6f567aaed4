"""Hides the secrets in whatever tshark prints about one frame."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import islice
from typing import NamedTuple

from capsift.content.text import looks_like_text, to_bytes
from capsift.framing.half_stream import HalfStream, Piece, Range
from capsift.redaction.chance_matches import is_chance_match_at
from capsift.redaction.redactor import Redactor
from capsift.redaction.reply_types import Redacted
from capsift.redaction.truncated_secrets import Remnants

from . import secret_fragments
from .checksum_redaction import without_checksums
from .connection_redaction import ConnectionRedaction
from .datagram_redaction import PartialDatagram
from .masked_bytes import HIDDEN, SECRET, MaskedBytes

_MAX_OCCURRENCES = 16
# Fields whose values look random and are no secrets: fingerprints, facts about the frame, and addresses.
_HARMLESS_RANDOM_FIELD = re.compile(r"^tls\.handshake\.ja[34]|^frame\.|^_ws\.col\.(?:Source|Destination)")
# Control characters and bytes that are not UTF-8, as they are or as tshark escapes them.
_BINARY_IN_TEXT = re.compile(r"[\ufffd\x00-\x08\x0e-\x1f]|\\[0-3][0-7]{2}|\\x[0-9a-f]{2}")
# The protocols and fields under which Wireshark shows a body that is text.
_BODY_LAYERS = ("data-text-lines", "json", "data", "media", "text", "xml")
_BODY_FIELDS = ("http.file_data", "http.chunk_data", "http2.data.data", "http3.data", "websocket.payload.text")
# The `data:` of a server-sent event, or the end of a JSON key.
_PART_OF_AN_EVENT = re.compile(r'\bdata:|\\?":')


class _Payload(NamedTuple):
    """The piece of a half stream that a frame carried."""

    redaction: ConnectionRedaction
    stream: HalfStream
    piece: Piece

    def masked(self) -> MaskedBytes:
        return self.redaction.masked(self.stream, self.piece.start, self.piece.end)

    def occurrences(self, data: bytes) -> Iterator[MaskedBytes]:
        """Yield the masked bytes at each place where the half stream has `data`, at least partly within the piece."""
        if not data:
            return
        overhang = len(data) - 1  # so much of an occurrence may lie outside the piece
        search_start = max(self.piece.start - overhang, 0)
        search_end = self.piece.end + overhang
        start = self.stream.data.find(data, search_start, search_end)
        while start >= 0:
            yield self.redaction.masked(self.stream, start, start + len(data))
            start = self.stream.data.find(data, start + 1, search_end)


class _LocatedBytes(NamedTuple):
    masked: MaskedBytes
    lies_in_stream: bool
    """Whether the bytes are a part of a half stream, as those of a field are."""
    holds_payload: bool
    """Whether the frame's payload is a part of them, as it is of the whole frame."""


class FrameRedaction:
    def __init__(
        self,
        redactor: Redactor,
        frame: int,
        connections: Sequence[ConnectionRedaction],
        remnants: Remnants,
        partial_datagrams: Sequence[PartialDatagram],
        captured: Callable[[], bytes],
    ) -> None:
        """Combine what is known about the frame's secrets.

        `connections` are those that the frame belongs to. `partial_datagrams` are the frame's IP fragments, and the
        packets that it quotes as an ICMP error. `captured` returns the frame's bytes. `remnants` finds what is left of
        a secret in text that was cut short.
        """
        self._partial_datagrams = partial_datagrams
        self._masked_datagrams = [masked for datagram in partial_datagrams for masked in datagram.masked]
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
        """Whether the frame holds a part of a body or a WebSocket message that is hidden entirely."""
        for redaction, stream, piece in self._payloads:
            if redaction.hides_a_whole_message(stream, piece.start, piece.end):
                return True
        return False

    @cached_property
    def _carries_split_secret(self) -> bool:
        """Whether the frame holds a part of a streamed answer that spreads a secret over several events."""
        return any(
            redaction.has_split_secret(stream, piece.start, piece.end) for redaction, stream, piece in self._payloads
        )

    @cached_property
    def has_secret(self) -> bool:
        """Whether the frame, or a datagram that it holds a part of, has a secret. Its checksums must then be hidden."""
        if self.redactor.reveal:
            return False
        if any(masked.has_secret for masked in self._masked_payloads):
            return True
        if any(datagram.covers_secret for datagram in self._partial_datagrams):
            return True
        return bool(self.redactor.spans(self._captured()))

    def hides_body_field(self, name: str) -> bool:
        """Return whether this field shows a part of a streamed answer that spreads a secret over several events."""
        return name in _BODY_FIELDS and self._carries_split_secret

    def hides_whole_layer(self, name: str) -> bool:
        """Return whether this protocol or field belongs to a body or a quoted payload that is hidden altogether."""
        protocol = name.partition(".")[0]
        if self.hides_body_field(name) or (protocol in _BODY_LAYERS and self._carries_split_secret):
            return True
        for datagram in self._partial_datagrams:
            # Only a quoted packet whose payload is hidden whole lists its readable layers.
            if datagram.readable_layers and protocol not in datagram.readable_layers:
                return True
        return False

    def without_context(self, data: bytes) -> MaskedBytes:
        """Mask only the secrets that a search of these bytes finds, without regard to their connection."""
        return MaskedBytes.from_spans(data, self.redactor.spans(data))

    def data(self, data: bytes, *, is_plain: bool = False, payload_start: int | None = None) -> MaskedBytes:
        """Mask bytes that tshark shows for the frame: all of it, a field, or something reassembled or unpacked.

        `is_plain` says that `data` cannot be a body that is still compressed. `payload_start` is the likely position of
        the frame's payload in `data`, if the caller knows one.
        """
        masked, lies_in_stream, holds_payload = self._masked_as_in_connections(data, payload_start)
        for datagram in self._masked_datagrams:
            masked = _with_mask_of(datagram, masked)
        if lies_in_stream:  # The connection's mask covers every byte, so the two precautions below are not needed.
            return masked
        # What tshark has joined or unpacked from a streamed answer has pieces of the secret from other frames too.
        if self._carries_split_secret and data not in self._captured():
            return MaskedBytes(data, SECRET * len(data))
        # Binary data of unknown origin may be an intermediate form of a message that is hidden entirely.
        has_known_origin = is_plain or holds_payload
        if not has_known_origin and self._carries_hidden_message and not looks_like_text(data):
            return MaskedBytes(data, SECRET * len(data))
        return masked

    def _masked_as_in_connections(self, data: bytes, payload_start: int | None) -> _LocatedBytes:
        """Mask the secrets that a search of the data finds, and those bytes that the frame's connections hide."""
        masked = self.without_context(data)
        lies_in_stream = False
        holds_payload = False
        for payload, masked_payload in zip(self._payloads, self._masked_payloads, strict=True):
            # Either the data is a part of the stream, or the payload is a part of the data, or they are unrelated.
            occurrences = list(islice(payload.occurrences(data), _MAX_OCCURRENCES))
            if occurrences:
                lies_in_stream = True
                for occurrence in occurrences:
                    masked = masked.also_hiding(0, occurrence.mask)
                continue
            if masked_payload.data in data:
                holds_payload = True
                start = _find_payload(data, masked_payload.data, payload_start)
                masked = masked.also_hiding(start, masked_payload.mask)
        return _LocatedBytes(masked, lies_in_stream, holds_payload)

    def text(self, text: str, sources: Sequence[MaskedBytes] = (), field: str = "") -> Redacted:
        """Mask text that tshark printed for the frame.

        `sources` are further bytes that it may quote, such as decrypted data. `field` names the field that it is from.
        """
        if self.redactor.reveal:
            return Redacted(text)
        if self._may_quote_hidden_message(text):
            return Redacted(HIDDEN)
        by_entropy = not _HARMLESS_RANDOM_FIELD.match(field)
        sources = [*self._masked_payloads, *self._masked_datagrams, *sources]

        text = self._without_checksums_of_secrets(text, field, sources)
        # Partial secrets are hidden first. If the redactor hid the random-looking end of one, its start would no longer
        # be recognised.
        text = self._without_long_parts(text, sources, by_entropy)
        text = self.redactor.text(text, by_entropy=by_entropy)
        return Redacted(_without_short_parts(text, sources))

    def _may_quote_hidden_message(self, text: str) -> bool:
        """Return whether the text may show a hidden message's compressed bytes, or a streamed answer's events."""
        if _BINARY_IN_TEXT.search(text) and self._carries_hidden_message:
            return True
        return bool(_PART_OF_AN_EVENT.search(text)) and self._carries_split_secret

    def _without_checksums_of_secrets(self, text: str, field: str, sources: Sequence[MaskedBytes]) -> str:
        checksums_hidden = without_checksums(text, field)
        if checksums_hidden == text:  # checked first, since `has_secret` may have to read the frame
            return text
        if self.has_secret or any(source.has_secret for source in sources):
            return checksums_hidden
        return text

    def _without_long_parts(self, text: str, sources: Sequence[MaskedBytes], by_entropy: bool) -> str:
        encoded = to_bytes(text)
        parts = self._long_parts(encoded, sources)
        if not parts:
            return text
        whole_secrets = self.redactor.spans(encoded, by_entropy=by_entropy)
        return secret_fragments.hide_parts(encoded, parts, whole_secrets)

    def _long_parts(self, text: bytes, sources: Sequence[MaskedBytes]) -> list[Range]:
        """Return the ranges of the text that hold the sources' secret bytes, or the start of a secret that was cut."""
        parts: list[Range] = []
        for source in sources:
            for start, end in source.secret_ranges():
                parts += secret_fragments.find_long_part(text, source.data[start:end])
        # A secret that is an ordinary word may also occur by chance, as in a path or a host name.
        parts = [(start, end) for start, end in parts if not is_chance_match_at(text, start, end)]
        for cut in secret_fragments.cut_positions(text):
            parts += self._remnants.before(text, cut)
            parts += secret_fragments.find_short_head(text, cut, sources, self._remnants)
        return parts


def _without_short_parts(text: str, sources: Sequence[MaskedBytes]) -> str:
    """Hide the sources' secret runs of only a few bytes, such as one typed key of a password."""
    for source in sources:
        for start, end in source.secret_ranges():
            if end - start < secret_fragments.SHORTEST_DISTINCT_PART:
                text = secret_fragments.hide_short_part(text, source.data, start, end)
    return text


def _with_mask_of(part: MaskedBytes, masked: MaskedBytes) -> MaskedBytes:
    """Also hide in `masked` what `part`, a fragment or a quoted packet, hides. Either may contain the other."""
    if not part.has_secret:
        return masked
    for mask in islice(part.masks_of(masked.data), _MAX_OCCURRENCES):
        masked = masked.also_hiding(0, mask)
    start = masked.data.rfind(part.data)
    if start >= 0:
        masked = masked.also_hiding(start, part.mask)
    return masked


def _find_payload(data: bytes, payload: bytes, likely_start: int | None) -> int:
    """Return where the payload starts in the data. `likely_start` is tried first, since a short one may recur."""
    if likely_start is not None and data.startswith(payload, likely_start):
        return likely_start
    return data.rfind(payload)
