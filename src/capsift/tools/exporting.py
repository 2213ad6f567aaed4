"""Writing a capture in another format."""

from typing import Literal

from capsift.redaction.marks import Record
from capsift.replies import exports

from .framework.call import Call
from .framework.definition import tool

Format = Literal["har", "chlsj", "csv", "openapi", "chlz", "chls", "xml", "trace"]


@tool("captures", destroys=True, shows_traffic=False)
def export_session(
    call: Call,
    capture: str,
    path: str,
    format: Format | None = None,
    sanitize: bool = False,
    overwrite: bool = False,
    host: str = "",
    method: str = "",
    status: str = "",
    mime: str = "",
    resource_class: str = "",
    min_priority: int = 0,
    path_regex: str = "",
) -> Record:
    """Write requests to a file, with list_requests' filters. The last four formats come from live Charles only.

    sanitize: Replace secrets, to share the file
    """
    export = call.open(capture).export_session(
        path, format, sanitize, overwrite, host, method, status, mime, resource_class, min_priority, path_regex
    )
    return exports.export_session(call, export)
