"""Where values appear in a capture, and who had them first.

One scan for literal anchors finds the few heads and bodies that may hold a value; only those are walked.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import NamedTuple

from ahocorasick_rs import BytesAhoCorasick, MatchKind

from capsift import progress
from capsift.content.content_encoding import MAX_NESTING
from capsift.content.decoders import readable_form
from capsift.content.field import Content, Field, Step, located
from capsift.content.walk import body_field, children, header_fields, url_fields
from capsift.model import Exchange, Side
from capsift.store import lookups
from capsift.store.reader import ExchangeStore
from capsift.store.schema import BODY

from . import streams
from .target import Sighting, Target
from .timeline import Moment, moment

_ESCAPES = ("url", "json-escape", "html-entity")


class Find(NamedTuple):
    """A value in one field."""

    field: Field
    seen: Sighting


@dataclass(frozen=True, slots=True)
class Occurrence:
    moment: Moment
    side: Side
    field: Field
    via: tuple[str, ...]
    is_digest: bool

    @property
    def index(self) -> int:
        return self.moment.exchange

    @property
    def where(self) -> str:
        return self.field.where


@dataclass
class Trace:
    value: str
    occurrences: list[Occurrence] = field(default_factory=list)
    """In time order."""
    kind: streams.Maker = "unknown"
    could_be_in: list[int] = field(default_factory=list)
    """Earlier responses that were not captured, where the value may have come from."""
    open_stream: int | None = None
    """A streamed response that holds the value and was still arriving at its first use, so that `kind` is inferred."""

    @property
    def origin(self) -> Occurrence | None:
        return next((seen for seen in self.occurrences if not seen.is_digest), None)

    @property
    def uses(self) -> list[Occurrence]:
        return [seen for seen in self.occurrences if seen.side == "request"]

    @property
    def first_use(self) -> Occurrence | None:
        """Responses before it issued the value; those after it only repeat it."""
        return next((seen for seen in self.uses if not seen.is_digest), None)


def trace(store: ExchangeStore, values: Sequence[str]) -> list[Trace]:
    targets = [Target(value) for value in values]
    traces = []
    for number, (target, (heads, bodies)) in enumerate(zip(targets, _candidates(store, targets), strict=True)):
        progress.report("tracing", number / len(targets))
        locator = _Locator(store, target)
        found = [*locator.in_heads(heads), *locator.in_bodies(bodies)]
        traces.append(_judged(store, Trace(target.value, sorted(found, key=lambda seen: seen.moment))))
    return traces


class _Candidates(NamedTuple):
    """The indexes of the heads, and the ids of the bodies, that have one of a target's anchors."""

    heads: list[int]
    bodies: list[int]


def _candidates(store: ExchangeStore, targets: list[Target]) -> list[_Candidates]:
    if not targets:
        return []
    found = [_Candidates([], []) for _ in targets]
    owners = [number for number, target in enumerate(targets) for _ in target.anchors]
    anchors = [anchor for target in targets for anchor in target.anchors]
    # Only a leftmost search can use SIMD, and only a standard one finds anchors that overlap.
    overlapping = len(targets) > 1
    automaton = BytesAhoCorasick(anchors, matchkind=MatchKind.Standard if overlapping else MatchKind.LeftmostFirst)

    def targets_in(data: bytes) -> set[int]:
        return {owners[anchor] for anchor, _, _ in automaton.find_matches_as_indexes(data, overlapping)}

    for index, record in store.head_records():
        for number in targets_in(record):
            found[number].heads.append(index)
    for body_id, data, readable in store.searchable_bodies():
        numbers = targets_in(data)
        if readable:
            numbers |= targets_in(readable)
        for number in numbers:
            found[number].bodies.append(body_id)
    return found


class _Locator:
    def __init__(self, store: ExchangeStore, target: Target) -> None:
        self._store, self._target = store, target
        self._by_header: dict[tuple[str, tuple[str, str]], list[Find]] = {}

    def in_heads(self, indexes: list[int]) -> Iterator[Occurrence]:
        for exchange in self._store.heads(indexes):
            url = exchange.url.encode()
            if self._target.may_be_in(url):
                whole_url = Field((Step("url", "whole"),), "", exchange.url)
                finds = self._among(url_fields(exchange.url), url) or self._in_text(whole_url, url)
                yield from self._occurrences(finds, exchange, "request")
            for side, message in exchange.sides():
                for kind, headers in (("header", message.headers), ("trailer", message.trailers)):
                    for header in headers:
                        if self._target.may_be_in(header[1].encode()):
                            yield from self._occurrences(self._in_header(kind, header), exchange, side)

    def _in_header(self, kind: str, header: tuple[str, str]) -> list[Find]:
        if (kind, header) not in self._by_header:
            name, text = header[0].lower(), header[1].encode()
            finds = self._among(header_fields([header], kind), text)
            self._by_header[kind, header] = finds or self._in_text(located(kind, name, header[1]), text)
        return self._by_header[kind, header]

    def in_bodies(self, body_ids: list[int]) -> Iterator[Occurrence]:
        places = defaultdict(list)
        for index, side, number, body_id in self._store.holders(body_ids):
            places[index].append((side, number, body_id))
        by_body: dict[tuple[int, str], list[Find]] = {}
        for exchange in self._store.heads(places):
            for side, number, body_id in places[exchange.index]:
                content = Content.of(exchange.side(side)) if number == BODY else Content(b"")
                if (body_id, content.content_type) not in by_body:
                    content.data = self._store.body(body_id)
                    by_body[body_id, content.content_type] = self._in_field(body_field(content), 0)
                finds = by_body[body_id, content.content_type]
                yield from self._occurrences(finds, exchange, side, None if number == BODY else number)

    def _occurrences(
        self, finds: list[Find], exchange: Exchange, side: Side, message: int | None = None
    ) -> Iterator[Occurrence]:
        when = moment(self._store, exchange, side, message)
        for found, seen in finds:
            if message is not None:
                found = Field((Step("ws", message), *found.steps), found.name, found.value)
            yield Occurrence(when, side, found, seen.via, seen.is_digest)

    def _in_field(self, outer: Field, depth: int) -> list[Find]:
        """The innermost fields that hold the value."""
        content = outer.content
        text = content.data if content else outer.value.encode()
        if outer.value == self._target.value:
            return [Find(outer, Sighting((), text, False))]
        if not content and not self._target.may_be_in(text):
            return []
        if content and content.is_text:
            text = content.text.encode()
        inner = self._among(children(outer), text, depth + 1) if depth < MAX_NESTING else []
        return inner or self._in_text(outer, (content and readable_form(content)) or text)

    def _among(self, fields: Iterable[Field], source: bytes, depth: int = 0) -> list[Find]:
        return [
            Find(found, _through(inner.via, seen, source))
            for inner in fields
            for found, seen in self._in_field(inner, depth)
        ]

    def _in_text(self, holder: Field, text: bytes) -> list[Find]:
        seen = self._target.sighting(text)
        # The field is kept without its text, which may be a whole page.
        return [Find(Field(holder.steps, holder.name, holder.value[:4096]), seen)] if seen else []


def _through(encoding: str, seen: Sighting, source: bytes) -> Sighting:
    """A sighting in a field, as the text around the field has it. `encoding` was undone to get the field."""
    if not encoding:
        return seen
    if encoding not in _ESCAPES:
        return Sighting((encoding, *seen.via), source, seen.is_digest)
    # An escape counts only if it changed this value, and once however often it was applied.
    if seen.spelled in source or seen.via[:1] == (encoding,):
        return seen
    return seen._replace(via=(encoding, *seen.via))


def _judged(store: ExchangeStore, found: Trace) -> Trace:
    maker = _settle_open_streams(store, found)
    if not (origin := found.origin):
        return found
    if origin.side == "request":
        found.could_be_in = _unseen_responses(store, origin)
    if maker != "unknown" and not found.could_be_in and not _order_is_unknown(store, found, origin):
        found.kind = "server" if origin.side == "response" else "client"
    return found


def _settle_open_streams(store: ExchangeStore, found: Trace) -> streams.Maker | None:
    """If only streams that were still arriving had the value before its first use, return who likely made it.

    Where that is the client, the streams' occurrences are moved to just after that use.
    """
    use = found.first_use
    if not use:
        return None
    earlier = [seen for seen in found.occurrences if seen.moment < use.moment and not seen.is_digest]
    head = cache(store.head)
    is_open = (streams.is_still_arriving(head(seen.index), seen.field, use.moment.time) for seen in earlier)
    if not earlier or not all(is_open):
        return None
    found.open_stream = earlier[0].index
    maker = streams.likely_maker(earlier[0].field, use.field, head(use.index))
    if maker == "client":
        just_after = math.nextafter(use.moment.time, math.inf)
        for position, seen in enumerate(found.occurrences):
            if seen.moment < use.moment and not seen.is_digest:
                found.occurrences[position] = replace(seen, moment=seen.moment._replace(time=just_after))
        found.occurrences.sort(key=lambda seen: seen.moment)
    return maker


def _unseen_responses(store: ExchangeStore, origin: Occurrence) -> list[int]:
    earlier = store.heads(lookups.unreadable_responses(store, origin.moment.time))
    return [exchange.index for exchange in earlier if moment(store, exchange, "response") < origin.moment]


def _order_is_unknown(store: ExchangeStore, found: Trace, origin: Occurrence) -> bool:
    """Both ends of a WebSocket sent the value, and the source has no times to say who was first."""
    if origin.moment.turn < 2 or store.head(origin.index).messages[origin.moment.turn - 2].time is not None:
        return False
    return any(seen.index == origin.index and seen.side != origin.side for seen in found.occurrences)
