"""`Field`, a value with its place in a message, and the ways in which that place is written."""

import json
import re
from typing import NamedTuple

from msgspec import Struct

from .decoder_input import Content

JsonPath = tuple[str | int, ...]

DOCUMENT_KINDS = ("json", "msgpack", "cbor")
"""The kinds of step whose key is a path into data with JSON's shape and names."""
ENCODED = "encoded"
"""The kind of a step into an encoded value. Its key is the codec's name."""

# Steps that a program needs to reach a value, but that would only lengthen its place for a reader.
_HIDDEN_STEPS = frozenset(
    {"scheme", "basic", "quoted", ENCODED, "assigned", "frame", "attribute", "line", "part", "record"}
)
# A key that can follow a dot in a path without being misread.
_PLAIN_KEY = re.compile(r"[^\s.\[\]|\"]+")


class Step(NamedTuple):
    """The way from a field to one inside it, such as the query parameter `code`."""

    kind: str
    key: str | int | JsonPath = ""
    """A name or a position. It is a tuple only for a path into JSON, or into data of that shape such as protobuf."""

    def __str__(self) -> str:
        if isinstance(self.key, tuple):
            return f"{self.kind}:{dotted(self.key)}"
        return f"{self.kind}:{self.key}"


def dotted(path: JsonPath) -> str:
    """Return the path written as `items[0].id`, or `$` if it is empty."""
    text = ""
    for key in path:
        if isinstance(key, str) and _PLAIN_KEY.fullmatch(key):
            text += f".{key}"
        else:
            text += f"[{json.dumps(key, ensure_ascii=False)}]"
    return text.removeprefix(".") or "$"


class Field(Struct):
    """One value in a message, such as a header, a query parameter or a string in a JSON body."""

    steps: tuple[Step, ...]
    """The way to the value, from the outside in."""
    name: str
    """What the message calls it: a header's name, the last key of a JSON path."""
    value: str
    via: str = ""
    """The name of the encoding that was undone to get it from the field around it."""
    content: Content | None = None
    """Set for a body, a WebSocket message or a binary part, instead of `value`. A script or a text file has both."""
    is_number: bool = False

    @property
    def where(self) -> str:
        """The place for a reader, such as `header:location|query:code`."""
        shown_steps = [str(step) for step in self.steps if step.kind not in _HIDDEN_STEPS]
        return "|".join(shown_steps) or "body"

    @property
    def kind(self) -> str:
        """The kind of the last step."""
        if not self.steps:
            return "body"
        return self.steps[-1].kind


def name_in(where: str) -> str:
    """Return the key of a place's last step: `user.role` for `json:user.role`. A path's segment gives `path`."""
    _, _, last_step = where.rpartition("|")
    kind, _, key = last_step.partition(":")
    if kind == "path" or not key:
        return kind
    return key


def located(kind: str, key: str | int, value: str, via: str = "") -> Field:
    """Return a field of one step. A key that is text is also its name."""
    name = key if isinstance(key, str) else ""
    return Field((Step(kind, key),), name, value, via)
