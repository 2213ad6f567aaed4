"""Hides the secrets in whatever tshark prints about one frame."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import islice, takewhile
from operator import eq
from typing import NamedTuple

from capsift.content.text import looks_like_text, to_bytes
from capsift.packets.capture import PacketCapture
from capsift.packets.reassembly.half_stream import HalfStream, Piece
from capsift.redaction.finder import Span
from capsift.redaction.marks import OwnText
from capsift.redaction.redactor import Redactor

from .connection_redaction import ConnectionRedaction, LoginFinder
from .cuts import Remnants

_CONTEXT = 4
_MOST_PLACES = 16
_FINGERPRINT = re.compile(r"^tls\.handshake\.ja[34]|^frame\.|^_ws\.col\.(?:Source|Destination)")
_CUT_SHORT = tuple(mark.encode() for mark in ("…", "...", " [truncated]", " […]"))
_NOT_TEXT = re.compile(r"[\ufffd\x00-\x08\x0e-\x1f]|\\[0-3][0-7]{2}|\\x[0-9a-f]{2}")
_PRINTABLE = bytes(byte if 32 <= byte < 127 else ord(".") for byte in range(256))
HIDDEN = "<REDACTED>"


class Shown(NamedTuple):
    """Bytes, and a flag for each that is set where it is secret."""

    data: bytes
    mask: bytes

    @classmethod
    def of(cls, data: bytes, spans: Iterable[Span], shift: int = 0) -> "Shown":
        mask = bytearray(len(data))
        for start, end, _ in spans:
            mask[start - shift : end - shift] = b"\1" * (end - start)
        return cls(data, bytes(mask))

    def part(self, start: int, end: int) -> "Shown":
        return Shown(self.data[start:end], self.mask[start:end])

    def overlaid(self, at: int, mask: bytes) -> "Shown":
        end = at + len(mask)
        both = (int.from_bytes(self.mask[at:end]) | int.from_bytes(mask)).to_bytes(len(mask))
        return Shown(self.data, self.mask[:at] + both + self.mask[end:])

    @property
    def has_secret(self) -> bool:
        return 1 in self.mask

    def runs(self) -> Iterator[tuple[int, int]]:
        return (run.span() for run in re.finditer(rb"\x01+", self.mask))

    def hex(self, separator: str = "") -> OwnText:
        return OwnText(separator.join("**" if hidden else f"{byte:02x}" for byte, hidden in zip(*self, strict=True)))

    def ascii(self) -> OwnText:
        letters = self.data.translate(_PRINTABLE).decode()
        return OwnText("".join("*" if hidden else letter for letter, hidden in zip(letters, self.mask, strict=True)))

    def dump(self, first_offset: int = 0) -> Iterator[OwnText]:
        for at in range(0, len(self.data), 16):
            line = self.part(at, at + 16)
            yield OwnText(f"{first_offset + at:04x}  {line.hex(' '):47}  {line.ascii()}")


class FrameRedaction:
    def __init__(
        self, redactor: Redactor, frame: int, veils: Sequence[ConnectionRedaction], remnants: Remnants | None = None
    ) -> None:
        """`veils` are those of the connections that the frame belongs to."""
        self.redactor = redactor
        self._remnants = remnants
        self._carried: list[tuple[ConnectionRedaction, HalfStream, Piece]] = [
            (veil, flow, piece) for veil in veils for flow, piece in veil.connection.carried_by(frame)
        ]

    @cached_property
    def _payloads(self) -> list[Shown]:
        return [_shown(veil, flow, piece.start, piece.end) for veil, flow, piece in self._carried]

    @cached_property
    def _ends_hidden_message(self) -> bool:
        return any(veil.hides_a_whole_message(flow, piece.start, piece.end) for veil, flow, piece in self._carried)

    def on_its_own(self, data: bytes) -> Shown:
        """With only what a search of these bytes finds."""
        return Shown.of(data, self.redactor.spans(data))

    def data(self, data: bytes, *, is_plain: bool = False, payload_at: int | None = None) -> Shown:
        """Bytes that tshark shows for the frame: all of it, a field, or something that it reassembled or unpacked.

        `is_plain`: they are known not to be a repacking of a compressed body, which nobody could place.
        """
        shown, is_placed = self.on_its_own(data), is_plain
        for payload, (veil, flow, piece) in zip(self._payloads, self._carried, strict=True):
            if places := list(islice(_places(data, flow, piece), _MOST_PLACES)):
                for at in places:
                    shown, is_placed = shown.overlaid(0, _shown(veil, flow, at, at + len(data)).mask), True
            elif (at := data.rfind(payload.data)) >= 0:
                at = payload_at if payload_at is not None and data.startswith(payload.data, payload_at) else at
                shown, is_placed = shown.overlaid(at, payload.mask), True
        if not is_placed and self._ends_hidden_message and not looks_like_text(data):
            return Shown(data, b"\1" * len(data))
        return shown

    def text(self, text: str, sources: Sequence[Shown] = (), name: str = "") -> OwnText:
        """Text that tshark made of the frame. It may hold just a part of a secret, which no search would find."""
        if _NOT_TEXT.search(text) and self._ends_hidden_message:
            return OwnText(HIDDEN)
        by_entropy = not _FINGERPRINT.match(name)
        runs = [(shown.data, start, end) for shown in (*self._payloads, *sources) for start, end in shown.runs()]
        # Parts come first: once the redactor has hidden the random-looking end of one, the rest would match nothing.
        encoded = to_bytes(text)
        parts = [span for data, start, end in runs for span in _long_parts(encoded, data[start:end])]
        if self._remnants and not self.redactor.reveal:
            parts += self._remnants.spans(encoded)
        if parts:
            text = _without_parts(encoded, parts, self.redactor.spans(encoded, by_entropy=by_entropy))
        text = self.redactor.text(text, by_entropy=by_entropy)
        for data, start, end in runs:
            if end - start < _CONTEXT:
                text = _without_short_part(text, data, start, end)
        return OwnText(text)


class FrameRedactions:
    """Those of one call, since many frames share a connection."""

    def __init__(
        self, content: PacketCapture, redactor: Redactor, secrets: Callable[[], Iterable[str]], find_logins: LoginFinder
    ) -> None:
        """`secrets` gives the capture's known secrets."""
        self._content, self._redactor = content, redactor
        self._find_logins = find_logins
        self._remnants = Remnants(secrets)
        self._known: dict[str, ConnectionRedaction] = {}

    def of(self, frame: int) -> FrameRedaction:
        connections = [] if self._redactor.reveal else self._content.payloads.carrying(frame)
        for connection in connections:
            if connection.label not in self._known:
                self._known[connection.label] = ConnectionRedaction(connection, self._redactor, self._find_logins)
        veils = [self._known[connection.label] for connection in connections]
        return FrameRedaction(self._redactor, frame, veils, self._remnants)


def _places(data: bytes, flow: HalfStream, piece: Piece) -> Iterator[int]:
    """Where the flow has these bytes, at least partly in this piece."""
    at = max(piece.start - len(data), -1)
    while data and (at := flow.data.find(data, at + 1, piece.end + len(data) - 1)) >= 0:
        yield at


def _shown(veil: ConnectionRedaction, flow: HalfStream, start: int, end: int) -> Shown:
    return Shown.of(flow.data[start:end], veil.spans(flow, start, end), start)


def _escaped(data: bytes) -> str:
    return data.decode(errors="replace").replace("\r", "\\r").replace("\n", "\\n")


def _long_parts(text: bytes, secret: bytes) -> Iterator[tuple[int, int]]:
    """Where the text has these secret bytes, either whole or up to a cut."""
    if len(secret) < _CONTEXT:
        return
    part = secret.decode(errors="replace").encode()
    at = text.find(part[:_CONTEXT])
    while at >= 0:
        stop = at + sum(takewhile(bool, map(eq, part, text[at : at + len(part)])))
        if stop in (at + len(part), len(text)) or text.startswith(_CUT_SHORT, stop):
            yield at, stop
        at = text.find(part[:_CONTEXT], stop)


def _without_parts(text: bytes, parts: list[tuple[int, int]], masked: list[Span]) -> str:
    """Hide the parts, except those that the redactor will replace whole by a placeholder."""
    hidden = bytearray(len(text))
    for start, end in parts:
        touching = [span for span in masked if span.start < end and span.end > start]
        if any(span.start <= start and end <= span.end for span in touching):
            continue
        # A secret that lost some bytes here would no longer be found, so it goes too.
        start = min([start, *(span.start for span in touching)])
        end = max([end, *(span.end for span in touching)])
        hidden[start:end] = b"\1" * (end - start)
    pieces, at = [], 0
    for start, end in Shown(text, bytes(hidden)).runs():
        pieces.append(text[at:start].decode(errors="replace"))
        at = end
    pieces.append(text[at:].decode(errors="replace"))
    return HIDDEN.join(pieces)


def _without_short_part(text: str, data: bytes, start: int, end: int) -> str:
    """A few letters could be anything, so they count only between what is around them in the packet."""
    part = data[start:end].decode(errors="replace")
    before = re.split(rb"[^ -~]", data[max(start - _CONTEXT, 0) : start])[-1].decode().lstrip()
    after = re.split(rb"[^ -~]", data[end : end + _CONTEXT])[0].decode()
    alone = rf"(?:^|(?<=: )){re.escape(_escaped(data[start:end]))}(?=$|\\[rn0]|[\r\n])"
    placed = rf"(?<={re.escape(before)}){re.escape(part)}(?={re.escape(after)})"
    return re.sub(f"{alone}|{placed}" if before or after else alone, HIDDEN, text)
