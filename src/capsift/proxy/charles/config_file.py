"""Merges rules into Charles' own config file, which also holds the user's licence, passwords and rules."""

import os
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import Element

from capsift import cache, paths
from capsift.errors import FileNotFound, UnsupportedFormat
from capsift.proxy.rules import Rules
from capsift.proxy.settings_xml import TOOLS, Section, element, nested, used_sections
from capsift.settings import MB, Settings

from .xml_file import XmlFile

_LARGEST_CONFIG = 32 * MB
_SUBSTANCE = frozenset(
    "protocol host port path query dest name ruleType matchHeader matchValue newHeader newValue".split()
)


class Saved(NamedTuple):
    backup: Path | None
    """None if the config had the rules already."""
    switched_off: list[str]
    """The tools that have our rules but are off."""


def locate(settings: Settings, given: str) -> Path:
    places = [Path(chosen)] if (chosen := given or settings.charles_config_path) else _usual_places()
    path = paths.writable(settings, next((place for place in places if place.exists()), places[0]), overwrite=True)
    if not path.exists():
        raise FileNotFound(f"There is no Charles config at {path}. Start and quit Charles once, or give config_path.")
    return path


def _usual_places() -> list[Path]:
    home = Path.home()
    if sys.platform == "darwin":
        return [home / "Library/Preferences/com.xk72.charles.config"]
    if sys.platform == "win32":
        roaming = Path(os.environ.get("APPDATA", home / "AppData/Roaming"))
        local = Path(os.environ.get("LOCALAPPDATA", home / "AppData/Local"))
        return [roaming / "Charles/charles.config", *local.glob("Packages/XK72.Charles_*/RoamingState/charles.config")]
    return [home / ".charles.config"]


def save(settings: Settings, config: Path, rules: Rules, enable: bool) -> Saved:
    """Charles must not be running: it would overwrite the file when it exits."""
    # The config cannot say which rules are ours, and only ours may be replaced. This lists their fingerprints.
    ledger = paths.data_dir(settings) / "charles-rules.v1.txt"
    with cache.locked(ledger.with_suffix(".lock")):
        ours = set(ledger.read_text(encoding="ascii").split()) if ledger.exists() else set()
        with config.open("rb") as file:
            before = file.read(_LARGEST_CONFIG)
        try:
            merge = _Merge(before, ours)
            for section, items in used_sections(rules):
                merge.add(section, items, enable)
        except ValueError as error:
            raise UnsupportedFormat(
                f"{config} was left as it is: {error}. Import the rules in Charles, or name another config_path."
            ) from None
        if merge.file.data == before:
            return Saved(None, merge.switched_off)
        backup = _back_up(config, before)
        with paths.replacing(config) as draft:
            draft.write_bytes(merge.file.data)
        with paths.replacing(ledger) as draft:
            draft.write_text("\n".join(sorted(ours)), encoding="ascii")
    return Saved(backup, merge.switched_off)


def _back_up(config: Path, content: bytes) -> Path:
    handle, name = tempfile.mkstemp(".bak", f"{config.name}.{time.strftime('%Y%m%d-%H%M%S')}.", config.parent)
    with os.fdopen(handle, "wb") as backup:
        backup.write(content)
        backup.flush()
        os.fsync(handle)
    return Path(name)


def _substance(item: Element | None) -> str:
    """A fingerprint without the switches, since Charles 5 leaves out those that have their default."""
    leaves = () if item is None else item.iter()
    return cache.fingerprint([(leaf.tag, leaf.text) for leaf in leaves if leaf.tag in _SUBSTANCE and leaf.text])


class _Merge:
    def __init__(self, data: bytes, ours: set[str]) -> None:
        try:
            self.file = XmlFile(data)
        except ValueError as error:
            raise ValueError(f"it does not parse ({error})") from None
        if self.file.root.tag not in ("configuration", "charles-export"):
            raise ValueError("it is neither Charles' config nor an export of its settings")
        self._ours = ours
        self.switched_off: list[str] = []

    def add(self, section: Section, items: list[Element], enable: bool) -> None:
        def find() -> Element | None:
            # By tag, not by title: the Block List was once the Black List.
            return self.file.root.find("/".join([*TOOLS, "entry", section.tag]) if section.title else section.tag)

        def holder() -> Element:
            return _found(find())

        if find() is None:
            parent = self._reach(lambda: self.file.root, TOOLS if section.title else ())
            self.file.insert(parent, [section.whole([], enable)])
        if any("reference" in inner.attrib for inner in holder().iter()):
            raise ValueError(f"its {section.tag} refers to other elements by position, which an edit could break")
        # Charles takes the first mapping that matches, and applies rewrite sets in order: so ours win either way.
        first = section.subject == "sourceLocation"
        for item in reversed(items) if first else items:
            self._put(lambda: self._reach(holder, section.container), item, section.subject, first, items)
        if section.title and holder().findtext("toolEnabled") != "true":
            if not enable:
                self.switched_off.append(section.title)
            elif (switch := holder().find("toolEnabled")) is not None:
                self.file.replace(switch, element("toolEnabled", True))
            else:
                self.file.insert(holder(), [element("toolEnabled", True)], first=True)

    def _reach(self, start: Callable[[], Element], tags: Sequence[str]) -> Element:
        """The element at this path, made if need be."""
        at = start()
        for depth, tag in enumerate(tags):
            if (inner := at.find(tag)) is None:
                self.file.insert(at, nested(tags[depth:], []))
                return self._reach(start, tags)
            at = inner
        return at

    def _put(
        self, container: Callable[[], Element], item: Element, subject: str, first: bool, batch: list[Element]
    ) -> None:
        """Take the place of the same rule, or of our earlier rule on this subject. The user's others stay."""
        about, same = _substance(item.find(subject)), _substance(item)
        outdated = self._ours - set(map(_substance, batch))

        def rivals() -> list[Element]:
            return [other for other in container() if _substance(other.find(subject)) == about]

        def first_of(substances: set[str]) -> Element | None:
            return next((other for other in rivals() if _substance(other) in substances), None)

        if first_of({same}) is None:
            self._ours.add(same)
        elif (superseded := first_of(outdated)) is not None:
            self.file.remove(superseded)
        if (earlier := first_of(outdated | {same})) is not None:
            if not first or earlier is rivals()[0]:
                self.file.replace(earlier, item)
                return
            self.file.remove(earlier)
        self.file.insert(container(), [item], first=first)


def _found(found: Element | None) -> Element:
    if found is None:
        raise ValueError("its layout is not one that capsift knows")
    return found
