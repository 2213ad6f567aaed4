"""Listing, reading and searching a capture's HTTP requests."""

import time
from collections.abc import Iterator
from http import HTTPStatus
from typing import Literal

from capsift.errors import InvalidParameter
from capsift.model import Exchange
from capsift.store import lookups, statistics
from capsift.store.caller_regexes import compile_regex
from capsift.store.filters import Order, RequestFilter, matching_indexes
from capsift.store.reader import load_body_file
from capsift.store.request_rows import request_row, request_rows
from capsift.store.resource_classes import ResourceClass
from capsift.store.schema import Missing
from capsift.store.search import Mode, Scope, Search, SearchHit
from capsift.store.statistics import Group

from .capture_base import CaptureBase, StrPath
from .lazy_results import LazySequence
from .protobuf_types import ProtobufTypes
from .request_results import Direction, RequestDetails, RequestList, WebSocketMessages, websocket_messages
from .system_errors import explained

EndpointGrouping = Literal["endpoint", "path", "host", "method"]

_MAX_SUGGESTED_SOCKETS = 20
_LONGEST_WAIT_S = 3600


class RequestMethods(CaptureBase):
    def exchanges(
        self,
        *,
        host: str = "",
        method: str = "",
        status: str | int = "",
        mime: str = "",
        resource_class: ResourceClass | None = None,
        min_priority: int = 0,
        path_regex: str = "",
    ) -> Iterator[Exchange]:
        """Yield each exchange that passes the filters, with its bodies, in index order.

        The filters are those of `list_requests`. Raises InvalidParameter for a bad status or regex.
        """
        wanted = RequestFilter(host, method, str(status), mime, resource_class or "", min_priority, path_regex)
        return self._load_each(matching_indexes(self.source.store, wanted))

    def _load_each(self, indexes: list[int]) -> Iterator[Exchange]:
        # The store is looked up anew each time, since a refresh of a live source replaces it.
        for index in indexes:
            with explained(self.settings, [self.source]):
                exchange = self.source.store.get(index)
            yield exchange

    def list_requests(
        self,
        *,
        host: str = "",
        method: str = "",
        status: str | int = "",
        mime: str = "",
        resource_class: ResourceClass | None = None,
        min_priority: int = 0,
        path_regex: str = "",
        sort: Order | None = None,
        only_new: bool = False,
        wait_s: float = 0,
        refresh: bool = False,
    ) -> RequestList:
        """Return a row for each request that passes the filters, by default with the API calls first.

        `status` is a code, a class such as `5xx`, `failed` or `none`. On `live`, `refresh` reads the proxy anew, and
        `only_new` leaves out the rows that were read from an earlier `only_new` list, unless they have changed since.
        Such a tail is in time order by default. `wait_s` implies `only_new`, and waits up to that long until one of its
        requests is complete. Raises InvalidParameter for a bad status or regex, and for a tail of a file.
        """
        if not 0 <= wait_s <= _LONGEST_WAIT_S:
            raise InvalidParameter(f"wait_s must be from 0 to {_LONGEST_WAIT_S} seconds.")
        deadline = time.monotonic() + wait_s
        is_tail = only_new or wait_s > 0
        if is_tail or refresh:
            self._refresh(force=refresh)
        wanted = RequestFilter(host, method, str(status), mime, resource_class or "", min_priority, path_regex)
        order: Order = sort or ("time" if is_tail else "priority")
        if not is_tail:
            return RequestList(self.source, matching_indexes(self.source.store, wanted, order), is_tail=False)
        indexes = self._wait_for_new(wanted, order, deadline) if wait_s else self._new_indexes(wanted, order)
        return RequestList(self.source, indexes, is_tail=True)

    def _new_indexes(self, wanted: RequestFilter, sort: Order) -> list[int]:
        unseen = self.source.unseen()
        return [index for index in matching_indexes(self.source.store, wanted, sort) if index in unseen]

    def _wait_for_new(self, wanted: RequestFilter, sort: Order, deadline: float) -> list[int]:
        """Return the new requests that are complete, once there is one. If none comes, return those in flight."""
        while True:
            indexes = self._new_indexes(wanted, sort)
            unfinished = self._unfinished()
            complete = [index for index in indexes if index not in unfinished]
            if complete:
                return complete
            if not self.source.wait_for_traffic(deadline):
                break
        note = "wait_s ended before a new request that matches was complete."
        if indexes:
            note += " These are still in flight."
        self._note(note)
        return indexes

    def _unfinished(self) -> set[int]:
        """Return the requests in flight. An open WebSocket is not among them once its handshake is done."""
        store = self.source.store
        in_flight = request_rows(store, lookups.lacking(store, Missing.IN_FLIGHT))
        return {row.index for row in in_flight if row.status != HTTPStatus.SWITCHING_PROTOCOLS}

    def get_request(
        self, index: int, *, proto_file: StrPath = "", proto_type: str = "", proto_root: StrPath = ""
    ) -> RequestDetails:
        """Return one exchange, with access to its parsed query, cookies and bodies.

        The `proto_*` arguments give names to the fields of protobuf bodies. Raises NotFound if there is no such
        request, and InvalidParameter if the .proto file does not compile.
        """
        details = self.preview_request(index, proto_file=proto_file, proto_type=proto_type, proto_root=proto_root)
        load_body_file(details.exchange.response)
        return details

    def preview_request(
        self, index: int, *, proto_file: StrPath = "", proto_type: str = "", proto_root: StrPath = ""
    ) -> RequestDetails:
        """Like `get_request`, but a large binary download of the live session is not loaded.

        Its body has only its start as `data`, and its whole length as `size`.
        """
        exchange = self.source.store.as_indexed(index)
        protobuf_types = ProtobufTypes(self.source, self.workspace, proto_file, proto_type, proto_root)
        return RequestDetails(exchange, request_row(self.source.store, index).error, protobuf_types)

    def get_websocket_messages(
        self,
        index: int,
        *,
        direction: Direction | None = None,
        proto_file: StrPath = "",
        proto_type: str = "",
        proto_root: StrPath = "",
    ) -> WebSocketMessages:
        """Return the messages of the WebSocket that request `index` opened, in order.

        Raises NotFound if there is no such request, and InvalidParameter if it opened no WebSocket.
        """
        exchange = self.source.store.get(index)
        if not exchange.messages:
            if exchange.status != HTTPStatus.SWITCHING_PROTOCOLS:
                raise InvalidParameter(f"Request {index} did not open a WebSocket. {self._websocket_advice()}")
            self._note("The capture has no messages for this WebSocket. Some exporters leave them out.")
        protobuf_types = ProtobufTypes(self.source, self.workspace, proto_file, proto_type, proto_root)
        return websocket_messages(exchange, direction, protobuf_types)

    def _websocket_advice(self) -> str:
        indexes = lookups.with_websocket_messages(self.source.store, _MAX_SUGGESTED_SOCKETS)
        if not indexes:
            return "The capture holds no WebSocket messages."
        return f"Those with messages: {', '.join(map(str, indexes))}."

    def search_traffic(self, query: str, *, mode: Mode = "text", scope: Scope = "all") -> LazySequence[SearchHit]:
        """Return a hit for each request that matches in its URL, headers, decoded bodies or WebSocket messages.

        `mode` is `text` for a substring in any case, `regex` for RE2, `header` for a header's name, or `words`, which
        ranks the best hit first. The others keep index order. Raises InvalidParameter for an empty or bad query.
        """
        search = run_search(self, query, mode, scope)

        def fetch(offset: int, count: int) -> Iterator[SearchHit]:
            return map(search.hit, search.indexes[offset : offset + count])

        return LazySequence(len(search.indexes), fetch)

    def list_endpoints(self, *, group_by: EndpointGrouping = "endpoint", host: str = "") -> list[Group]:
        """Return the counts, errors and latency of each endpoint, the busiest first.

        An endpoint is a method, a host and a path template, with the operation if the path serves several: a GraphQL
        operation, an RPC method, or a routing parameter such as `action=edit`.
        """
        return statistics.groups(self.source.store, group_by, RequestFilter(host=host))


def run_search(capture: CaptureBase, query: str, mode: Mode, scope: Scope) -> Search:
    """Search the requests for a query in which a masked id stands for its secret."""
    if mode == "regex":
        compile_regex(query)  # an error quotes the pattern, so it must be raised before the secrets are in it
        resolved = capture.workspace.resolve_in_regex(query)
    else:
        resolved = capture.workspace.resolve(query)
    source = capture.source
    return Search(source.store, source.folder, capture.settings.fts_body_max_bytes, resolved, mode, scope)
