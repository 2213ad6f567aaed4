"""The model of HTTP traffic, into which every capture format and proxy is read."""

from collections.abc import Iterator
from enum import StrEnum
from functools import lru_cache
from typing import Literal, NamedTuple

from msgspec import Struct, field

Side = Literal["request", "response"]
SIDES: tuple[Side, Side] = ("request", "response")
Headers = list[tuple[str, str]]
REDIRECTS = (301, 302, 303, 307, 308)
BROWSERS_OWN_REQUEST = "made by the browser for itself, not for a page"
"""The `comment` of an exchange that the capture file marks as the browser's own, such as a check for updates."""
_MAX_PORT_DIGITS = 5
_OUTSIDE_THE_BODY = ("url:", "path:", "query:", "fragment:", "header:", "cookie:", "set-cookie:", "trailer:", "ws:")
"""How the place of a field begins if the field is not in the body, as in `header:accept`."""
_NESTING_MARKS = (".", "[", "|")
"""In a field's place, one of these begins a step inwards: to a member, a list item or a decoded value."""


class BodyState(StrEnum):
    WHOLE = "whole"
    EMPTY = "empty"
    CUT = "cut"
    NOT_CAPTURED = "not_captured"


class Body(Struct, omit_defaults=True):
    """A message's content, with transfer and content encodings removed."""

    data: bytes = b""
    state: BodyState = BodyState.EMPTY
    charset: str = ""
    """Set where the exporter re-encoded the text, so that the Content-Type header no longer applies."""
    note: str = ""
    """What was done to get `data`, or why part of it is missing."""
    undecodable: bool = False
    """`data` is still compressed, because it could not be unpacked."""
    file: str = ""
    """The path of a file with the whole body, if `data` is only the start of a large download in the live session."""
    file_size: int = 0

    @property
    def size(self) -> int:
        return self.file_size or len(self.data)

    @property
    def complete(self) -> bool:
        return self.state in ("whole", "empty") and not self.undecodable


def first_header(headers: Headers, name: str) -> str:
    """Return the value of the first header with this lower-case name, or an empty string."""
    size = len(name)  # comparing lengths first is quicker than lowering every name
    for key, value in headers:
        if len(key) == size and key.lower() == name:
            return value
    return ""


class Message(Struct, omit_defaults=True):
    """One side of an exchange. Headers keep their order and repeats; pseudo-headers are not among them."""

    headers: Headers = []
    body: Body = field(default_factory=Body)
    content_type: str = ""
    """The Content-Type header or, without one, the type that the capture file states."""
    trailers: Headers = []

    def header(self, name: str) -> str:
        """Return the value of the first header of this name, or an empty string. `name` must be in lower case."""
        return first_header(self.headers, name)

    def all_headers(self, name: str) -> list[str]:
        return [value for key, value in self.headers if key.lower() == name]

    @property
    def mime(self) -> str:
        return mime_of(self.content_type)


class WebSocketMessage(Struct, omit_defaults=True):
    side: Side
    """`request` for what the client sent."""
    data: bytes = b""
    kind: Literal["text", "binary", "close"] = "text"
    time: float | None = None


class Timings(Struct, omit_defaults=True):
    """Milliseconds in each phase. The phases do not overlap: `connect` leaves out `tls`."""

    blocked: float = 0
    dns: float = 0
    connect: float = 0
    tls: float = 0
    send: float = 0
    wait: float = 0
    receive: float = 0


class Url(NamedTuple):
    scheme: str
    authority: str
    path: str
    query: str
    fragment: str

    @classmethod
    def parse(cls, url: str) -> "Url":
        """Split without validating: captures hold URLs that `urlsplit` refuses, and must stay as they were written."""
        rest, _, fragment = url.partition("#")
        rest, _, query = rest.partition("?")
        scheme, separator, after = rest.partition("://")
        if not separator or not scheme.isalnum():
            return cls("", "", rest, query, fragment)
        authority, _, path = after.partition("/")
        return cls(scheme.lower(), authority, f"/{path}", query, fragment)

    @property
    def address(self) -> str:
        """Host and port as a Host header would give them."""
        return self.authority.rpartition("@")[2]

    @property
    def host(self) -> str:
        return _host_in(self.authority)

    @property
    def port(self) -> int:
        after_ipv6_address = self.address.rpartition("]")[2]
        port = after_ipv6_address.partition(":")[2]
        if port.isdecimal() and len(port) <= _MAX_PORT_DIGITS:
            return int(port)
        return 443 if self.secure else 80

    @property
    def secure(self) -> bool:
        return self.scheme in ("https", "wss")

    @property
    def target(self) -> str:
        """The path and query, as in a request line."""
        return f"{self.path}?{self.query}" if self.query else self.path


class EncryptedPlace(Struct, frozen=True, omit_defaults=True):
    """A value that the app had encrypted, and that a rule of `decrypt` points at."""

    side: Side
    where: str
    """Such as `json:data` or `query:q`. It is `body` for a whole body or a whole WebSocket message."""
    message: int | None = None
    """The number of its WebSocket message, if it is in one."""
    failure: str = ""
    """Why the value is still ciphertext. Empty if the exchange holds its plain text."""

    @property
    def is_in_url(self) -> bool:
        return self.where.startswith("query:")

    @property
    def is_whole_body(self) -> bool:
        return self.where == "body" and self.message is None

    def covers(self, where: str) -> bool:
        """Return whether a field is this value or lies inside it: `json:data` covers `json:data.user`."""
        if self.is_whole_body and not where.startswith(_OUTSIDE_THE_BODY):
            return True
        return where == self.where or any(where.startswith(self.where + mark) for mark in _NESTING_MARKS)


class Change(Struct, frozen=True, omit_defaults=True):
    """A rule or a switch of the recording proxy that acted on an exchange."""

    tool: str
    """Such as `mock`, `rewrite` or `throttling`."""
    name: str = ""
    """The rule's name, or the throttling preset."""
    sets_outcome: bool = False
    """The status, or the lack of a response, is the proxy's doing and not the server's."""

    @property
    def is_throttling(self) -> bool:
        return self.tool == "throttling"

    def __str__(self) -> str:
        return f"{self.tool} {self.name}".strip()


class Exchange(Struct, omit_defaults=True):
    method: str
    url: str
    request: Message = field(default_factory=Message)
    response: Message = field(default_factory=Message)
    status: int | None = None
    """None where no response was seen."""
    reason: str = ""
    http_version: str = ""
    started: float | None = None
    """Seconds since the epoch."""
    duration_ms: float | None = None
    timings: Timings | None = None
    messages: list[WebSocketMessage] = []
    error: str = ""
    """Why the exchange failed below HTTP, in the recorder's words."""
    parse_error: str = field(default="", name="oddity")
    """What was wrong with the entry itself. Stored sessions and replies call it `oddity`."""
    comment: str = ""
    in_flight: bool = False
    tunnel: bool = False
    """A CONNECT tunnel that was not decrypted."""
    client_address: str = ""
    server_address: str = ""
    request_frames: list[int] = []
    response_frames: list[int] = []
    index: int = -1
    """Its position in the capture, from 0. The store sets it."""
    encrypted: tuple[EncryptedPlace, ...] = ()
    arrivals: list[tuple[int, float]] = []
    """When the first pieces of a streamed response arrived, as (body bytes so far, milliseconds since the request's
    first byte). Only packet captures and the embedded proxy record them.
    """
    changed_by: tuple[Change, ...] = ()

    def side(self, side: Side) -> Message:
        return self.request if side == "request" else self.response

    def sides(self) -> Iterator[tuple[Side, Message]]:
        yield "request", self.request
        yield "response", self.response

    @property
    def target(self) -> Url:
        """The parsed URL."""
        return Url.parse(self.url)

    @property
    def client_host(self) -> str:
        """The client's address without its port. Proxies write an IPv6 one without brackets, as in `::1:5000`."""
        host, _, port = self.client_address.rpartition(":")
        has_port = bool(host) and port.isdecimal() and not host.endswith(":")  # the 1 of a bare `::1` is no port
        return (host if has_port else self.client_address).strip("[]")

    def was_encrypted(self, side: Side, where: str) -> bool:
        """Return whether the field at this place of the URL or the body travelled inside the app's own encryption.

        Only what was decrypted counts: a value that is still ciphertext gives False.
        """
        for place in self.encrypted:
            is_decrypted = not place.failure
            is_in_this_message = place.side == side and place.message is None
            if is_decrypted and is_in_this_message and place.covers(where):
                return True
        return False

    @property
    def first_byte_ms(self) -> float:
        """How long after the start the response began, as precisely as the source records it."""
        phases = self.timings
        if phases:
            return phases.blocked + phases.dns + phases.connect + phases.tls + phases.send + phases.wait
        return self.duration_ms or 0


@lru_cache(maxsize=512)
def _host_in(authority: str) -> str:
    address = authority.rpartition("@")[2].lower()
    if address.startswith("["):  # an IPv6 address
        return address[1:].partition("]")[0]
    return address.partition(":")[0]


@lru_cache(maxsize=512)
def mime_of(content_type: str) -> str:
    return content_type.partition(";")[0].strip().lower()
