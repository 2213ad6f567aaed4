"""The fields of a HAR entry that capsift reads.

An entry whose values have the right types is decoded straight into these structs. Any other is `coerced` field by
field, so that one odd value does not lose the whole entry. Names that start with `_` are exporters' extensions.
"""

from functools import cache
from typing import Any, TypeVar

import msgspec
from msgspec import Struct, field

from capsift.content.json_content import as_object

from .tolerant_values import header_list, number, text

S = TypeVar("S", bound=Struct)
UNKNOWN = -1.0
"""HAR's value for a size or a time that is not known."""


class Header(Struct, gc=False):
    name: str = ""
    value: str = ""


class Content(Struct, rename="camel", gc=False):
    """A response's `content` or a request's `postData`."""

    size: float = UNKNOWN
    mime_type: str | None = None
    text: Any = None
    encoding: str | None = None
    comment: str | None = None
    params: Any = None
    private_encoding: str | None = field(default=None, name="_encoding")
    file: str | None = field(default=None, name="_file")
    sha1: str | None = field(default=None, name="_sha1")
    """What older Playwright traces have in place of `_file`."""
    is_binary: Any = field(default=None, name="_isBinary")
    # capsift's own exports say what each body is.
    state: str | None = field(default=None, name="_state")
    undecodable: Any = field(default=None, name="_undecodable")


class _Message(Struct, rename="camel", gc=False):
    http_version: str = ""
    headers: list[Header] = []
    cookies: Any = None
    trailers: list[Header] = field(default=[], name="_trailers")


class Request(_Message):
    method: str = ""
    url: str = ""
    body_size: float = UNKNOWN
    post_data: Content = field(default_factory=Content)


class Response(_Message):
    status: float = 0
    status_text: str = ""
    content: Content = field(default_factory=Content)
    redirect_url: str | None = field(default=None, name="redirectURL")
    error: Any = field(default=None, name="_error")
    failure: Any = field(default=None, name="_failureText")
    charles_status: Any = field(default=None, name="_charlesStatus")


class Phases(Struct, gc=False):
    """An entry's `timings`, in milliseconds."""

    blocked: float = 0
    dns: float = 0
    connect: float = 0
    ssl: float = 0
    send: float = 0
    wait: float = UNKNOWN
    receive: float = 0


class Entry(Struct, gc=False):
    request: Request = field(default_factory=Request)
    response: Response = field(default_factory=Response)
    started: Any = field(default=None, name="startedDateTime")
    time: float = UNKNOWN
    timings: Phases = field(default_factory=Phases)
    comment: str = ""
    server_address: str = field(default="", name="serverIPAddress")
    error: Any = field(default=None, name="_error")
    messages: Any = field(default=None, name="_webSocketMessages")
    resource_type: Any = field(default=None, name="_resourceType")
    unknown: Any = field(default=None, name="_unknown")
    """In capsift's own exports, the times that HAR requires but that were not known, such as `["started"]`."""
    in_flight: Any = field(default=None, name="_inFlight")
    changed_by: Any = field(default=None, name="_changedBy")
    """In capsift's own exports, the exchange's `changed_by`: what the proxy's rules did to it."""


_fields_of = cache(msgspec.structs.fields)


def coerced(value: Any, kind: type[S]) -> S:
    """Build the struct from loosely typed data. A field that cannot be converted counts as unknown or empty."""
    given = as_object(value)
    arguments = {}
    for described in _fields_of(kind):
        field_value = given.get(described.encode_name)
        if field_value is not None:
            arguments[described.name] = _coerced_field(field_value, described.type)
    return kind(**arguments)


def _coerced_field(value: Any, kind: Any) -> Any:
    if kind is Any:
        return value
    if kind is float:
        known = number(value)
        return UNKNOWN if known is None else known
    if kind == list[Header]:
        return [Header(name, header_value) for name, header_value in header_list(value)]
    if isinstance(kind, type) and issubclass(kind, Struct):
        return coerced(value, kind)
    return text(value)
