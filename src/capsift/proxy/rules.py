"""The interception rules of both proxies. A rule that matches one of Charles' tools behaves as that tool does."""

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
    name: str = ""


class MapRemote(Struct, frozen=True, forbid_unknown_fields=True):
    source: Location = field(name="from")
    to: Location
    enabled: bool = True
    preserve_host_header: bool = False
    name: str = ""


class Mock(Struct, frozen=True, forbid_unknown_fields=True):
    """A response that the proxy gives in the server's place."""

    source: Location = field(name="from")
    method: str = ""
    operation: str = ""
    """The name of a GraphQL operation, or of a JSON-RPC or gRPC method."""
    status: int = 200
    headers: tuple[tuple[str, str], ...] = ()
    body: str = ""
    delay_ms: int = 0
    abort: bool = False
    times: int | None = None
    """How many requests it answers. None is all."""
    name: str = ""
    sites: tuple[str, ...] = ()
    """If the response holds a secret, only pages from these sites or from this machine may read the response."""


class Recording(Struct, frozen=True, forbid_unknown_fields=True):
    """A capture whose responses the proxy serves in place of the servers that gave them.

    The responses are copied into a folder when the rule is written. The fields after `name` describe that copy.
    """

    capture: str
    source: Location = field(name="from")
    delay_ms: int = 0
    name: str = ""
    folder: str = ""
    servers: tuple[tuple[str, int], ...] = ()
    """Each host, with its port or 0 for any."""
    sites: tuple[str, ...] = ()
    """The sites whose pages may read a response, besides pages on this machine and those that its headers allow."""
    responses: int = 0
    without_body: int = 0
    """How many of the responses lack their body."""


class RuleType(IntEnum):
    """What a rewrite rule changes. The numbers are those in Charles' XML, except for `JSON`, which Charles lacks."""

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
    JSON = 12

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


JsonStep = str | int | None
"""A step of a JSON path: a member's name, an index, or None for every member or item."""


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
    json_path: str = ""
    """The field that a JSON rule changes. Its `new_value` is JSON text."""
    json_steps: tuple[JsonStep, ...] = ()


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
    mocks: tuple[Mock, ...] = ()
    recordings: tuple[Recording, ...] = ()
    passthrough_hosts: tuple[Location, ...] = ()
    """The servers whose TLS is not decrypted."""

    @property
    def tools(self) -> list[str]:
        """The proxy tools that must be on for these rules to apply."""
        tools = [tool for group, tool in TOOL_OF_GROUP.items() if getattr(self, group)]
        return list(dict.fromkeys(tools))

    def __bool__(self) -> bool:
        return bool(self.tools or self.ignore_hosts or self.passthrough_hosts)


Rule = MapLocal | MapRemote | RewriteSet | Mock | Recording | Location
TOOL_OF_GROUP = {
    "map_local": "map-local",
    "map_remote": "map-remote",
    "rewrite_sets": "rewrite",
    "block_list": "block-list",
    "mocks": "mock",
    "recordings": "mock",
}
