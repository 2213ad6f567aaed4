"""Edits an XML file by splicing its bytes, so that all that is not edited stays exactly as it was."""

import re
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from .settings_xml import to_xml

# A tag, in which a quoted attribute value may hold a `>`.
_TAG = re.compile(rb"""<(?:"[^"]*"|'[^']*'|[^"'>])*>""")
_INDENT = "  "


class XmlFile:
    """The bytes of an XML file, with their parsed tree.

    Each edit parses the result again, so elements found before it are no longer valid. Bad XML raises ValueError.
    """

    def __init__(self, data: bytes) -> None:
        if b"\0" in data:
            raise ValueError("it is not UTF-8 text")
        self._newline = "\r\n" if b"\r\n" in data else "\n"
        self._load(data)

    def _load(self, data: bytes) -> None:
        parser = expat.ParserCreate()
        builder = TreeBuilder()
        start_tag_offsets: dict[Element, int] = {}
        end_tag_offsets: dict[Element, int] = {}

        def on_start_tag(tag: str, attributes: dict[str, str]) -> None:
            start_tag_offsets[builder.start(tag, attributes)] = parser.CurrentByteIndex

        def on_end_tag(tag: str) -> None:
            end_tag_offsets[builder.end(tag)] = parser.CurrentByteIndex

        def on_doctype(*_: object) -> None:
            raise ValueError("it has a DOCTYPE")

        parser.StartElementHandler = on_start_tag
        parser.EndElementHandler = on_end_tag
        parser.CharacterDataHandler = builder.data
        parser.StartDoctypeDeclHandler = on_doctype
        try:
            parser.Parse(data, True)
        except (expat.ExpatError, LookupError) as error:
            raise ValueError(str(error)) from None
        self.data = data
        self.root = builder.close()
        self._start_tag_offsets = start_tag_offsets
        self._end_tag_offsets = end_tag_offsets

    def replace(self, old: Element, new: Element) -> None:
        self._splice(self._start(old), self._end(old), self._serialize(new, self._depth(old)))

    def remove(self, old: Element) -> None:
        """Remove the element, and the white space before it."""
        self._splice(self._start_of_space_before(self._start(old)), self._end(old), "")

    def insert(self, parent: Element, child: Element, *, first: bool = False) -> None:
        """Add the child on a line of its own, as the parent's last child or its first."""
        depth = self._depth(parent)
        added = self._line_break(depth + 1) + self._serialize(child, depth + 1)
        content_start = self._after_tag(self._start(parent))
        if self._is_self_closing(parent):  # `<parent />` becomes `<parent>`, the child, and `</parent>`
            attributes_end = self._start_of_space_before(content_start - len("/>"))
            self._splice(attributes_end, content_start, f">{added}{self._line_break(depth)}</{parent.tag}>")
        elif first or len(parent) == 0:
            self._splice(content_start, content_start, added)
        else:
            after_last_child = self._end(parent[-1])
            self._splice(after_last_child, after_last_child, added)

    def _start(self, element: Element) -> int:
        return self._start_tag_offsets[element]

    def _end(self, element: Element) -> int:
        if self._is_self_closing(element):
            return self._after_tag(self._start(element))
        return self._after_tag(self._end_tag_offsets[element])

    def _after_tag(self, offset: int) -> int:
        """Return the offset after the `>` of the tag that starts at this offset."""
        tag = _TAG.match(self.data, offset)
        return tag.end() if tag else offset

    def _start_of_space_before(self, offset: int) -> int:
        return len(self.data[:offset].rstrip())

    def _is_self_closing(self, element: Element) -> bool:
        start_tag = self.data[self._start(element) : self._after_tag(self._start(element))]
        return start_tag.endswith(b"/>")

    def _depth(self, element: Element) -> int:
        """Return how many ancestors the element has."""
        start = self._start(element)
        depth = 0
        for other, other_start in self._start_tag_offsets.items():
            has_children = len(other) > 0
            if has_children and other_start < start < self._end_tag_offsets[other]:
                depth += 1
        return depth

    def _line_break(self, depth: int) -> str:
        return self._newline + _INDENT * depth

    def _serialize(self, element: Element, depth: int) -> str:
        return to_xml(element, depth).replace("\n", self._newline)

    def _splice(self, start: int, end: int, text: str) -> None:
        # As character references, the text is right whatever encoding the file declares.
        self._load(self.data[:start] + text.encode("ascii", "xmlcharrefreplace") + self.data[end:])
