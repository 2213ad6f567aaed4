"""XML documents, including property lists and XML-RPC."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple, Self

from capsift.codecs.encodings.html_entities import HtmlEntities
from capsift.content.decoder_input import Content
from capsift.content.field import Field, Step
from capsift.content.json_content import MAX_DEPTH

from . import Decoder, decoder

if TYPE_CHECKING:
    from xml.etree.ElementTree import Element

# In `<key>pin</key><string>1234</string>`, the first element labels the second. The tags match in any case.
_LABEL_TAGS = ("key", "name")
_UNNAMED_VALUE_TAGS = ("value", "string", "data", "integer", "int")


class _Located(NamedTuple):
    element: "Element"
    path: str
    depth: int
    label: str
    """The name that another element gives to this one's value."""


@decoder(order=90)
class Xml(Decoder):
    kind = "xml"
    is_literal = True

    def __init__(self, content: Content, root: "Element") -> None:
        super().__init__(content)
        self.root = root

    @classmethod
    def read(cls, content: Content) -> Self | None:
        if not content.is_text:
            return None
        text = content.text.lstrip()
        if not text.startswith("<"):
            return None
        from defusedxml import ElementTree

        try:
            return cls(content, ElementTree.fromstring(text))
        except (ElementTree.ParseError, ValueError):
            return None

    def read_fields(self) -> Iterator[Field]:
        stack = [_Located(self.root, _local_name(self.root.tag), depth=0, label="")]
        while stack:
            current = stack.pop()
            yield from _own_fields(current)
            if current.depth < MAX_DEPTH:
                stack += reversed(_children(current))


def _local_name(name: str) -> str:
    """Return the name without its `{namespace}`."""
    return name.rpartition("}")[2]


def _own_fields(located: _Located) -> Iterator[Field]:
    """Yield the fields of the element's attributes and text, without those of its children."""
    element = located.element
    tag = _local_name(element.tag)
    for qualified_name, value in element.attrib.items():
        attribute = _local_name(qualified_name)
        name = attribute
        if attribute.lower() == "value":  # as in <add key="password" value="…"/>
            attributes = {key.lower(): text for key, text in element.attrib.items()}
            name = attributes.get("name", attributes.get("key", tag))
        yield Field((Step("xml", f"{located.path}/@{attribute}"),), name, value, HtmlEntities.name)
    text = (element.text or "").strip()
    if text:
        name = located.label or element.get("name", tag)
        yield Field((Step("xml", located.path),), name, text, HtmlEntities.name)


def _children(parent: _Located) -> list[_Located]:
    """Return the element's children with their labels.

    In a property list or XML-RPC, a `key` or `name` labels the next element, if that is an unnamed value. A label
    passes on to such a first child too: in `<name>pin</name><value><int>1234</int></value>`, `int` is labelled `pin`.
    """
    children = []
    label_for_next = parent.label
    for child in parent.element:
        tag = _local_name(child.tag)
        label = label_for_next if tag.lower() in _UNNAMED_VALUE_TAGS else ""
        children.append(_Located(child, f"{parent.path}/{tag}", parent.depth + 1, label))
        if tag.lower() in _LABEL_TAGS:
            label_for_next = child.text or ""
        else:
            label_for_next = ""
    return children
