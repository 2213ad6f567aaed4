"""HTML pages: the attributes and text of each element, and what its scripts hold."""

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, Self

from capsift.codecs.encodings.html_entities import HtmlEntities
from capsift.content.decoder_input import MAX_NESTING, Content
from capsift.content.field import Field, Step

from . import Decoder, decoder

if TYPE_CHECKING:
    from selectolax.lexbor import LexborNode

_HTML_START = re.compile(r"\s*<(?:!doctype html|html|head|body|meta|div|form|script)\b", re.IGNORECASE)
_NAMING_ATTRIBUTES = ("name", "property", "id")
_VALUE_ATTRIBUTES = {"input": "value", "button": "value", "meta": "content"}
"""By tag, the attribute that holds the value which the element's name stands for."""
# Attributes that hold no data, and so give no field. `d` is the outline of an SVG path.
_LAYOUT_ATTRIBUTES = frozenset({"class", "style", "type", "rel", "name", "property", "d"})
# The HTML parser's time grows with the square of the nesting depth.
_MAX_UNCLOSED_TAGS = 20_000


@decoder(order=80)
class Html(Decoder):
    kind = "html"
    is_literal = True

    @classmethod
    def read(cls, content: Content) -> Self | None:
        if not content.is_text:
            return None
        text = content.text
        is_labelled = "html" in content.mime and "<" in text
        if not is_labelled and not _HTML_START.match(text):
            return None
        closing_tags = text.count("</")
        opening_tags = text.count("<") - closing_tags
        unclosed_tags = opening_tags - closing_tags
        if unclosed_tags >= _MAX_UNCLOSED_TAGS:
            return None
        return cls(content)

    def read_fields(self) -> Iterator[Field]:
        for element in _elements_in(self.content.text):
            yield from _element_fields(element)


def _elements_in(html: str, depth: int = 0) -> Iterator["LexborNode"]:
    """Yield the elements in document order, with those inside a `<template>`, which the parser keeps apart."""
    from selectolax.lexbor import LexborHTMLParser

    root = LexborHTMLParser(html).root
    if root is None:
        return
    for node in root.traverse():
        if node.is_element_node:
            yield node
        if node.tag == "template" and depth < MAX_NESTING:
            # `<template><p>…` becomes `</template><p>…`. The parser skips that stray end tag and reads the content.
            yield from _elements_in((node.html or "").replace("<", "</", 1), depth + 1)


def _element_fields(node: "LexborNode") -> Iterator[Field]:
    """Yield a field for each of the element's attributes that holds data, and then one for its own text."""
    tag = node.tag or ""
    attributes = node.attributes
    element_name, selector = _name_and_selector(tag, attributes)
    element = Step("html", selector)
    for attribute, value in attributes.items():
        if value and attribute not in _LAYOUT_ATTRIBUTES:
            name = element_name if attribute == _VALUE_ATTRIBUTES.get(tag) else attribute
            yield Field((element, Step("attribute", attribute)), name, value, HtmlEntities.name)
    text = node.text(deep=False).strip()
    if text:
        yield _text_field(node, element, element_name, text)


def _text_field(node: "LexborNode", element: Step, element_name: str, text: str) -> Field:
    """Return an element's text as a field. A text area's has the element's name, and a script's is decoded further."""
    field = Field((element,), "", text, HtmlEntities.name)
    if node.tag == "textarea":
        field.name = element_name
    elif node.tag == "script":
        field.content = Content(text.encode(), node.attributes.get("type") or "text/javascript", "utf-8")
    return field


def _name_and_selector(tag: str, attributes: dict[str, str | None]) -> tuple[str, str]:
    """Return the element's name, if it has one, and its selector, such as `input[name=_csrf]`."""
    for attribute in _NAMING_ATTRIBUTES:
        name = attributes.get(attribute)
        if name:
            return name, f"{tag}[{attribute}={name}]"
    return "", tag
