"""Judges whether two requests do the same thing, by the names of the fields in each request and in its response."""

import re
from collections.abc import Callable
from enum import Enum, auto
from functools import cached_property
from typing import Any

from capsift.model import Exchange, Message

from .decoder_input import Content
from .decoders import decode
from .form_syntax import form_pairs

_MAX_BODY_BYTES = 1_000_000
_MAX_JSON_DEPTH = 2
_DIGITS = re.compile(r"\d+")
_FORM_CONTROL = re.compile(r"<(?:input|select|textarea)\b[^<>]{0,1000}>", re.IGNORECASE)
# The value of a tag's `name` attribute.
_CONTROL_NAME = re.compile(r"""\sname=["']?([^"'\s>]+)""", re.IGNORECASE)
_TYPE_OTHER_THAN_TEXT = r"""\stype=(?!["']?(?:text|search)\b)"""
# An `<input>` whose type is `text` or `search`, or that has no type.
_TEXT_BOX = re.compile(rf"<input\b(?!.*{_TYPE_OTHER_THAN_TEXT})", re.IGNORECASE | re.DOTALL)


class Likeness(Enum):
    SAME = auto()
    DIFFERENT = auto()
    UNKNOWN = auto()


class Call:
    """A request's parameters, for comparing it with other requests.

    `body` holds the top-level fields of the request's body. `load` returns the whole exchange, and is called only if
    the response is needed.
    """

    def __init__(
        self, method: str, query: str, body: dict[str, Any], failed: bool, load: Callable[[], Exchange]
    ) -> None:
        self.method = method
        self.failed = failed
        self.query = dict(form_pairs(query))
        self.body = body
        self.parameters: dict[str, Any] = self.body | self.query
        self._load = load

    @cached_property
    def _response(self) -> Content:
        return Content.of(self._load().response)

    @cached_property
    def json_keys(self) -> set[str]:
        """The keys in a JSON response's first two levels. Empty for any other response, or one with an error."""
        if "json" not in self._response.mime or len(self._response.data) > _MAX_BODY_BYTES:
            return set()
        document = decode(self._response).shown()
        if isinstance(document, dict) and (document.get("error") or document.get("errors")):
            return set()
        return key_paths(document, _MAX_JSON_DEPTH)

    @cached_property
    def form_controls(self) -> dict[str, str]:
        """The tag of each form control in an HTML response, by the control's name."""
        if "html" not in self._response.mime:
            return {}
        controls = {}
        for tag in _FORM_CONTROL.findall(self._response.text):
            name = _CONTROL_NAME.search(tag)
            if name:
                controls[_without_numbers(name[1])] = tag
        return controls

    def has_text_box(self, name: str) -> bool:
        """Return whether the response is a page on which the user can type a value for this parameter."""
        return bool(_TEXT_BOX.match(self.form_controls.get(_without_numbers(name), "")))


def likeness(first: Call, second: Call) -> Likeness:
    """Judge whether two calls of one method and path do the same thing.

    They differ if each has body fields or form controls that the other lacks, or if their answers' JSON keys mostly
    differ. Only two GETs that got similar JSON count as the same. The answer to a failed call is no evidence.
    Nor are the names in the query, since two searches may well use different filters.
    """
    if _each_has_its_own(_body_names(first), _body_names(second)):
        return Likeness.DIFFERENT
    if first.failed or second.failed:
        return Likeness.UNKNOWN
    if _each_has_its_own(set(first.form_controls), set(second.form_controls)):
        return Likeness.DIFFERENT
    if not first.json_keys or not second.json_keys:
        return Likeness.UNKNOWN
    if _mostly_differ(first.json_keys, second.json_keys):
        return Likeness.DIFFERENT
    # Different writes often get the same answer, such as {"ok": true}.
    return Likeness.SAME if first.method == "GET" else Likeness.UNKNOWN


def _body_names(call: Call) -> set[str]:
    return {_without_numbers(name) for name in call.body}


def _mostly_differ(first: set[str], second: set[str]) -> bool:
    return _each_has_its_own(first, second) and len(first.symmetric_difference(second)) > len(first & second)


def _each_has_its_own(first: set[str], second: set[str]) -> bool:
    """Return whether each set has a name that the other lacks. Optional fields alone seldom cause that."""
    return bool(first - second and second - first)


def _without_numbers(name: str) -> str:
    """Return the name with each number as 0, so that `item[1]` and `item[2]` are equal."""
    return _DIGITS.sub("0", name)


def top_level_fields(request: Message) -> dict[str, Any]:
    """Return the fields of a form or the members of a JSON object."""
    if len(request.body.data) > _MAX_BODY_BYTES:
        return {}
    decoded = decode(Content.of(request))
    if decoded.kind not in ("json", "form", "multipart"):
        return {}
    fields = decoded.shown()
    return fields if isinstance(fields, dict) else {}


def key_paths(node: Any, depth: int) -> set[str]:
    """Return the dotted paths of the keys down to this depth. A list's first item stands for the list."""
    while isinstance(node, list) and node:
        node = node[0]
    if not isinstance(node, dict) or depth == 0:
        return set()
    paths = set()
    for key, value in node.items():
        name = _without_numbers(key)
        paths.add(name)
        paths.update(f"{name}.{inner}" for inner in key_paths(value, depth - 1))
    return paths
