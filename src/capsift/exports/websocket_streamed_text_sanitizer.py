"""Sanitises the texts that a WebSocket streams in pieces.

A *run* is the pieces that make one text. Each piece lies in an *event*, and a message holds one event or several.
A secret may span several pieces, so a run is cleaned as one text and then divided among its pieces again.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from capsift.content.answers.pieces import Run
from capsift.content.websocket_streamed_text import SocketStream
from capsift.redaction.finder import SecretFinder
from capsift.redaction.pseudonyms import CannotClean
from capsift.redaction.streamed_secrets import remnants_at_ends


class _CutSecret(NamedTuple):
    """The beginning of a secret, at the end of a text that breaks off."""

    run: Run
    beginning: str
    events: list[int]
    """The numbers of the events that hold the beginning."""


def cleaned_pieces(
    stream: SocketStream,
    finder: SecretFinder,
    clean_value: Callable[[str, str], str],
    clean_message: Callable[[bytes], bytes],
) -> dict[int, bytes | None]:
    """Return the new bytes of each changed message, by the message's number. A message that must be dropped gets None.

    `clean_value(text, name)` cleans a whole text, and `clean_message` cleans whatever else a message holds. Both may
    raise CannotClean.
    """
    cut_secrets = _cut_secrets(stream, finder)  # these must be found before the runs are cleaned
    dropped_events = _clean_runs_in_place(stream, clean_value)
    for cut in cut_secrets:
        cleaned_text = cut.run.text
        if cleaned_text.endswith(cut.beginning):  # only a whole secret gets a stand-in, so a beginning may remain
            dropped_events.update(cut.events)

    messages = stream.editor.write_back(clean_message)
    for event_number in dropped_events:
        messages[stream.editor.message_of(event_number)] = None
    return messages


def _clean_runs_in_place(stream: SocketStream, clean_value: Callable[[str, str], str]) -> set[int]:
    """Clean the text of each run in place. Return the events of the runs that could not be cleaned."""
    uncleaned_events: set[int] = set()

    def new_pieces(place: str, run: Run) -> list[str]:
        name = place.rpartition(".")[2]
        try:
            return run.divided(clean_value(run.text, name))
        except CannotClean:
            uncleaned_events.update(piece.event_number for piece in run.pieces)
            return [""] * len(run.pieces)

    stream.replace_pieces(new_pieces)
    return uncleaned_events


def _cut_secrets(stream: SocketStream, finder: SecretFinder) -> list[_CutSecret]:
    cut_secrets = []
    for run, beginning in remnants_at_ends(stream.open_runs, finder):
        events = list(_last_events(run, len(beginning)))
        cut_secrets.append(_CutSecret(run, beginning, events))
    return cut_secrets


def _last_events(run: Run, length: int) -> Iterator[int]:
    """Yield the events that have the run's last `length` characters."""
    for piece in reversed(run.pieces):
        if length <= 0:
            return
        yield piece.event_number
        length -= len(piece.text)
