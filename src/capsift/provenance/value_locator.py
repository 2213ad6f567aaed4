"""Finds the innermost fields that hold any of several values.

A value's anchors are literal bytes, one of which is in each of its encoded forms. Only the URLs, headers and bodies
that have an anchor are parsed. A *target* is a value that is sought. A *head* is an exchange without the bytes of its
bodies and messages.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from capsift import progress
from capsift.codecs.codec import CODECS, EscapeCodec
from capsift.content.decoder_input import MAX_NESTING, Content
from capsift.content.field import Field, Step
from capsift.content.searchable_text import readable_form
from capsift.content.walk import MessageSection, body_field, children, sections
from capsift.content.websocket_streamed_text import SocketStream, socket_streams
from capsift.model import SIDES, Exchange, Side, WebSocketMessage
from capsift.redaction.collector import JOINED_MESSAGES
from capsift.store.reader import ExchangeStore
from capsift.store.schema import BODY

from .anchor_scanner import AnchorScanner
from .message_order import moment
from .occurrences import Occurrence
from .search_target import Match, Target
from .sliced_bodies import SlicedBodies, SlicedBody
from .streamed_value_pieces import first_divided_piece

_LONGEST_KEPT_VALUE = 4096
_REMEMBERED_TEXTS = 20_000

BodyIds = dict[tuple[Side, int | None], int]
"""The ids of an exchange's contents, by side and WebSocket message number. A body has the number None.

The text that a side streams in pieces has the number `JOINED_MESSAGES`.
"""


class _FieldMatch(NamedTuple):
    target: int
    """The target's number."""
    field: Field
    match: Match


class Locator:
    """Searches for all targets in one walk. Headers and bodies repeat a great deal, so each is searched once.

    A target is known by its number, which is its position in `targets`.
    """

    def __init__(self, store: ExchangeStore, targets: list[Target], bodies: SlicedBodies) -> None:
        self._store = store
        self._targets = targets
        self._bodies = bodies
        self._scanner = AnchorScanner(targets, store.size)
        self._targets_by_body: dict[int, set[int]] = {}
        self._matches_by_text: dict[tuple[str, str, str], list[_FieldMatch]] = {}
        self._matches_by_body: dict[tuple[int, str], list[_FieldMatch]] = {}

    def occurrences(self) -> Iterator[tuple[int, Occurrence]]:
        """Yield each occurrence with its target's number, by exchange."""
        head_indexes = [index for index, record in self._store.head_records() if self._scanner.targets_in(record)]
        self._scan_bodies()
        body_ids = self._body_ids_by_exchange()
        indexes = sorted({*head_indexes, *body_ids})
        for done, exchange in enumerate(self._store.heads(indexes)):
            progress.report("tracing", done / len(indexes))
            for side in SIDES:
                yield from self._in_message(exchange, side, body_ids[exchange.index])
                yield from self._across_messages(exchange, side, body_ids[exchange.index])

    def _body_ids_by_exchange(self) -> dict[int, BodyIds]:
        """Return the ids of the contents in which the scan found an anchor, by the index of their exchange."""
        body_ids: dict[int, BodyIds] = defaultdict(dict)
        for index, side, number, body_id in self._store.holders(self._targets_by_body):
            message_number = None if number == BODY else number
            body_ids[index][side, message_number] = body_id
        return body_ids

    def _scan_bodies(self) -> None:
        """Note for each stored body the targets of which it has an anchor."""
        for body_id, data, readable in self._store.searchable_bodies():
            targets = self._scanner.targets_in(data)
            if readable:
                targets |= self._scanner.targets_in(readable)
            if targets:
                self._targets_by_body[body_id] = targets

    def _in_message(self, exchange: Exchange, side: Side, body_ids: BodyIds) -> Iterator[tuple[int, Occurrence]]:
        for section in sections(exchange, side):
            matches = self._in_section(section, side, body_ids)
            if not matches:
                continue
            when = moment(self._store, exchange, side, section.message_number)
            for target, field, match in matches:
                place = _within(section.whole().steps, field) if section.kind == "ws" else field
                yield target, Occurrence(when, side, place, match.via, match.is_digest)

    def _in_section(self, section: MessageSection, side: Side, body_ids: BodyIds) -> list[_FieldMatch]:
        if section.content is None:
            return self._in_url_or_header(section)
        body_id = body_ids.get((side, section.message_number))
        if body_id is None:  # the scan found no anchor in it
            return []
        return self._in_stored_content(section.content, body_id)

    def _across_messages(self, head: Exchange, side: Side, body_ids: BodyIds) -> Iterator[tuple[int, Occurrence]]:
        """Yield the values that are divided among a side's WebSocket messages, each at the one in which it starts."""
        if (side, JOINED_MESSAGES) not in body_ids:
            return
        targets = self._targets_by_body[body_ids[side, JOINED_MESSAGES]]
        messages = self._store.with_content(self._store.head(head.index), only=side).messages
        for message_number, found in self._divided_among(messages, targets):
            when = moment(self._store, head, side, message_number)
            place = _within((Step("ws", message_number),), found.field)
            yield found.target, Occurrence(when, side, place, found.match.via, found.match.is_digest)

    def _divided_among(
        self, messages: Sequence[WebSocketMessage], targets: set[int]
    ) -> Iterator[tuple[int, _FieldMatch]]:
        """Like `_divided_in`, for all the streams of the messages. A match that is found twice comes once."""
        seen = set()
        for stream in socket_streams(messages):
            for message_number, found in self._divided_in(stream, targets):
                key = (found.target, message_number, found.field.steps)
                if key not in seen:
                    seen.add(key)
                    yield message_number, found

    def _divided_in(self, stream: SocketStream, targets: set[int]) -> Iterator[tuple[int, _FieldMatch]]:
        """Yield (number of its first message, match) for each match that spans several pieces of a streamed text.

        Where one text ends and the next begins is a guess, so each way of joining the pieces (a reading) is searched.
        """
        for place, run in stream.readings:
            progress.checkpoint()
            whole_text = Field((Step("answer", place.removeprefix(".") or "text"),), "", run.text)
            for found in self._in_field(whole_text, targets, depth=0):
                piece = first_divided_piece(run, self._targets[found.target])
                if piece:
                    yield stream.editor.message_of(piece.event_number), found

    def _in_url_or_header(self, section: MessageSection) -> list[_FieldMatch]:
        key = (section.kind, section.name, section.text)
        matches = self._matches_by_text.get(key)
        if matches is None:
            matches = self._search_url_or_header(section)
            if len(self._matches_by_text) >= _REMEMBERED_TEXTS:
                self._matches_by_text.clear()
            self._matches_by_text[key] = matches
        return matches

    def _search_url_or_header(self, section: MessageSection) -> list[_FieldMatch]:
        text = section.text.encode()
        targets = self._scanner.targets_in(text)
        if not targets:
            return []
        matches = self._in_fields(section.roots(), targets, text, depth=0)
        # A value may lie across fields, such as two segments of a path, or outside them all.
        return matches + self._in_text(section.whole(), _unmatched(targets, matches), text)

    def _in_stored_content(self, content: Content, body_id: int) -> list[_FieldMatch]:
        """Return the matches in a stored body. `content` comes without its data, which is loaded into it if needed."""
        key = (body_id, content.content_type)
        if key not in self._matches_by_body:
            content.data = self._store.body(body_id)
            targets = self._targets_by_body[body_id]
            sliced = self._bodies.sliced(content)
            if sliced:
                self._matches_by_body[key] = self._in_slices(sliced, content, targets)
            else:
                self._matches_by_body[key] = self._in_field(body_field(content), targets, depth=0)
        return self._matches_by_body[key]

    def _in_slices(self, body: SlicedBody, content: Content, targets: set[int]) -> list[_FieldMatch]:
        """Return what `_in_field` would for a large JSON body, but walk only the slices that have an anchor."""
        matches = []
        for piece in body.slices:
            in_slice = targets & self._scanner.targets_in(piece.data)
            if in_slice:
                progress.checkpoint()
                matches += self._in_fields(piece.fields(), in_slice, content.data, depth=1)
        return matches + self._in_content_as_text(body_field(content), _unmatched(targets, matches), content.data)

    def _in_field(self, field: Field, targets: set[int], depth: int) -> list[_FieldMatch]:
        """Return the innermost fields, this one or any inside it, that hold each of the targets.

        A target is sought as the field's whole value, then in its inner fields, and last anywhere in its text.
        """
        if field.content:  # not scanned again, since the scan of its whole body chose the targets
            raw = field.content.data
            candidates = targets
        else:
            raw = field.value.encode()
            candidates = targets & self._scanner.targets_in(raw)
            if not candidates:
                return []
        as_whole_value = self._as_whole_value(field, candidates, raw)
        remaining = _unmatched(candidates, as_whole_value)
        if not remaining:
            return as_whole_value

        # Text is searched in UTF-8, whatever its character set was.
        text = field.content.text.encode() if field.content and field.content.is_text else raw
        in_children = self._in_fields(children(field), remaining, text, depth + 1) if depth < MAX_NESTING else []
        in_text = self._in_content_as_text(field, _unmatched(remaining, in_children), text)
        return as_whole_value + in_children + in_text

    def _as_whole_value(self, field: Field, targets: set[int], raw: bytes) -> list[_FieldMatch]:
        equal = [target for target in targets if self._targets[target].value == field.value]
        return [_FieldMatch(target, field, Match(via=(), text=raw, is_digest=False)) for target in equal]

    def _in_fields(self, fields: Iterable[Field], targets: set[int], outer: bytes, depth: int) -> list[_FieldMatch]:
        """Return the matches in the fields. `outer` is the text that the fields were parsed from."""
        matches = []
        for field in fields:
            for target, inner_field, match in self._in_field(field, targets, depth):
                matches.append(_FieldMatch(target, inner_field, _in_outer_text(match, field.via, outer)))
        return matches

    def _in_content_as_text(self, field: Field, targets: set[int], text: bytes) -> list[_FieldMatch]:
        """Like `_in_text`, but a field with content is searched in its readable form."""
        if targets and field.content:
            text = readable_form(field.content) or text
        return self._in_text(field, targets, text)

    def _in_text(self, field: Field, targets: set[int], text: bytes) -> list[_FieldMatch]:
        """Return the match of each target that is anywhere in the field's text. The text is not parsed."""
        matches = []
        for target in targets:
            match = self._targets[target].find_in(text)
            if match:
                # The field is kept without most of its text, which may be a whole page.
                kept = Field(field.steps, field.name, field.value[:_LONGEST_KEPT_VALUE])
                matches.append(_FieldMatch(target, kept, match))
        return matches


def _within(outer_steps: tuple[Step, ...], field: Field) -> Field:
    """Return the field with the steps to its WebSocket message before its own."""
    return Field(outer_steps + field.steps, field.name, field.value)


def _unmatched(targets: set[int], matches: list[_FieldMatch]) -> set[int]:
    return targets.difference(match.target for match in matches)


def _in_outer_text(match: Match, encoding: str, outer_text: bytes) -> Match:
    """Return the match as seen from `outer_text`, whose `encoding` was undone to get the match's field.

    The encoding goes to the front of `via`. An escape works character by character, so the match keeps its own text.
    Any other encoding, such as base64, changes the text as a whole, so `outer_text` becomes the match's text.
    """
    if not encoding:
        return match
    via = (encoding, *match.via)
    if not isinstance(CODECS.get(encoding), EscapeCodec):
        return Match(via, outer_text, match.is_digest)
    # An escape counts only if it changed this value, and once however often it was applied.
    is_unchanged = match.text in outer_text
    is_listed_already = match.via[:1] == (encoding,)
    if is_unchanged or is_listed_already:
        return match
    return match._replace(via=via)
