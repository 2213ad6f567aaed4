"""Applies the rule rule_book to a mitmproxy flow. The rules are those of `capsift.proxy.rules`, as JSON."""

import re
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from capsift_locations import map_remote, matches, read_local_file  # type: ignore[import-not-found]
from capsift_rewrite import Rewrite  # type: ignore[import-not-found]
from mitmproxy import http  # type: ignore[import-not-found]

Json = dict[str, Any]

_REWRITE_TIMEOUT_S = 5


def is_ignored(rule_book: Json, request: Any) -> bool:
    """Return whether the request is to be left out of the recording."""
    return _matches_any(rule_book.get("rules", {}).get("ignore_hosts", []), request)


class Interception:
    """Applies the rules to one flow.

    Rules are matched against the request as the client sent it, not as an earlier rule has changed it.
    """

    def __init__(self, rule_book: Json, flow: Any) -> None:
        self._flow = flow
        self._tools = rule_book.get("tools", [])
        self._rules = rule_book.get("rules", {})
        request = flow.request
        self._original_path = request.path.partition("?")[0]
        self.is_blocked = _matches_any(self._group("block_list", tool="block-list"), request)
        self._local_mappings = _matching_mappings(self._group("map_local", tool="map-local"), request)
        self._remote_mappings = _matching_mappings(self._group("map_remote", tool="map-remote"), request)
        self._rewrites = _matching_rewrites(self._group("rewrite_sets", tool="rewrite"), request)

    def _group(self, name: str, tool: str) -> list[Json]:
        """Return the group's rules, or none while its tool is off."""
        if tool not in self._tools:
            return []
        return list(self._rules[name])

    def rewrites_response_body(self) -> bool:
        return any(rewrite.changes_response_body for rewrite in self._rewrites)

    def on_request(self) -> None:
        request = self._flow.request
        if self.is_blocked:
            self._flow.response = http.Response.make(403, b"Blocked by capsift\n", {"Content-Type": "text/plain"})
            self._note("Blocked by the block list")
            return
        if "no-caching" in self._tools:
            _remove_headers(request, "If-Modified-Since", "If-None-Match")
            request.headers["Pragma"] = "no-cache"
            request.headers["Cache-Control"] = "no-cache"
        if "block-cookies" in self._tools:
            _remove_headers(request, "Cookie")
        for rewrite in self._rewrites:
            if rewrite.changes_request:
                self._apply(rewrite, request)

        if self._answer_from_local_file():
            return
        if self._remote_mappings:
            self._note(f"Mapped from {request.pretty_url}")
            map_remote(self._remote_mappings[0], request, self._original_path)

    def on_response_headers(self) -> None:
        response = self._flow.response
        if "no-caching" in self._tools:
            _remove_headers(response, "Last-Modified", "ETag")
            response.headers["Expires"] = "0"
            response.headers["Cache-Control"] = "no-cache"
        if "block-cookies" in self._tools:
            _remove_headers(response, "Set-Cookie")
        if self.is_blocked:
            return
        for rewrite in self._rewrites:
            if rewrite.changes_response_head:
                self._apply(rewrite, response)

    def on_response_body(self) -> None:
        if self.is_blocked or self._flow.request.method == "HEAD":
            return
        for rewrite in self._rewrites:
            if rewrite.changes_response_body:
                self._apply(rewrite, self._flow.response)

    def _apply(self, rewrite: Rewrite, message: Any) -> None:
        try:
            with _time_limit():
                changed = rewrite.apply(message)
        except (ValueError, TimeoutError, re.error) as error:
            self._note(f"A rule of {rewrite.set_name} failed and was skipped ({type(error).__name__})")
            return
        if changed:
            self._note(f"Rewritten by {rewrite.set_name}")

    def _answer_from_local_file(self) -> bool:
        """Answer from a mapped local file, and return whether there was one.

        As in Charles, the file is read for each request, and without one the request goes on to the server.
        """
        for mapping in self._local_mappings:
            file = read_local_file(mapping, self._original_path)
            if file is None:
                continue
            self._flow.response = http.Response.make(200, file.content, {"Content-Type": file.media_type})
            if self._flow.request.method == "HEAD":
                self._flow.response.raw_content = b""
            self._note(f"Mapped to the local file {file.path}")
            return True
        return False

    def _note(self, text: str) -> None:
        """Add to the flow's comment, which capsift shows with the request."""
        if not self._flow.comment:
            self._flow.comment = text
        elif text not in self._flow.comment:
            self._flow.comment += f"; {text}"


def _matches_any(locations: list[Json], request: Any) -> bool:
    return any(matches(location, request) for location in locations)


def _matching_mappings(mappings: list[Json], request: Any) -> list[Json]:
    matching = []
    for mapping in mappings:
        if mapping["enabled"] and matches(mapping["from"], request, mapping.get("case_sensitive", True)):
            matching.append(mapping)
    return matching


def _matching_rewrites(rewrite_sets: list[Json], request: Any) -> list[Rewrite]:
    rewrites = []
    for rewrite_set in rewrite_sets:
        if not rewrite_set["active"]:
            continue
        applies_everywhere = not rewrite_set["locations"]
        if applies_everywhere or _matches_any(rewrite_set["locations"], request):
            rewrites += [Rewrite(rewrite_set["name"], rule) for rule in rewrite_set["rules"] if rule["active"]]
    return rewrites


def _remove_headers(message: Any, *names: str) -> None:
    for name in names:
        message.headers.pop(name, None)


@contextmanager
def _time_limit() -> Iterator[None]:
    """Raise TimeoutError in a block that takes too long: a pattern that backtracks would hold up all traffic.

    Windows has no such timer. There, only quit_proxy ends the block.
    """
    if not hasattr(signal, "setitimer"):
        yield
        return

    def give_up(*_: object) -> None:
        raise TimeoutError

    signal.signal(signal.SIGALRM, give_up)
    signal.setitimer(signal.ITIMER_REAL, _REWRITE_TIMEOUT_S)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
