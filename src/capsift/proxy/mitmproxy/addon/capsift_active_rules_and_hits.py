"""The rules in force and their hit counts. `capsift.proxy.mitmproxy.rule_book` writes rules and reads counts."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

Json = dict[str, Any]


class WatchedFile:
    """A JSON file that capsift replaces whole. While it cannot be read, its last value is used."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._content = b""
        self._value: Json = {}

    def read(self) -> Json:
        with suppress(OSError, ValueError):
            content = self._path.read_bytes()
            if content != self._content:
                self._value = json.loads(content)
                self._content = content
        return self._value


class Rule(NamedTuple):
    tool: str
    name: str
    counter: str
    """The key of its hit count. A rule that is written again gets a new key, so its count starts afresh."""
    fields: Json
    """The rule itself: one of the structs of `capsift.proxy.rules`, as JSON."""


class RuleBook:
    """The rules as they were at one moment.

    `content` has the `tools` that are switched on, and two parallel lists for each type of rule: the `rules` themselves
    and their `labels`. A label gives a rule's tool, name and counter, and whether that tool can be switched off.
    """

    def __init__(self, content: Json) -> None:
        self._content = content
        self.tools: list[str] = content.get("tools", [])

    def counters(self) -> set[str]:
        counters: set[str] = set()
        for labels in self._content.get("labels", {}).values():
            counters.update(label["counter"] for label in labels)
        return counters

    def group(self, name: str) -> list[Rule]:
        """Return the rules of one type, such as `map_local`, except those whose tool is off."""
        labels = self._content.get("labels", {}).get(name, [])
        all_fields = self._content.get("rules", {}).get(name, [])
        rules = []
        for label, fields in zip(labels, all_fields, strict=True):
            if label["tool"] in self.tools or not label["has_switch"]:
                rules.append(Rule(label["tool"], label["name"], label["counter"], fields))
        return rules


class HitCounts:
    """How many requests each rule has acted on. The counts are kept in a file, and outlast the proxy."""

    def __init__(self, file: Path, book: RuleBook) -> None:
        self._file = file
        stored = WatchedFile(file).read()
        in_use = book.counters()  # the counts of removed rules are dropped
        self._counts: dict[str, int] = {counter: count for counter, count in stored.items() if counter in in_use}
        self._is_saved = True

    def of(self, rule: Rule) -> int:
        return self._counts.get(rule.counter, 0)

    def add(self, rule: Rule) -> None:
        self._counts[rule.counter] = self.of(rule) + 1
        self._is_saved = False
        self.save()

    def save(self) -> None:
        """Write the counts if they have changed. A failure, as on Windows during a read, is left to the next call."""
        if self._is_saved:
            return
        draft = self._file.with_suffix(".part")
        with suppress(OSError):
            draft.write_text(json.dumps(self._counts), encoding="utf-8")
            draft.replace(self._file)
            self._is_saved = True
