"""Reading one exchange."""

from typing import Any, Literal

import msgspec

from capsift.content import rpc
from capsift.content.cookies import request_cookies, response_cookies
from capsift.content.field import Content
from capsift.content.forms import as_mapping, form_pairs
from capsift.errors import InvalidParameter
from capsift.model import SIDES, Exchange, Side, WebSocketMessage, iso_time
from capsift.redaction.data import redact_data
from capsift.redaction.marks import Document, non_empty
from capsift.replies.bodies import ProtoChoice, body_view, content_view
from capsift.replies.context import MAX_REPLY_CHARS
from capsift.replies.envelope import to_json
from capsift.replies.paging import LONGEST_CELL, page

from .framework.call import Call
from .framework.definition import Reply, tool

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

_TUNNEL = "This CONNECT tunnel was not decrypted. Turn on SSL Proxying for its host, then record again."
_LEAST_BODY_ROOM = 1000
_SLACK = 1200


@tool("http")
def get_request(
    call: Call,
    capture: str,
    index: int,
    part: Part = "all",
    json_path: str = "",
    offset: int = 0,
    max_body_bytes: int | None = None,
    proto_file: str = "",
    proto_type: str = "",
    proto_root: str = "",
) -> Reply:
    """Show one request and its response: headers, query, cookies and decoded bodies.

    json_path: Select within a body, e.g. $.items[0].id
    offset: A body's next_offset
    """
    opened = call.open_source(capture)
    exchange = opened.store.get(index)
    types = ProtoChoice(call, opened, proto_file, proto_type, proto_root)
    sides = [side for side in SIDES if part.startswith(side)] or SIDES
    piece = part.rpartition("_")[2] if part not in SIDES else "all"
    heads = {side: _head(exchange, side, piece) for side in sides}
    longest = MAX_REPLY_CHARS // 2 if piece in ("headers", "query", "cookies") else LONGEST_CELL
    reply: Reply = redact_data({**_summary(exchange), **heads}, call.redactor, longest)
    if piece not in ("all", "body") or exchange.tunnel:
        return reply
    if (offset or json_path) and len(sides) > 1 and exchange.response.body.data:
        sides = ["response"]
    room = min(call.room, MAX_REPLY_CHARS * 3 // 4) - len(to_json(reply)) - _SLACK
    for side in sides:
        message = exchange.side(side)
        content = Content.of(message)
        content.message_type = types.type_for(exchange, side, content) if content.data else None
        share = room // 2 if side != sides[-1] and exchange.response.body.data else room
        allowed = min(max(share, _LEAST_BODY_ROOM), max_body_bytes or call.settings.body_max_bytes)
        reply[side]["body"] = body_view(call, message, content, allowed, offset, json_path)
        room -= len(to_json(reply[side]["body"]))
        if reply[side]["body"].get("next_offset"):
            reply[side]["body"]["more"] = f"call again with part={side}_body and this next_offset as offset"
    return reply


def _summary(exchange: Exchange) -> Reply:
    phases = msgspec.structs.asdict(exchange.timings) if exchange.timings else {}
    operation = rpc.operation(exchange)
    return {
        "index": exchange.index,
        "method": exchange.method,
        "url": exchange.url,
        "status": exchange.status,
        **non_empty(
            http_version=exchange.http_version,
            started=iso_time(exchange.started),
            duration_ms=exchange.duration_ms and round(exchange.duration_ms, 1),
            timings_ms={phase: round(ms, 1) for phase, ms in phases.items() if ms},
            operation=operation,
            error=exchange.error or "; ".join(rpc.errors(exchange) if operation else ()),
            oddity=exchange.parse_error,
            comment=exchange.comment,
            in_flight=exchange.in_flight,
            tunnel=exchange.tunnel and _TUNNEL,
            server_address=exchange.server_address,
            request_frames=_frame_range(exchange.request_frames),
            response_frames=_frame_range(exchange.response_frames),
            websocket_messages=len(exchange.messages) or None,
        ),
    }


def _frame_range(frames: list[int]) -> Any:
    return frames if len(frames) <= 20 else {"first": frames[0], "last": frames[-1], "count": len(frames)}


def _head(exchange: Exchange, side: Side, piece: str) -> Reply:
    message = exchange.side(side)
    if side == "request":
        query = as_mapping(form_pairs(exchange.target.query))
        cookies: Any = as_mapping(request_cookies(message))
    else:
        query = {}
        settings = response_cookies(message)
        cookies = [{**cookie.attributes, "name": cookie.name, "value": cookie.value} for cookie in settings]
    pieces = non_empty(headers=message.headers, trailers=message.trailers, query=query, cookies=cookies)
    wanted = ("headers", "trailers") if piece == "headers" else (piece,)
    return {name: Document(value) for name, value in pieces.items() if piece == "all" or name in wanted}


@tool("http")
def get_websocket_messages(
    call: Call,
    capture: str,
    index: int,
    direction: Literal["sent", "received"] | None = None,
    body_offset: int = 0,
    max_body_bytes: int | None = None,
    proto_file: str = "",
    proto_type: str = "",
    proto_root: str = "",
    limit: int | None = None,
    offset: int = 0,
) -> Reply:
    """Show the decoded messages of the WebSocket that request `index` opened.

    body_offset: A long message's next_offset
    """
    opened = call.open_source(capture)
    exchange = opened.store.get(index)
    if exchange.status != 101 and not exchange.messages:
        sockets = [str(index) for (index,) in opened.store.rows("SELECT idx FROM exchanges WHERE messages LIMIT 20")]
        advice = (
            f"Those with messages: {', '.join(sockets)}." if sockets else "The capture holds no WebSocket messages."
        )
        raise InvalidParameter(f"Request {index} did not open a WebSocket. {advice}")
    if not exchange.messages:
        call.note("The capture has no messages for this WebSocket. Some exporters leave them out.")
    types = ProtoChoice(call, opened, proto_file, proto_type, proto_root)
    room = min(max_body_bytes or LONGEST_CELL, call.room * 3 // 4)

    def show(numbered: tuple[int, WebSocketMessage]) -> Reply:
        number, message = numbered
        content = Content(message.data)
        content.message_type = types.type_for(exchange, message.side, content) if message.kind == "binary" else None
        facts = non_empty(number=number, direction=_direction(message), type=message.kind, time=iso_time(message.time))
        return {**facts, "bytes": len(message.data), **content_view(call, content, room, max(body_offset, 0))}

    chosen = [pair for pair in enumerate(exchange.messages) if direction in (None, _direction(pair[1]))]
    return {"url": exchange.url, "messages": page(chosen, limit, offset, show)}


def _direction(message: WebSocketMessage) -> str:
    return "sent" if message.side == "request" else "received"
