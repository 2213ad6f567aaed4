"""Interception rules: one model for both proxies, with Charles' meaning."""

from enum import IntEnum
from typing import Literal

from msgspec import Struct, field


class Location(Struct, frozen=True, forbid_unknown_fields=True):
    """A blank part matches anything; `*` and `?` are wildcards."""

    protocol: str = ""
    host: str = ""
    port: str = ""
    path: str = ""
    query: str = ""

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host or "*"
        start = f"{self.protocol}://{host}" if self.protocol else host
        return start + (f":{self.port}" if self.port else "") + self.path + (f"?{self.query}" if self.query else "")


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
    """Charles' numbers."""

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
        return self.name.lower().replace("_", "-")

    @property
    def is_header(self) -> bool:
        return self.name.endswith("HEADER")


class RewriteRule(Struct, frozen=True, forbid_unknown_fields=True):
    """The fields stand in the order of Charles' XML. Query rules keep the parameter's name in the header fields."""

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
    """Without any, it applies everywhere."""
    active: bool = True


class Rules(Struct, frozen=True, forbid_unknown_fields=True):
    map_local: tuple[MapLocal, ...] = ()
    map_remote: tuple[MapRemote, ...] = ()
    rewrite_sets: tuple[RewriteSet, ...] = ()
    block_list: tuple[Location, ...] = ()
    ignore_hosts: tuple[Location, ...] = ()
    """What is left out of the recording."""

    @property
    def tools(self) -> list[str]:
        """The switches that these rules need."""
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
    """What a rule is about. A later rule with the same subject is a new version of it."""
    if isinstance(rule, MapLocal | MapRemote):
        return str(rule.source)
    return rule.name if isinstance(rule, RewriteSet) else str(rule)


def summary(rule: Rule) -> str:
    """Without the values that a rewrite matches and writes, which may be secrets."""
    match rule:
        case MapLocal():
            text, is_on = f"{rule.source} -> {rule.local_path}", rule.enabled
        case MapRemote():
            text, is_on = f"{rule.source} -> {rule.to}", rule.enabled
        case RewriteSet():
            steps = (f"{step.rule_type.kind} {step.match_header or step.new_header}".strip() for step in rule.rules)
            where = ", ".join(map(str, rule.locations)) or "*"
            text, is_on = f"{rule.name} at {where}: {', '.join(steps)}", rule.active
        case _:
            text, is_on = str(rule), True
    return text if is_on else f"{text} (off)"
