"""Listing, searching and reading HTTP requests."""

from capsift import replies
from capsift.library import decoded_values
from capsift.library.request_results import Direction
from capsift.library.requests import EndpointGrouping
from capsift.redaction.reply_types import Record
from capsift.replies.request_details import Part
from capsift.store.filters import Order
from capsift.store.resource_classes import ResourceClass
from capsift.store.search import Mode, Scope

from .framework.call_context import Call
from .framework.definition import tool


@tool("http")
def list_requests(
    call: Call,
    capture: str,
    host: str = "",
    method: str = "",
    status: str = "",
    mime: str = "",
    resource_class: ResourceClass | None = None,
    min_priority: int = 0,
    path_regex: str = "",
    sort: Order | None = None,
    only_new: bool = False,
    wait_s: float = 0,
    refresh: bool = False,
    limit: int | None = None,
    offset: int = 0,
) -> Record:
    """List HTTP requests, API calls first.

    status: 404, 5xx, failed or none
    min_priority: Assets are 5, pages 40, APIs up to 120
    only_new: Tail live: rows new or changed since your last tail, in time order
    wait_s: Tail, waiting this long until a match is complete
    """
    requests = call.open(capture).list_requests(
        host=host,
        method=method,
        status=status,
        mime=mime,
        resource_class=resource_class,
        min_priority=min_priority,
        path_regex=path_regex,
        sort=sort,
        only_new=only_new,
        wait_s=wait_s,
        refresh=refresh,
    )
    return replies.list_requests(call, requests, limit=limit, offset=offset)


@tool("http")
def search_traffic(
    call: Call,
    capture: str,
    query: str,
    mode: Mode = "text",
    scope: Scope = "all",
    limit: int | None = None,
    offset: int = 0,
) -> Record:
    """Find requests by their URL, headers, decoded bodies or WebSocket messages. One row each, with a snippet.

    mode: text: substring; words: ranked; regex: RE2; header: by name
    """
    hits = call.open(capture).search_traffic(query, mode=mode, scope=scope)
    return replies.search_traffic(call, hits, mode=mode, limit=limit, offset=offset)


@tool("http")
def list_endpoints(
    call: Call,
    capture: str,
    group_by: EndpointGrouping = "endpoint",
    host: str = "",
    limit: int | None = None,
    offset: int = 0,
) -> Record:
    """Map an API: path templates, GraphQL operations and gRPC methods, with counts, errors and latency."""
    groups = call.open(capture).list_endpoints(group_by=group_by, host=host)
    return replies.list_endpoints(call, groups, group_by=group_by, limit=limit, offset=offset)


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
    opened = call.open(capture)
    # A large download is shown by its format and size, unless a schema may decode it.
    read = opened.get_request if proto_file or proto_type else opened.preview_request
    details = read(index, proto_file=proto_file, proto_type=proto_type, proto_root=proto_root)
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


@tool("http")
def decode_value(
    call: Call, value: str, encoding: str = "auto", key: str = "", format: str = "", offset: int = 0
) -> Record:
    """Decode a value or masked id, finding its layers unaided or as named.

    encoding: Comma list of base64, hex, url, html, jwt, gzip, protobuf, rot13, xor, aes, struct…
    key: For xor, in hex; left out, one-byte keys are tried. For aes, a decrypt rule
    format: For struct, e.g. >IH
    """
    decoded = decoded_values.decode_value(call.workspace, value, encoding, key, format)
    return replies.decode_value(call, decoded, offset=offset)
