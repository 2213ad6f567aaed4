"""Applies the rules of `proxies/rules.py`, as JSON, to a mitmproxy flow. It runs in mitmproxy's Python."""

import mimetypes
import re
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from fnmatch import fnmatchcase
from http.client import responses
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote, unquote_plus

from mitmproxy import http  # type: ignore[import-not-found]

Json = dict[str, Any]
Pairs = list[tuple[str, str]]

ADD_HEADER, REMOVE_HEADER, MODIFY_HEADER, HOST, PATH, URL, BODY, ADD_QUERY, MODIFY_QUERY, REMOVE_QUERY, STATUS = range(
    1, 12
)
_HEADER_RULES = (ADD_HEADER, REMOVE_HEADER, MODIFY_HEADER)
_QUERY_RULES = (ADD_QUERY, MODIFY_QUERY, REMOVE_QUERY)
_SCHEMES = {"ws": "http", "wss": "https"}
_DEFAULT_PORTS = {"http": 80, "https": 443}
_LONGEST_RULE_S = 5
_BUILT_IN_TYPES = mimetypes.MimeTypes()


def matches(location: Json, request: Any, case_sensitive: bool = True) -> bool:
    path, _, query = request.path.partition("?")
    pairs = (
        (request.scheme, _SCHEMES.get(location["protocol"], location["protocol"])),
        (request.pretty_host.lower(), location["host"]),
        (str(request.port), location["port"]),
        (path, location["path"]) if case_sensitive else (path.lower(), location["path"].lower()),
        (query, location["query"]),
    )
    return all(not pattern or value == pattern or fnmatchcase(value, pattern) for value, pattern in pairs)


def is_ignored(book: Json, request: Any) -> bool:
    return any(matches(location, request) for location in book.get("rules", {}).get("ignore_hosts", ()))


class Interception:
    """Rules are chosen by the request as the client sent it, whatever an earlier rule makes of it."""

    def __init__(self, book: Json, flow: Any) -> None:
        self._flow, self._tools = flow, book.get("tools", ())
        request = flow.request

        def group(tool: str, name: str) -> list[Json]:
            return list(book["rules"][name]) if tool in self._tools else []

        def mappings(tool: str, name: str) -> list[Json]:
            enabled = (rule for rule in group(tool, name) if rule["enabled"])
            return [rule for rule in enabled if matches(rule["from"], request, rule.get("case_sensitive", True))]

        self._path = request.path.partition("?")[0]
        self._blocked = any(matches(location, request) for location in group("block-list", "block_list"))
        self._local, self._remote = mappings("map-local", "map_local"), mappings("map-remote", "map_remote")
        self._rewrites = [
            (rewrite_set["name"], rule)
            for rewrite_set in group("rewrite", "rewrite_sets")
            if rewrite_set["active"]
            and (not rewrite_set["locations"] or any(matches(place, request) for place in rewrite_set["locations"]))
            for rule in rewrite_set["rules"]
            if rule["active"]
        ]

    def is_blocked(self) -> bool:
        return self._blocked

    def rewrites_response_body(self) -> bool:
        return any(rule["rule_type"] == BODY and rule["match_response"] for _, rule in self._rewrites)

    def on_request(self) -> None:
        request = self._flow.request
        if self._blocked:
            self._flow.response = http.Response.make(403, b"Blocked by capsift\n", {"Content-Type": "text/plain"})
            self._note("Blocked by the block list")
            return
        if "no-caching" in self._tools:
            _set_headers(request, {"If-Modified-Since": None, "If-None-Match": None})
            _set_headers(request, {"Pragma": "no-cache", "Cache-Control": "no-cache"})
        if "block-cookies" in self._tools:
            _set_headers(request, {"Cookie": None})
        self._rewrite(request, lambda rule: rule["match_request"] or not (rule["match_response"] or _is(rule, STATUS)))
        if not any(map(self._map_local, self._local)) and self._remote:
            self._note(f"Mapped from {request.pretty_url}")
            _map_remote(self._remote[0], request, self._path)

    def on_response_headers(self) -> None:
        response = self._flow.response
        if "no-caching" in self._tools:
            _set_headers(response, {"Last-Modified": None, "ETag": None, "Expires": "0", "Cache-Control": "no-cache"})
        if "block-cookies" in self._tools:
            _set_headers(response, {"Set-Cookie": None})
        if not self._blocked:
            self._rewrite(response, lambda rule: _is(rule, STATUS) or (rule["match_response"] and not _is(rule, BODY)))

    def on_response_body(self) -> None:
        if not self._blocked and self._flow.request.method != "HEAD":
            self._rewrite(self._flow.response, lambda rule: _is(rule, BODY) and rule["match_response"])

    def _rewrite(self, message: Any, applies: Callable[[Json], bool]) -> None:
        for name, rule in self._rewrites:
            if applies(rule):
                try:
                    with _time_limit():
                        if _apply(rule, message):
                            self._note(f"Rewritten by {name}")
                except (ValueError, TimeoutError, re.error) as error:
                    self._note(f"A rule of {name} failed and was skipped ({type(error).__name__})")

    def _map_local(self, rule: Json) -> bool:
        """As in Charles, the file is read for each request, and without one the request goes on to the server."""
        root = Path(rule["local_path"])
        try:
            file = root / unquote(_below(rule["from"]["path"], self._path)) if root.is_dir() else root
            file = (file / "index.html" if file.is_dir() else file).resolve()
            if not file.is_relative_to(root) or not file.is_file():
                return False
            content = file.read_bytes()
        except (OSError, ValueError):
            return False
        headers = {"Content-Type": _media_type(file)}
        self._flow.response = http.Response.make(200, content, headers)
        if self._flow.request.method == "HEAD":
            self._flow.response.raw_content = b""
        self._note(f"Mapped to the local file {file}")
        return True

    def _note(self, text: str) -> None:
        if text not in self._flow.comment:
            self._flow.comment = f"{self._flow.comment}; {text}".removeprefix("; ")


def _media_type(file: Path) -> str:
    """Python's own table comes first, because the Windows registry may call a script text/plain."""
    built_in, _ = _BUILT_IN_TYPES.guess_type(file.name)
    of_system, _ = mimetypes.guess_type(file.name)
    return built_in or of_system or "text/plain"


def _is(rule: Json, rule_type: int) -> bool:
    return bool(rule["rule_type"] == rule_type)


@contextmanager
def _time_limit() -> Iterator[None]:
    """A pattern that backtracks would hold up all traffic. Windows has no such timer: there, quit_proxy ends it."""
    if not hasattr(signal, "setitimer"):
        yield
        return

    def give_up(*_: object) -> None:
        raise TimeoutError

    signal.signal(signal.SIGALRM, give_up)
    signal.setitimer(signal.ITIMER_REAL, _LONGEST_RULE_S)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


def _set_headers(message: Any, values: dict[str, str | None]) -> None:
    for name, value in values.items():
        if value is None:
            message.headers.pop(name, None)
        else:
            message.headers[name] = value


def _below(pattern: str, path: str) -> str:
    """What follows the folder in which the pattern's first wildcard stands."""
    folder = re.split(r"[*?\[]", pattern)[0].rpartition("/")[0]
    return path[len(folder) :].lstrip("/")


def _map_remote(rule: Json, request: Any, sent_path: str) -> None:
    to, pattern, host_header = rule["to"], rule["from"]["path"], request.host_header
    path, _, query = request.path.partition("?")
    if to["path"].endswith(("/", "*")) and (not pattern or "*" in pattern):
        path = (to["path"].rstrip("*") or "/") + _below(pattern, sent_path)
    else:
        path = to["path"] or path
    query = to["query"] or query
    scheme = _SCHEMES.get(to["protocol"], to["protocol"]) or request.scheme
    port = int(
        to["port"] or (_DEFAULT_PORTS[scheme] if request.port == _DEFAULT_PORTS[request.scheme] else request.port)
    )
    request.scheme, request.host, request.port = scheme, to["host"] or request.host, port
    request.path = f"{path}?{query}" if query else path
    if rule["preserve_host_header"]:
        request.host_header = host_header


def _apply(rule: Json, message: Any) -> bool:
    """Whether the rule changed the message."""
    kind = rule["rule_type"]
    if kind in _HEADER_RULES:
        before = list(message.headers.items(multi=True))
        after = _edited_pairs(rule, before)
        message.headers.fields = tuple((_raw(name), _raw(value)) for name, value in after)
        return after != before
    if kind in _QUERY_RULES:
        return _edit_query(rule, message)
    if kind == BODY:
        return _edit_body(rule, message)
    if kind == STATUS:
        return _edit_status(rule, message)
    path, mark, query = message.path.partition("?")
    old = {HOST: message.pretty_host, PATH: path, URL: message.pretty_url}[kind]
    if (new := _replaced(rule, old)) == old:
        return False
    if kind == HOST:
        message.host = new
    elif kind == PATH:
        message.path = quote(new, safe="%/:@!$&'()*+,;=?[]") + mark + query
    else:
        message.url = new.replace(" ", "%20")
    return True


def _raw(text: str) -> bytes:
    return text.encode("utf-8", "surrogateescape")


def _edit_query(rule: Json, request: Any) -> bool:
    """Parameters that stay keep their spelling, on which a signature may depend."""
    path, _, query = request.path.partition("?")
    parts = query.split("&") if query else []
    before = [(unquote_plus(name), unquote_plus(value)) for name, _, value in (part.partition("=") for part in parts)]
    if (after := _edited_pairs(rule, before)) == before:
        return False
    spelt = dict(zip(before, parts, strict=True))
    query = "&".join(spelt.get(pair) or "=".join(quote(text, safe="") for text in pair) for pair in after)
    request.path = f"{path}?{query}" if query else path
    return True


def _edit_body(rule: Json, message: Any) -> bool:
    if message.raw_content is None or (isinstance(message, http.Request) and not message.raw_content):
        return False
    # Bytes that are not of the character set pass through unchanged.
    named = re.search(r"(?i)charset=[\"']?([\w.:-]+)", message.headers.get("content-type", ""))
    charset = named[1] if named else "utf-8"
    try:
        old = message.content.decode(charset, "surrogateescape")
    except LookupError:
        old = message.content.decode(charset := "utf-8", "surrogateescape")
    if (new := _replaced(rule, old)) != old:
        message.content = new.encode(charset, "surrogateescape")
    return bool(new != old)


def _edit_status(rule: Json, response: Any) -> bool:
    reason = response.reason or responses.get(response.status_code, "")
    old = f"{response.status_code} {reason}"
    if (new := _replaced(rule, old)) == old:
        return False
    code, _, new_reason = new.partition(" ")
    if not 200 <= int(code) <= 999:
        raise ValueError(code)
    response.status_code = int(code)
    response.reason = new_reason if new_reason not in ("", reason) else responses.get(int(code), "")
    return True


def _edited_pairs(rule: Json, pairs: Pairs) -> Pairs:
    """Headers or query parameters."""

    def is_meant(name: str, value: str) -> bool:
        return bool(_pattern(rule, "header").search(name) and _pattern(rule, "value").search(value))

    if rule["rule_type"] in (ADD_HEADER, ADD_QUERY):
        is_wanted = not (rule["match_header"] or rule["match_value"]) or any(is_meant(*pair) for pair in pairs)
        return [*pairs, (rule["new_header"], rule["new_value"])] if is_wanted else pairs
    if rule["rule_type"] in (REMOVE_HEADER, REMOVE_QUERY):
        return [pair for pair in pairs if not is_meant(*pair)]
    return [
        (
            _replaced(rule, name, "header") if rule["new_header"] else name,
            _replaced(rule, value) if rule["new_value"] or not rule["new_header"] else value,
        )
        if is_meant(name, value)
        else (name, value)
        for name, value in pairs
    ]


def _pattern(rule: Json, part: str) -> re.Pattern[str]:
    """A name matches whole unless it is a regex, and in any case. A value matches in part unless told otherwise."""
    text, is_regex = rule[f"match_{part}"], rule[f"match_{part}_regex"]
    if not text:
        return re.compile(r"\A.*", re.DOTALL)
    is_whole = rule["match_whole_value"] if part == "value" else not is_regex
    source = text if is_regex else re.escape(text)
    if is_whole:
        source = re.sub(r"(?s)\A(\(\?[a-z]+\))?(.*)", r"\1\\A(?:\2)\\Z", source)  # flags must stay at the start
    return re.compile(source, 0 if part == "value" and rule["case_sensitive"] else re.IGNORECASE)


def _replaced(rule: Json, text: str, part: str = "value") -> str:
    new: str = rule[f"new_{part}"]

    def filled(match: re.Match[str]) -> str:
        if not rule[f"match_{part}_regex"]:
            return new
        return re.sub(r"\\([$\\])|\$(\d)", lambda mark: mark[1] or match[int(mark[2])] or "", new)

    # `.*` also matches the nothing that follows its first match.
    is_all = part == "value" and rule["replace_type"] == 2 and rule["match_value"] not in (".*", "(.*)")
    return _pattern(rule, part).sub(filled, text, count=0 if is_all else 1)
