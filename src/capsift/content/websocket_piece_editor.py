"""Parses the messages of one side of a WebSocket, so that pieces of text in them can be changed and written back."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

from capsift.model import Side, WebSocketMessage

from .answers.pieces import Piece, merged
from .answers.token_echoes import echoes_in
from .websocket_documents import documents_in, is_plain_text, with_documents

Clean = Callable[[bytes], bytes]
"""Rewrites a message, for example without its secrets. It may raise ValueError."""


class MessageEditor:
    """Edits the pieces of a streamed text, such as the few characters that each event adds to a model's answer.

    The caller finds the pieces in `documents`, changes them with `edit`, and gets the new messages from `write_back`.
    A message's number is its position among the messages of both sides. An *event* is one parsed document of a
    message, and its number is its position in `documents`.
    """

    def __init__(self, side: Side, messages: Sequence[WebSocketMessage]) -> None:
        self.documents: list[Any] = []
        """The parsed events of this side. A message may hold several events. A plain text message is one event."""
        self._messages = messages
        self._message_of_event: list[int] = []
        self._events_of_message: dict[int, slice] = {}
        self._edited_pieces: dict[int, list[Piece]] = defaultdict(list)
        """The pieces that `edit` has changed, by the number of their message."""
        for number, message in enumerate(messages):
            if message.side == side and message.kind != "close":
                self._add_message(number, message.data)

    def _add_message(self, number: int, data: bytes) -> None:
        documents = documents_in(data)
        first_event = len(self.documents)
        self.documents += documents
        self._message_of_event += [number] * len(documents)
        self._events_of_message[number] = slice(first_event, len(self.documents))

    def message_of(self, event_number: int) -> int:
        return self._message_of_event[event_number]

    def edit(self, piece: Piece, new_text: str) -> None:
        """Change the piece in its document."""
        if new_text != piece.current_text:
            piece.write(new_text)
            self._edited_pieces[self.message_of(piece.event_number)].append(piece)

    def write_back(self, clean: Clean | None = None) -> dict[int, bytes | None]:
        """Return the new bytes of each message that changes, by its number, or None if it cannot be written.

        After any edit, all echoes (log probabilities and token ids) are removed too, since they would still show the
        old pieces. In each message that changes, `clean` is applied to everything but the edited pieces.
        """
        if not self._edited_pieces:
            return {}
        had_echoes = self._remove_echoes()
        new_messages: dict[int, bytes | None] = {}
        for number in sorted(self._edited_pieces.keys() | had_echoes):
            try:
                new_messages[number] = self._new_message(number, clean)
            except (ValueError, TypeError, LookupError):
                new_messages[number] = None
        return new_messages

    def _remove_echoes(self) -> set[int]:
        """Blank the members that repeat the pieces, such as log probabilities. Returns the messages that had any."""
        had_echoes = set()
        for event_number, document in enumerate(self.documents):
            for holder, key, _ in list(echoes_in(document)):
                holder[key] = None
                had_echoes.add(self.message_of(event_number))
        return had_echoes

    def _new_message(self, number: int, clean: Clean | None) -> bytes:
        """Return the message with its new pieces, and with all else in it cleaned."""
        is_only_a_piece = is_plain_text(self._messages[number].data)  # so it has nothing else to clean
        if clean is None or is_only_a_piece:
            return self._current_bytes(number)
        return self._cleaned_around_pieces(number, clean)

    def _cleaned_around_pieces(self, number: int, clean: Clean) -> bytes:
        """Clean a copy of the message in which the edited pieces are blank, then put their new texts into that copy.

        The pieces are blanked because `clean` would otherwise rewrite their new texts too.
        """
        blanked = self._bytes_with_blank_pieces(number)
        cleaned = clean(blanked)
        with_new_pieces = documents_in(self._current_bytes(number))
        documents = merged(blanked=documents_in(blanked), cleaned=documents_in(cleaned), filled=with_new_pieces)
        return with_documents(cleaned, documents)

    def _current_bytes(self, number: int) -> bytes:
        """Return the message, written from its documents as they are now."""
        return with_documents(self._messages[number].data, self.documents[self._events_of_message[number]])

    def _bytes_with_blank_pieces(self, number: int) -> bytes:
        """Return the message without the texts of its edited pieces. Its documents are left as they were."""
        pieces = self._edited_pieces.get(number, [])
        texts = [piece.current_text for piece in pieces]
        for piece in pieces:
            piece.write("")
        data = self._current_bytes(number)
        for piece, text in zip(pieces, texts, strict=True):
            piece.write(text)
        return data
