"""How interception rules are described to a client.

These types only add to the schema. `capsift.proxy.rule_input` checks the values, and accepts more forms than are
offered here, such as a location in parts or Charles' own numbers for the kinds.
"""

from typing import Annotated, Any

from msgspec import Meta

_TEXT = {"type": "string"}
_SWITCH = {"type": "boolean"}

_MAP_LOCAL = {"from": _TEXT, "local_path": _TEXT, "enabled": _SWITCH, "case_sensitive": _SWITCH}
_MAP_REMOTE = {"from": _TEXT, "to": _TEXT, "enabled": _SWITCH, "preserve_host_header": _SWITCH}
_REWRITE_RULE = {
    "kind": _TEXT,
    "match_header": _TEXT,
    "match_value": _TEXT,
    "new_header": _TEXT,
    "new_value": _TEXT,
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

MapLocalInput = Annotated[dict[str, Any], Meta(extra_json_schema={"properties": _MAP_LOCAL})]
MapRemoteInput = Annotated[dict[str, Any], Meta(extra_json_schema={"properties": _MAP_REMOTE})]
RewriteSetInput = Annotated[dict[str, Any], Meta(extra_json_schema={"properties": _REWRITE_SET})]
