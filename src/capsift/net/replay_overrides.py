"""Applies a caller's overrides to a captured request. Its scheme, host and port cannot be overridden."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote

from capsift.content.decoder_input import Content
from capsift.content.decoders.json import Json
from capsift.content.form_syntax import unquote
from capsift.content.json_numbers import write_json
from capsift.content.text import to_bytes
from capsift.errors import InvalidParameter
from capsift.model import Body, BodyState, Exchange, Headers, Message, Url

from .json_paths import remove_at_path, set_at_path, steps_to
from .replay_headers import adapted_headers, sendable_headers

_METHOD = re.compile(r"[A-Za-z][A-Za-z0-9_-]{0,31}")
_METHODS_WITHOUT_BODY = ("GET", "HEAD")
# A second slash or a backslash at the start reads as a host to some servers and proxies.
_PATH = re.compile(r"/(?![/\\])[^\x00-\x1f\x7f#]*")


@dataclass
class Overrides:
    """The changes to make to a request. A value of None removes the parameter, header or field."""

    query: dict[str, Any] = field(default_factory=dict)
    headers: dict[str, Any] = field(default_factory=dict)
    json: dict[str, Any] = field(default_factory=dict)
    body: str | None = None
    method: str = ""
    path: str = ""
    """With a `?`, it replaces the query too."""
    resolve_key: Callable[[str], str] = str
    """Replaces the masks in a key of a `json` path by their real values. The default leaves the key as it is.

    It is applied after the path is split into keys, since a real value may hold dots.
    """

    @property
    def names_a_host(self) -> bool:
        return any(_is_host_or_pseudo_header(name) for name in self.headers)

    @property
    def gives_body(self) -> bool:
        """Whether the overrides set or edit the body."""
        return self.body is not None or bool(self.json)

    @property
    def gives_json_body(self) -> bool:
        body_text = self.body or ""
        return bool(self.json) or body_text.lstrip().startswith(("{", "["))


def _is_host_or_pseudo_header(header: str) -> bool:
    """Return whether the header could send the request to another site, and so cannot be overridden."""
    return header.strip().lower() == "host" or header.startswith(":")


def changed_request(captured: Exchange, overrides: Overrides) -> Exchange:
    """Return the request to send. Raises InvalidParameter if its body is missing or an override does not fit it."""
    method = _checked_method(overrides.method) or captured.method
    url = _with_path(captured.target, overrides.path)
    url = url._replace(query=_changed_query(url.query, overrides.query))
    stays_get_or_head = method == captured.method and method in _METHODS_WITHOUT_BODY
    if stays_get_or_head:
        message = captured.request  # with its body, if it was captured with one
    else:
        message = _for_method(captured.request, method, overrides)
    body = _changed_body(message, overrides)
    # A body is stored decompressed, so only one that could not be decoded still needs its Content-Encoding.
    captured_headers = adapted_headers(message, url, is_compressed=body.undecodable)
    headers = sendable_headers(_changed_headers(captured_headers, overrides.headers))
    return unsent_exchange(method, url, Message(headers, body), captured.http_version)


def _checked_method(method: str) -> str:
    if method and not _METHOD.fullmatch(method):
        raise InvalidParameter("method must be an HTTP method, such as PUT.")
    if method.upper() == "CONNECT":
        raise InvalidParameter("A CONNECT would open a tunnel to another server. Choose another method.")
    return method.upper()


def _with_path(url: Url, path: str) -> Url:
    if not path:
        return url
    if not _PATH.fullmatch(path):
        raise InvalidParameter(
            "path must start with one /, as in /api/items?page=2, and hold no # or control character. "
            "A replay always goes to the captured scheme, host and port."
        )
    new_path, has_query, query = path.partition("?")
    if has_query:
        return url._replace(path=new_path, query=query)
    return url._replace(path=new_path)


def _for_method(captured: Message, method: str, overrides: Overrides) -> Message:
    """Adapt the captured message to the method that it is sent with.

    A GET or HEAD loses the captured body and its `Content-*` headers, unless the overrides set or edit a body.
    A request that had no body starts from `{}` if the overrides give it JSON.
    """
    if method in _METHODS_WITHOUT_BODY and not overrides.gives_body:
        return Message([(name, value) for name, value in captured.headers if not name.lower().startswith("content-")])
    had_body = captured.body.state is not BodyState.EMPTY or captured.content_type
    if overrides.gives_json_body and not had_body:
        return Message(captured.headers, _text_body("{}"), content_type="application/json")
    return captured


def unsent_exchange(method: str, url: Url, request: Message, http_version: str) -> Exchange:
    """Return an exchange without a response. Its URL has neither user information nor a fragment."""
    request.content_type = request.header("content-type")
    return Exchange(method, f"{url.scheme}://{url.address}{url.target}", request, http_version=http_version)


def _as_text(value: Any) -> str:
    if isinstance(value, str):
        return value
    return write_json(value, (", ", ": "))


def _changed_query(query: str, changes: dict[str, Any]) -> str:
    """Return the query with the changes applied.

    Pairs that do not change keep their encoding and place, since a signature may cover them. A new value takes the
    place of the first pair of its name, and further pairs of that name are dropped.
    """
    new_pairs = {}
    for name, value in changes.items():
        if value is not None:
            new_pairs[name] = f"{quote(name, safe='[]')}={quote(_as_text(value), safe='')}"

    captured_pairs = query.split("&") if query else []
    pairs = []
    for pair in captured_pairs:
        encoded_name = pair.partition("=")[0]
        name = unquote(encoded_name.replace("+", " "))
        if name not in changes:
            pairs.append(pair)
            continue
        replacement = new_pairs.pop(name, None)  # None if the name is removed, or an earlier pair took its new value
        if replacement:
            pairs.append(replacement)
    pairs.extend(new_pairs.values())  # those whose name the query did not have
    return "&".join(pairs)


def _changed_headers(captured: Headers, changes: dict[str, Any]) -> Headers:
    """Return the captured headers that are not overridden, then the overrides."""
    changes = {name: value for name, value in changes.items() if not _is_host_or_pseudo_header(name)}
    overridden = {name.lower() for name in changes}
    kept = [(name, value) for name, value in captured if name.lower() not in overridden]
    added = [(name, _as_text(value)) for name, value in changes.items() if value is not None]
    return kept + added


def _changed_body(captured: Message, overrides: Overrides) -> Body:
    body = _whole_body(captured) if overrides.body is None else _text_body(overrides.body)
    if overrides.json:
        return _with_json_changes(body, captured.content_type, overrides)
    return body


def _whole_body(captured: Message) -> Body:
    """Return the captured body. Raises InvalidParameter if the capture lacks any of it."""
    body = captured.body
    if body.state in (BodyState.NOT_CAPTURED, BodyState.CUT):
        problem = "was not captured" if body.state is BodyState.NOT_CAPTURED else "is cut or damaged in the capture"
        raise InvalidParameter(f"The request's body {problem}, so it cannot be sent as it was. Give body_text.")
    return body


def _with_json_changes(body: Body, content_type: str, overrides: Overrides) -> Body:
    document = Json.read(Content(body.data, content_type, body.charset))
    if not document:
        raise InvalidParameter("json_overrides needs a JSON body. For any other, give body_text.")
    for path, value in overrides.json.items():
        try:
            steps = steps_to(path, document.value, overrides.resolve_key)
            if value is None:
                remove_at_path(document.value, steps)
            else:
                set_at_path(document.value, steps, value)
        except (ValueError, IndexError, TypeError, AttributeError):
            raise InvalidParameter(
                f"json_overrides: the body has no place for {path}. Write it like items[0].id."
            ) from None
    return _text_body(write_json(document.value))


def _text_body(text: str) -> Body:
    return Body(to_bytes(text), BodyState.WHOLE, "utf-8")
