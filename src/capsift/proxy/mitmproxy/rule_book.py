"""The embedded proxy's stored rules, and which of its tools are on."""

from collections.abc import Collection
from typing import Any

import msgspec

from capsift import cache, paths
from capsift.errors import NotFound, UnsupportedFormat
from capsift.proxy.interface import ListedRule
from capsift.proxy.rules import TOOL_OF_GROUP, Rule, Rules, subject, summary
from capsift.settings import Settings

from . import mitmdump

TOOLS = ("no-caching", "block-cookies", "map-remote", "map-local", "rewrite", "block-list")
_FORMAT_VERSION = 1
_ID_LENGTH = 8
_MAX_QUOTED_ID_CHARS = 40


class RuleBook(msgspec.Struct):
    """The content of rules.json. The addon reads it whenever it changes, and it is kept between runs."""

    format: int = _FORMAT_VERSION
    tools: list[str] = []
    """The tools that are on, in the order of TOOLS."""
    rules: Rules = Rules()

    def switch(self, tool: str, enabled: bool) -> None:
        switched_on = set(self.tools)
        if enabled:
            switched_on.add(tool)
        else:
            switched_on.discard(tool)
        self.tools = [name for name in TOOLS if name in switched_on]

    def listed(self) -> list[ListedRule]:
        listed = []
        for group, rules in msgspec.structs.asdict(self.rules).items():
            tool = TOOL_OF_GROUP.get(group, "recording")
            listed += [ListedRule(_rule_id(group, rule), tool, summary(rule)) for rule in rules]
        return listed

    def remove(self, ids: Collection[str]) -> None:
        """Remove rules by id, or every rule for the id `all`. Raises NotFound for an unknown id."""
        known = {rule.id for rule in self.listed()}
        unknown = set(ids) - known - {"all"}
        if unknown:
            raise NotFound(f"No rule has the id {min(unknown)[:_MAX_QUOTED_ID_CHARS]}. proxy_status lists the rules.")
        if "all" in ids:
            self.rules = Rules()
            return
        groups: dict[str, Any] = {group: self._without(group, ids) for group in Rules.__struct_fields__}
        self.rules = Rules(**groups)

    def add(self, new: Rules) -> None:
        """Add the rules so that they take precedence over older ones, and switch on their tools.

        A rule replaces an older one with the same subject.
        """
        groups: dict[str, Any] = {}
        for group, rules in msgspec.structs.asdict(new).items():
            added_by_id = {_rule_id(group, rule): rule for rule in rules}
            added = tuple(added_by_id.values())
            kept = self._without(group, added_by_id)
            if group == "rewrite_sets":
                groups[group] = kept + added  # all of them apply, in order
            else:
                groups[group] = added + kept  # only the first match applies
        self.rules = Rules(**groups)
        for tool in new.tools:
            self.switch(tool, True)

    def _without(self, group: str, ids: Collection[str]) -> tuple[Rule, ...]:
        return tuple(rule for rule in getattr(self.rules, group) if _rule_id(group, rule) not in ids)


def _rule_id(group: str, rule: Rule) -> str:
    return cache.fingerprint(group, subject(rule))[:_ID_LENGTH]


def read_rule_book(settings: Settings) -> RuleBook:
    """Read the stored rules.

    A missing file is an empty book. Raises UnsupportedFormat if the file is damaged or of a newer format.
    """
    file = mitmdump.rules_file(settings)
    if not file.exists():
        return RuleBook()
    try:
        content = msgspec.json.decode(paths.retry_while_in_use(file.read_bytes), type=dict[str, Any])
        if content.get("format") == _FORMAT_VERSION:
            return msgspec.convert(content, RuleBook)
    except msgspec.DecodeError:
        raise UnsupportedFormat(f"The proxy's rules in {file} are damaged. Remove the file.") from None
    raise UnsupportedFormat(f"The proxy's rules in {file} are from a newer capsift. Upgrade, or remove the file.")


def write_rule_book(settings: Settings, book: RuleBook) -> None:
    mitmdump.write_json(mitmdump.rules_file(settings), book)
