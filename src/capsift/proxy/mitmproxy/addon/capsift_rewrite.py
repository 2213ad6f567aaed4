"""Applies one rewrite rule to a mitmproxy request or response, as Charles would."""

import re
from enum import IntEnum
from functools import cached_property
from http.client import responses as reason_phrases
from typing import Any
from urllib.parse import quote, unquote_plus

from capsift_json_editor import replace_values  # type: ignore[import-not-found]
from capsift_mocks import STATUSES_WITHOUT_BODY  # type: ignore[import-not-found]
from mitmproxy import http  # type: ignore[import-not-found]

Pairs = list[tuple[str, str]]
"""Headers or query parameters, each as its name and value."""

_REPLACE_ALL = 2
"""The `replace_type` of a rule that replaces every match, not only the first."""
_SAFE_IN_PATH = "%/:@!$&'()*+,;=?[]"
_VALID_STATUS_CODES = range(200, 1000)
_EVERYTHING = re.compile(r"\A.*", re.DOTALL)
_CHARSET = re.compile(r"charset=[\"']?([\w.:-]+)", re.IGNORECASE)
# Servers often call JSON text/plain or text/html. These types never are JSON, or may never end.
_NO_JSON_TYPE = re.compile(
    r"(?:image|audio|video|font|multipart)/|text/(?:event-stream|css)|application/(?:grpc|octet-stream|zip|pdf|wasm)",
    re.IGNORECASE,
)
_LEADING_FLAGS = re.compile(r"\(\?[a-z]+\)")
# As in Java: $1 stands for a group, and a backslash escapes a dollar sign or itself.
_TEMPLATE_MARK = re.compile(r"\\(?P<escaped>[$\\])|\$(?P<group>\d)")


class RuleType(IntEnum):
    """The same as `capsift.proxy.rules.RuleType`."""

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


class Rewrite:
    """Applies one rewrite rule. `apply` and each `_edit_` method return whether they changed the message.

    A rule for the query has the parameter's name in `match_header` and `new_header`, as a rule for a header does.
    """

    def __init__(self, rule: dict[str, Any]) -> None:
        self._rule = rule
        self._type: int = rule["rule_type"]
        self._on_request: bool = rule["match_request"]
        self._on_response: bool = rule["match_response"]

    @property
    def changes_status(self) -> bool:
        return self._type == RuleType.STATUS

    def changes_head_of(self, message: Any) -> bool:
        return self._type not in (RuleType.BODY, RuleType.JSON) and self._is_for(message)

    def changes_body_of(self, message: Any) -> bool:
        if self._type == RuleType.JSON:
            return self._is_for(message) and not _NO_JSON_TYPE.match(message.headers.get("content-type", ""))
        return self._type == RuleType.BODY and self._is_for(message)

    def _is_for(self, message: Any) -> bool:
        is_request = isinstance(message, http.Request)
        if self._on_request or self._on_response:
            return self._on_request if is_request else self._on_response
        # A rule with neither flag is for the status, or for the URL, which belongs to the request.
        if self.changes_status:
            return not is_request
        return is_request

    def apply(self, message: Any) -> bool:
        """Apply the rule, and return whether it changed the message.

        Raises ValueError if the result would not be valid, and re.error for a bad pattern.
        """
        match self._type:
            case RuleType.ADD_HEADER | RuleType.REMOVE_HEADER | RuleType.MODIFY_HEADER:
                return self._edit_headers(message)
            case RuleType.ADD_QUERY | RuleType.REMOVE_QUERY | RuleType.MODIFY_QUERY:
                return self._edit_query(message)
            case RuleType.HOST:
                return self._edit_host(message)
            case RuleType.PATH:
                return self._edit_path(message)
            case RuleType.URL:
                return self._edit_url(message)
            case RuleType.BODY | RuleType.JSON:
                return self._edit_body(message)
            case RuleType.STATUS:
                return self._edit_status(message)
        raise ValueError(f"There is no rule type {self._type}.")

    def _edit_headers(self, message: Any) -> bool:
        old = list(message.headers.items(multi=True))
        new = self._edited_pairs(old)
        message.headers.fields = tuple((_header_bytes(name), _header_bytes(value)) for name, value in new)
        return new != old

    def _edit_query(self, request: Any) -> bool:
        """Edit the query, and return whether it changed.

        Parameters that stay keep their encoding, on which a signature may depend.
        """
        path, _, query = request.path.partition("?")
        parameters = query.split("&") if query else []
        old = [_decode_parameter(parameter) for parameter in parameters]
        new = self._edited_pairs(old)
        if new == old:
            return False
        as_sent = dict(zip(old, parameters, strict=True))
        new_parameters = [as_sent.get(pair) or _encode_parameter(pair) for pair in new]
        query = "&".join(new_parameters)
        request.path = f"{path}?{query}" if query else path
        return True

    def _edit_host(self, request: Any) -> bool:
        host = self._new_value(request.pretty_host)
        if host == request.pretty_host:
            return False
        request.host = host
        return True

    def _edit_path(self, request: Any) -> bool:
        old, question_mark, query = request.path.partition("?")
        new = self._new_value(old)
        if new == old:
            return False
        request.path = quote(new, safe=_SAFE_IN_PATH) + question_mark + query
        return True

    def _edit_url(self, request: Any) -> bool:
        url = self._new_value(request.pretty_url)
        if url == request.pretty_url:
            return False
        request.url = url.replace(" ", "%20")
        return True

    def _edit_body(self, message: Any) -> bool:
        if not _has_editable_body(message):
            return False
        # With surrogateescape, bytes that are not of the character set pass through unchanged.
        charset = _charset_of(message)
        try:
            old = message.content.decode(charset, "surrogateescape")
        except LookupError:  # the declared character set is unknown
            charset = "utf-8"
            old = message.content.decode(charset, "surrogateescape")
        if self._type == RuleType.JSON:
            new = replace_values(old, self._rule["json_steps"], self._rule["new_value"])
        else:
            new = self._new_value(old)
        if new == old:
            return False
        message.content = new.encode(charset, "surrogateescape")
        return True

    def _edit_status(self, response: Any) -> bool:
        old_reason = response.reason or reason_phrases.get(response.status_code, "")
        old = f"{response.status_code} {old_reason}"
        new = self._new_value(old)
        if new == old:
            return False
        code_text, _, reason = new.partition(" ")
        code = int(code_text)
        if code not in _VALID_STATUS_CODES:
            raise ValueError(code)
        if reason in ("", old_reason):  # the rule gave only a code
            reason = reason_phrases.get(code, "")
        response.status_code = code
        response.reason = reason
        return True

    def _edited_pairs(self, pairs: Pairs) -> Pairs:
        if self._type in (RuleType.ADD_HEADER, RuleType.ADD_QUERY):
            return self._with_added_pair(pairs)
        if self._type in (RuleType.REMOVE_HEADER, RuleType.REMOVE_QUERY):
            return [(name, value) for name, value in pairs if not self._matches(name, value)]
        return [self._modified_pair(name, value) for name, value in pairs]

    def _with_added_pair(self, pairs: Pairs) -> Pairs:
        """Return the pairs with the rule's pair added.

        A rule with something to match adds its pair only if another pair matches.
        """
        is_conditional = self._rule["match_header"] or self._rule["match_value"]
        if is_conditional and not any(self._matches(name, value) for name, value in pairs):
            return pairs
        added = (self._rule["new_header"], self._rule["new_value"])
        return [*pairs, added]

    def _modified_pair(self, name: str, value: str) -> tuple[str, str]:
        if not self._matches(name, value):
            return name, value
        if self._rule["new_header"]:
            name = self._new_name(name)
        only_renames = self._rule["new_header"] and not self._rule["new_value"]
        if not only_renames:
            value = self._new_value(value)
        return name, value

    def _matches(self, name: str, value: str) -> bool:
        return bool(self._name_pattern.search(name) and self._value_pattern.search(value))

    @cached_property
    def _name_pattern(self) -> re.Pattern[str]:
        """The pattern for names. It ignores case, and must match the whole name unless it is a regex."""
        is_regex = self._rule["match_header_regex"]
        return _compile(self._rule["match_header"], is_regex, whole=not is_regex, case_sensitive=False)

    @cached_property
    def _value_pattern(self) -> re.Pattern[str]:
        rule = self._rule
        return _compile(
            rule["match_value"],
            rule["match_value_regex"],
            whole=rule["match_whole_value"],
            case_sensitive=rule["case_sensitive"],
        )

    def _new_name(self, name: str) -> str:
        rule = self._rule
        return _replace(self._name_pattern, rule["new_header"], name, rule["match_header_regex"], everywhere=False)

    def _new_value(self, value: str) -> str:
        rule = self._rule
        everywhere = rule["replace_type"] == _REPLACE_ALL and not self._is_catch_all(value)
        return _replace(self._value_pattern, rule["new_value"], value, rule["match_value_regex"], everywhere)

    def _is_catch_all(self, value: str) -> bool:
        """Return whether the pattern is `.*`, or takes the whole value as `(?s).*` does.

        Such a pattern also matches the empty string that follows, which would write the new value twice.
        """
        if self._rule["match_value"] in (".*", "(.*)"):
            return True
        first_match = self._value_pattern.match(value)
        return first_match is not None and first_match.end() == len(value)


def _compile(text: str, is_regex: bool, *, whole: bool, case_sensitive: bool) -> re.Pattern[str]:
    """Compile a rule's pattern. An empty text matches everything."""
    if not text:
        return _EVERYTHING
    source = text if is_regex else re.escape(text)
    if whole:
        source = _anchored(source)
    if case_sensitive:
        return re.compile(source)
    return re.compile(source, re.IGNORECASE)


def _anchored(regex: str) -> str:
    """Return a regex that matches only a whole text. Flags such as `(?s)` must stay at the start."""
    match = _LEADING_FLAGS.match(regex)
    flags = match[0] if match else ""
    return rf"{flags}\A(?:{regex.removeprefix(flags)})\Z"


def _replace(pattern: re.Pattern[str], new: str, text: str, is_template: bool, everywhere: bool) -> str:
    """Replace the first match by `new`, or every match if `everywhere` is set.

    With `is_template`, `$1` in `new` stands for a group.
    """

    def replacement(match: re.Match[str]) -> str:
        return _expand(new, match) if is_template else new

    if everywhere:
        return pattern.sub(replacement, text)
    return pattern.sub(replacement, text, count=1)


def _expand(template: str, match: re.Match[str]) -> str:
    """Return the template with the match's groups in place of `$1`, `$2` and so on."""

    def value_of(mark: re.Match[str]) -> str:
        if mark["escaped"]:
            return mark["escaped"]
        return match[int(mark["group"])] or ""

    return _TEMPLATE_MARK.sub(value_of, template)


def _header_bytes(text: str) -> bytes:
    return text.encode("utf-8", "surrogateescape")


def _decode_parameter(parameter: str) -> tuple[str, str]:
    name, _, value = parameter.partition("=")
    return unquote_plus(name), unquote_plus(value)


def _encode_parameter(pair: tuple[str, str]) -> str:
    name, value = pair
    return f"{quote(name, safe='')}={quote(value, safe='')}"


def _has_editable_body(message: Any) -> bool:
    """Return whether the body is at hand. An empty one counts only in a response whose status allows a body."""
    if isinstance(message, http.Request):
        return bool(message.raw_content)
    if message.raw_content is None:  # streamed, or not yet read
        return False
    return bool(message.raw_content) or message.status_code not in STATUSES_WITHOUT_BODY


def _charset_of(message: Any) -> str:
    match = _CHARSET.search(message.headers.get("content-type", ""))
    return match[1] if match else "utf-8"
