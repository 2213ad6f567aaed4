"""The replies of trace_value, cookie_map and token_map."""

from collections.abc import Sequence
from functools import partial
from itertools import groupby

from capsift.library.provenance import OTHERS_TRACED_WITH_FIRST, VALUES_PER_SCAN, Token, TokenMap
from capsift.library.trace_results import Origin, Role, TracedValue
from capsift.provenance.cookie_lives import Cookie
from capsift.provenance.request_secrets import OWN_KINDS
from capsift.redaction.redactor import Redactor
from capsift.redaction.reply_types import DerivedText, Document, Named, OwnText, Record, Shortened, non_empty, own_texts
from capsift.redaction.structured_data import redact_data
from capsift.wording import iso_time

from .decoded_values import jwt_claims
from .envelope import to_json
from .paging import LONGEST_CELL, page
from .reply_context import ReplyContext
from .text_formatting import request_line
from .traced_places import Place, PlaceGroup, place_groups

_LONGEST_REQUEST_LINE = 250
_LONGEST_OTHER_VALUE = 200
_ROOM_FOR_ORIGIN = 1500
_ROOM_FOR_OTHER_VALUE = 400
_LISTED = 12
"""How many indexes or events are listed in a summary."""
_LISTED_FOR_A_NAMED_COOKIE = 200
_LISTED_PLACES = 5
_TOKENS_A_PAGE = 30

_NOT_FOUND_NOTE = OwnText("It appears nowhere as a whole value. search_traffic also finds parts of values.")
_OPEN_STREAM_NOTE = (
    "Response {} was still streaming when the value was first sent, and its events have no times. "
    "The order is inferred from how the value is used."
)


def trace_value(context: ReplyContext, traced: TracedValue, *, limit: int | None = None, offset: int = 0) -> Record:
    """Present the value's origin and a page of its places.

    `limit` and `offset` count `PlaceGroup`s. A group has the places of one exchange, or some of them if they are many.
    """
    others = traced.other_values[:OTHERS_TRACED_WITH_FIRST]
    groups = place_groups(traced, partial(_row_size, redactor=context.redactor))
    room = context.room - _ROOM_FOR_ORIGIN - _ROOM_FOR_OTHER_VALUE * len(others)
    shown = _fitting_groups(groups[offset:][:limit], room, context.redactor)
    end = offset + len(shown)

    reply = Record(
        value=Shortened(traced.value, LONGEST_CELL),
        origin=_origin(traced.origin),
        set_by=_rows(shown, "set_by"),
        used_in=_rows(shown, "used_in"),
        echoed_in=_rows(shown, "echoed_in"),
        timeline=list(dict.fromkeys(group.exchange for group in shown)),
        total=len(groups),
        next_offset=end if end < len(groups) else None,
    )
    if traced.jwt:
        reply["jwt"] = jwt_claims(traced.jwt)
    if not groups:
        reply["note"] = _NOT_FOUND_NOTE
    if others:
        reply["other_values"] = [_other_value(other) for other in others]
    left_out = len(traced.other_values) - len(others)
    if left_out:
        reply["more_values"] = OwnText(f"{left_out}; choose one with index")
    return reply


def _row_size(place: Place, redactor: Redactor) -> int:
    """Return how many characters a place's row takes in a reply, apart from its indexes."""
    return len(to_json(redact_data(_row(place), redactor))) + 1


def _fitting_groups(groups: list[PlaceGroup], room: int, redactor: Redactor) -> list[PlaceGroup]:
    """Return the first groups that fit in the room, and at least one."""
    counted_rows = set()
    for count, group in enumerate(groups):
        # The exchange's index and a comma are written once for each place, and once in the timeline.
        room -= len(f"{group.exchange},") * (len(group.places) + 1)
        for place in group.places:
            if place.row_key not in counted_rows:  # exchanges with the same place share one row
                counted_rows.add(place.row_key)
                room -= _row_size(place, redactor)
        if room < 0 and count > 0:
            return groups[:count]
    return groups


def _row(place: Place) -> Record:
    row = Record(where=Shortened(place.where, LONGEST_CELL), via=own_texts(place.via), indexes=[])
    if place.numbers:  # it stands for several places, as `items[*].id` does
        row.update(count=place.uses, numbers=OwnText(place.numbers))
    return row


def _rows(groups: list[PlaceGroup], role: Role) -> list[Record]:
    """Return a row for each distinct place in this role, with the indexes of the exchanges that have it."""
    places = []
    for group in groups:
        places += [place for place in group.places if place.role == role]
    rows = {}
    for place in sorted(places, key=lambda place: place.order):
        if place.row_key not in rows:
            rows[place.row_key] = _row(place)
        rows[place.row_key]["indexes"].append(place.exchange)
    return list(rows.values())


def _origin(origin: Origin | None) -> Record | None:
    if origin is None:
        return None
    shown = Record(kind=OwnText(origin.kind), index=origin.index, side=OwnText(origin.side), where=origin.where)
    if origin.name not in origin.where:
        shown["name"] = origin.name
    if origin.via:
        shown["via"] = own_texts(origin.via)
    shown["request"] = request_line(origin.exchange, _LONGEST_REQUEST_LINE)
    if origin.uncaptured_earlier_responses:
        shown["uncaptured_earlier_responses"] = origin.uncaptured_earlier_responses[-_LISTED:]
    if origin.open_stream is not None:  # the index of a response that was still streaming
        shown["note"] = OwnText(_OPEN_STREAM_NOTE.format(origin.open_stream))
    return shown


def _other_value(traced: TracedValue) -> Record:
    return Record(value=Shortened(traced.value, _LONGEST_OTHER_VALUE), **_summary(traced))


def _summary(traced: TracedValue) -> Record:
    uses = traced.used_in
    indexes = list(dict.fromkeys(use.index for use in uses))
    places = list(dict.fromkeys(use.where for use in uses))
    summary = Record(origin=_origin(traced.origin), uses=len(indexes))
    summary.update(non_empty(used_as=places[:_LISTED_PLACES], used_in=indexes[:_LISTED]))
    return summary


def cookie_map(
    context: ReplyContext, cookies: Sequence[Cookie], *, name: str = "", limit: int | None = None, offset: int = 0
) -> Record:
    """Present the cookies. A cookie that was asked for by `name` shows more of its events and requests."""
    max_listed = _LISTED_FOR_A_NAMED_COOKIE if name else _LISTED
    return Record(cookies=page(cookies, limit, offset, partial(_cookie, max_listed=max_listed)))


def _cookie(cookie: Cookie, max_listed: int) -> Record:
    attributes: dict[str, str | bool] = {}
    for name, value in cookie.attributes.items():
        if name not in ("domain", "path"):
            attributes[name] = value or True  # a flag, such as HttpOnly, has no value

    events = _cookie_events(cookie)
    if len(events) > max_listed:
        half = max_listed // 2
        omitted = Record(event=OwnText("omitted"), count=len(events) - max_listed)
        events = [*events[:half], omitted, *events[-half:]]
    return Record(
        name=DerivedText(cookie.name),  # sites name their cookies after a hash
        domain=cookie.domain,
        path=cookie.path,
        attributes=Document(attributes),
        events=events,
        sent=len(cookie.sent_in),
        sent_in=cookie.sent_in[:max_listed],
    )


def _cookie_events(cookie: Cookie) -> list[Record]:
    """Return the events, with one record for each run of equal ones."""
    records = []
    for _, run in groupby(cookie.events, lambda event: (event.kind, event.value)):
        first, *repeats = run
        record = non_empty(event=OwnText(first.kind), index=first.exchange)
        if first.value:
            record["value"] = Named(first.value, cookie.name)
        if first.exchange is None:  # the cookie expired, which happens in no exchange
            record["time"] = iso_time(first.time)
        if repeats:
            record["repeats"] = len(repeats)
        records.append(record)
    return records


def token_map(context: ReplyContext, result: TokenMap, *, limit: int | None = None, offset: int = 0) -> Record:
    count = min(limit or _TOKENS_A_PAGE, VALUES_PER_SCAN)
    reply = Record(tokens=page(result.tokens, count, offset, partial(_token, context)))
    if result.never_sent:
        reply["never_sent"] = result.never_sent
    return reply


def _token(context: ReplyContext, token: Token) -> Record:
    # A token is shown as exactly one placeholder, however long it is, so that its id can be given to trace_value.
    shown = Record(token=context.redactor.placeholder(token.value), kind=token.kind)
    if token.kind in OWN_KINDS:
        shown["kind"] = OwnText(token.kind)
    shown.update(_summary(token.trace))
    if token.trace.jwt:
        shown["jwt"] = jwt_claims(token.trace.jwt)
    return shown
