"""Merges rules into the XML of Charles' config, and leaves the user's own rules as they are.

A *section* holds one group of rules. Most sections belong to one of Charles' *tools*, such as Map Local, which has a
switch to turn it on. A rule's *subject* is its location or, for a rewrite set, its name.
"""

from collections.abc import Callable, Sequence
from xml.etree.ElementTree import Element

from capsift import cache

from .settings_xml import TOOL_SWITCH, TOOLS_PATH, ToolSection, leaf, nested
from .xml_editor import XmlFile

# Flags such as `enabled` are left out, since Charles 5 omits those that have their default value.
_FINGERPRINTED_TAGS = frozenset(
    "protocol host port path query dest name ruleType matchHeader matchValue newHeader newValue".split()
)


class ConfigMerge:
    """Merges rules into Charles' config. Raises ValueError, with the reason, for a file that it cannot edit safely.

    Every edit invalidates the elements found before it, so they are looked up again each time that they are needed.
    """

    def __init__(self, data: bytes, own_fingerprints: set[str]) -> None:
        """`own_fingerprints` identify the rules that capsift wrote earlier. Only those rules may be replaced."""
        try:
            self._file = XmlFile(data)
        except ValueError as error:
            raise ValueError(f"it does not parse ({error})") from None
        if self._file.root.tag not in ("configuration", "charles-export"):
            raise ValueError("it is neither Charles' config nor an export of its settings")
        self.own_fingerprints = set(own_fingerprints)
        self.switched_off: list[str] = []
        """The titles of the tools that got rules but are off."""

    @property
    def data(self) -> bytes:
        return self._file.data

    def add(self, section: ToolSection, rules: list[Element], enable: bool) -> None:
        """Add the rules so that they take precedence over the existing ones. With `enable`, switch their tool on."""
        if self._find_section(section) is None:
            self._create_section(section, enable)
        if any("reference" in element.attrib for element in self._section(section).iter()):
            raise ValueError(f"its {section.tag} refers to other elements by position, which an edit could break")
        self._add_rules(section, rules)

        is_off = section.is_tool and self._section(section).findtext(TOOL_SWITCH) != "true"
        if is_off and enable:
            self._switch_on(section)
        elif is_off:
            self.switched_off.append(section.title)

    def _add_rules(self, section: ToolSection, rules: list[Element]) -> None:
        # Our earlier rules may be replaced, but the rules of this call must not replace each other.
        replaceable = self.own_fingerprints - {_fingerprint(rule) for rule in rules}
        if section.first_match_wins:
            rules = rules[::-1]  # each is inserted at the front, so reversing keeps their order
        for rule in rules:
            self._add_or_replace(section, rule, replaceable)

    def _find_section(self, section: ToolSection) -> Element | None:
        if not section.is_tool:
            return self._file.root.find(section.tag)
        # By tag, not by title: the Block List was once the Black List.
        return self._file.root.find("/".join([*TOOLS_PATH, "entry", section.tag]))

    def _section(self, section: ToolSection) -> Element:
        element = self._find_section(section)
        if element is None:
            raise ValueError("its layout is not one that capsift knows")
        return element

    def _create_section(self, section: ToolSection, enable: bool) -> None:
        parent_path = TOOLS_PATH if section.is_tool else ()
        parent = self._find_or_create(lambda: self._file.root, parent_path)
        self._file.insert(parent, section.element([], enable))

    def _container(self, section: ToolSection) -> Element:
        """Return the element that holds the section's rules. It is created if it is missing."""
        return self._find_or_create(lambda: self._section(section), section.container_path)

    def _find_or_create(self, find_start: Callable[[], Element], path: Sequence[str]) -> Element:
        """Return the element at this path below the one that `find_start` returns. Missing elements are created."""
        current = find_start()
        for depth, tag in enumerate(path):
            child = current.find(tag)
            if child is None:
                self._file.insert(current, nested(path[depth:], []))
                return self._find_or_create(find_start, path)  # the edit has invalidated `current`
            current = child
        return current

    def _switch_on(self, section: ToolSection) -> None:
        parent = self._section(section)
        switch = parent.find(TOOL_SWITCH)
        if switch is None:
            self._file.insert(parent, leaf(TOOL_SWITCH, True), first=True)
        else:
            self._file.replace(switch, leaf(TOOL_SWITCH, True))

    def _add_or_replace(self, section: ToolSection, rule: Element, replaceable: set[str]) -> None:
        """Write the rule over a copy of itself or over our earlier version of it, or else insert it.

        An earlier version has the same subject and a fingerprint in `replaceable`. If the file has both, the copy is
        overwritten and the earlier version is removed.
        """
        fingerprint = _fingerprint(rule)
        same_subject = self._rules_with_same_subject(section, rule)
        has_copy = _first_with_fingerprint(same_subject, {fingerprint}) is not None
        if has_copy:
            # The user may have written the copy, so its fingerprint is not added to `own_fingerprints`.
            earlier_version = _first_with_fingerprint(same_subject, replaceable)
            if earlier_version is not None:
                self._file.remove(earlier_version)
            self._write_rule(section, rule, in_place_of=replaceable | {fingerprint})
        else:
            self.own_fingerprints.add(fingerprint)
            self._write_rule(section, rule, in_place_of=replaceable)

    def _write_rule(self, section: ToolSection, rule: Element, in_place_of: set[str]) -> None:
        """Write the rule over one with the same subject and one of these fingerprints, or else insert it."""
        same_subject = self._rules_with_same_subject(section, rule)
        old_rule = _first_with_fingerprint(same_subject, in_place_of)
        if old_rule is None:
            self._insert_rule(section, rule)
        elif section.first_match_wins and old_rule is not same_subject[0]:
            # In the old rule's place, the new one would never apply: another rule comes first.
            self._file.remove(old_rule)
            self._insert_rule(section, rule)
        else:
            self._file.replace(old_rule, rule)

    def _insert_rule(self, section: ToolSection, rule: Element) -> None:
        self._file.insert(self._container(section), rule, first=section.first_match_wins)

    def _rules_with_same_subject(self, section: ToolSection, rule: Element) -> list[Element]:
        """Return the section's rules that have this rule's subject."""
        subject = _fingerprint(rule.find(section.subject_tag))
        return [other for other in self._container(section) if _fingerprint(other.find(section.subject_tag)) == subject]


def _first_with_fingerprint(rules: list[Element], fingerprints: set[str]) -> Element | None:
    for rule in rules:
        if _fingerprint(rule) in fingerprints:
            return rule
    return None


def _fingerprint(element: Element | None) -> str:
    """Return a hash of what the element matches and writes. It is stored, so it must not change between versions."""
    texts = []
    if element is not None:
        for inner in element.iter():
            if inner.tag in _FINGERPRINTED_TAGS and inner.text:
                texts.append((inner.tag, inner.text))
    return cache.fingerprint(texts)
