"""Merges rules into the XML of Charles' config, and leaves the user's own rules as they are."""

from collections.abc import Callable, Sequence
from xml.etree.ElementTree import Element

from capsift import cache
from capsift.proxy.settings_xml import TOOL_SWITCH, TOOLS_PATH, ToolSection, leaf, nested

from .xml_file import XmlFile

# Flags such as `enabled` are left out, since Charles 5 omits those that have their default value.
_FINGERPRINTED_TAGS = frozenset(
    "protocol host port path query dest name ruleType matchHeader matchValue newHeader newValue".split()
)


class ConfigMerge:
    """Merges rules into Charles' config. Raises ValueError, with the reason, for a file that it cannot edit safely.

    Every edit invalidates the elements found before it, so they are looked up again each time that they are needed.
    """

    def __init__(self, data: bytes, own_rules: set[str]) -> None:
        """`own_rules` are the fingerprints of the rules that capsift wrote earlier. Only those may be replaced."""
        try:
            self._file = XmlFile(data)
        except ValueError as error:
            raise ValueError(f"it does not parse ({error})") from None
        if self._file.root.tag not in ("configuration", "charles-export"):
            raise ValueError("it is neither Charles' config nor an export of its settings")
        self.own_rules = set(own_rules)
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

        replaceable = self.own_rules - {_fingerprint(rule) for rule in rules}
        if section.first_match_wins:
            rules = rules[::-1]  # each is put first, so this keeps their order
        for rule in rules:
            self._add_or_replace(section, rule, replaceable)

        if section.is_tool and self._section(section).findtext(TOOL_SWITCH) != "true":
            if enable:
                self._switch_on(section)
            else:
                self.switched_off.append(section.title)

    def _find_section(self, section: ToolSection) -> Element | None:
        if not section.is_tool:
            return self._file.root.find(section.tag)
        # By tag, not by title: the Block List was once the Black List.
        return self._file.root.find("/".join([*TOOLS_PATH, "entry", section.tag]))

    def _section(self, section: ToolSection) -> Element:
        found = self._find_section(section)
        if found is None:
            raise ValueError("its layout is not one that capsift knows")
        return found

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
        """Add the rule, replacing an identical one or a replaceable one with the same subject."""
        fingerprint = _fingerprint(rule)
        same_subject = self._rules_with_same_subject(section, rule)
        if _first_with_fingerprint(same_subject, {fingerprint}) is None:
            self.own_rules.add(fingerprint)
        else:
            # The file has this exact rule already, perhaps from the user. Our earlier version of it can go.
            superseded = _first_with_fingerprint(same_subject, replaceable)
            if superseded is not None:
                self._file.remove(superseded)
                same_subject = self._rules_with_same_subject(section, rule)

        earlier = _first_with_fingerprint(same_subject, replaceable | {fingerprint})
        if earlier is not None:
            is_shadowed = section.first_match_wins and earlier is not same_subject[0]
            if not is_shadowed:
                self._file.replace(earlier, rule)
                return
            self._file.remove(earlier)
        self._file.insert(self._container(section), rule, first=section.first_match_wins)

    def _rules_with_same_subject(self, section: ToolSection, rule: Element) -> list[Element]:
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
