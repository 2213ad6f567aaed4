"""Finds a text that is streamed in pieces by an API that no other module knows, so that it is searched and masked."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from capsift.content.stream_events import Event

from .answer import Answer
from .pieces import Piece

_MIN_PIECES = 3
_MAX_MEDIAN_LENGTH = 24
_MIN_SHARE_OF_CUT_STRINGS = 0.1
# Japanese and Chinese are written without spaces.
_UNSPACED_TOKEN = re.compile(r"[\u3040-\u30ff\u3400-\u9fff]{1,4}")


def add_guessed_runs(answer: Answer, events: list[Event]) -> None:
    """Add a run of text to the answer for each JSON path whose strings, event after event, read as pieces of a text.

    The events `{"out": "Hel"}`, `{"out": "lo"}` and `{"out": " there"}` give the run `out`, which is "Hello there".
    """
    for path, pieces in _strings_by_path(events).items():
        if _are_pieces_of_a_text(pieces):
            for piece in pieces:
                answer.event_number = piece.event_number  # `add_piece` records this as the piece's event
                answer.add_piece(path.removeprefix("."), piece.holder, str(piece.key))


def _strings_by_path(events: list[Event]) -> dict[str, list[Piece]]:
    """Return every string of the events as a piece, by its path."""
    pieces_by_path = defaultdict(list)
    for number, event in enumerate(events):
        if event.is_broken or event.data == "[DONE]":
            continue
        for path, holder, key in strings_in(event.members, ""):
            pieces_by_path[path].append(Piece(holder[key], number, holder, key))
    return pieces_by_path


def _are_pieces_of_a_text(pieces: list[Piece]) -> bool:
    """Return whether there are several strings, mostly short, and enough of them look cut from a text."""
    if len(pieces) < _MIN_PIECES or median_length(pieces) > _MAX_MEDIAN_LENGTH:
        return False
    cut_count = sum(looks_cut_from_a_text(piece.text) for piece in pieces)
    return cut_count >= _MIN_SHARE_OF_CUT_STRINGS * len(pieces)


def median_length(pieces: list[Piece]) -> int:
    lengths = sorted(len(piece.text) for piece in pieces)
    return lengths[len(lengths) // 2]


def looks_cut_from_a_text(text: str) -> bool:
    """Return whether the string starts or ends with a space, or is a few Japanese or Chinese characters.

    A whole value, such as an id or a message, seldom is like that.
    """
    return text != text.strip(" ") or bool(_UNSPACED_TOKEN.fullmatch(text))


def strings_in(value: Any, path: str) -> Iterator[tuple[str, dict[str, Any], str]]:
    """Yield the path, the containing object and the key of each member whose value is a non-empty string.

    A path has no positions in lists: `{"a": [{"b": "x"}]}` at the path "" gives `(".a.b", {"b": "x"}, "b")`.
    """
    if isinstance(value, list):
        for item in value:
            yield from strings_in(item, path)
    elif isinstance(value, dict):
        for key, member in value.items():
            if isinstance(member, str):
                if member:
                    yield f"{path}.{key}", value, key
            else:
                yield from strings_in(member, f"{path}.{key}")
