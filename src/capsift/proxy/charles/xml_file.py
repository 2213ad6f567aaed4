"""Edits an XML file by splicing its bytes, so that all that is not edited stays exactly as it was."""

import re
from collections.abc import Iterable
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from capsift.proxy.settings_xml import to_xml

_TAG = re.compile(rb"""<(?:"[^"]*"|'[^']*'|[^"'>])*>""")


class XmlFile:
    """Each edit parses the result again, so elements found before it are no longer valid. Bad XML is a ValueError."""

    def __init__(self, data: bytes) -> None:
        if b"\0" in data:
            raise ValueError("it is not UTF-8 text")
        self._newline = "\r\n" if b"\r\n" in data else "\n"
        self._load(data)

    def _load(self, data: bytes) -> None:
        parser, builder = expat.ParserCreate(), TreeBuilder()
        starts: dict[Element, int] = {}
        ends: dict[Element, int] = {}

        def start(tag: str, attributes: dict[str, str]) -> None:
            starts[builder.start(tag, attributes)] = parser.CurrentByteIndex

        def end(tag: str) -> None:
            ends[builder.end(tag)] = parser.CurrentByteIndex

        def refuse(*_: object) -> None:
            raise ValueError("it has a DOCTYPE")

        parser.StartElementHandler, parser.EndElementHandler = start, end
        parser.CharacterDataHandler, parser.StartDoctypeDeclHandler = builder.data, refuse
        try:
            parser.Parse(data, True)
        except (expat.ExpatError, LookupError) as error:
            raise ValueError(str(error)) from None
        self.data, self.root, self._starts, self._closers = data, builder.close(), starts, ends

    def replace(self, old: Element, new: Element) -> None:
        self._splice(self._starts[old], self._end(old), self._text(new, self._level(old)))

    def remove(self, old: Element) -> None:
        self._splice(len(self.data[: self._starts[old]].rstrip()), self._end(old), "")

    def insert(self, parent: Element, children: Iterable[Element], *, first: bool = False) -> None:
        level = self._level(parent)
        added = "".join(self._break(level + 1) + self._text(child, level + 1) for child in children)
        opened = self._after_tag(self._starts[parent])
        if self._is_empty_tag(parent):
            self._splice(len(self.data[: opened - 2].rstrip()), opened, f">{added}{self._break(level)}</{parent.tag}>")
        else:
            at = opened if first or not len(parent) else self._end(parent[-1])
            self._splice(at, at, added)

    def _after_tag(self, start: int) -> int:
        tag = _TAG.match(self.data, start)
        return tag.end() if tag else start

    def _is_empty_tag(self, found: Element) -> bool:
        return self.data.endswith(b"/>", 0, self._after_tag(self._starts[found]))

    def _end(self, found: Element) -> int:
        return self._after_tag((self._starts if self._is_empty_tag(found) else self._closers)[found])

    def _level(self, found: Element) -> int:
        start = self._starts[found]
        return sum(self._starts[other] < start < self._closers[other] for other in self._starts if len(other))

    def _break(self, level: int) -> str:
        return self._newline + "  " * level

    def _text(self, made: Element, level: int) -> str:
        return to_xml(made, level).replace("\n", self._newline)

    def _splice(self, start: int, end: int, text: str) -> None:
        # As character references, the text is right whatever encoding the file declares.
        self._load(self.data[:start] + text.encode("ascii", "xmlcharrefreplace") + self.data[end:])
