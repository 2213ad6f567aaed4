"""Sanitises the texts that a WebSocket streams in pieces. A stand-in is spread over its secret's messages."""

from collections.abc import Callable, Iterator

from capsift.content.answers.answer import Run
from capsift.content.websocket_streamed_text import SocketStream
from capsift.redaction.finder import SecretFinder
from capsift.redaction.pseudonyms import CannotClean
from capsift.redaction.split_secrets import remnants_at_ends


def cleaned_pieces(
    stream: SocketStream,
    finder: SecretFinder,
    clean_value: Callable[[str, str], str],
    clean_message: Callable[[bytes], bytes],
) -> dict[int, bytes | None]:
    """Return the cleaned messages whose pieces changed, by their numbers. None is one that must be dropped.

    Both functions may raise CannotClean.
    """
    dropped_events: set[int] = set()
    cut_runs = []
    for run, remnant in remnants_at_ends(stream.open_runs, finder):
        cut_runs.append((run, remnant, list(_last_events(run, len(remnant)))))

    def new_pieces(place: str, run: Run) -> list[str]:
        try:
            return run.divided(clean_value(run.text, place.rpartition(".")[2]))
        except CannotClean:
            dropped_events.update(piece.event_number for piece in run.pieces)
            return [""] * len(run.pieces)

    def clean_rest(data: bytes) -> bytes:
        try:
            return clean_message(data)
        except CannotClean:
            raise ValueError("the message cannot be cleaned") from None

    stream.replace_pieces(new_pieces)
    for run, remnant, events in cut_runs:
        if run.text.endswith(remnant):  # only a whole secret gets a stand-in
            dropped_events.update(events)
    messages = stream.changed_messages(clean_rest)
    for event_number in dropped_events:
        messages[stream.message_of(event_number)] = None
    return messages


def _last_events(run: Run, length: int) -> Iterator[int]:
    """Yield the events that have the run's last `length` characters."""
    for piece in reversed(run.pieces):
        if length <= 0:
            return
        yield piece.event_number
        length -= len(piece.text)
