"""Applies the rules that edit a flow: rewrites, mappings to another server, and the switches for caches and cookies."""

import re
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from capsift_active_rules_and_hits import HitCounts, Rule, RuleBook  # type: ignore[import-not-found]
from capsift_flow_annotations import add_change, add_comment, add_hit  # type: ignore[import-not-found]
from capsift_rewrite import Rewrite  # type: ignore[import-not-found]
from capsift_url_mapping import map_remote  # type: ignore[import-not-found]
from capsift_url_matching import matches  # type: ignore[import-not-found]

_REWRITE_TIMEOUT_S = 5


class FlowEditor:
    """Applies the editing rules to one flow.

    Rules are matched against the request as the client sent it, not as an earlier rule has changed it.
    """

    def __init__(self, book: RuleBook, flow: Any, hits: HitCounts) -> None:
        self._flow = flow
        self._hits = hits
        self._tools = book.tools
        request = flow.request
        self._original_path = request.path.partition("?")[0]
        self._remote_mappings = [rule for rule in book.group("map_remote") if _mapping_applies(rule, request)]
        self._rewrites = _matching_rewrites(book.group("rewrite_sets"), request)

    def needs_whole_body(self, message: Any) -> bool:
        return any(rewrite.changes_body_of(message) for _, rewrite in self._rewrites)

    def edit_request_head(self) -> None:
        request = self._flow.request
        if "no-caching" in self._tools:
            _remove_headers(request, "If-Modified-Since", "If-None-Match")
            request.headers["Pragma"] = "no-cache"
            request.headers["Cache-Control"] = "no-cache"
        self._block_cookies(request, "Cookie")
        self._rewrite_head(request)
        if self._remote_mappings:
            rule = self._remote_mappings[0]
            add_hit(self._flow, rule, self._hits)
            add_comment(self._flow, f"Mapped from {request.pretty_url}")
            map_remote(rule.fields, request, self._original_path)

    def edit_response_head(self) -> None:
        response = self._flow.response
        if "no-caching" in self._tools:
            _remove_headers(response, "Last-Modified", "ETag")
            response.headers["Expires"] = "0"
            response.headers["Cache-Control"] = "no-cache"
            add_change(self._flow, "no-caching")
        self._block_cookies(response, "Set-Cookie")
        self._rewrite_head(response)

    def edit_body(self, message: Any) -> None:
        """Rewrite the body. If it is streamed, for being too large, the flow only gets a comment that says so."""
        for rewrite_set, rewrite in self._rewrites:
            if not rewrite.changes_body_of(message):
                continue
            if message.stream:
                add_comment(self._flow, f"The body is above max_body_mb, so {rewrite_set.name} did not rewrite it")
            else:
                self._apply(rewrite_set, rewrite, message)

    def _block_cookies(self, message: Any, header: str) -> None:
        if "block-cookies" in self._tools and header in message.headers:
            _remove_headers(message, header)
            add_change(self._flow, "block-cookies")

    def _rewrite_head(self, message: Any) -> None:
        for rewrite_set, rewrite in self._rewrites:
            if rewrite.changes_head_of(message):
                self._apply(rewrite_set, rewrite, message)

    def _apply(self, rewrite_set: Rule, rewrite: Rewrite, message: Any) -> None:
        try:
            with _time_limit():
                changed = rewrite.apply(message)
        except (ValueError, TimeoutError, re.error) as error:
            add_comment(self._flow, f"A rule of {rewrite_set.name} failed and was skipped ({type(error).__name__})")
            return
        if changed:
            add_hit(self._flow, rewrite_set, self._hits, sets_outcome=rewrite.changes_status)
            add_comment(self._flow, f"Rewritten by {rewrite_set.name}")


def _mapping_applies(rule: Rule, request: Any) -> bool:
    return bool(rule.fields["enabled"] and matches(rule.fields["from"], request))


def _matching_rewrites(rewrite_sets: list[Rule], request: Any) -> list[tuple[Rule, Rewrite]]:
    """Return each rewrite that applies, with its set."""
    rewrites = []
    for rewrite_set in rewrite_sets:
        fields = rewrite_set.fields
        applies_here = not fields["locations"] or any(matches(location, request) for location in fields["locations"])
        if fields["active"] and applies_here:
            rewrites += [(rewrite_set, Rewrite(rule)) for rule in fields["rules"] if rule["active"]]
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
