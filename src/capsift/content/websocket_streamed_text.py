"""Finds and rewrites the texts that one side of a WebSocket streams in pieces, a few characters to a message.

A *run* is the pieces of one text. A *document* is the parsed data of one event, and a message may hold several.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby
from typing import Any

from capsift.model import SIDES, Side, WebSocketMessage

from .answers import websocket_answers
from .answers.answer import Answer, Piece, Run
from .answers.token_echoes import echoes_in
from .decoders import DECODERS
from .decoders.compressed import coding_of
from .decoders.streamed_answer import NewPieces, merged
from .text import looks_like_text
from .websocket_documents import documents_in, is_plain_text, with_documents

# A key of one of the known APIs, a string that starts or ends with a space, or a Japanese or Chinese character. A side
# of a socket that has none of these is not parsed.
_SIGN = re.compile(
    rb'"(?:choices|candidates|delta|done|serverContent|toolCall)\\?"|" [^:]| \\?"[,}\]]|'
    rb"[\xe3-\xe9][\x80-\xbf]{2}|\\u[3-9]"
)
_REPORTED_AS = "streamed-answer"


class SocketStream:
    """The messages of one side, parsed. Each document of a message is an event; a plain text message is one too.

    `replace_pieces` changes the parsed messages for good. To replace pieces in another way, make another instance.
    """

    def __init__(self, side: Side, messages: Sequence[WebSocketMessage]) -> None:
        self.side = side
        self._messages = messages
        self._documents: list[Any] = []
        self._message_numbers: list[int] = []
        """The message of each document."""
        self._documents_of: dict[int, slice] = {}
        """Where each message's documents lie in `_documents`, by the message's number."""
        for number, message in enumerate(messages):
            if message.side == side and message.kind != "close":
                self._add_message(number, message.data)

        self.answers: list[Answer] = websocket_answers.known_answers(self._documents)
        self.runs: list[tuple[str, Run]] = []
        """Each text with its place. No piece is in two of them."""
        self.open_runs: list[Run] = []
        """The runs that may break off before their end."""
        self._other_readings: list[tuple[str, Run]] = []
        """The same pieces joined in other ways, since it is a guess where one text ends and the next begins."""
        self._add_known_runs()
        self._add_unknown_runs()
        self._written_pieces: list[Piece] = []
        """Each piece that has been given a new text. Their messages must be written anew."""

    def _add_message(self, number: int, data: bytes) -> None:
        documents = documents_in(data)
        start = len(self._documents)
        self._documents += documents
        self._message_numbers += [number] * len(documents)
        self._documents_of[number] = slice(start, len(self._documents))

    def _add_known_runs(self) -> None:
        """Add the texts of the known APIs' answers."""
        runs_by_place: dict[str, list[Run]] = {}
        for answer in self.answers:
            for place, run in answer.runs.items():
                self.runs.append((place, run))
                runs_by_place.setdefault(place, []).append(run)
                if not answer.is_finished:
                    self.open_runs.append(run)
        # A late piece may follow the event that ends its answer, so the answers are also read as one.
        for place, runs in runs_by_place.items():
            if len(runs) > 1:
                self._other_readings.append((place, Run(_pieces_of(runs))))

    def _add_unknown_runs(self) -> None:
        """Add the texts that the remaining strings seem to make, path by path."""
        known_pieces = _pieces_of(run for _, run in self.runs)
        taken = set(map(_identity, known_pieces))
        for path, all_pieces in websocket_answers.strings_by_path(self._documents).items():
            pieces = [piece for piece in all_pieces if _identity(piece) not in taken]
            runs = websocket_answers.texts_among(pieces, self._documents)
            self.runs += [(path, run) for run in runs]
            self.open_runs += runs  # nothing marks the end of such a text
            self._other_readings += [(path, reading) for reading in self._other_readings_of(runs, pieces)]

    def _other_readings_of(self, runs: list[Run], pieces: list[Piece]) -> list[Run]:
        """Return each of a path's runs divided at its turns, and then all of the path's pieces as one text."""
        readings = []
        for run in runs:
            readings += self._turns_of(run)
        is_already_one_run = len(runs) == 1 and len(runs[0].pieces) == len(pieces)
        if runs and not is_already_one_run:
            readings.append(Run(pieces))
        return readings

    def _turns_of(self, run: Run) -> list[Run]:
        """Divide a run wherever another message came between its pieces. Returns no run if none did."""
        turns: list[Run] = []
        previous = None
        for piece in run.pieces:
            number = self.message_of(piece.event_number)
            if previous is None or number > previous + 1:
                turns.append(Run())
            turns[-1].pieces.append(piece)
            previous = number
        return turns if len(turns) > 1 else []

    def message_of(self, event_number: int) -> int:
        """Return the number of the message that has this event."""
        return self._message_numbers[event_number]

    @property
    def text(self) -> str:
        """All the texts, each on its own line."""
        return "\n".join(run.text for _, run in self.runs)

    def replace_pieces(self, new_pieces: NewPieces) -> None:
        """Write new pieces into the parsed messages. A piece that is in several readings of a text is replaced once."""
        for place, run in self.runs + self._other_readings:
            for stretch in _stretches_not_yet_replaced(run):
                self._write_pieces(stretch, new_pieces(place, stretch))
        self._reload_runs()

    def _reload_runs(self) -> None:
        """Give the pieces of `runs` the texts that their messages now hold, for whoever reads the runs next."""
        for _, run in self.runs:
            run.pieces = [piece._replace(text=piece.current_text) for piece in run.pieces]

    def _write_pieces(self, run: Run, new_texts: Iterable[str]) -> None:
        for piece, new_text in zip(run.pieces, new_texts, strict=True):
            if new_text != piece.current_text:
                piece.write(new_text)
                self._written_pieces.append(piece)

    def changed_messages(self, clean: Callable[[bytes], bytes] | None = None) -> dict[int, bytes | None]:
        """Return the new bytes of each message that `replace_pieces` changed, by number. None if it cannot be written.

        Members that repeat the pieces, such as log probabilities, are blanked in every message, which changes those
        messages too. `clean` rewrites the rest of each changed message, and may raise ValueError.
        """
        if not self._written_pieces:
            return {}
        pieces_by_message: dict[int, list[Piece]] = {}
        for piece in self._written_pieces:
            pieces_by_message.setdefault(self.message_of(piece.event_number), []).append(piece)
        for event_number, document in enumerate(self._documents):
            for holder, key, _ in list(echoes_in(document)):
                holder[key] = None
                pieces_by_message.setdefault(self.message_of(event_number), [])

        changed: dict[int, bytes | None] = {}
        for number, pieces in pieces_by_message.items():
            try:
                changed[number] = self._new_message(number, pieces, clean)
            except (ValueError, TypeError, LookupError):
                changed[number] = None
        return changed

    def _new_message(self, number: int, pieces: list[Piece], clean: Callable[[bytes], bytes] | None) -> bytes:
        """Return the message with its new pieces, and with all else in it cleaned."""
        filled = self._current_bytes(number)
        is_only_a_piece = is_plain_text(self._messages[number].data)  # so it has nothing else to clean
        if clean is None or is_only_a_piece:
            return filled
        # `clean` would replace the new pieces again, so it gets a copy in which they are blank.
        blanked = self._bytes_without(number, pieces)
        cleaned = clean(blanked)
        # Fill the blanks of the cleaned copy with the new pieces.
        documents = merged(blanked=documents_in(blanked), cleaned=documents_in(cleaned), filled=documents_in(filled))
        return with_documents(cleaned, documents)

    def _current_bytes(self, number: int) -> bytes:
        """Return the message, written from its documents as they are now."""
        return with_documents(self._messages[number].data, self._documents[self._documents_of[number]])

    def _bytes_without(self, number: int, pieces: list[Piece]) -> bytes:
        """Return the message, written with these pieces blanked. Its documents are left as they were."""
        texts = [piece.current_text for piece in pieces]
        for piece in pieces:
            piece.write("")
        data = self._current_bytes(number)
        for piece, text in zip(pieces, texts, strict=True):
            piece.write(text)
        return data


def socket_streams(messages: Sequence[WebSocketMessage]) -> list[SocketStream]:
    """Return a stream for each side that sends an answer or another text in pieces."""
    streams = []
    for side in SIDES:
        if any(message.side == side and _may_hold_piece(message.data) for message in messages):
            with DECODERS.guarding(_REPORTED_AS):
                stream = SocketStream(side, messages)
                if stream.runs or stream.answers:
                    streams.append(stream)
    return streams


def _may_hold_piece(data: bytes) -> bool:
    if data.startswith(b" ") or data.endswith(b" ") or _SIGN.search(data):
        return True
    if looks_like_text(data):
        return False
    # `_SIGN` relies on JSON's quotes, which a binary or compressed message lacks.
    return b" " in data or bool(coding_of(data))


def _pieces_of(runs: Iterable[Run]) -> list[Piece]:
    return [piece for run in runs for piece in run.pieces]


def _identity(piece: Piece) -> tuple[int, str | int]:
    """Return a key that is the same for all pieces that stand for one string of one document."""
    return id(piece.holder), piece.key


def _stretches_not_yet_replaced(run: Run) -> Iterator[Run]:
    """Yield the parts of the run that lie between its replaced pieces."""
    for is_replaced, pieces in groupby(run.pieces, key=lambda piece: piece.is_replaced):
        if not is_replaced:
            yield Run(list(pieces))
