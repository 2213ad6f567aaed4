"""Checks that a parsed rewrite rule is complete, writes valid HTTP, and has valid regexes."""

import re
from typing import Any

from capsift.settings import Settings

from .header_syntax import is_header_name
from .input_validation import invalid
from .rules import RewriteRule, RuleType

_STATUS_CODE = re.compile(r"[2-9]\d\d\b")
# What Java's expressions have and Python's lack: \p{Name}, \Q...\E, \h, \R, \z, and the ?<name> of a named group.
_JAVA_ONLY_SYNTAX = re.compile(r"\\[pP]\{\w+\}|\\Q.*?\\E|\\[hRz]|(?<=\()\?<\w+>")
# `$1` in a replacement. The first alternative skips the escapes `\$` and `\\`, and leaves the digit's group empty.
_GROUP_REFERENCE = re.compile(r"\\[$\\]|\$(\d)")


def check_rule(rule: RewriteRule, given: dict[str, Any], where: str, settings: Settings) -> None:
    """Raise InvalidParameter if the rule is not valid. `given` holds the fields that the caller wrote."""
    _check_required_fields(rule, given, where)
    _check_new_text(rule, where)
    if rule.match_header_regex:
        _check_regex(rule.match_header, rule.new_header, "header", where, settings)
    if rule.match_value_regex:
        _check_regex(rule.match_value, rule.new_value, "value", where, settings)


def _check_required_fields(rule: RewriteRule, given: dict[str, Any], where: str) -> None:
    if rule.rule_type.adds and not rule.new_header:
        raise invalid(f"{where}.new_header", "is needed: the name to add")
    if _needs_match(rule) and not (rule.match_header or rule.match_value):
        raise invalid(f"{where}.match_header", "is needed: the name")
    if _needs_new_value(rule) and "new_value" not in given:
        raise invalid(f"{where}.new_value", "is needed. To drop a header, use the kind remove-header")


def _needs_match(rule: RewriteRule) -> bool:
    modifies_only_value = rule.rule_type.modifies and not rule.new_header
    return rule.rule_type.removes or modifies_only_value


def _needs_new_value(rule: RewriteRule) -> bool:
    renames = rule.rule_type.modifies and rule.new_header
    return not (rule.rule_type.adds or rule.rule_type.removes or renames)


def _check_new_text(rule: RewriteRule, where: str) -> None:
    """Raise InvalidParameter if the rule would write something that is not valid HTTP."""
    if rule.rule_type.is_header and rule.new_header and not is_header_name(rule.new_header):
        raise invalid(f"{where}.new_header", "is not a header name")
    if rule.rule_type is not RuleType.BODY and re.search(r"[\r\n]", rule.new_value):
        raise invalid(f"{where}.new_value", "must be one line")
    replaces_whole_status = rule.rule_type is RuleType.STATUS and not rule.match_value
    if replaces_whole_status and not _STATUS_CODE.match(rule.new_value):
        raise invalid(f"{where}.new_value", "must be a status, such as 503 Service Unavailable")


def _check_regex(pattern: str, replacement: str, part: str, where: str, settings: Settings) -> None:
    """Raise InvalidParameter if the pattern or its replacement is not valid.

    `part` is `header` or `value`, as in the names of the rule's fields.
    """
    if settings.proxy == "charles":
        # Charles runs Java's regexes. What only Java knows is replaced by a letter, so that Python can check the rest.
        pattern = _JAVA_ONLY_SYNTAX.sub("x", pattern)
    try:
        group_count = re.compile(pattern).groups
    except (re.error, OverflowError, RecursionError) as error:
        raise invalid(f"{where}.match_{part}", f"is not a valid regex: {error}") from None
    for number in _GROUP_REFERENCE.findall(replacement):
        if number and int(number) > group_count:
            raise invalid(f"{where}.new_{part}", rf"names a group that match_{part} lacks. Write \$ for a dollar sign")
