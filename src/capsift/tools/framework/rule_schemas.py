"""How interception rules are described to a client.

These types only add to the schema. `capsift.proxy.rule_parser` checks the values, and accepts more forms than are
offered here, such as a location in parts or Charles' own numbers for the kinds. Some clients reject a
property without one type, so `headers`, `body` and `new_value` are offered as text, and take other JSON values too.
"""

from typing import Annotated, Any

from msgspec import Meta

_TEXT = {"type": "string"}
_SWITCH = {"type": "boolean"}
_NUMBER = {"type": "integer"}

_MAP_LOCAL = {"from": _TEXT, "local_path": _TEXT, "enabled": _SWITCH, "case_sensitive": _SWITCH}
_MAP_REMOTE = {"from": _TEXT, "to": _TEXT, "enabled": _SWITCH, "preserve_host_header": _SWITCH}
_REWRITE_RULE = {
    "kind": _TEXT,
    "match_header": _TEXT,
    "match_value": _TEXT,
    "new_header": _TEXT,
    "new_value": _TEXT,
    "json_path": _TEXT,
    "new_json": _TEXT,
    "match_header_regex": _SWITCH,
    "match_value_regex": _SWITCH,
    "match_whole_value": _SWITCH,
    "case_sensitive": _SWITCH,
    "match_request": _SWITCH,
    "match_response": _SWITCH,
}
_REWRITE_SET = {
    "name": _TEXT,
    "locations": {"type": "array", "items": _TEXT},
    "rules": {"type": "array", "items": {"type": "object", "properties": _REWRITE_RULE}},
    "active": _SWITCH,
}
_MOCK = {
    "from": _TEXT,
    "method": _TEXT,
    "operation": _TEXT,
    "status": _NUMBER,
    "headers": _TEXT,
    "body": _TEXT,
    "delay_ms": _NUMBER,
    "abort": _SWITCH,
    "times": _NUMBER,
    "capture": _TEXT,
    "name": _TEXT,
}

MockInput = Annotated[dict[str, Any], Meta(extra_json_schema={"properties": _MOCK})]
MapLocalInput = Annotated[dict[str, Any], Meta(extra_json_schema={"properties": _MAP_LOCAL})]
MapRemoteInput = Annotated[dict[str, Any], Meta(extra_json_schema={"properties": _MAP_REMOTE})]
RewriteSetInput = Annotated[dict[str, Any], Meta(extra_json_schema={"properties": _REWRITE_SET})]
