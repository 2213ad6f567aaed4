"""From rules as callers write them to the model. Each fault names its field."""

import re
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import msgspec
from msgspec.structs import replace

from capsift import paths
from capsift.errors import InvalidParameter, suggestion
from capsift.redaction.redactor import HANDLE
from capsift.settings import Settings

from .rules import Location, MapLocal, MapRemote, RewriteRule, RewriteSet, Rules, RuleType

T = TypeVar("T", bound=msgspec.Struct)

_URL = re.compile(
    r"(?:(?P<protocol>[^:/?]*)://)?(?:\[(?P<ipv6>[^\]]*:[^\]]*)\]|(?P<host>[^:/?]*))(?::(?P<port>[^/?]*))?"
    r"(?P<path>/[^?]*)?(?:\?(?P<query>.*))?",
    re.DOTALL,
)
_LOCATION_PARTS = {
    "protocol": (r"(?:https?|wss?|[a-z]*[*?][a-z*?]*)?", "http or https"),
    "host": (r"(?:[^\s/@:]*|[0-9a-f.]*:[0-9a-f.]*:[0-9a-f:.]*)", "a host name alone, without scheme, port or path"),
    "port": (r"[0-9*?]{0,5}", "a port number"),
    "path": (r"(?:[/*]\S*)?", "a path that starts with /, with spaces as %20"),
    "query": (r"\S*", "a query string, with spaces as %20"),
}
_DEFAULT_PORTS = {"http": "80", "https": "443"}
_SIDE_OF_KIND = {"request-header": "match_request", "response-header": "match_response"}
_KINDS = {rule_type.kind: rule_type for rule_type in RuleType}
_HEADER_NAME = re.compile(r"[!#$%&'*+.^_`|~0-9A-Za-z-]*")
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_JAVA_ONLY = re.compile(r"\\[pP]\{\w+\}|\\Q.*?\\E|\\[hRz]|(?<=\()\?<\w+>")


def parse(groups: Mapping[str, list[Any] | None], settings: Settings, unmask: Callable[[str], str]) -> Rules:
    """`groups` has the names of the fields of `Rules`. `unmask` puts the secrets back for their placeholders."""
    readers: dict[str, Callable[[Any, str], Any]] = {
        "map_local": lambda item, at: _map_local(item, at, settings),
        "map_remote": _map_remote,
        "rewrite_sets": lambda item, at: _rewrite_set(item, at, settings, unmask),
        "block_list": _location,
        "ignore_hosts": _location,
    }
    read: dict[str, Any] = {
        group: tuple(readers[group](item, f"{group}[{number}]") for number, item in enumerate(items or ()))
        for group, items in groups.items()
    }
    return Rules(**read)


def _fault(at: str, problem: str) -> InvalidParameter:
    return InvalidParameter(f"{at} {problem}.")


def _fields(item: Any, at: str) -> dict[str, Any]:
    """A null counts as a field that was not given."""
    if not isinstance(item, dict):
        raise _fault(at, "must be an object")
    for name, value in item.items():
        if isinstance(value, str) and _NOT_IN_XML.search(value):
            raise _fault(f"{at}.{name}", "holds a control character")
    return {name: value for name, value in item.items() if value is not None}


def _converted(fields: dict[str, Any], kind: type[T], at: str) -> T:
    known = {field.encode_name: field for field in msgspec.structs.fields(kind)}
    if unknown := fields.keys() - known.keys():
        name = min(unknown)
        raise InvalidParameter(f"{at} has no field {name[:80]}.{suggestion(name, known)} It takes: {', '.join(known)}.")
    for name, value in fields.items():
        if known[name].type is str and type(value) is int:
            fields[name] = str(value)
    try:
        return msgspec.convert(fields, kind, strict=False)
    except msgspec.ValidationError as error:
        problem, _, place = str(error).partition(" - at `$")
        raise _fault(at + place.rstrip("`"), f"is not valid: {problem[:200]}") from None


def _location(item: Any, at: str) -> Location:
    """An object of parts, or a URL in which any part may be missing."""
    if isinstance(item, str) and (url := _URL.fullmatch(item.strip())):
        item = url.groupdict()
        item["host"] = item.pop("ipv6") or item["host"]
    elif not isinstance(item, dict):
        raise _fault(at, "is needed: a URL, or an object of protocol, host, port, path and query")
    location = _converted(_fields(item, at), Location, at)
    location = replace(location, protocol=location.protocol.lower(), host=location.host.lower())
    for part, (pattern, wanted) in _LOCATION_PARTS.items():
        if not re.fullmatch(pattern, getattr(location, part)):
            raise _fault(f"{at}.{part}", f"must be {wanted}")
    if location.port.isdecimal() and not 0 < int(location.port) < 65536:
        raise _fault(f"{at}.port", "must be from 1 to 65535")
    if location == Location():
        raise _fault(at, "is empty. Give a host or a path; the host * matches everything")
    return location


def _map_local(item: Any, at: str, settings: Settings) -> MapLocal:
    fields = _fields(item, at)
    rule = _converted({**fields, "from": _location(fields.get("from"), f"{at}.from")}, MapLocal, at)
    if not rule.local_path.strip():
        raise _fault(f"{at}.local_path", "is empty. Name a file or a folder")
    return replace(rule, local_path=str(paths.allowed(settings, rule.local_path)))


def _map_remote(item: Any, at: str) -> MapRemote:
    fields = _fields(item, at)
    source, to = (_location(fields.get(end), f"{at}.{end}") for end in ("from", "to"))
    if re.search(r"[*?]", to.protocol + to.host + to.port):
        raise _fault(f"{at}.to", "must name one server, without wildcards. A part that is left out stays as it was")
    if isinstance(fields["to"], str) and not to.port:
        to = replace(to, port=_DEFAULT_PORTS.get(to.protocol, ""))  # a URL implies its port; a blank would keep ours
    return _converted({**fields, "from": source, "to": to}, MapRemote, at)


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _rewrite_set(item: Any, at: str, settings: Settings, unmask: Callable[[str], str]) -> RewriteSet:
    fields = _fields(item, at)
    places, steps = _listed(fields.get("locations", [])), _listed(fields.get("rules", []))
    if not steps:
        raise _fault(f"{at}.rules", "needs at least one rule")
    fields["locations"] = [_location(place, f"{at}.locations[{number}]") for number, place in enumerate(places)]
    hosts = [location.host.removeprefix("*.") for location in fields["locations"]]
    writes_secret = any(isinstance(step, dict) and HANDLE.search(str(step.get("new_value"))) for step in steps)
    if writes_secret and not (hosts and all(host and not re.search(r"[*?]", host) for host in hosts)):
        raise _fault(f"{at}.locations", "must each name a host, since a rule of the set writes a secret")
    fields["rules"] = [
        rule
        for number, step in enumerate(steps)
        for rule in _rewrite_rules(step, f"{at}.rules[{number}]", settings, unmask)
    ]
    rewrite_set = _converted(fields, RewriteSet, at)
    if not rewrite_set.name.strip():
        raise _fault(f"{at}.name", "is empty")
    return rewrite_set


def _rewrite_rules(item: Any, at: str, settings: Settings, unmask: Callable[[str], str]) -> list[RewriteRule]:
    fields = _fields(item, at)
    kind = str(fields.pop("kind", "")).lower().replace("_", "-")
    if kind not in _KINDS and kind not in _SIDE_OF_KIND and (kind or "rule_type" not in fields):
        raise _fault(f"{at}.kind", f"must be one of {', '.join([*_SIDE_OF_KIND, *_KINDS])}; or give rule_type, 1 to 11")
    sets_header = kind in _SIDE_OF_KIND and "rule_type" not in fields
    if kind in _SIDE_OF_KIND:
        fields.setdefault(_SIDE_OF_KIND[kind], True)
    fields.setdefault("rule_type", _KINDS.get(kind, RuleType.MODIFY_HEADER))
    rule = _converted(fields, RewriteRule, at)
    rule = replace(rule, match_value=unmask(rule.match_value), new_value=unmask(rule.new_value))
    rule = _with_sides(rule, fields, at)
    _check_parts(rule, "new_value" in fields, at)
    _check_patterns(rule, at, settings)
    if sets_header and "new_value" in fields and not (rule.match_value or rule.match_header_regex):
        # Charles can add a header or change one. To have it either way takes two rules.
        old, new = rule.match_header or rule.new_header, rule.new_header or rule.match_header
        return [
            replace(rule, rule_type=RuleType.REMOVE_HEADER, match_header=old, new_header="", new_value=""),
            replace(rule, rule_type=RuleType.ADD_HEADER, match_header="", new_header=new),
        ]
    return [rule]


def _with_sides(rule: RewriteRule, given: dict[str, Any], at: str) -> RewriteRule:
    """Only header and body rules have a side. Without one, a header is the request's, and a body is either."""
    if not rule.rule_type.is_header and rule.rule_type is not RuleType.BODY:
        return replace(rule, match_request=False, match_response=False)
    if rule.match_request or rule.match_response:
        return rule
    request, response = "match_request" not in given, "match_response" not in given
    if not request and not response:
        raise _fault(at, "applies to neither side. Set match_request or match_response")
    return replace(rule, match_request=request, match_response=response and not (request and rule.rule_type.is_header))


def _check_parts(rule: RewriteRule, has_new_value: bool, at: str) -> None:
    action = rule.rule_type.name.partition("_")[0]
    demands = [
        (action == "ADD" and not rule.new_header, "new_header", "is needed: the name to add"),
        (action == "REMOVE" and not (rule.match_header or rule.match_value), "match_header", "is needed: the name"),
        (
            action == "MODIFY" and not (rule.match_header or rule.match_value or rule.new_header),
            "match_header",
            "is needed: the name",
        ),
        (
            action not in ("ADD", "REMOVE") and not has_new_value and not (action == "MODIFY" and rule.new_header),
            "new_value",
            "is needed. To drop a header, use the kind remove-header",
        ),
        (rule.rule_type.is_header and not _HEADER_NAME.fullmatch(rule.new_header), "new_header", "is no header name"),
        (rule.rule_type is not RuleType.BODY and re.search(r"[\r\n]", rule.new_value), "new_value", "must be one line"),
        (
            rule.rule_type is RuleType.STATUS and not (rule.match_value or re.match(r"[2-9]\d\d\b", rule.new_value)),
            "new_value",
            "must be a status, such as 503 Service Unavailable",
        ),
    ]
    for is_broken, name, problem in demands:
        if is_broken:
            raise _fault(f"{at}.{name}", problem)


def _check_patterns(rule: RewriteRule, at: str, settings: Settings) -> None:
    for part in ("header", "value"):
        if not getattr(rule, f"match_{part}_regex"):
            continue
        pattern = getattr(rule, f"match_{part}")
        try:
            # Charles runs Java's expressions, and the embedded proxy Python's.
            groups = re.compile(_JAVA_ONLY.sub("x", pattern) if settings.proxy == "charles" else pattern).groups
        except (re.error, OverflowError, RecursionError) as error:
            raise _fault(f"{at}.match_{part}", f"is not a valid regex: {error}") from None
        if any(int(number) > groups for number in re.findall(r"(?<!\\)\$(\d)", getattr(rule, f"new_{part}"))):
            raise _fault(f"{at}.new_{part}", rf"names a group that match_{part} lacks. Write \$ for a dollar sign")
