"""Text that is not data through and through: HTML, XML, event streams, scripts."""

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Self

from .assignments import assignments
from .field import Content, Decoded, Field, Step, located
from .json_content import MAX_DEPTH

if TYPE_CHECKING:
    from xml.etree.ElementTree import Element

    from selectolax.lexbor import LexborNode

_HTML_START = re.compile(r"\s*<(?:!doctype html|html|head|body|meta|div|form|script)\b", re.IGNORECASE)
_VALUE_ATTRIBUTES = {"input": "value", "button": "value", "meta": "content"}
_UNNAMED_VALUES = ("value", "string", "data", "integer", "int")
_LAYOUT_ATTRIBUTES = frozenset({"class", "style", "type", "rel", "name", "property", "d"})
# The HTML parser's time grows with the square of the nesting depth.
_MAX_UNCLOSED_TAGS = 20_000


class Text(Decoded):
    kind = "text"

    @classmethod
    def read(cls, content: Content) -> Self | None:
        return cls(content) if content.is_text else None

    def fields(self) -> Iterator[Field]:
        text = self.content.text
        if len(text) < 8192 and len(text.split(None, 1)) == 1:
            yield located("line", 0, text.strip())
        yield from assignments(text)


class Html(Decoded):
    kind = "html"

    @classmethod
    def read(cls, content: Content) -> Self | None:
        if not content.is_text:
            return None
        text = content.text
        is_html = ("html" in content.mime and "<" in text) or _HTML_START.match(text)
        return cls(content) if is_html and text.count("<") - 2 * text.count("</") < _MAX_UNCLOSED_TAGS else None

    def fields(self) -> Iterator[Field]:
        from selectolax.lexbor import LexborHTMLParser

        root = LexborHTMLParser(self.content.text).root
        for node in root.traverse() if root else ():
            if node.is_element_node:
                yield from _element_fields(node)


def _element_fields(node: "LexborNode") -> Iterator[Field]:
    tag, attributes = node.tag or "", node.attributes
    label = next((key for key in ("name", "property", "id") if attributes.get(key)), "")
    name = attributes[label] or "" if label else ""
    element = Step("html", f"{tag}[{label}={name}]" if label else tag)
    for attribute, value in attributes.items():
        if value and attribute not in _LAYOUT_ATTRIBUTES:
            own_value = _VALUE_ATTRIBUTES.get(tag) == attribute
            yield Field((element, Step("attribute", attribute)), name if own_value else attribute, value, "html-entity")
    if text := node.text(deep=False).strip():
        script = (
            Content(text.encode(), attributes.get("type") or "text/javascript", "utf-8") if tag == "script" else None
        )
        yield Field((element,), name if tag == "textarea" else "", text, "html-entity", script)


class Xml(Decoded):
    kind = "xml"

    def __init__(self, content: Content, root: "Element") -> None:
        super().__init__(content)
        self.root = root

    @classmethod
    def read(cls, content: Content) -> Self | None:
        if not content.is_text or not content.text.lstrip().startswith("<"):
            return None
        from defusedxml import ElementTree

        try:
            return cls(content, ElementTree.fromstring(content.text.lstrip()))
        except (ElementTree.ParseError, ValueError):
            return None

    def fields(self) -> Iterator[Field]:
        stack = [(self.root, "", 0, "")]
        while stack:
            element, parent, depth, given_name = stack.pop()
            name = element.tag.rpartition("}")[2]
            path = f"{parent}/{name}" if parent else name
            for key, value in element.attrib.items():
                attribute = key.rpartition("}")[2]
                label = element.get("name", element.get("key", name)) if attribute == "value" else attribute
                yield Field((Step("xml", f"{path}/@{attribute}"),), label, value, "html-entity")
            if text := (element.text or "").strip():
                yield Field((Step("xml", path),), given_name or element.get("name", name), text, "html-entity")
            if depth < MAX_DEPTH:
                inner = [(child, path, depth + 1, label) for child, label in _labelled_children(element, given_name)]
                stack.extend(reversed(inner))


def _labelled_children(element: "Element", label: str) -> Iterator[tuple["Element", str]]:
    """In a property list or XML-RPC, one element names the next. The first inherits its parent's label."""
    for child in element:
        yield child, label if child.tag in _UNNAMED_VALUES else ""
        label = (child.text or "") if child.tag in ("key", "name") else ""


class EventStream(Decoded):
    kind = "sse"

    @classmethod
    def read(cls, content: Content) -> Self | None:
        return cls(content) if content.mime == "text/event-stream" and content.is_text else None

    def fields(self) -> Iterator[Field]:
        for number, event in enumerate(self.shown()):
            yield located("sse", number, event.get("data", ""))
            if "id" in event:
                yield Field((Step("sse", number), Step("attribute", "id")), "id", event["id"])

    def shown(self) -> Any:
        events = []
        for block in re.sub(r"\r\n?", "\n", self.content.text).split("\n\n"):
            event: dict[str, list[str]] = {}
            for name, _, value in (line.partition(":") for line in block.split("\n")):
                if name:
                    event.setdefault(name, []).append(value.removeprefix(" "))
            if event:
                events.append({name: "\n".join(lines) for name, lines in event.items()})
        return events
