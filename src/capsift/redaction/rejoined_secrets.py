"""Moves a known secret that a stream divides among its events into the event in which it starts.

`Plu`, `mTar`, `t42x and` become `PlumTart42x`, an empty string and ` and`, which are then masked like any other values.
This needs no guess whether the strings are pieces of a text. Only known secrets are sought, since joined ids would
look random, and joined numbers like a card's.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import accumulate, pairwise
from typing import Any

from capsift.content.answers.pieces import Piece
from capsift.content.answers.token_echoes import echoes_in
from capsift.content.answers.websocket_guessed_texts import possible_texts
from capsift.content.decoder_input import Content
from capsift.content.stream_events import events_in, written_data
from capsift.content.text import to_bytes
from capsift.content.websocket_documents import documents_in, with_documents
from capsift.model import SIDES, WebSocketMessage

from .finder import SecretFinder


def rejoined_body(content: Content, finder: SecretFinder) -> Content | None:
    """Return server-sent events or JSON lines with their secrets rejoined. Returns None if no secret is divided."""
    events = events_in(content)
    documents = [event.data for event in events]
    changed = _rejoin(documents, finder)
    if not changed:
        return None
    parts = []
    position = 0
    for number in sorted(changed):
        parts += [content.text[position : events[number].start], written_data(documents[number])]
        position = events[number].end
    parts.append(content.text[position:])
    return replace(content, data=to_bytes("".join(parts)), charset="utf-8")


def rejoined_messages(messages: Sequence[WebSocketMessage], finder: SecretFinder) -> dict[int, bytes | None]:
    """Return the new bytes of each message that changes when secrets are rejoined, by the message's number.

    The value is None for a message that must change but cannot be encoded again.
    """
    rejoined: dict[int, bytes | None] = {}
    for side in SIDES:
        sent = {number: message.data for number, message in enumerate(messages) if message.side == side}
        rejoined |= _rejoined_on_one_side(sent, finder)
    return rejoined


def _rejoined_on_one_side(messages: dict[int, bytes], finder: SecretFinder) -> dict[int, bytes | None]:
    """Return the new bytes of each message that changes, by its number. They are None if it cannot be written."""
    # A secret may span messages, so the documents of all of them are rejoined as one list.
    documents: list[Any] = []
    positions_by_message: dict[int, range] = {}
    for number, data in messages.items():
        start = len(documents)
        documents += documents_in(data)
        positions_by_message[number] = range(start, len(documents))
    changed_positions = _rejoin(documents, finder)

    rejoined: dict[int, bytes | None] = {}
    for number, positions in positions_by_message.items():
        if changed_positions.isdisjoint(positions):
            continue
        try:
            rejoined[number] = with_documents(messages[number], [documents[position] for position in positions])
        except (ValueError, TypeError, LookupError):
            rejoined[number] = None
    return rejoined


def _rejoin(documents: list[Any], finder: SecretFinder) -> set[int]:
    """Rejoin the secrets in place, and return the positions of the documents that changed."""
    changed = set()
    for path, pieces in possible_texts(documents):
        field_name = path.rpartition(".")[2]
        changed |= _rejoin_pieces(pieces, field_name, finder)
    if changed:
        # An echo is a member that repeats an event's text, such as its log probabilities. It would show the pieces.
        for number, document in enumerate(documents):
            for holder, key, _ in list(echoes_in(document)):
                holder[key] = None
                changed.add(number)
    return changed


def _rejoin_pieces(pieces: list[Piece], name: str, finder: SecretFinder) -> set[int]:
    """Rejoin the secrets in the pieces' documents, and return the positions of those that changed."""
    # A piece may belong to several possible texts, so an earlier call may have changed it. Hence `current_text`.
    texts = [piece.current_text.encode(errors="surrogatepass") for piece in pieces]
    joined = b"".join(texts)
    ends = list(accumulate(map(len, texts)))
    divided = sorted(_divided_secrets(joined, ends, name, finder))
    if not divided:
        return set()
    new_texts = _cut_at(joined, _ends_outside(ends, divided))
    return _write_changed(pieces, texts, new_texts)


def _ends_outside(ends: list[int], secrets: list[tuple[int, int]]) -> list[int]:
    """Move each piece's end that lies inside a secret to the secret's end, so that its first piece gets all of it.

    With a secret from 2 to 9, the ends `[4, 7, 12]` become `[9, 9, 12]`. The secrets must be in order.
    """
    moved = list(ends)
    for secret_start, secret_end in secrets:
        for number in _ends_within(moved, secret_start, secret_end):
            moved[number] = secret_end
    return moved


def _cut_at(joined: bytes, ends: list[int]) -> list[bytes]:
    return [joined[start:end] for start, end in pairwise([0, *ends])]


def _write_changed(pieces: list[Piece], old_texts: list[bytes], new_texts: list[bytes]) -> set[int]:
    """Write each text that differs into its piece's document, and return the positions of those documents."""
    changed = set()
    for piece, old_text, new_text in zip(pieces, old_texts, new_texts, strict=True):
        if new_text != old_text:
            piece.write(new_text.decode(errors="replace"))
            changed.add(piece.event_number)
    return changed


def _divided_secrets(joined: bytes, ends: list[int], name: str, finder: SecretFinder) -> Iterator[tuple[int, int]]:
    """Yield the range of each known secret that lies in several pieces. `ends` are the pieces' ends in `joined`."""
    # This searches every piece, so it is put off until a hit needs it, and done once.
    encoded_within_pieces = cache(partial(_encoded_within_pieces, joined, ends, name, finder))
    for hit in finder.known_hits(joined, name):
        start, end, _ = hit.view.locate(hit.start, hit.end)
        if not _ends_within(ends, start, end):
            continue
        # In base64 or hex, the range is the whole encoded run, which may be separate values that only touch when
        # joined. If one piece holds the secret by itself, it is not divided.
        if hit.view.recoded and hit.value in encoded_within_pieces():
            continue
        yield start, end


def _encoded_within_pieces(joined: bytes, ends: list[int], name: str, finder: SecretFinder) -> set[str]:
    """Return the secrets that some piece holds by itself, in base64 or hex."""
    secrets = set()
    for text in _cut_at(joined, ends):
        secrets |= {hit.value for hit in finder.known_hits(text, name) if hit.view.recoded}
    return secrets


def _ends_within(ends: list[int], start: int, end: int) -> range:
    """Return the numbers of the pieces that end after `start` and before `end`."""
    return range(bisect_right(ends, start), bisect_left(ends, end))
