"""Rules as Charles' settings XML, in the element order of the files that Charles writes."""

import re
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element, indent, tostring

import msgspec

from .rules import Location, MapLocal, MapRemote, RewriteRule, RewriteSet, Rules, RuleType

PROLOGUE = "<?xml version='1.0' encoding='UTF-8' ?>\n<?charles serialisation-version='2.0' ?>\n"


def element(tag: str, content: str | int | Iterable[Element] = ()) -> Element:
    made = Element(tag)
    if isinstance(content, str):
        made.text = content
    elif isinstance(content, int):
        made.text = str(content).lower() if isinstance(content, bool) else str(int(content))
    else:
        made.extend(list(content))
    return made


def nested(tags: Iterable[str], children: Iterable[Element]) -> list[Element]:
    inner = list(children)
    for tag in reversed(list(tags)):
        inner = [element(tag, inner)]
    return inner


def _elements(**contents: str | int | Iterable[Element]) -> list[Element]:
    return [element(tag, content) for tag, content in contents.items()]


def _fields(struct: Location | RewriteRule, even_blank: str = "") -> list[Element]:
    """The fields that are not blank, with their names in camel case."""
    return [
        element(re.sub("_(.)", lambda letter: letter[1].upper(), name), value)
        for name, value in msgspec.structs.asdict(struct).items()
        if value != "" or name == even_blank
    ]


def _rewrite_rule(rule: RewriteRule) -> Element:
    removes = rule.rule_type in (RuleType.REMOVE_HEADER, RuleType.REMOVE_QUERY)
    return element("rewriteRule", _fields(rule, "" if removes else "new_value"))


def _location_match(location: Location) -> Element:
    return element("locationMatch", _elements(location=_fields(location), enabled=True))


def _map_local(rule: MapLocal) -> Element:
    parts = _elements(
        sourceLocation=_fields(rule.source),
        dest=rule.local_path,
        enabled=rule.enabled,
        caseSensitive=rule.case_sensitive,
    )
    return element("mapLocalMapping", parts)


def _map_remote(rule: MapRemote) -> Element:
    parts = _elements(
        sourceLocation=_fields(rule.source),
        destLocation=_fields(rule.to),
        preserveHostHeader=rule.preserve_host_header,
        enabled=rule.enabled,
    )
    return element("mapMapping", parts)


def _rewrite_set(rule: RewriteSet) -> Element:
    parts = _elements(
        active=rule.active,
        name=rule.name,
        hosts=nested(["locationPatterns"], map(_location_match, rule.locations)),
        rules=map(_rewrite_rule, rule.rules),
    )
    return element("rewriteSet", parts)


class Section(NamedTuple):
    """Where Charles keeps one group of rules."""

    title: str
    """The tool's name in `toolConfiguration`; blank for a section at the top."""
    tag: str
    container: tuple[str, ...]
    item: Callable[[Any], Element]
    subject: str
    """The child of an item that says what it is about."""
    layout: tuple[tuple[str, bool | int | None], ...] = (("toolEnabled", True), ("", None))
    """The section's children with their values. The blank one is the container."""

    def whole(self, items: Iterable[Element], enabled: bool = True) -> Element:
        children = [
            nested(self.container, items)[0]
            if value is None
            else element(tag, enabled if tag == "toolEnabled" else value)
            for tag, value in self.layout
        ]
        made = element(self.tag, children)
        return element("entry", [element("string", self.title), made]) if self.title else made


TOOLS = ("toolConfiguration", "configs")
_REPLY_403 = 1
SECTIONS = {
    "ignore_hosts": Section(
        "", "recordingConfiguration", ("ignoreHosts", "locationPatterns"), _location_match, "location", (("", None),)
    ),
    "map_remote": Section("Map Remote", "map", ("mappings",), _map_remote, "sourceLocation"),
    "rewrite_sets": Section(
        "Rewrite", "rewrite", ("sets",), _rewrite_set, "name", (("toolEnabled", True), ("debugging", False), ("", None))
    ),
    "map_local": Section("Map Local", "mapLocal", ("mappings",), _map_local, "sourceLocation"),
    "block_list": Section(
        "Block List",
        "blacklist",
        ("locations", "locationPatterns"),
        _location_match,
        "location",
        (("", None), ("toolEnabled", True), ("useSelectedLocations", False), ("action", _REPLY_403)),
    ),
}


def used_sections(rules: Rules) -> list[tuple[Section, list[Element]]]:
    groups = ((section, getattr(rules, group)) for group, section in SECTIONS.items())
    return [(section, list(map(section.item, items))) for section, items in groups if items]


def to_xml(made: Element, level: int = 0) -> str:
    indent(made, level=level)
    made.tail = None
    return tostring(made, "unicode").replace("\r", "&#xd;")  # a parser would turn a bare one into a line feed


def settings_export(rules: Rules) -> bytes:
    """A file for Tools > Import/Export Settings. It has no section without rules, which could empty the user's."""
    sections = [(section, section.whole(items)) for section, items in used_sections(rules)]
    tools = [made for section, made in sections if section.title]
    top = [made for section, made in sections if not section.title] + (nested(TOOLS, tools) if tools else [])
    return f"{PROLOGUE}{to_xml(element('charles-export', top))}\n".encode()
