"""The interception rules of both proxies. They are modelled on Charles' tools, and behave as those do."""

from enum import IntEnum
from typing import Literal

from msgspec import Struct, field


class Location(Struct, frozen=True, forbid_unknown_fields=True):
    """A pattern for URLs. A blank part matches anything, and `*` and `?` are wildcards."""

    protocol: str = ""
    host: str = ""
    port: str = ""
    path: str = ""
    query: str = ""

    def __str__(self) -> str:
        text = self.host or "*"
        if ":" in self.host:
            text = f"[{self.host}]"
        if self.protocol:
            text = f"{self.protocol}://{text}"
        if self.port:
            text += f":{self.port}"
        text += self.path
        if self.query:
            text += f"?{self.query}"
        return text


class MapLocal(Struct, frozen=True, forbid_unknown_fields=True):
    source: Location = field(name="from")
    local_path: str
    enabled: bool = True
    case_sensitive: bool = True


class MapRemote(Struct, frozen=True, forbid_unknown_fields=True):
    source: Location = field(name="from")
    to: Location
    enabled: bool = True
    preserve_host_header: bool = False


class RuleType(IntEnum):
    """What a rewrite rule changes. The numbers are those in Charles' XML."""

    ADD_HEADER = 1
    REMOVE_HEADER = 2
    MODIFY_HEADER = 3
    HOST = 4
    PATH = 5
    URL = 6
    BODY = 7
    ADD_QUERY = 8
    MODIFY_QUERY = 9
    REMOVE_QUERY = 10
    STATUS = 11

    @property
    def kind(self) -> str:
        """The name that callers use, such as `add-header`."""
        return self.name.lower().replace("_", "-")

    @property
    def is_header(self) -> bool:
        return self in (RuleType.ADD_HEADER, RuleType.REMOVE_HEADER, RuleType.MODIFY_HEADER)

    @property
    def adds(self) -> bool:
        return self in (RuleType.ADD_HEADER, RuleType.ADD_QUERY)

    @property
    def removes(self) -> bool:
        return self in (RuleType.REMOVE_HEADER, RuleType.REMOVE_QUERY)

    @property
    def modifies(self) -> bool:
        """Whether it changes the name or value of a header or query parameter."""
        return self in (RuleType.MODIFY_HEADER, RuleType.MODIFY_QUERY)


class RewriteRule(Struct, frozen=True, forbid_unknown_fields=True):
    """One step of a rewrite set, with its fields in the order of Charles' XML.

    A rule for the query has the parameter's name in `match_header` and `new_header`.
    """

    active: bool = True
    rule_type: RuleType = RuleType.BODY
    match_header: str = ""
    match_value: str = ""
    match_header_regex: bool = False
    match_value_regex: bool = False
    match_request: bool = False
    match_response: bool = False
    new_header: str = ""
    new_value: str = ""
    new_header_regex: bool = False
    new_value_regex: bool = False
    match_whole_value: bool = False
    case_sensitive: bool = False
    replace_type: Literal[1, 2] = 2
    """1 replaces the first match, 2 all."""


class RewriteSet(Struct, frozen=True, forbid_unknown_fields=True):
    name: str
    rules: tuple[RewriteRule, ...]
    locations: tuple[Location, ...] = ()
    """The set applies everywhere if this is empty."""
    active: bool = True


class Rules(Struct, frozen=True, forbid_unknown_fields=True):
    """All rules, in a group for each type. The embedded proxy stores the groups under these field names."""

    map_local: tuple[MapLocal, ...] = ()
    map_remote: tuple[MapRemote, ...] = ()
    rewrite_sets: tuple[RewriteSet, ...] = ()
    block_list: tuple[Location, ...] = ()
    ignore_hosts: tuple[Location, ...] = ()
    """The locations that are left out of the recording."""

    @property
    def tools(self) -> list[str]:
        """The proxy tools that must be on for these rules to apply."""
        return [tool for group, tool in TOOL_OF_GROUP.items() if getattr(self, group)]

    def __bool__(self) -> bool:
        return bool(self.tools or self.ignore_hosts)


Rule = MapLocal | MapRemote | RewriteSet | Location
TOOL_OF_GROUP = {
    "map_local": "map-local",
    "map_remote": "map-remote",
    "rewrite_sets": "rewrite",
    "block_list": "block-list",
}


def subject(rule: Rule) -> str:
    """Return the rule's location or name. A later rule with the same subject replaces it."""
    if isinstance(rule, MapLocal | MapRemote):
        return str(rule.source)
    if isinstance(rule, RewriteSet):
        return rule.name
    return str(rule)


def summary(rule: Rule) -> str:
    """Describe the rule in one line. The values that a rewrite matches and writes are left out: they may be secrets."""
    match rule:
        case MapLocal():
            return _marked_if_off(f"{rule.source} -> {rule.local_path}", rule.enabled)
        case MapRemote():
            return _marked_if_off(f"{rule.source} -> {rule.to}", rule.enabled)
        case RewriteSet():
            return _marked_if_off(_rewrite_summary(rule), rule.active)
        case _:
            return str(rule)


def _rewrite_summary(rewrite_set: RewriteSet) -> str:
    steps = []
    for rule in rewrite_set.rules:
        header = rule.match_header or rule.new_header
        steps.append(f"{rule.rule_type.kind} {header}".strip())
    locations = ", ".join(str(location) for location in rewrite_set.locations)
    return f"{rewrite_set.name} at {locations or '*'}: {', '.join(steps)}"


def _marked_if_off(text: str, is_on: bool) -> str:
    if is_on:
        return text
    return f"{text} (off)"
