"""Finding requests."""

from typing import Any, Literal

from capsift.errors import InvalidParameter
from capsift.redaction.marks import OwnText
from capsift.replies.paging import DEFAULT_LIMIT, Page, table
from capsift.sources.live import source
from capsift.store import filters, statistics
from capsift.store.filters import Order, RequestFilter
from capsift.store.resources import ResourceClass
from capsift.store.search import Mode, Scope, Search

from .framework.call import Call
from .framework.definition import Reply, tool

_SNIPPET_CONTEXT = 60
_LONGEST_MATCH = 200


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
) -> Reply:
    """List HTTP requests, API calls first.

    status: 404, 5xx, failed or none
    min_priority: Assets are 5, pages 40, APIs up to 120
    only_new: Tail live: rows new or changed since the last tail
    """
    if only_new and capture != source.LIVE:
        raise InvalidParameter('only_new follows the proxy. Use it with capture="live", or leave it out for a file.')
    if capture == source.LIVE and (only_new or refresh):
        opened = call.workspace.add(source.open_live(call.settings, freshness="forced" if refresh else "now"))
    else:
        opened = call.open_source(capture)
    store = opened.store
    wanted = RequestFilter(host, method, status, mime, resource_class or "", min_priority, path_regex)
    columns: tuple[str, ...] = ("index", "method", "url", "status", "mime", "bytes", "ms", "resource_class", "priority")
    selected = (
        "idx, method, url, status, mime, response_bytes, CAST(round(duration_ms) AS INT), resource_class, priority"
    )
    if store.rows("SELECT 1 FROM exchanges WHERE error != '' LIMIT 1"):  # a failure that the status does not show
        columns, selected = (*columns, "error"), f"{selected}, nullif(error, '')"
    indexes = filters.matching_indexes(store, wanted, sort)
    if only_new and isinstance(opened, source.LiveSource):
        # What a tail has shown drops out of it, so the rest always starts at 0, whatever the offset.
        unseen = opened.unseen(indexes)
        rows = (filters.summary(store, index, selected) for index in opened.tail(unseen[: limit or DEFAULT_LIMIT]))
        return {"columns": columns, "rows": Page(rows, len(unseen), 0)}
    return table(columns, indexes, limit, offset, lambda index: filters.summary(store, index, selected))


@tool("http")
def search_traffic(
    call: Call,
    capture: str,
    query: str,
    mode: Mode = "text",
    scope: Scope = "all",
    limit: int | None = None,
    offset: int = 0,
) -> Reply:
    """Find requests by their URL, headers, decoded bodies or WebSocket messages. One row each, with a snippet.

    mode: text: substring; words: ranked; regex: RE2; header: by name
    """
    opened = call.open_source(capture)
    search = Search(
        opened.store, opened.folder, call.settings.fts_body_max_bytes, call.workspace.resolve(query), mode, scope
    )

    def row(index: int) -> list[Any]:
        text, start, end = search.first_match(index)
        first, last = max(start - _SNIPPET_CONTEXT, 0), min(end, start + _LONGEST_MATCH) + _SNIPPET_CONTEXT
        if mode == "header":
            first, last = start, min(end, start + 2000)
        scopes = ",".join(dict.fromkeys(place.scope for place in search.found[index]))
        snippet = OwnText(call.redactor.excerpt(text, first, last))
        return [*filters.summary(opened.store, index, "idx, method, url, status"), scopes, snippet]

    return table(("index", "method", "url", "status", "where", "snippet"), list(search.found), limit, offset, row)


@tool("http")
def list_endpoints(
    call: Call,
    capture: str,
    group_by: Literal["endpoint", "path", "host", "method"] = "endpoint",
    host: str = "",
    limit: int | None = None,
    offset: int = 0,
) -> Reply:
    """Map an API: path templates, GraphQL operations and gRPC methods, with counts, errors and latency."""
    groups = statistics.groups(call.open_source(capture).store, group_by, RequestFilter(host=host))
    columns = (group_by, "requests", "errors", "p50_ms", "p95_ms", "first_index")
    return table(
        columns, groups, limit, offset, lambda g: (g.label, g.requests, g.errors, g.p50_ms, g.p95_ms, g.first_index)
    )
