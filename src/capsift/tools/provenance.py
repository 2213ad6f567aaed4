"""Where values, cookies and tokens come from."""

from functools import partial
from itertools import groupby

from capsift.content.cookies import domain_matches
from capsift.content.jwt import Jwt
from capsift.errors import InvalidParameter, NotFound
from capsift.model import iso_time
from capsift.provenance import places, tokens, trace
from capsift.provenance.cookies import Cookie, cookie_lives
from capsift.provenance.places import Place, Role
from capsift.provenance.target import MIN_LENGTH
from capsift.provenance.trace import Trace
from capsift.redaction.data import redact_data
from capsift.redaction.marks import Document, non_empty
from capsift.redaction.redactor import Redactor
from capsift.replies.envelope import to_json
from capsift.replies.paging import LONGEST_CELL, Page, page
from capsift.replies.text import request_line
from capsift.sources.source import STRIPPED_HEADERS_NOTE, Source

from .framework.call import Call
from .framework.definition import Reply, tool

_LONGEST_VALUE = 100_000
_LONGEST_LINE = 250
_OTHER_VALUES = 8
_LISTED = 12
_TOKENS_A_PAGE = 30
_OPEN_STREAM = (
    "Response {} was still streaming when the value was first sent, and its events have no times. "
    "The order is inferred from how the value is used."
)


@tool("provenance")
def trace_value(
    call: Call,
    capture: str,
    value: str = "",
    header: str = "",
    index: int | None = None,
    limit: int | None = None,
    offset: int = 0,
) -> Reply:
    """Say where a token or any value came from and where it went, through escapes, base64, JWT claims and hashes.
    Tells server-issued from client-made. Give value (or its masked id) or header.

    header: Trace this header's value; or cookie:NAME
    index: Take the header from this request
    """
    opened = _open(call, capture)
    values = _values_to_trace(call, opened, value, header, index)
    found, *others = trace.trace(opened.store, values[: _OTHER_VALUES + 1])
    items = places.items(found, partial(_size, redactor=call.redactor))
    shown = _fitting(items[offset:][:limit], call.room - 1500 - 400 * len(others), call.redactor)
    end = offset + len(shown)
    return {
        "value": redact_data(found.value, call.redactor, LONGEST_CELL),
        "origin": _origin(opened, found, call.redactor),
        "set_by": _places(shown, "set_by", call.redactor),
        "used_in": _places(shown, "used_in", call.redactor),
        "echoed_in": _places(shown, "echoed_in", call.redactor),
        "timeline": list(dict.fromkeys(item[0].exchange for item in shown)),
        "total": len(items),
        "next_offset": end if end < len(items) else None,
        **non_empty(
            jwt=_jwt(found.value),
            note=not items and "It appears nowhere as a whole value. search_traffic also finds parts of values.",
            other_values=[
                {"value": redact_data(other.value, call.redactor, 200), **_brief(opened, other, call.redactor)}
                for other in others
            ],
            more_values=len(values) > len(others) + 1 and f"{len(values) - len(others) - 1}; choose one with index",
        ),
    }


def _open(call: Call, capture: str) -> Source:
    opened = call.open_source(capture)
    if opened.store.looks_stripped():
        call.note(STRIPPED_HEADERS_NOTE)
    return opened


def _values_to_trace(call: Call, capture: Source, value: str, header: str, index: int | None) -> list[str]:
    if bool(value) == bool(header):
        raise InvalidParameter("Give either value or header, such as header=authorization.")
    if header:
        values = tokens.header_values(capture, header, None if index is None else [index])
        if not values:
            where = "No message" if index is None else f"Neither side of request {index}"
            raise NotFound(f"{where} has the header {header}. token_map lists the secrets that travel.")
    else:
        values = [call.workspace.resolve(value).removeprefix("Bearer ")]
    if not (usable := [value for value in values if MIN_LENGTH <= len(value) <= _LONGEST_VALUE]):
        raise InvalidParameter(
            f"A value to trace has at least {MIN_LENGTH} characters, since shorter ones match by chance, and at most "
            f"{_LONGEST_VALUE}. Use search_traffic for this one."
        )
    return usable


def _size(place: Place, redactor: Redactor) -> int:
    """The characters that a place takes in a reply, apart from its indexes."""
    return len(to_json(_place(place, redactor))) + 1


def _fitting(items: list[list[Place]], room: int, redactor: Redactor) -> list[list[Place]]:
    """The first of these items that fit in the room, and at least one."""
    named = set()
    for count, item in enumerate(items):
        room -= (len(str(item[0].exchange)) + 1) * (len(item) + 1)
        for place in item:
            if _row_of(place) not in named:
                named.add(_row_of(place))
                room -= _size(place, redactor)
        if room < 0 and count:
            return items[:count]
    return items


def _row_of(place: Place) -> tuple[object, ...]:
    """Places of several exchanges that agree in this share a row."""
    return place.role, place.where, place.via, place.numbers


def _place(place: Place, redactor: Redactor) -> Reply:
    row = {"where": redact_data(place.where, redactor, LONGEST_CELL), "via": place.via, "indexes": []}
    if place.numbers:
        row.update(count=place.uses, numbers=redact_data(place.numbers, redactor))
    return row


def _places(items: list[list[Place]], role: Role, redactor: Redactor) -> list[Reply]:
    rows: dict[tuple[object, ...], Reply] = {}
    for place in sorted(place for item in items for place in item if place.role == role):
        if _row_of(place) not in rows:
            rows[_row_of(place)] = _place(place, redactor)
        rows[_row_of(place)]["indexes"].append(place.exchange)
    return list(rows.values())


def _origin(capture: Source, found: Trace, redactor: Redactor) -> Reply | None:
    if not (origin := found.origin):
        return None
    exchange, field = capture.store.head(origin.index), origin.field
    return {
        "kind": found.kind,
        "index": origin.index,
        "side": origin.side,
        "where": field.where,
        **non_empty(
            name=field.name not in field.where and field.name,
            via=list(origin.via),
            request=redact_data(request_line(exchange, _LONGEST_LINE), redactor),
            uncaptured_earlier_responses=found.could_be_in[-_LISTED:],
            note=found.open_stream is not None and _OPEN_STREAM.format(found.open_stream),
        ),
    }


def _jwt(value: str) -> Reply | None:
    jwt = Jwt.parse(value)
    return jwt and non_empty(claims=Document(jwt.claims), expires=iso_time(jwt.expires))


def _brief(capture: Source, found: Trace, redactor: Redactor) -> Reply:
    indexes = list(dict.fromkeys(seen.index for seen in found.uses))
    used_as = list(dict.fromkeys(seen.field.where for seen in found.uses))
    return {
        "origin": _origin(capture, found, redactor),
        "uses": len(indexes),
        **non_empty(used_as=used_as[:5], used_in=indexes[:_LISTED]),
    }


@tool("provenance")
def cookie_map(
    call: Call, capture: str, name: str = "", host: str = "", limit: int | None = None, offset: int = 0
) -> Reply:
    """The life of each cookie: who set, rotated, expired or deleted it, its attributes, and where it was sent."""
    cookies = [
        cookie
        for cookie in cookie_lives(_open(call, capture).store)
        if name in ("", cookie.name) and (host.lower() in cookie.domain or domain_matches(host.lower(), cookie.domain))
    ]
    return {"cookies": page(cookies, limit, offset, lambda cookie: _cookie(cookie, 200 if name else _LISTED))}


def _cookie(cookie: Cookie, most: int) -> Reply:
    events = []
    for (kind, value), repeats in groupby(cookie.events, lambda event: (event.kind, event.value)):
        first, *rest = repeats
        time = iso_time(first.time) if first.exchange is None else None
        events.append(non_empty(event=kind, index=first.exchange, value=value, time=time, repeats=len(rest) or None))
    if len(events) > most:
        events[most // 2 : -most // 2] = [non_empty(event="omitted", count=len(events) - most)]
    attributes = cookie.setting.attributes if cookie.setting else {}
    return {
        "name": cookie.name,
        "domain": cookie.domain,
        "path": cookie.path,
        "attributes": Document(
            {key: value or True for key, value in attributes.items() if key not in ("domain", "path")}
        ),
        "events": events,
        "sent": len(cookie.sent_in),
        "sent_in": cookie.sent_in[:most],
    }


@tool("provenance")
def token_map(call: Call, capture: str, all_tokens: bool = False, limit: int | None = None, offset: int = 0) -> Reply:
    """List the secrets that requests carry, each with its origin and uses, and a JWT's claims and expiry.

    all_tokens: Also those issued and never sent
    """
    opened = _open(call, capture)
    values, unused = tokens.travelling_secrets(opened, all_tokens)
    traces = trace.trace(opened.store, values[offset : offset + min(limit or _TOKENS_A_PAGE, 150)])

    def show(found: Trace) -> Reply:
        kind = tokens.kind_of(found.value, (seen.field for seen in found.occurrences))
        return {
            "token": call.redactor.placeholder(found.value),
            "kind": kind,
            **_brief(opened, found, call.redactor),
            **non_empty(jwt=_jwt(found.value)),
        }

    return {
        "tokens": Page(map(show, traces), len(values), offset),
        **non_empty(never_sent=not all_tokens and (unused or None)),
    }
