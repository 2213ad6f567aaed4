"""Everything that the page may ask. Each call reads the one capture, and its reply is masked as a tool's is."""

from collections.abc import Callable
from typing import Literal, NamedTuple

from msgspec.structs import replace

from capsift import replies, tools
from capsift.errors import InvalidParameter, NotFound
from capsift.library import waterfall
from capsift.library.capture import Capture
from capsift.library.workspace import Workspace
from capsift.model import Side
from capsift.redaction.redactor import HANDLE
from capsift.redaction.reply_types import Record
from capsift.replies import request_chains, viewer_details, viewer_request_list
from capsift.settings import Settings
from capsift.sources import resolver
from capsift.sources.catalog_entry import CatalogEntry
from capsift.sources.live.proxy_choice import with_chosen_proxy
from capsift.sources.live.source import LIVE
from capsift.store.filters import Order
from capsift.store.resource_classes import ResourceClass
from capsift.store.search import Mode
from capsift.tools.framework.call_context import Call
from capsift.tools.framework.definition import Tool

from . import list_sql

_MAX_ROWS = 1000
_MAX_PAGE_REPLY_CHARS = 32_000_000

# The tools that the page may call, with the arguments that it may give them. None of these names a file or a host.
_TOOL_ARGUMENTS = {
    "diagnose": ("limit", "offset"),
    "detect_threats": ("limit", "offset"),
    "token_map": ("limit", "offset"),
    "list_endpoints": ("group_by", "limit"),
    "generate_script": ("index", "language"),
    "list_packets": ("filter", "limit", "offset"),
    "get_packet": ("frame", "bytes", "limit"),
    "follow_stream": ("protocol", "stream", "limit", "offset"),
}


class PageCall(Call):
    """The context of a call from the page. It opens only the viewer's capture, and has room for whole lists."""

    max_chars = _MAX_PAGE_REPLY_CHARS

    def __init__(self, entry: CatalogEntry, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.room = self.max_chars
        self._entry = entry

    def open(self, capture: str = "") -> Capture:
        """Open the viewer's capture, whichever one a tool asks for."""
        settings = self.settings
        if self._entry.source == LIVE:
            settings = _for_polling(settings)
        source = resolver.open_entry(settings, self._entry)
        return Capture(self.workspace.add(source), self.workspace)


def _for_polling(settings: Settings) -> Settings:
    """Return settings under which the page can poll the live session without harm to other readers.

    Charles can record capsift's own downloads of its session, which then grows with every read, up to a limit that
    all readers share. With a limit of 0, the page stops reading such a session instead of using that limit up.
    """
    # The proxy is chosen first. `self_recording_max_mb` is a setting for Charles, so changing it beforehand would count
    # as a reason to choose Charles.
    return replace(with_chosen_proxy(settings), self_recording_max_mb=0)


class AllowedCall(NamedTuple):
    tool: Tool
    arguments: tuple[str, ...]


def allowed_calls() -> dict[str, AllowedCall]:
    """Return the calls by name: some of the tools, and those below, which give what no tool's reply holds."""
    calls = {}
    for name, arguments in _TOOL_ARGUMENTS.items():
        calls[name] = AllowedCall(tools.all_tools()[name], arguments)
    for function in _OWN_CALLS:
        tool = as_tool(function)
        calls[tool.name] = AllowedCall(tool, tuple(tool.parameters))
    return calls


def as_tool(function: Callable[..., Record]) -> Tool:
    """Return the function as a tool that no MCP client is offered, so that it is checked, run and masked like one."""
    return Tool(function, "http", writes=False, destroys=False, sends=False, shows_traffic=False)


def request_order(
    call: PageCall,
    host: str = "",
    method: str = "",
    status: str = "",
    resource_class: ResourceClass | None = None,
    sort: Order = "time",
    query: str = "",
    mode: Mode = "text",
    refresh: bool = False,
) -> Record:
    """The indexes of all requests that pass the filters and the search, and when every request started."""
    capture = call.open()
    requests = capture.list_requests(
        host=host, method=method, status=status, resource_class=resource_class, sort=sort, refresh=refresh
    )
    indexes = requests.indexes
    matching_parts = {}
    if query:
        _require_own_ids(call, query)
        matching_parts = waterfall.matching_parts(capture, query, mode)
        indexes = [index for index in indexes if index in matching_parts]
    return viewer_request_list.request_order(indexes, waterfall.timeline(capture), matching_parts)


def request_rows(call: PageCall, indexes: list[int]) -> Record:
    """The rows of these requests, with their phases."""
    if len(indexes) > _MAX_ROWS:
        raise InvalidParameter(f"Ask for at most {_MAX_ROWS} rows at a time.")
    return viewer_request_list.request_rows(waterfall.waterfall_rows(call.open(), indexes))


def request_head(call: PageCall, index: int) -> Record:
    """A request's facts, URL, headers and cookies."""
    return viewer_details.request_head(call, call.open().get_request(index))


def body(call: PageCall, index: int, side: Side, offset: int = 0) -> Record:
    """The body of a request or of its response."""
    return viewer_details.body(call, call.open().get_request(index), side, offset)


def message_list(call: PageCall, index: int, offset: int = 0) -> Record:
    """A page of a WebSocket's messages."""
    return viewer_details.message_list(call, call.open().get_websocket_messages(index), offset)


def message(call: PageCall, index: int, number: int, offset: int = 0) -> Record:
    """One message of a WebSocket."""
    websocket = call.open().get_websocket_messages(index)
    if not 0 <= number < len(websocket.messages):
        raise NotFound(f"Request {index} has no message {number}.")
    return viewer_details.message(call, websocket, number, offset)


def trace_value(call: PageCall, value: str) -> Record:
    """The tool's reply for a value or a masked id, with all of its uses."""
    capture = call.open()
    _require_own_ids(call, value)
    return viewer_details.traced_value(call, capture.trace_value(value))


def chain_graph(call: PageCall, index: int) -> Record:
    """The chain of requests that leads to this one."""
    return request_chains.chain_graph(call, call.open().trace_request(index))


def reveal_secret(call: PageCall, id: str) -> Record:
    """The secret behind one masked id."""
    call.open()  # adds the capture to the workspace, among whose secrets the id is looked up
    return viewer_details.revealed_secret(call, id)


def connections(
    call: PageCall,
    text: str = "",
    transport: Literal["tcp", "udp"] | None = None,
    stream: int | None = None,
    sort: list_sql.Sort = "time",
    limit: int = _MAX_ROWS,
    offset: int = 0,
) -> Record:
    """Rows of the SQL table `connections`."""
    sql = list_sql.connections(text, transport, stream, sort)
    return replies.query_sql(call, call.open().query_sql(sql), limit=limit, offset=offset)


def transactions(
    call: PageCall,
    text: str = "",
    transport: Literal["tcp", "udp"] | None = None,
    stream: int | None = None,
    frame: int | None = None,
    sort: list_sql.Sort = "time",
    limit: int = _MAX_ROWS,
    offset: int = 0,
) -> Record:
    """Rows of the SQL table `transactions`. `frame` is that of the request or, without one, of the answer."""
    sql = list_sql.transactions(text, transport, stream, frame, sort)
    return replies.query_sql(call, call.open().query_sql(sql), limit=limit, offset=offset)


def _require_own_ids(call: PageCall, text: str) -> None:
    """Raise NotFound if the text has a masked id of another capture, which the library itself would accept."""
    for match in HANDLE.finditer(text):
        id_in_placeholder, id_after_at_sign = match.groups()
        call.workspace.own_secret(id_in_placeholder or id_after_at_sign)  # called only for its NotFound


_OWN_CALLS = (
    request_order,
    request_rows,
    request_head,
    body,
    message_list,
    message,
    trace_value,
    chain_graph,
    reveal_secret,
    connections,
    transactions,
)
