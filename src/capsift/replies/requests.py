"""Presents lists of requests, and single requests."""

from collections.abc import Sequence
from typing import Any, Literal

import msgspec

from capsift.content.cookies import SetCookie
from capsift.content.decoders import readable_form
from capsift.content.form_syntax import as_mapping
from capsift.content.text import to_bytes
from capsift.library.request_results import NumberedMessage, RequestDetails, RequestList, WebSocketMessages
from capsift.library.requests import EndpointGrouping
from capsift.model import SIDES, Change, EncryptedPlace, Exchange, Side
from capsift.redaction.redactor import Redactor
from capsift.redaction.reply_types import Document, Named, OwnText, Record, non_empty
from capsift.redaction.streamed_secrets import MaskedSocket, has_split_secret, with_secrets_rejoined
from capsift.redaction.structured_data import redact_data
from capsift.store.request_rows import RequestRow
from capsift.store.search import Mode, SearchHit
from capsift.store.statistics import Group
from capsift.wording import listed

from .bodies import body_view, content_view, masked_content
from .envelope import to_json
from .paging import LONGEST_CELL, page, table
from .reply_context import MAX_REPLY_CHARS, ReplyContext
from .streamed_answers import socket_answers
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

_REQUEST_COLUMNS = ("index", "method", "url", "status", "mime", "bytes", "ms", "resource_class", "priority")
_SNIPPET_CONTEXT_CHARS = 60
_LONGEST_MATCH = 200
_LONGEST_HEADER = 2000
_TUNNEL_NOTE = OwnText("This CONNECT tunnel was not decrypted. Turn on SSL Proxying for its host, then record again.")
_MAX_SHARE_OF_SOCKET_ANSWERS = 0.6
_HIDDEN_MESSAGE = OwnText("(hidden, since it has a part of a secret; get_websocket_messages shows the rest)")
_HIDDEN_EVENTS = OwnText("(in the raw events of a stream that holds a secret; get_request shows them masked)")
_MAX_LISTED_FRAMES = 20
_MAX_LISTED_PLACES = 4
_MIN_BODY_ROOM = 1000
_MAX_REQUEST_REPLY_CHARS = MAX_REPLY_CHARS * 3 // 4
_MAX_SHARE_OF_ONE_MESSAGE = 0.75
_MIN_SHARE_OF_HTTP_ANSWER = 0.75
# Kept free for the facts about each body, and for `coverage`.
_RESERVED_ROOM = 1200


def list_requests(context: ReplyContext, requests: RequestList, *, limit: int | None = None, offset: int = 0) -> Record:
    columns = list(_REQUEST_COLUMNS)
    if requests.capture_has_errors:
        columns.append("error")
    if requests.is_live:
        columns.append("changed_by")
    if requests.is_tail:
        offset = 0  # with `only_new`, the rows already shown have left the list

    def row(request: RequestRow) -> list[Any]:
        cells = [
            request.index,
            request.method,
            request.url,
            request.status,
            request.mime,
            request.response_bytes,
            _whole_ms(request.duration_ms),
            OwnText(request.resource_class),
            request.priority,
        ]
        if requests.capture_has_errors:
            cells.append(request.error or None)
        if requests.is_live:
            cells.append(shown_changes(requests.changed_by(request.index)))
        return cells

    return table(columns, requests, limit, offset, row)


def shown_changes(changes: Sequence[Change]) -> str | None:
    return "; ".join(map(str, changes)) or None


def _whole_ms(duration_ms: float | None) -> int | None:
    """Round to whole milliseconds with halves up, where `round` would take them to the even number."""
    if duration_ms is None:
        return None
    return int(duration_ms + 0.5)


def search_traffic(
    context: ReplyContext, hits: Sequence[SearchHit], *, mode: Mode = "text", limit: int | None = None, offset: int = 0
) -> Record:
    def row(hit: SearchHit) -> list[Any]:
        snippet = _snippet(hit, mode, context.redactor)
        request = hit.request
        return [request.index, request.method, request.url, request.status, OwnText(",".join(hit.scopes)), snippet]

    return table(("index", "method", "url", "status", "where", "snippet"), hits, limit, offset, row)


def _snippet(hit: SearchHit, mode: Mode, redactor: Redactor) -> str:
    """Return the masked text around the match, or a note if that text may hold a piece of a streamed secret."""
    if _is_in_events_that_split_a_secret(hit, redactor):
        return _HIDDEN_EVENTS
    if hit.messages and _is_in_messages_that_split_a_secret(hit, redactor):
        return _HIDDEN_MESSAGE
    if mode == "header":
        start = hit.start
        end = min(hit.end, hit.start + _LONGEST_HEADER)
    else:
        start = max(hit.start - _SNIPPET_CONTEXT_CHARS, 0)
        end = min(hit.end, hit.start + _LONGEST_MATCH) + _SNIPPET_CONTEXT_CHARS
    return redactor.excerpt(hit.text, start, end)


def _is_in_events_that_split_a_secret(hit: SearchHit, redactor: Redactor) -> bool:
    """Return whether a match is in a stream of events, and the text that matches has a secret in several pieces."""
    if hit.content is None or not has_split_secret(hit.content, redactor):
        return False
    if hit.is_in_raw_bytes:
        return True
    # The match is in the body's readable form. If rejoining the secret's pieces changes that form, then the form shows
    # the secret in pieces. The readable form of a streamed answer does not change, since its pieces are joined already.
    rejoined = with_secrets_rejoined(hit.content, redactor)
    return rejoined is not None and readable_form(rejoined) != to_bytes(hit.text)


def _is_in_messages_that_split_a_secret(hit: SearchHit, redactor: Redactor) -> bool:
    """Return whether the WebSocket text that matches holds a piece of a secret that is divided among messages."""
    # `socket.changed` has the numbers of the messages that held such a piece, and `socket.streams` lacks the pieces.
    socket = MaskedSocket(hit.messages, redactor)
    if hit.message_number is not None:
        return hit.message_number in socket.changed
    if not socket.changed:
        return False
    # The match is in a text that was joined from several messages, with the pieces still in them. That text is safe to
    # show if, after ordinary masking, each of its lines is also a line of the streams that lack the pieces.
    safe_lines = set()
    for stream in socket.streams:
        safe_lines.update(redactor.text(stream.text).split("\n"))
    return not safe_lines.issuperset(redactor.text(hit.text).split("\n"))


def list_endpoints(
    context: ReplyContext,
    groups: list[Group],
    *,
    group_by: EndpointGrouping = "endpoint",
    limit: int | None = None,
    offset: int = 0,
) -> Record:
    def row(group: Group) -> list[Any]:
        return [group.label, group.requests, group.errors, group.p50_ms, group.p95_ms, group.first_index]

    return table((group_by, "requests", "errors", "p50_ms", "p95_ms", "first_index"), groups, limit, offset, row)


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
    summary.update(_encryption(places_outside_websocket))
    return summary


def _encryption(places: Sequence[EncryptedPlace]) -> Record:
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


def get_websocket_messages(
    context: ReplyContext,
    websocket: WebSocketMessages,
    *,
    body_offset: int = 0,
    max_body_bytes: int | None = None,
    limit: int | None = None,
    offset: int = 0,
) -> Record:
    body_offset = max(body_offset, 0)
    room = min(max_body_bytes or LONGEST_CELL, int(context.room * _MAX_SHARE_OF_ONE_MESSAGE))
    socket = MaskedSocket(websocket.captured, context.redactor)

    def show(message: NumberedMessage) -> Record:
        shown = non_empty(
            number=message.number,
            direction=OwnText(message.direction),
            type=OwnText(message.kind),
            time=own_time(message.time),
            bytes=len(message.content.data),
        )
        shown.update(_encryption(message.encrypted))
        shown.update(content_view(context, masked_content(message, socket), room, body_offset))
        return shown

    answers_room = int(context.room * _MAX_SHARE_OF_SOCKET_ANSWERS)
    answers = socket_answers(socket, websocket.numbers, offset, context.redactor, answers_room, body_offset)
    return Record(url=websocket.url, **answers, messages=page(websocket.messages, limit, offset, show))
