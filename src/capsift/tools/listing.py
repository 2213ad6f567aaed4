"""Finding requests."""

from capsift.library.requests import EndpointGrouping
from capsift.redaction.marks import Record
from capsift.replies import requests as replies
from capsift.store.filters import Order
from capsift.store.resources import ResourceClass
from capsift.store.search import Mode, Scope

from .framework.call import Call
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
    sort: Order = "priority",
    only_new: bool = False,
    refresh: bool = False,
    limit: int | None = None,
    offset: int = 0,
) -> Record:
    """List HTTP requests, API calls first.

    status: 404, 5xx, failed or none
    min_priority: Assets are 5, pages 40, APIs up to 120
    only_new: Tail live: rows new or changed since the last tail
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
