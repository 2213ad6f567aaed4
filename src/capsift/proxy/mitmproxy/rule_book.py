"""The embedded proxy's stored rules, and which of its tools are on.

The rules are kept in groups, one for each field of `Rules`, such as `map_local`. A tool is a switch for one or two
groups, as in Charles.

Format 1 had no mocks, passthrough hosts or labels. Format 2 only adds fields, each with a default.
"""

import uuid
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from capsift import cache, file_locks, file_replacement
from capsift.errors import InvalidParameter, NotFound, UnsupportedFormat, suggestion
from capsift.proxy.interface import ListedRule
from capsift.proxy.location_parser import parse_location
from capsift.proxy.rule_names_and_summaries import is_enabled, location_of, name_of, subject, summary
from capsift.proxy.rules import TOOL_OF_GROUP, Mock, Rule, Rules
from capsift.settings import Settings
from capsift.wording import echoed

from . import shared_files

TOOLS = ("no-caching", "block-cookies", "mock", "map-remote", "map-local", "rewrite", "block-list")
_TOOLS_WITHOUT_RULES = ("no-caching", "block-cookies")
_TOOL_OF_GROUP_WITHOUT_SWITCH = {"ignore_hosts": "recording", "passthrough_hosts": "passthrough"}
_FORMAT_VERSION = 2
_READABLE_VERSIONS = (1, 2)
_ID_LENGTH = 8


class Label(msgspec.Struct):
    """What the addon needs to know of a rule, apart from what it does."""

    id: str
    tool: str
    has_switch: bool
    """False for the groups that always apply, such as `ignore_hosts`. Their `tool` is only a name to show."""
    name: str
    counter: str
    """The key of its hit count. A rule that is written again gets a new one, and so starts at 0."""


class RuleBook(msgspec.Struct):
    """The content of rules.json. The addon reads it whenever it changes, and it is kept between runs."""

    format: int = _FORMAT_VERSION
    tools: list[str] = []
    """The tools that are on, in the order of TOOLS."""
    rules: Rules = Rules()
    labels: dict[str, list[Label]] = {}
    """A label for each rule, in the same groups and order."""

    def switch(self, tool: str, enabled: bool) -> None:
        switched_on = set(self.tools)
        if enabled:
            switched_on.add(tool)
        else:
            switched_on.discard(tool)
        self.tools = [name for name in TOOLS if name in switched_on]

    def listed(self, hit_counts: Mapping[str, int]) -> list[ListedRule]:
        return [self._listed_rule(label, rule, hit_counts.get(label.counter, 0)) for label, rule in self._labelled()]

    def _listed_rule(self, label: Label, rule: Rule, hits: int) -> ListedRule:
        is_spent = isinstance(rule, Mock) and rule.times is not None and hits >= rule.times
        is_switched_on = label.tool in self.tools or not label.has_switch
        in_force = is_switched_on and is_enabled(rule) and not is_spent
        text = f"{summary(rule)} (used up)" if is_spent else summary(rule)
        return ListedRule(label.id, label.tool, text, label.name, hits, in_force)

    def in_force(self, hit_counts: Mapping[str, int]) -> list[str]:
        """Return "<tool> <name>" for each rule in force, then each tool that is on and acts without rules."""
        names = [f"{rule.tool} {rule.name}" for rule in self.listed(hit_counts) if rule.in_force]
        return names + [tool for tool in _TOOLS_WITHOUT_RULES if tool in self.tools]

    def remove(self, references: Collection[str]) -> None:
        """Remove rules by id, name or location, or every rule for `all`. Raises NotFound if one fits no rule."""
        ids = set()
        for reference in references:
            ids |= self._ids_for(reference)
        groups: dict[str, Any] = {group: self._without(group, ids) for group in Rules.__struct_fields__}
        self.set_rules(Rules(**groups))

    def _ids_for(self, reference: str) -> set[str]:
        """Return the ids of the rules with this id or name or, if there are none, with this location."""
        labels = [label for label, _ in self._labelled()]
        if reference == "all":
            return {label.id for label in labels}
        named_ids = {label.id for label in labels if reference in (label.id, label.name)}
        ids = named_ids or self._ids_at_location(reference)
        if not ids:
            advice = suggestion(reference, [label.name for label in labels])
            raise NotFound(f"No rule has the name or id {echoed(reference)}.{advice} proxy_status lists the rules.")
        return ids

    def _ids_at_location(self, location: str) -> set[str]:
        spellings = {location}
        with suppress(InvalidParameter):
            spellings.add(str(parse_location(location, "remove")))  # normalised, as a stored location is
        return {label.id for label, rule in self._labelled() if location_of(rule) in spellings}

    def add(self, new: Rules) -> None:
        """Add the rules so that they take precedence over older ones, and switch on their tools.

        A rule replaces an older one with the same id, which is made from its name or location.
        """
        new = msgspec.structs.replace(new, mocks=_with_sequences_numbered(new.mocks))
        groups: dict[str, Any] = {}
        added_ids: set[str] = set()
        for group, rules in msgspec.structs.asdict(new).items():
            added_by_id = {_rule_id(group, rule): rule for rule in rules}
            groups[group] = self._merged(group, added_by_id)
            added_ids.update(added_by_id)
        self.set_rules(Rules(**groups), counted_anew=added_ids)
        for tool in new.tools:
            self.switch(tool, True)

    def _merged(self, group: str, added_by_id: Mapping[str, Rule]) -> tuple[Rule, ...]:
        """Return the group's rules with these added, in the order that lets the added ones win."""
        added = tuple(added_by_id.values())
        kept = self._without(group, added_by_id.keys())
        if group == "rewrite_sets":
            return kept + added  # all of them apply, in order
        return added + kept  # only the first match applies

    def set_rules(self, rules: Rules, counted_anew: Collection[str] = ()) -> None:
        """Set the rules and label them. They keep their hit counts, but for those with an id in `counted_anew`."""
        counter_by_id = {}
        for labels in self.labels.values():
            for label in labels:
                counter_by_id[label.id] = label.counter
        for rule_id in counted_anew:
            counter_by_id[rule_id] = uuid.uuid4().hex  # a counter that the addon has never seen stands at 0

        self.rules = rules
        self.labels = {}
        for group, members in msgspec.structs.asdict(rules).items():
            self.labels[group] = [_label(group, rule, counter_by_id) for rule in members]

    def _labelled(self) -> Iterator[tuple[Label, Rule]]:
        for group, labels in self.labels.items():
            yield from zip(labels, getattr(self.rules, group), strict=True)

    def _without(self, group: str, ids: Collection[str]) -> tuple[Rule, ...]:
        return tuple(rule for rule in getattr(self.rules, group) if _rule_id(group, rule) not in ids)


def _rule_id(group: str, rule: Rule) -> str:
    return cache.fingerprint(group, subject(rule))[:_ID_LENGTH]


def _label(group: str, rule: Rule, counter_by_id: Mapping[str, str]) -> Label:
    rule_id = _rule_id(group, rule)
    has_switch = group in TOOL_OF_GROUP
    tool = TOOL_OF_GROUP[group] if has_switch else _TOOL_OF_GROUP_WITHOUT_SWITCH[group]
    counter = counter_by_id.get(rule_id, rule_id)  # a rule from format 1 has none yet
    return Label(rule_id, tool, has_switch, name_of(rule), counter)


def _with_sequences_numbered(mocks: tuple[Mock, ...]) -> tuple[Mock, ...]:
    """Return the mocks, with `#2`, `#3` and so on added to the name of each that has `times` and repeats a name.

    `times` limits how many requests a mock answers, so such mocks answer one after another. A mock's id is made from
    its name, so without the numbers the last mock would replace the others.
    """
    seen: Counter[str] = Counter()
    numbered = []
    for mock in mocks:
        name = name_of(mock)
        seen[name] += 1
        if mock.times and seen[name] > 1:
            mock = msgspec.structs.replace(mock, name=f"{name} #{seen[name]}")
        numbered.append(mock)
    return tuple(numbered)


def read_rule_book(settings: Settings) -> RuleBook:
    """Read the stored rules.

    A missing file is an empty book. Raises UnsupportedFormat if the file is damaged or of a newer format.
    """
    file = shared_files.rules_file(settings)
    if not file.exists():
        return RuleBook()
    try:
        content = msgspec.json.decode(file_replacement.retry_while_in_use(file.read_bytes), type=dict[str, Any])
        if content.get("format") not in _READABLE_VERSIONS:
            raise UnsupportedFormat(
                f"The proxy's rules in {file} are from a newer capsift. Upgrade, or remove the file."
            )
        book = msgspec.convert({**content, "format": _FORMAT_VERSION}, RuleBook)
    except msgspec.DecodeError:
        raise UnsupportedFormat(f"The proxy's rules in {file} are damaged. Remove the file.") from None
    book.set_rules(book.rules)  # this makes the labels, which format 1 lacks
    return book


def write_rule_book(settings: Settings, book: RuleBook) -> None:
    shared_files.write_json(shared_files.rules_file(settings), book)


def lock_file(settings: Settings) -> Path:
    """Return the file whose lock is held from reading the book to writing it."""
    return shared_files.home(settings) / "rules.lock"


def prepare_for_addon(settings: Settings) -> None:
    """Store the rules in today's format, the only one that the addon reads. Raises as `read_rule_book` does."""
    with file_locks.locked(lock_file(settings)):
        if shared_files.rules_file(settings).exists():
            write_rule_book(settings, read_rule_book(settings))


def read_hit_counts(folder: Path) -> dict[str, int]:
    """Return the counts that the addon keeps in its folder, by `Label.counter`."""
    try:
        return msgspec.json.decode(
            file_replacement.retry_while_in_use((folder / "hits.json").read_bytes), type=dict[str, int]
        )
    except (OSError, msgspec.DecodeError):
        return {}
