"""Parses a rewrite set as a caller writes it.

A rule gives its type as a `kind`, such as `add-header`, or as Charles' number for it in `rule_type`. A rule's side is
the message that it applies to: the request, the response or both. In a rule for a query parameter, `match_header` and
`new_header` hold the parameter's name.
"""

import json
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from msgspec.structs import replace

from capsift.content.json_numbers import Number
from capsift.settings import Settings

from .input_validation import invalid, non_null_fields, to_struct
from .json_path_parser import parse_json_path
from .location_parser import names_a_host, parse_location
from .rewrite_validation import check_rule
from .rules import Location, RewriteRule, RewriteSet, RuleType
from .secret_placeholders_in_rules import holds_masked_id, json_text

_TYPE_OF_KIND = {rule_type.kind: rule_type for rule_type in RuleType}
# These two kinds set a header, whether it was there or not. Charles has no such type of rule.
_SIDE_OF_HEADER_KIND = {"request-header": "match_request", "response-header": "match_response"}
_ALL_KINDS = [*_SIDE_OF_HEADER_KIND, *_TYPE_OF_KIND]

_RULE_FIELDS = [name for name in RewriteRule.__struct_fields__ if not name.startswith("json_")]
_JSON_RULE_FIELDS = ("json_path", "new_value", "match_request", "match_response", "active")


def parse_rewrite_set(item: Any, where: str, settings: Settings, resolve: Callable[[str], str]) -> RewriteSet:
    """Parse a rewrite set. `resolve` replaces the masked ids in a text by their secrets. Raises InvalidParameter."""
    fields = non_null_fields(item, where)
    given_rules = _as_list(fields.get("rules", []))
    if not given_rules:
        raise invalid(f"{where}.rules", "needs at least one rule")

    writes_secret = any(map(_writes_secret, given_rules))
    fields["locations"] = _parse_locations(fields.get("locations", []), f"{where}.locations", writes_secret)
    fields["rules"] = []
    for number, given_rule in enumerate(given_rules):
        fields["rules"] += _parse_rule(given_rule, f"{where}.rules[{number}]", settings, resolve)

    rewrite_set = to_struct(fields, RewriteSet, where)
    if not rewrite_set.name.strip():
        raise invalid(f"{where}.name", "is empty")
    return rewrite_set


def _parse_locations(given: Any, where: str, writes_secret: bool) -> list[Location]:
    """Parse a set's locations. Those of a set that writes a secret must each name a host."""
    locations = [parse_location(item, f"{where}[{number}]") for number, item in enumerate(_as_list(given))]
    is_for_named_hosts = bool(locations) and all(map(names_a_host, locations))  # without locations it is for all
    if writes_secret and not is_for_named_hosts:
        raise invalid(where, "must each name a host, since a rule of the set writes a secret")
    return locations


def _as_list(value: Any) -> list[Any]:
    if isinstance(value, list):
        return value
    return [value]


def _writes_secret(given_rule: Any) -> bool:
    if not isinstance(given_rule, dict):
        return False
    new_values = [given_rule.get("new_value")]
    with suppress(TypeError, ValueError, RecursionError):  # bad JSON is reported later, by `_new_json_value`
        new_values.append(json.loads(given_rule.get("new_json", "")))
    return holds_masked_id(new_values)


def _parse_rule(item: Any, where: str, settings: Settings, resolve: Callable[[str], str]) -> list[RewriteRule]:
    """Parse one given rule. It becomes a single rule, or two if it sets a header."""
    fields = non_null_fields(item, where)
    kind = str(fields.pop("kind", "")).lower().replace("_", "-")
    if kind == RuleType.JSON.kind:
        return [_parse_json_rule(item, fields, where, resolve)]

    rule = _to_rule(kind, fields, where)
    rule = replace(rule, match_value=resolve(rule.match_value), new_value=resolve(rule.new_value))
    rule = _with_sides(rule, fields, where)

    check_rule(rule, fields, where, settings)

    if _always_sets_header(rule, kind, fields):
        return _remove_then_add(rule)
    return [rule]


def _always_sets_header(rule: RewriteRule, kind: str, given: dict[str, Any]) -> bool:
    """Return whether the caller wants a header to have the new value, whether or not the message had that header.

    That is what `request-header` and `response-header` mean with a `new_value`, unless the caller also chose a
    `rule_type`, or made the rule depend on the old value or on a regex for the name.
    """
    if kind not in _SIDE_OF_HEADER_KIND or "rule_type" in given:
        return False
    is_conditional = rule.match_value or rule.match_header_regex
    return "new_value" in given and not is_conditional


def _to_rule(kind: str, given: dict[str, Any], where: str) -> RewriteRule:
    """Return the rule for any kind but `json`. The kind supplies its type and side, unless those are given."""
    has_only_type_number = "rule_type" in given and not kind
    if kind not in _ALL_KINDS and not has_only_type_number:
        raise invalid(f"{where}.kind", f"must be one of {', '.join(_ALL_KINDS)}; or give rule_type, 1 to 11")
    fields = dict(given)
    if kind in _SIDE_OF_HEADER_KIND:
        fields.setdefault(_SIDE_OF_HEADER_KIND[kind], True)
        fields.setdefault("rule_type", RuleType.MODIFY_HEADER)
    elif kind in _TYPE_OF_KIND:
        fields.setdefault("rule_type", _TYPE_OF_KIND[kind])

    for name in ("json_path", "new_json"):
        if fields.pop(name, ""):  # a blank one is let through
            raise invalid(f"{where}.{name}", "belongs to the kind json")
    rule = to_struct(fields, RewriteRule, where, allowed=_RULE_FIELDS)
    if rule.rule_type is RuleType.JSON:
        raise invalid(f"{where}.rule_type", "must be from 1 to 11")
    return rule


def _parse_json_rule(
    item: dict[str, Any], fields: dict[str, Any], where: str, resolve: Callable[[str], str]
) -> RewriteRule:
    """Parse a rule of the kind `json`.

    `fields` is `item` without its nulls. The new value is read from `item`, because null is a valid one.
    """
    new_value = _new_json_value(item, fields.pop("new_json", None), where)
    fields["new_value"] = json_text(new_value, f"{where}.new_value", resolve)

    rule = replace(to_struct(fields, RewriteRule, where, allowed=_JSON_RULE_FIELDS), rule_type=RuleType.JSON)
    rule = _with_sides(rule, fields, where)

    # Only the steps get the secret of a masked key. The path is shown in replies, and so stays as it was given.
    given_steps = parse_json_path(rule.json_path, f"{where}.json_path")
    steps = tuple(resolve(step) if isinstance(step, str) else step for step in given_steps)
    return replace(rule, json_steps=steps)


def _new_json_value(item: dict[str, Any], new_json: Any, where: str) -> Any:
    """Return `new_value`, or the value of the text `new_json`, which is for clients that send only strings."""
    if new_json is None:
        if "new_value" not in item:
            raise invalid(f"{where}.new_value", "is needed: the field's new value, of any JSON type")
        return item["new_value"]
    if item.get("new_value") not in (None, ""):
        raise invalid(where, "takes new_value or new_json, not both")
    try:
        return json.loads(new_json, parse_float=Number)
    except (TypeError, ValueError, RecursionError):
        raise invalid(f"{where}.new_json", 'must be JSON text, such as true or {"a": 1}') from None


def _remove_then_add(rule: RewriteRule) -> list[RewriteRule]:
    """Return two rules that together set a header, whether or not it was there.

    Charles has no single rule for that: one type adds a header, and another changes one that is there.
    """
    old_name = rule.match_header or rule.new_header
    new_name = rule.new_header or rule.match_header
    return [
        replace(rule, rule_type=RuleType.REMOVE_HEADER, match_header=old_name, new_header="", new_value=""),
        replace(rule, rule_type=RuleType.ADD_HEADER, match_header="", new_header=new_name),
    ]


def _with_sides(rule: RewriteRule, given: dict[str, Any], where: str) -> RewriteRule:
    """Return the rule with the sides that it applies to.

    Only header, JSON and body rules have a side. A caller who sets only one flag, to false, means the other side.
    """
    has_side = rule.rule_type.is_header or rule.rule_type in (RuleType.JSON, RuleType.BODY)
    if not has_side:
        return replace(rule, match_request=False, match_response=False)
    if rule.match_request or rule.match_response:
        return rule

    # Both flags are false here, so a flag that the caller gave rules its side out.
    excludes_request = "match_request" in given
    excludes_response = "match_response" in given
    if excludes_request and excludes_response:
        raise invalid(where, "applies to neither side. Set match_request or match_response")
    if excludes_request:
        return replace(rule, match_response=True)
    if excludes_response:
        return replace(rule, match_request=True)
    return _with_default_sides(rule)


def _with_default_sides(rule: RewriteRule) -> RewriteRule:
    if rule.rule_type.is_header:
        return replace(rule, match_request=True)
    if rule.rule_type is RuleType.JSON:  # changing a request with the same field would write to the server
        return replace(rule, match_response=True)
    return replace(rule, match_request=True, match_response=True)
