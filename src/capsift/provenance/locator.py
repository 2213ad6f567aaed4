"""Finds the innermost fields that hold a value, in the exchanges that the scan for its anchors picked."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from capsift.codecs.codec import CODECS, EscapeCodec
from capsift.content.decoders import readable_form
from capsift.content.field import MAX_NESTING, Content, Field
from capsift.content.walk import MessageSection, body_field, children, sections
from capsift.model import SIDES, Exchange, Side
from capsift.store.reader import ExchangeStore
from capsift.store.schema import BODY

from .occurrences import Occurrence
from .target import Match, Target
from .timeline import moment

_LONGEST_KEPT_VALUE = 4096
_REMEMBERED_TEXTS = 20_000

BodyIds = dict[tuple[Side, int | None], int]
"""The ids of an exchange's contents, by side and WebSocket message number. A body has the number None."""


class Candidates(NamedTuple):
    """The heads and bodies that have one of a target's anchors."""

    head_indexes: list[int]
    body_ids: list[int]


class _FieldMatch(NamedTuple):
    field: Field
    match: Match


class Locator:
    """Searches for one target. Headers and bodies repeat a great deal, so each distinct one is searched once."""

    def __init__(self, store: ExchangeStore, target: Target) -> None:
        self._store = store
        self._target = target
        self._by_text: dict[tuple[str, str, str], list[_FieldMatch]] = {}
        self._by_body: dict[tuple[int, str], list[_FieldMatch]] = {}

    def occurrences_in(self, candidates: Candidates) -> Iterator[Occurrence]:
        """Yield the target's occurrences in these heads and bodies, by exchange."""
        body_ids: dict[int, BodyIds] = defaultdict(dict)
        for index, side, number, body_id in self._store.holders(candidates.body_ids):
            message_number = None if number == BODY else number
            body_ids[index][side, message_number] = body_id
        for exchange in self._store.heads(sorted({*candidates.head_indexes, *body_ids})):
            for side in SIDES:
                yield from self._in_message(exchange, side, body_ids[exchange.index])

    def _in_message(self, exchange: Exchange, side: Side, body_ids: BodyIds) -> Iterator[Occurrence]:
        for section in sections(exchange, side):
            if section.content is None:
                matches = self._in_url_or_header(section)
            elif (side, section.message_number) in body_ids:
                matches = self._in_stored_content(section.content, body_ids[side, section.message_number])
            else:
                continue
            if not matches:
                continue
            when = moment(self._store, exchange, side, section.message_number)
            for field, match in matches:
                if section.kind == "ws":
                    field = Field(section.whole().steps + field.steps, field.name, field.value)
                yield Occurrence(when, side, field, match.via, match.is_digest)

    def _in_url_or_header(self, section: MessageSection) -> list[_FieldMatch]:
        key = (section.kind, section.name, section.text)
        matches = self._by_text.get(key)
        if matches is None:
            text = section.text.encode()
            matches = []
            if self._target.may_be_in(text):
                # A value may lie across fields, such as two segments of a path, or outside them all.
                matches = self._in_fields(section.roots(), text, depth=0) or self._in_text(section.whole(), text)
            if len(self._by_text) >= _REMEMBERED_TEXTS:
                self._by_text.clear()
            self._by_text[key] = matches
        return matches

    def _in_stored_content(self, content: Content, body_id: int) -> list[_FieldMatch]:
        """Return the matches in a stored body. `content` comes from a head, so its data is yet to be loaded."""
        key = (body_id, content.content_type)
        if key not in self._by_body:
            content.data = self._store.body(body_id)
            self._by_body[key] = self._in_field(body_field(content), depth=0)
        return self._by_body[key]

    def _in_field(self, field: Field, depth: int) -> list[_FieldMatch]:
        """Return the innermost fields, this one or any inside it, that hold the value."""
        content = field.content
        text = content.data if content else field.value.encode()
        if field.value == self._target.value:
            return [_FieldMatch(field, Match(via=(), text=text, is_digest=False))]
        if content is None and not self._target.may_be_in(text):
            return []
        if content and content.is_text:
            text = content.text.encode()
        if depth < MAX_NESTING:
            matches = self._in_fields(children(field), text, depth + 1)
            if matches:
                return matches
        if content:
            text = readable_form(content) or text
        return self._in_text(field, text)

    def _in_fields(self, fields: Iterable[Field], outer_text: bytes, depth: int) -> list[_FieldMatch]:
        """Return the matches in the fields. `outer_text` is the text that the fields were parsed from."""
        matches = []
        for field in fields:
            for inner_field, match in self._in_field(field, depth):
                matches.append(_FieldMatch(inner_field, _in_outer_text(match, field.via, outer_text)))
        return matches

    def _in_text(self, field: Field, text: bytes) -> list[_FieldMatch]:
        """Return the match in a field's text as a whole, if it has one."""
        match = self._target.find_in(text)
        if match is None:
            return []
        # The field is kept without most of its text, which may be a whole page.
        return [_FieldMatch(Field(field.steps, field.name, field.value[:_LONGEST_KEPT_VALUE]), match)]


def _in_outer_text(match: Match, encoding: str, outer_text: bytes) -> Match:
    """Return a match in a field as the text around the field has it. `encoding` was undone to get the field."""
    if not encoding:
        return match
    via = (encoding, *match.via)
    if not isinstance(CODECS.get(encoding), EscapeCodec):
        return Match(via, outer_text, match.is_digest)
    # An escape counts only if it changed this value, and once however often it was applied.
    if match.text in outer_text or match.via[:1] == (encoding,):
        return match
    return match._replace(via=via)
