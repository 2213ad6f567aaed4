"""Guesses which strings in a WebSocket's events are the pieces of one text, where no known API says so.

A *document* is the parsed data of one event. A *piece* is the string that one event adds to a text, and a *run* is the
pieces of one text. A piece's *holder* is the object or list that contains it, so the string is `holder[key]`.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from capsift.content.json_content import as_object

from .pieces import Piece, Run
from .unknown_api import looks_cut_from_a_text, median_length

# The members in which an event may give its name.
_EVENT_NAME_KEYS = ("type", "event", "target")
_MIN_PIECES_PER_ID = 3
_MAX_ARGUMENTS = 4
_MIN_SHARE_OF_CUT_STRINGS = 0.1
_MAX_TOKEN_LENGTH = 8


def strings_by_path(documents: list[Any]) -> dict[str, list[Piece]]:
    """Return every string of the documents as a piece, by its path. A document that is a string has the empty path."""
    pieces = defaultdict(list)
    for number, document in enumerate(documents):
        for path, holder, key in _strings_in(document, "", documents, number):
            pieces[path].append(Piece(holder[key], number, holder, key))
    return pieces


def _strings_in(value: Any, path: str, holder: Any, key: str | int) -> Iterator[tuple[str, Any, str | int]]:
    """Yield each non-empty string in `value`, which is `holder[key]`, as its own path, holder and key."""
    if isinstance(value, str):
        if value:
            yield path, holder, key
    elif isinstance(value, dict):
        for name, member in value.items():
            yield from _strings_in(member, f"{path}.{name}", value, name)
    elif isinstance(value, list):
        for position, item in enumerate(value):
            # The objects of a list share one path. Other items are a call's arguments, each with a path of its own.
            step = "[]" if isinstance(item, dict) else f"[{position}]"
            yield from _strings_in(item, path + step, value, position)


def texts_among(pieces: list[Piece], documents: list[Any]) -> list[Run]:
    """Return the texts that the strings of one path make. Events with another name or another id are kept apart.

    If no event name has a text of its own, all the strings together may still make one.
    """
    by_event_name = defaultdict(list)
    for piece in pieces:
        by_event_name[_event_name(piece, documents[piece.event_number])].append(piece)
    runs = []
    for group in by_event_name.values():
        if are_pieces_of_a_text(group):
            runs += _divided_by_id(group, documents)
    if not runs and are_pieces_of_a_text(pieces):
        runs.append(Run(pieces))
    return runs


def possible_texts(documents: list[Any]) -> Iterator[tuple[str, list[Piece]]]:
    """Yield each series of strings that could make one text, with its path, however the strings look.

    A series is all the strings of one path, or a part of them that may be a stream of its own.
    """
    for path, pieces in strings_by_path(documents).items():
        is_constant = len({piece.text for piece in pieces}) == 1
        if is_constant:
            continue
        yield path, pieces
        for group in _groups_by_name_and_id(pieces, documents):
            if 1 < len(group) < len(pieces):
                yield path, group


def _groups_by_name_and_id(pieces: list[Piece], documents: list[Any]) -> list[list[Piece]]:
    """Group the pieces in three ways: by their event's name, by each of its ids, and by both."""
    groups: dict[object, list[Piece]] = defaultdict(list)
    for piece in pieces:
        document = documents[piece.event_number]
        event_name = _event_name(piece, document)
        groups[event_name].append(piece)
        for named_id in _ids_of(piece, document).items():
            groups[named_id].append(piece)
            groups[event_name, named_id].append(piece)
    return list(groups.values())


def are_pieces_of_a_text(pieces: list[Piece]) -> bool:
    """Return whether the strings were cut from a text: enough of them look so, as `" the"` does by its space.

    The test is looser than that for an HTTP body, since a wrong guess does not change how messages are shown.
    """
    if len(pieces) < 2:
        return False
    cut_count = sum(looks_cut_from_a_text(piece.text) for piece in pieces)
    if cut_count >= _MIN_SHARE_OF_CUT_STRINGS * len(pieces):
        return True
    return cut_count > 0 and median_length(pieces) <= _MAX_TOKEN_LENGTH


def _event_name(piece: Piece, document: Any) -> str:
    """Return the name of the piece's event: Socket.IO's first argument, or its members such as `type`, as one text.

    The piece itself never counts as the name.
    """
    if isinstance(document, list):
        is_first_argument = piece.holder is document and piece.key == 0
        if isinstance(document[0], str) and not is_first_argument:
            return document[0]
    return repr([as_object(document).get(key) for key in _EVENT_NAME_KEYS if key != piece.key])


def _divided_by_id(pieces: list[Piece], documents: list[Any]) -> list[Run]:
    """Separate texts that are streamed at the same time, by the ids in their events."""
    ids_of_pieces = [_ids_of(piece, documents[piece.event_number]) for piece in pieces]
    stream_id_names = _names_of_repeating_ids(ids_of_pieces)
    runs: dict[tuple[str, ...], Run] = defaultdict(Run)
    for piece, ids in zip(pieces, ids_of_pieces, strict=True):
        stream = tuple(value for name, value in ids.items() if name in stream_id_names)
        runs[stream].pieces.append(piece)
    return list(runs.values())


def _names_of_repeating_ids(ids_of_pieces: list[dict[str, str]]) -> set[str]:
    """Return the names of the ids that many pieces share. Such an id names a stream, and not a single event."""
    values_by_name = defaultdict(set)
    for ids in ids_of_pieces:
        for name, value in ids.items():
            values_by_name[name].add(value)
    most_streams = len(ids_of_pieces) / _MIN_PIECES_PER_ID
    return {name for name, values in values_by_name.items() if len(values) <= most_streams}


def _ids_of(piece: Piece, document: Any) -> dict[str, str]:
    """Return the values that may identify the piece's stream, by name.

    They are the members such as `messageId` in its event or beside it. For a piece that is an argument of a call, as
    in `["token", "chat-7", " Hel"]`, the arguments before it count too.
    """
    ids = {}
    for name, value in (as_object(document) | as_object(piece.holder)).items():
        if name != piece.key and name.lower().endswith("id"):
            ids[name] = str(value)
    # The holder of a document that is a bare string is the list of all documents, which is no list of arguments.
    is_whole_document = isinstance(document, str)
    if isinstance(piece.key, int) and piece.key <= _MAX_ARGUMENTS and not is_whole_document:
        ids["arguments"] = str(piece.holder[: piece.key])
    return ids
