"""Masks the secrets that a streamed answer divides among its events, where no search of one event would find them.

A "piece" is the bit of text that one event carries. A "run" is the pieces that make one text, and its "place" names
that text, such as `reasoning` or `tool_calls[0].arguments`. A "remnant" is the start of a secret that was cut off.
"""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate
from typing import Any

from capsift.content.answers.pieces import Run
from capsift.content.decoder_input import Content
from capsift.content.decoders import decode, read_if_not_literal
from capsift.content.decoders.compressed import coding_of, without_compression
from capsift.content.decoders.streamed_answer import StreamedAnswer
from capsift.content.websocket_streamed_text import SocketStream, socket_streams
from capsift.model import WebSocketMessage

from .finder import SecretFinder, Span
from .redactor import Redactor
from .rejoined_secrets import rejoined_body, rejoined_messages
from .secret import Secret
from .truncated_secrets import Remnants


def streamed_answer_in(content: Content) -> StreamedAnswer | None:
    decoded = read_if_not_literal(content)
    if decoded is None:
        return None
    inner = without_compression(decoded)
    return inner if isinstance(inner, StreamedAnswer) else None


def with_secrets_rejoined(content: Content, redactor: Redactor) -> Content | None:
    """Return the body, uncompressed, with each divided secret moved into one event. None if no known one is divided."""
    if redactor.reveal:
        return None
    if coding_of(content.data):
        content = without_compression(decode(content)).content
    return rejoined_body(content, redactor.finder)


def has_split_secret(content: Content, redactor: Redactor) -> bool:
    """Return whether the body's raw bytes may show a secret in parts, which masking them would miss.

    That is so if a streamed answer has any secret or an unreadable event, or if a known secret is divided among the
    events of any stream.
    """
    if redactor.reveal:
        return False
    stream = streamed_answer_in(content)
    if stream and _may_hold_secret(stream, redactor):
        return True
    return with_secrets_rejoined(content, redactor) is not None


def _may_hold_secret(stream: StreamedAnswer, redactor: Redactor) -> bool:
    add_remnants(stream, redactor)
    if stream.broken_events:
        return True
    return any(_spans_in(run, place, redactor) for place, run in stream.answer.runs.items())


def masked_events(stream: StreamedAnswer, redactor: Redactor) -> list[Any]:
    """Return the events, masked. A secret's placeholder is in the event where it starts, and its rest is removed."""
    add_remnants(stream, redactor)

    def masked_pieces(place: str, run: Run) -> list[str]:
        return _masked_pieces(run, _spans_in(run, place, redactor), redactor)

    return stream.events_with(masked_pieces)


def add_remnants(stream: StreamedAnswer, redactor: Redactor) -> None:
    """Tell the redactor of the start of a secret at which a cut stream ends, so that it is hidden like a whole one."""
    if redactor.reveal or stream.is_whole:
        return
    _hide_remnants(stream.answer.runs.values(), redactor)


def _hide_remnants(runs: Iterable[Run], redactor: Redactor) -> None:
    for _, remnant in remnants_at_ends(runs, redactor.finder):
        redactor.add_secrets([Secret(remnant, is_declared=True)])


def remnants_at_ends(runs: Iterable[Run], finder: SecretFinder) -> Iterator[tuple[Run, str]]:
    """Yield each run that ends with the start of a known secret, and that start."""
    remnants = Remnants(lambda: _known_values(finder))
    for run in runs:
        data = run.text.encode()
        for start, end in remnants.before(data, len(data)):
            yield run, data[start:end].decode(errors="ignore")


class MaskedSocket:
    """A WebSocket's messages without the secrets that are divided among them. Other secrets are not masked yet."""

    def __init__(self, messages: Sequence[WebSocketMessage], redactor: Redactor) -> None:
        rejoined = {} if redactor.reveal else rejoined_messages(messages, redactor.finder)
        self.changed: dict[int, bytes] = {number: data or b"" for number, data in rejoined.items()}
        """The messages that had a part of a secret, by their numbers. One that cannot be written anew is empty."""
        self.streams: list[SocketStream] = socket_streams(_with_data(messages, self.changed))
        """The texts that the messages stream. Their runs and answers hold the pieces as they are after masking."""
        if not redactor.reveal:
            for stream in self.streams:
                self._mask(stream, redactor)

    def _mask(self, stream: SocketStream, redactor: Redactor) -> None:
        """Mask the stream's pieces, and note the messages that this changes."""

        def masked_pieces(place: str, run: Run) -> list[str]:
            spans = _spans_in(run, place, redactor)
            if not spans:
                return [piece.text for piece in run.pieces]
            return _masked_pieces(run, spans, redactor)

        _hide_remnants(stream.open_runs, redactor)
        stream.replace_pieces(masked_pieces)
        for number, data in stream.editor.write_back().items():
            self.changed[number] = data or b""


def _with_data(messages: Sequence[WebSocketMessage], new_data: dict[int, bytes]) -> list[WebSocketMessage]:
    """Return the messages, with a copy in the place of each one whose number has new data."""
    changed = list(messages)
    for number, data in new_data.items():
        old = messages[number]
        changed[number] = WebSocketMessage(old.side, data, old.kind, old.time)
    return changed


def _known_values(finder: SecretFinder) -> list[str]:
    values: list[str] = []
    for known in finder.known:
        values += known.names.keys()  # `names` maps each secret's value to the names under which it travelled
    return values


def _spans_in(run: Run, place: str, redactor: Redactor) -> list[Span]:
    """Return the secrets in the run's text, as ranges of its UTF-8 bytes."""
    name = place.rpartition(".")[2]  # `arguments` for `tool_calls[0].arguments`
    return redactor.spans(b"".join(_encoded(run)), name=name)


def _encoded(run: Run) -> list[bytes]:
    return [piece.text.encode(errors="surrogatepass") for piece in run.pieces]


def _masked_pieces(run: Run, spans: list[Span], redactor: Redactor) -> list[str]:
    """Return the run's pieces without the spans. Each placeholder is in the piece in which its span starts."""
    new_pieces = _NewPieces(_encoded(run))
    for span in spans:
        new_pieces.copy_until(span.start)
        new_pieces.replace_until(span.end, redactor.placeholder(span.value).encode())
    return new_pieces.finish()


class _NewPieces:
    """Rewrites a text that is divided into pieces, from its start to its end. Offsets count in the joined text."""

    def __init__(self, old_pieces: list[bytes]) -> None:
        self._old_text = b"".join(old_pieces)
        self._old_ends = list(accumulate(map(len, old_pieces)))
        self._pieces = [b""] * len(old_pieces)
        self._position = 0

    def copy_until(self, end: int) -> None:
        """Copy the old text, each byte to the piece that it came from."""
        while self._position < end:
            number = self._current_piece()
            stop = min(end, self._old_ends[number])
            self._pieces[number] += self._old_text[self._position : stop]
            self._position = stop

    def replace_until(self, end: int, new: bytes) -> None:
        """Skip the old text, and add `new` to the piece in which the skipped text starts."""
        self._pieces[self._current_piece()] += new
        self._position = end

    def finish(self) -> list[str]:
        """Copy the rest of the old text, and return the pieces."""
        self.copy_until(len(self._old_text))
        return [piece.decode(errors="replace") for piece in self._pieces]

    def _current_piece(self) -> int:
        return bisect_right(self._old_ends, self._position)
