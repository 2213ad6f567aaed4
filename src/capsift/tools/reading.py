"""Reading one exchange."""

from capsift.library.request_results import Direction
from capsift.redaction.marks import Record
from capsift.replies import requests as replies
from capsift.replies.requests import Part

from .framework.call import Call
from .framework.definition import tool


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
) -> Record:
    """Show one request and its response: headers, query, cookies and decoded bodies.

    json_path: Select within a body, e.g. $.items[0].id
    offset: A body's next_offset
    """
    details = call.open(capture).get_request(index, proto_file=proto_file, proto_type=proto_type, proto_root=proto_root)
    return replies.get_request(
        call, details, part=part, json_path=json_path, offset=offset, max_body_bytes=max_body_bytes
    )


@tool("http")
def get_websocket_messages(
    call: Call,
    capture: str,
    index: int,
    direction: Direction | None = None,
    body_offset: int = 0,
    max_body_bytes: int | None = None,
    proto_file: str = "",
    proto_type: str = "",
    proto_root: str = "",
    limit: int | None = None,
    offset: int = 0,
) -> Record:
    """Show the decoded messages of the WebSocket that request `index` opened.

    body_offset: A long message's next_offset
    """
    websocket = call.open(capture).get_websocket_messages(
        index, direction=direction, proto_file=proto_file, proto_type=proto_type, proto_root=proto_root
    )
    return replies.get_websocket_messages(
        call, websocket, body_offset=body_offset, max_body_bytes=max_body_bytes, limit=limit, offset=offset
    )
