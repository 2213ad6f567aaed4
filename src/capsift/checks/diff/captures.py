"""Two captures of one flow: what is new, gone, newly failing, slower or changed in shape."""

import re
from collections import deque
from collections.abc import Callable, Hashable, Iterator
from statistics import median
from typing import Any

from capsift.checks.findings import MOST_EVIDENCE, CheckResults, Finding, Severity
from capsift.checks.grouping import grouped, requests_as_evidence
from capsift.content.decoders.json import Json
from capsift.content.field import Content, JsonPath, dotted
from capsift.content.json_numbers import is_number
from capsift.store.reader import ExchangeStore
from capsift.store.resources import path_template
from capsift.store.summaries import RequestSummary, summaries_by_time
from capsift.wording import counted, quoted

Pair = tuple[RequestSummary, RequestSummary]

SLOWER_BY_FACTOR, SLOWER_BY_MS = 2, 250
_SHAPE_SAMPLES = 10
_ALIGNMENTS: tuple[Callable[[RequestSummary], Hashable], ...] = (
    lambda row: (row.method, row.url, row.operation),
    lambda row: (row.method, row.host, row.path, row.operation),
    lambda row: (row.method, row.host, row.template, row.operation),
    # An id that reads like a word escapes the template, but still has digits or capitals inside it.
    lambda row: (
        row.method,
        row.host,
        re.sub(r"(?<=/)(?:[a-z]+_\w*[A-Z\d]\w*|(?=[^/]*\d)[^/]{8,})(?=/|$)", "{id}", row.template),
        row.operation,
    ),
)


class FlowComparison:
    def __init__(self, before: ExchangeStore, after: ExchangeStore) -> None:
        self._stores = before, after
        self.gone, self.new = summaries_by_time(before), summaries_by_time(after)
        self.pairs: list[Pair] = []
        hosts_differ = not {row.host for row in self.gone if row.is_api} & {row.host for row in self.new if row.is_api}
        for key in _ALIGNMENTS:
            self._align(key)
        if hosts_differ:  # such as staging and production
            self._align(lambda row: (row.method, row.template, row.operation))

    def _align(self, key: Callable[[RequestSummary], Hashable]) -> None:
        """Pair the nth of each key with the nth."""
        waiting = {found: deque(rows) for found, rows in grouped(self.gone, key).items()}
        unmatched = []
        for row in self.new:
            if twins := waiting.get(key(row)):
                self.pairs.append((twins.popleft(), row))
            else:
                unmatched.append(row)
        self.new, self.gone = unmatched, sorted(row for rows in waiting.values() for row in rows)

    def verdict(self) -> CheckResults:
        verdict, cls = CheckResults(), FlowComparison
        checks = {"status": cls._statuses, "shape": cls._shapes, "speed": cls._speeds, "presence": cls._presence}
        verdict.run(checks, self)
        return verdict

    def _by_endpoint(self) -> dict[str, list[Pair]]:
        return grouped(self.pairs, lambda pair: pair[1].endpoint)

    def _statuses(self) -> Iterator[Finding]:
        changed = (
            pair for pair in self.pairs if len({"200" if row.status == 304 else row.outcome for row in pair}) > 1
        )
        for pairs in grouped(changed, lambda pair: (pair[1].endpoint, pair[0].outcome, pair[1].outcome)).values():
            old, new = pairs[0]
            kind, severity = _status_change(old, new)
            yield _of_pairs(
                kind, severity, f"{new.endpoint} answered {old.outcome} and now answers {new.outcome}.", pairs
            )

    def _speeds(self) -> Iterator[Finding]:
        for endpoint, pairs in self._by_endpoint().items():
            if timed := [
                pair for pair in pairs if all(row.duration_ms is not None and row.status != 101 for row in pair)
            ]:
                old, new = (median(pair[side].duration_ms or 0 for pair in timed) for side in (0, 1))
                if new >= old * SLOWER_BY_FACTOR and new - old >= SLOWER_BY_MS:
                    summary = f"{endpoint} took {old:.0f} ms and now takes {new:.0f} ms."
                    yield _of_pairs("slower", "medium" if timed[0][1].matters else "low", summary, timed)

    def _shapes(self) -> Iterator[Finding]:
        for endpoint, pairs in self._by_endpoint().items():
            alike = [p for p in pairs if p[0].outcome == p[1].outcome and any("json" in row.mime for row in p)][
                :_SHAPE_SAMPLES
            ]
            old, new = (_shape(store, [pair[side] for pair in alike]) for side, store in enumerate(self._stores))
            changes = {
                "removed": _missing(old, new),
                "retyped": [path for path in old if old[path] and new.get(path) and not old[path] & new[path]],
                "added": _missing(new, old),
            }
            described = [
                f"{how} {', '.join(quoted(dotted(path)) for path in paths[:6])}"
                for how, paths in changes.items()
                if paths
            ]
            if old and new and described:
                severity: Severity = "medium" if changes["removed"] or changes["retyped"] else "low"
                yield _of_pairs(
                    "shape_changed", severity, f"The response of {endpoint} changed: {'; '.join(described)}.", alike
                )

    def _presence(self) -> Iterator[Finding]:
        common = {pair[1].endpoint for pair in self.pairs}
        for kind, rows, capture in (("gone", self.gone, "first"), ("new", self.new, "second")):
            for (endpoint, failed), group in grouped(rows, lambda row: (row.endpoint, row.failed)).items():
                severity: Severity = "low" if group[0].matters and endpoint not in common else "info"
                phrase = "more [request|requests]" if endpoint in common else "[request|requests]"
                summary = f"Only the {capture} capture has {counted(len(group), phrase)} to {endpoint}"
                if kind == "new" and failed:
                    severity = "high" if group[0].matters else "low"
                    summary += f", failing with {group[0].outcome}"
                summary += "."
                yield Finding(
                    kind,
                    severity,
                    "confirmed",
                    summary,
                    requests_as_evidence((row.idx for row in group), capture=capture),
                )


def _status_change(old: RequestSummary, new: RequestSummary) -> tuple[str, Severity]:
    if new.failed and not old.failed:
        return "newly_failing", "high" if new.matters else "medium"
    if old.failed and not new.failed:
        return "fixed", "info"
    return "status_changed", "low"


def _of_pairs(kind: str, severity: Severity, summary: str, pairs: list[Pair]) -> Finding:
    call = f"diff_captures(index={pairs[0][0].idx}, other_index={pairs[0][1].idx})"
    others = [new.idx for _, new in pairs[:MOST_EVIDENCE]]
    return Finding(
        kind,
        severity,
        "confirmed",
        summary,
        requests_as_evidence((old.idx for old, _ in pairs), call, other_indexes=others),
    )


def _shape(store: ExchangeStore, rows: list[RequestSummary]) -> dict[JsonPath, set[str]]:
    """The types seen at each path of these responses. List items share index 0, and null has no type."""
    shape: dict[JsonPath, set[str]] = {}
    documents = (Json.read(Content.of(exchange.response)) for exchange in store.exchanges(row.idx for row in rows))
    stack: list[tuple[JsonPath, Any]] = [((), document.value) for document in documents if document]
    while stack:
        path, node = stack.pop()
        types = shape.setdefault(path, set())
        if node is not None:
            types.add("int" if is_number(node) else type(node).__name__)  # JSON has one kind of number
        if isinstance(node, dict):
            stack += [
                ((*path, "{id}" if path_template(f"/{key}") == "/{id}" else key), item) for key, item in node.items()
            ]
        elif isinstance(node, list):
            stack += [((*path, 0), item) for item in node]
    return shape


def _missing(had: dict[JsonPath, set[str]], has: dict[JsonPath, set[str]]) -> list[JsonPath]:
    """Keys that an object lacks. An empty list or a null says nothing about what it would hold."""
    return [
        path
        for path in reversed(had)
        if path not in has and path and path[-1] != "{id}" and "dict" in has.get(path[:-1], ())
    ]
