"""Tells which operation each request calls, where its method and path do not say.

A GraphQL operation or RPC method shows in the request itself, and is stored with it. A routing parameter, as in
`index.php?route=/users/add`, shows only when the calls of a path are compared, so that is done on demand.
"""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

from capsift import progress
from capsift.content import rpc_calls
from capsift.content.same_operation import Call, top_level_fields
from capsift.model import Url

from .endpoint_names import path_template
from .reader import ExchangeStore
from .routing_parameters import routing_parameters
from .schema import BODY

# The path templates at which some page or API call has a body, or a query value that starts like a word or a path.
_PATHS_WITH_PARAMETERS = """
    SELECT template FROM exchanges
    WHERE resource_class IN ('api_candidate', 'document', 'unknown')
        AND (request_bytes OR url GLOB '*=[A-Za-z_/%]*')
"""
# The id of the request body of the outer query's row of `exchanges`, or NULL if it has none.
_REQUEST_BODY_ID = f"""
    SELECT body FROM contents WHERE contents.idx = exchanges.idx AND side = 'request' AND number = {BODY}
"""
# A row for each request at those paths that has no stored operation.
_POSSIBLY_ROUTED = f"""
    SELECT idx, method, url, host, template, failed,
        ({_REQUEST_BODY_ID}) AS body_id
    FROM exchanges
    WHERE operation = '' AND template IN ({_PATHS_WITH_PARAMETERS})
"""
_AT_FAILING_PATHS = "AND (host, template) IN (SELECT host, template FROM exchanges WHERE failed)"


class Operation(NamedTuple):
    name: str
    """Such as `mutation Pay`, `user.get` or `route=/users/add`."""
    selectors: tuple[str, ...]
    """The parameters and headers that may select the operation. Each has one value in all the operation's calls."""


Operations = dict[int, Operation]
"""Each request's operation, by the request's index. A request that its method and path describe fully is absent."""


class _Request(NamedTuple):
    capture_number: int
    idx: int
    host: str
    template: str
    call: Call


def operations_of(store: ExchangeStore) -> Operations:
    return operations_of_each([store])[0]


def operations_at_failing_paths(store: ExchangeStore) -> Operations:
    """Like `operations_of`, but routing parameters are sought only at paths with a failure. That spares most bodies."""
    return _operations([store], _POSSIBLY_ROUTED + _AT_FAILING_PATHS, ignore_host=False)[0]


def operations_of_each(stores: list[ExchangeStore], *, ignore_host: bool = False) -> list[Operations]:
    """Return the operations of each capture. Their calls are compared together, so that the names agree."""
    return _operations(stores, _POSSIBLY_ROUTED, ignore_host)


def _operations(stores: list[ExchangeStore], query: str, ignore_host: bool) -> list[Operations]:
    """Return each capture's stored operations, and the routed ones of the requests that the query selects."""
    operations = [_stored_operations(store) for store in stores]
    for requests in _requests_of_each_path(stores, query, ignore_host):
        progress.checkpoint()
        for request, operation in _routed_requests(requests):
            operations[request.capture_number][request.idx] = operation
    return operations


def _requests_of_each_path(stores: list[ExchangeStore], query: str, ignore_host: bool) -> list[list[_Request]]:
    """Group the requests that the query selects in all the captures by their host and path template."""
    requests_by_path = defaultdict(list)
    for number, store in enumerate(stores):
        for request in _possibly_routed(store, query, number):
            host = "" if ignore_host else request.host
            requests_by_path[host, request.template].append(request)
    return list(requests_by_path.values())


def _routed_requests(requests: list[_Request]) -> Iterator[tuple[_Request, Operation]]:
    """Yield each of one path's requests that has a routing parameter, with the operation that it selects."""
    routing_names = routing_parameters(requests[0].template, [request.call for request in requests])
    for request in requests:
        parameters = request.call.parameters
        route = {name: parameters[name] for name in routing_names if parameters.get(name)}
        if route:
            yield request, _routed_operation(route)


def _stored_operations(store: ExchangeStore) -> Operations:
    rows = store._rows("SELECT idx, operation FROM exchanges WHERE operation != ''")
    return {index: Operation(name, rpc_calls.SELECTORS) for index, name in rows}


def _possibly_routed(store: ExchangeStore, query: str, capture_number: int) -> Iterator[_Request]:
    fields_by_body: dict[int | None, dict[str, Any]] = {None: {}}  # by body id, which is None without a body
    for index, method, url, host, template, failed, body_id in store._rows(query):
        progress.checkpoint()
        if body_id not in fields_by_body:
            request = store.with_content(store.head(index), only="request").request
            fields_by_body[body_id] = top_level_fields(request)
        call = Call(method, Url.parse(url).query, fields_by_body[body_id], bool(failed), load=partial(store.get, index))
        yield _Request(capture_number, index, host, template, call)


def _routed_operation(route: dict[str, str]) -> Operation:
    """Name an operation after its routing parameters. An id in a value, as in `r=post/12/edit`, becomes `{id}`."""
    pairs = []
    selectors = []
    for name, value in route.items():
        template = path_template(f"/{value}").removeprefix("/")
        pairs.append(f"{name}={template}")
        if template == value:  # a value with an id in it differs from call to call
            selectors.append(name)
    return Operation("&".join(pairs), tuple(selectors))
