"""Finds the texts that one side of a WebSocket streams in pieces, a few characters to a message.

A *run* is the pieces of one text. A *document* is the parsed data of one event, and a message may hold several.
A *turn* is a part of a run with no other message between its pieces. A *reading* is one way to join pieces into a text.
A run's *place* says where its pieces lie in their documents.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

from capsift.model import SIDES, Side, WebSocketMessage

from .answers.answer import Answer
from .answers.pieces import NewPieces, Piece, Run
from .answers.websocket_answers import known_answers
from .answers.websocket_guessed_texts import strings_by_path, texts_among
from .decoders import DECODERS
from .decoders.compressed import coding_of
from .text import looks_like_text
from .websocket_piece_editor import MessageEditor

# A sign of streamed text: a key of one of the known APIs, a string that starts or ends with a space, or a Japanese or
# Chinese character, in UTF-8 or escaped.
_SIGN = re.compile(
    rb'"(?:choices|candidates|delta|done|serverContent|toolCall)\\?"|" [^:]| \\?"[,}\]]|'
    rb"[\xe3-\xe9][\x80-\xbf]{2}|\\u[3-9]"
)
_REPORTED_AS = "streamed-answer"


class SocketStream:
    """The texts of one side. `replace_pieces` changes them permanently. A new instance has the originals."""

    def __init__(self, side: Side, messages: Sequence[WebSocketMessage]) -> None:
        self.side = side
        self.editor = MessageEditor(side, messages)
        self.answers: list[Answer] = known_answers(self.editor.documents)
        self.runs: list[tuple[str, Run]] = []
        """Each text with its place. No piece is in two of them."""
        self.open_runs: list[Run] = []
        """The runs that may break off before their end."""
        self._other_readings: list[tuple[str, Run]] = []
        """The same pieces joined in other ways, since it is a guess where one text ends and the next begins."""
        self._add_known_runs()
        self._add_unknown_runs()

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
        for path, all_pieces in strings_by_path(self.editor.documents).items():
            pieces = [piece for piece in all_pieces if _identity(piece) not in taken]
            self._add_runs_of_path(path, pieces)

    def _add_runs_of_path(self, path: str, pieces: list[Piece]) -> None:
        runs = texts_among(pieces, self.editor.documents)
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
        """Divide a run wherever another message came between its pieces. An undivided run gives an empty list."""
        turns: list[Run] = []
        previous_message_number = None
        for piece in run.pieces:
            message_number = self.editor.message_of(piece.event_number)
            if previous_message_number is None or message_number > previous_message_number + 1:
                turns.append(Run())
            turns[-1].pieces.append(piece)
            previous_message_number = message_number
        return turns if len(turns) > 1 else []

    @property
    def readings(self) -> list[tuple[str, Run]]:
        """The runs, and then their pieces joined in each other way that may be the right one."""
        return self.runs + self._other_readings

    @property
    def text(self) -> str:
        """All the texts, each on its own line."""
        return "\n".join(run.text for _, run in self.runs)

    def replace_pieces(self, new_pieces: NewPieces) -> None:
        """Replace the pieces in `editor` and in `runs`. A piece that is in several readings is replaced only once.

        `new_pieces` is called with a place and a run, and returns a new text for each piece of that run.
        """
        for place, run in self.readings:
            for stretch in _stretches_not_yet_replaced(run):
                for piece, new_text in zip(stretch.pieces, new_pieces(place, stretch), strict=True):
                    self.editor.edit(piece, new_text)
        self._reload_runs()

    def _reload_runs(self) -> None:
        """Give the pieces of `runs` the texts that their messages now hold, for whoever reads the runs next."""
        for _, run in self.runs:
            run.pieces = [piece._replace(text=piece.current_text) for piece in run.pieces]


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
    """Return whether the message may hold a piece of a text. A side that has no such message is not parsed."""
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
    return id(piece.holder), piece.key  # the string is `holder[key]`, in an object or a list of the document


def _stretches_not_yet_replaced(run: Run) -> Iterator[Run]:
    """Yield the parts of the run that lie between its replaced pieces."""
    for is_replaced, pieces in groupby(run.pieces, key=lambda piece: piece.is_replaced):
        if not is_replaced:
            yield Run(list(pieces))
