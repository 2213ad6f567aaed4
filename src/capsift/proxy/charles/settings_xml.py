"""Writes rules as Charles' settings XML, in the element order of the files that Charles writes."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element, indent, tostring

import msgspec

from capsift.proxy.rules import Location, MapLocal, MapRemote, RewriteRule, RewriteSet, Rules

TOOLS_PATH = ("toolConfiguration", "configs")
"""The tags that lead from the root to the tools' entries."""
TOOL_SWITCH = "toolEnabled"

_PROLOGUE = "<?xml version='1.0' encoding='UTF-8' ?>\n<?charles serialisation-version='2.0' ?>\n"
_BLOCK_WITH_403 = 1


def leaf(tag: str, value: str | int) -> Element:
    """Return an element whose text is a string, a number, `true` or `false`."""
    element = Element(tag)
    if isinstance(value, bool):
        element.text = str(value).lower()
    else:
        element.text = str(value)
    return element


def branch(tag: str, children: Iterable[Element]) -> Element:
    element = Element(tag)
    element.extend(list(children))
    return element


def nested(tags: Sequence[str], children: Iterable[Element]) -> Element:
    """Return elements with these tags, each inside the one before. The innermost holds the children."""
    element = branch(tags[-1], children)
    for tag in reversed(tags[:-1]):
        element = branch(tag, [element])
    return element


def _camel_case(name: str) -> str:
    first, *others = name.split("_")
    return first + "".join(word.capitalize() for word in others)


def _struct_element(tag: str, struct: Location | RewriteRule, kept_if_blank: str = "") -> Element:
    """Return an element with a child for each field. Blank ones are left out, except the one named `kept_if_blank`."""
    element = Element(tag)
    for name, value in msgspec.structs.asdict(struct).items():
        if value not in ("", ()) or name == kept_if_blank:
            element.append(leaf(_camel_case(name), value))
    return element


def _rewrite_rule(rule: RewriteRule) -> Element:
    """Return the rule's element. A blank new value is written too, unless the rule's type is one that removes."""
    if rule.rule_type.removes:
        return _struct_element("rewriteRule", rule)
    return _struct_element("rewriteRule", rule, kept_if_blank="new_value")


def _location_match(location: Location) -> Element:
    return branch("locationMatch", [_struct_element("location", location), leaf("enabled", True)])


def _map_local(rule: MapLocal) -> Element:
    children = [
        _struct_element("sourceLocation", rule.source),
        leaf("dest", rule.local_path),
        leaf("enabled", rule.enabled),
        leaf("caseSensitive", rule.case_sensitive),
    ]
    return branch("mapLocalMapping", children)


def _map_remote(rule: MapRemote) -> Element:
    children = [
        _struct_element("sourceLocation", rule.source),
        _struct_element("destLocation", rule.to),
        leaf("preserveHostHeader", rule.preserve_host_header),
        leaf("enabled", rule.enabled),
    ]
    return branch("mapMapping", children)


def _rewrite_set(rewrite_set: RewriteSet) -> Element:
    children = [
        leaf("active", rewrite_set.active),
        leaf("name", rewrite_set.name),
        nested(["hosts", "locationPatterns"], map(_location_match, rewrite_set.locations)),
        branch("rules", map(_rewrite_rule, rewrite_set.rules)),
    ]
    return branch("rewriteSet", children)


# Each layout orders a section's children: `container` holds its rules, and `switch` says whether its tool is on.


def _mapping_layout(container: Element, switch: Element) -> list[Element]:
    return [switch, container]


def _rewrite_layout(container: Element, switch: Element) -> list[Element]:
    return [switch, leaf("debugging", False), container]


def _block_list_layout(container: Element, switch: Element) -> list[Element]:
    return [container, switch, leaf("useSelectedLocations", False), leaf("action", _BLOCK_WITH_403)]


def _list_layout(container: Element, switch: Element) -> list[Element]:
    return [container]


class ToolSection(NamedTuple):
    """Where and how Charles keeps one group of rules."""

    title: str
    """The tool's name in `toolConfiguration`. Blank for a section that is not a tool, and is at the top level."""
    tag: str
    container_path: tuple[str, ...]
    """The tags that lead from the section to the element which holds its rules."""
    rule_element: Callable[[Any], Element]
    subject_tag: str
    """The child of a rule's element that holds its location or name."""
    layout: Callable[[Element, Element], list[Element]]
    """Given the container and the tool's switch, returns the section's children."""

    @property
    def is_tool(self) -> bool:
        return bool(self.title)

    @property
    def first_match_wins(self) -> bool:
        """Whether Charles uses only the first rule that matches.

        It does so for Map Local and Map Remote, the only sections whose rules have a `sourceLocation`. By contrast, it
        applies every rewrite set that matches.
        """
        return self.subject_tag == "sourceLocation"

    def element(self, rules: Iterable[Element], enabled: bool = True) -> Element:
        """Return the whole section. A tool's section is wrapped in an entry with the tool's title."""
        container = nested(self.container_path, rules)
        section = branch(self.tag, self.layout(container, leaf(TOOL_SWITCH, enabled)))
        if not self.is_tool:
            return section
        return branch("entry", [leaf("string", self.title), section])


# The keys are the names of the fields of `Rules`.
_SECTION_OF_GROUP = {
    "ignore_hosts": ToolSection(
        title="",
        tag="recordingConfiguration",
        container_path=("ignoreHosts", "locationPatterns"),
        rule_element=_location_match,
        subject_tag="location",
        layout=_list_layout,
    ),
    "passthrough_hosts": ToolSection(
        title="",
        tag="proxyConfiguration",
        container_path=("sslExcludeLocations", "locationPatterns"),
        rule_element=_location_match,
        subject_tag="location",
        layout=_list_layout,
    ),
    "map_remote": ToolSection(
        title="Map Remote",
        tag="map",
        container_path=("mappings",),
        rule_element=_map_remote,
        subject_tag="sourceLocation",
        layout=_mapping_layout,
    ),
    "rewrite_sets": ToolSection(
        title="Rewrite",
        tag="rewrite",
        container_path=("sets",),
        rule_element=_rewrite_set,
        subject_tag="name",
        layout=_rewrite_layout,
    ),
    "map_local": ToolSection(
        title="Map Local",
        tag="mapLocal",
        container_path=("mappings",),
        rule_element=_map_local,
        subject_tag="sourceLocation",
        layout=_mapping_layout,
    ),
    "block_list": ToolSection(
        title="Block List",
        tag="blacklist",
        container_path=("locations", "locationPatterns"),
        rule_element=_location_match,
        subject_tag="location",
        layout=_block_list_layout,
    ),
}


def elements_by_section(rules: Rules) -> dict[ToolSection, list[Element]]:
    """Return an element for each rule, by section. The rules must come from `charles_rule_translation.for_charles`."""
    elements = {}
    for group, section in _SECTION_OF_GROUP.items():
        group_rules = getattr(rules, group)
        if group_rules:
            elements[section] = [section.rule_element(rule) for rule in group_rules]
    return elements


def to_xml(element: Element, level: int = 0) -> str:
    """Return the element as text, indented for this depth in a document."""
    indent(element, level=level)
    element.tail = None
    return tostring(element, "unicode").replace("\r", "&#xd;")  # a parser would read a bare CR as a line feed


def settings_export(rules: Rules) -> bytes:
    """Return a file for Tools > Import/Export Settings.

    A section without rules is left out, since importing it could erase the user's own rules in that section.
    """
    root = Element("charles-export")
    tool_entries = []
    for section, elements in elements_by_section(rules).items():
        if section.is_tool:
            tool_entries.append(section.element(elements))
        else:
            root.append(section.element(elements))
    if tool_entries:
        root.append(nested(TOOLS_PATH, tool_entries))
    return f"{_PROLOGUE}{to_xml(root)}\n".encode()
