"""Presents one request with its response."""

from collections.abc import Sequence
from typing import Any, Literal

import msgspec

from capsift.content.cookies import SetCookie
from capsift.content.pairs_as_mapping import as_mapping
from capsift.library.request_results import RequestDetails
from capsift.model import SIDES, EncryptedPlace, Exchange, Side
from capsift.redaction.reply_types import Document, Named, OwnText, Record, non_empty
from capsift.redaction.structured_data import redact_data
from capsift.wording import listed

from .bodies import body_view
from .envelope import to_json
from .paging import LONGEST_CELL
from .reply_context import MAX_REPLY_CHARS, ReplyContext
from .requests import shown_changes
from .text_formatting import own_time

Part = Literal[
    "all",
    "request",
    "response",
    "headers",
    "query",
    "cookies",
    "request_headers",
    "response_headers",
    "request_body",
    "response_body",
]
_TUNNEL_NOTE = OwnText("This CONNECT tunnel was not decrypted. Turn on SSL Proxying for its host, then record again.")
_MAX_LISTED_FRAMES = 20
_MAX_LISTED_PLACES = 4
_MIN_BODY_ROOM = 1000
_MAX_REQUEST_REPLY_CHARS = MAX_REPLY_CHARS * 3 // 4
_MIN_SHARE_OF_HTTP_ANSWER = 0.75
# Kept free for the facts about each body, and for `coverage`.
_RESERVED_ROOM = 1200


def get_request(
    context: ReplyContext,
    details: RequestDetails,
    *,
    part: Part = "all",
    json_path: str = "",
    offset: int = 0,
    max_body_bytes: int | None = None,
) -> Record:
    exchange = details.exchange
    sides, section = _split_part(part)
    shows_bodies = section in ("all", "body")
    unmasked = _summary(details)
    for side in sides:
        unmasked[side] = _head(details, side, section)
    # It is masked now, so that the room that is left for the bodies can be measured.
    longest_text = LONGEST_CELL if shows_bodies else MAX_REPLY_CHARS // 2
    reply: Record = redact_data(unmasked, context.redactor, longest_text)
    if shows_bodies and not exchange.tunnel:
        max_body_bytes = max_body_bytes or context.settings.body_max_bytes
        _add_bodies(reply, context, details, sides, json_path, offset, max_body_bytes)
    return reply


def _add_bodies(
    reply: Record,
    context: ReplyContext,
    details: RequestDetails,
    sides: list[Side],
    json_path: str,
    offset: int,
    max_body_bytes: int,
) -> None:
    """Add the bodies of these sides to the reply. The second body gets the room that the first body leaves."""
    exchange = details.exchange
    if _shows_response_body(details, sides) and (offset or json_path):
        sides = ["response"]  # an offset or a path can apply to only one body
    room = min(context.room, _MAX_REQUEST_REPLY_CHARS) - len(to_json(reply)) - _RESERVED_ROOM
    first_side, first_share = _first_body(context, details, sides, room)

    def view(side: Side, share: int) -> Record:
        allowed = min(max(share, _MIN_BODY_ROOM), max_body_bytes)
        return body_view(context, exchange.side(side), details.content(side), allowed, offset, json_path)

    bodies = {first_side: view(first_side, first_share)}
    second_side: Side = "response" if first_side == "request" else "request"
    if second_side in sides:
        room_left = room - len(to_json(bodies[first_side]))
        bodies[second_side] = view(second_side, room_left)
    for side, body in bodies.items():
        if body.get("next_offset"):
            body["more"] = OwnText(f"call again with part={side}_body and this next_offset as offset")
        reply[side]["body"] = body


def _first_body(context: ReplyContext, details: RequestDetails, sides: list[Side], room: int) -> tuple[Side, int]:
    """Return the side whose body is given room first, and how much of the room it may take.

    A language model's answer comes before its prompt, and may take nearly all. Otherwise the request's body comes
    first, and may take half if a response body follows.
    """
    if "response" in sides and details.answer is not None:
        return "response", max(room - _MIN_BODY_ROOM, int(context.room * _MIN_SHARE_OF_HTTP_ANSWER))
    if "request" in sides and _shows_response_body(details, sides):
        return "request", room // 2
    return sides[0], room


def _shows_response_body(details: RequestDetails, sides: list[Side]) -> bool:
    return "response" in sides and bool(details.exchange.response.body.data)


def _split_part(part: Part) -> tuple[list[Side], str]:
    """Return the sides that a part names, and its section of them: `all`, `headers`, `query`, `cookies` or `body`."""
    for side in SIDES:
        if part == side:
            return [side], "all"
        if part.startswith(side):
            return [side], part.removeprefix(f"{side}_")
    return list(SIDES), part


def _summary(details: RequestDetails) -> Record:
    exchange = details.exchange
    summary = Record(index=exchange.index, method=exchange.method, url=exchange.url, status=exchange.status)
    summary.update(
        non_empty(
            http_version=exchange.http_version,
            started=own_time(exchange.started),
            duration_ms=_rounded_ms(exchange.duration_ms),
            timings_ms=shown_timings(exchange),
            first_token_ms=_rounded_ms(details.first_token_ms),
            operation=details.operation,
            error=details.error,
            oddity=exchange.parse_error,
            changed_by=shown_changes(exchange.changed_by),
            comment=exchange.comment,
            in_flight=exchange.in_flight,
            tunnel=_TUNNEL_NOTE if exchange.tunnel else None,
            server_address=exchange.server_address,
            request_frames=_frames(exchange.request_frames),
            response_frames=_frames(exchange.response_frames),
            websocket_messages=len(exchange.messages) or None,
        )
    )
    places_outside_websocket = [place for place in exchange.encrypted if place.message is None]
    summary.update(shown_encryption(places_outside_websocket))
    return summary


def shown_encryption(places: Sequence[EncryptedPlace]) -> Record:
    """Return the first few places that were decrypted, and the first few that were not, with the cause."""
    decrypted = [f"{place.side} {place.where}" for place in places if not place.failure]
    failed = [f"{place.side} {place.where}: {place.failure}" for place in places if place.failure]
    return non_empty(
        decrypted=listed(decrypted, most=_MAX_LISTED_PLACES), not_decrypted=listed(failed, most=_MAX_LISTED_PLACES)
    )


def _rounded_ms(duration_ms: float | None) -> float | None:
    if duration_ms is None:
        return None
    return round(duration_ms, 1)


def shown_timings(exchange: Exchange) -> Record:
    """Return the phases that took any time."""
    timings = Record()
    if exchange.timings:
        for phase, ms in msgspec.structs.asdict(exchange.timings).items():
            if ms:
                timings[phase] = _rounded_ms(ms)
    return timings


def _frames(frames: list[int]) -> list[int] | Record:
    if len(frames) <= _MAX_LISTED_FRAMES:
        return frames
    return Record(first=frames[0], last=frames[-1], count=len(frames))


def _head(details: RequestDetails, side: Side, section: str) -> Record:
    """Return this side's part of the section, without its body."""
    message = details.exchange.side(side)
    head = Record()
    if section in ("all", "headers"):
        head.update(headers=message.headers, trailers=message.trailers)
    if section in ("all", "query") and side == "request":
        head["query"] = as_mapping(details.query)
    if section in ("all", "cookies"):
        if side == "request":
            head["cookies"] = as_mapping(details.request_cookies)
        else:
            head["cookies"] = [_set_cookie(cookie) for cookie in details.response_cookies]
    return Record({name: Document(value) for name, value in head.items() if value})


def _set_cookie(cookie: SetCookie) -> dict[str, Any]:
    # `Named` lets masking judge the value by the cookie's name, and not by the key "value".
    return {**cookie.attributes, OwnText("name"): cookie.name, OwnText("value"): Named(cookie.value, cookie.name)}
