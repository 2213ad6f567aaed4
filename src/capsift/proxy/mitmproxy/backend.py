"""The embedded proxy: a mitmdump that all of the user's capsift processes share."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import IO, Any
from urllib.parse import quote

import msgspec

from capsift import cache, outputs, paths
from capsift.errors import FileNotFound, InvalidParameter, NetworkError, NotFound, UnsupportedFormat
from capsift.formats import mitmproxy
from capsift.formats.read_context import ReadContext
from capsift.model import BodyState
from capsift.proxy.interface import (
    Delivery,
    DeliveryReport,
    Freshness,
    Keep,
    ListedRule,
    Proxy,
    ProxyStatus,
    Route,
    SessionRow,
    address_of,
    choose,
)
from capsift.proxy.rules import TOOL_OF_GROUP, Rule, Rules, subject, summary
from capsift.proxy.settings_xml import settings_export
from capsift.settings import Settings

from . import mitmdump

TOOLS = ("no-caching", "block-cookies", "map-remote", "map-local", "rewrite", "block-list")
# Charles' names, with figures of our own: kilobits a second down and up, and the round trip in milliseconds.
PRESETS: dict[str, tuple[float, float, float]] = {
    "56 kbps Modem": (56, 33.6, 250),
    "256 kbps ISDN/DSL": (256, 64, 80),
    "512 kbps ISDN/DSL": (512, 128, 70),
    "2 Mbps ADSL": (2000, 256, 50),
    "8 Mbps ADSL2": (8000, 1000, 40),
    "16 Mbps ADSL2+": (16_000, 1000, 30),
    "32 Mbps VDSL": (32_000, 8000, 20),
    "32 Mbps Fibre": (32_000, 16_000, 10),
    "100 Mbps Fibre": (100_000, 50_000, 5),
    "3G": (1600, 768, 300),
    "4G": (12_000, 4000, 70),
}
_DEFAULT_PRESET = "3G"
_FORMAT = 1
_ANY_ADDRESS = {"": "127.0.0.1", "0.0.0.0": "127.0.0.1", "::": "::1"}


class RuleBook(msgspec.Struct):
    """The addon reads it anew whenever it changes. It outlasts the proxy."""

    format: int = _FORMAT
    tools: list[str] = []
    """Those that are on."""
    rules: Rules = Rules()


def read_rule_book(settings: Settings) -> RuleBook:
    file = mitmdump.rules_file(settings)
    if not file.exists():
        return RuleBook()
    try:
        content = msgspec.json.decode(paths.retry_while_in_use(file.read_bytes), type=dict[str, Any])
        if content.get("format") == _FORMAT:
            return msgspec.convert(content, RuleBook)
    except msgspec.DecodeError:
        raise UnsupportedFormat(f"The proxy's rules in {file} are damaged. Remove the file.") from None
    raise UnsupportedFormat(f"The proxy's rules in {file} are from a newer capsift. Upgrade, or remove the file.")


def _rule_id(group: str, rule: Rule) -> str:
    return cache.fingerprint(group, subject(rule))[:8]


class EmbeddedProxy(Proxy):
    name = "mitmproxy"

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._lock_file = mitmdump.home(settings) / "control.lock"
        self._process = mitmdump.Mitmdump(settings, mitmdump.home(settings) / "live")

    def _running(self) -> mitmdump.Running:
        if not (running := self._process.running()):
            raise NetworkError("The embedded proxy is not running. set_recording(true) starts it.")
        return running

    def _status(self) -> ProxyStatus:
        running, control, book = self._running(), self._process.control, read_rule_book(self.settings)
        unused = f"after {mitmdump.IDLE_HOURS} hour without traffic or a capsift command"
        return ProxyStatus(
            self.name,
            reachable=True,
            address=address_of(running.host, running.port),
            recording=control.recording,
            throttling=control.link is not None,
            preset=control.preset if control.link else "",
            tools={tool: tool in book.tools for tool in TOOLS},
            ca_certificate=mitmdump.ca_certificate(self.settings),
            pid=running.pid,
            lifetime=f"It stops at quit_proxy, or {unused if running.detached else 'with the server that started it'}.",
        )

    def route(self) -> Route:
        running = self._running()
        login = f"{quote(self.settings.proxy_auth, safe=':')}@" if self.settings.proxy_auth else ""
        address = address_of(_ANY_ADDRESS.get(running.host, running.host), running.port)
        return Route(f"http://{login}{address}", mitmdump.ca_certificate(self.settings))

    def read(self, keep: Keep, freshness: Freshness) -> list[str]:
        reading = ReadContext(self.settings)
        # The addon removes a file once it has written a later state of that exchange, which a second look finds.
        for _ in range(2):
            files = self._process.spooled()
            keep(_rows(files, reading))
            if not _discard(files):
                break
        self._running()
        if not self._process.control.recording:
            reading.note("The proxy is not recording; set_recording(true) starts it.")
        return reading.notes

    def set_recording(self, enabled: bool) -> None:
        with cache.locked(self._lock_file):
            if enabled and not self._process.running():
                read_rule_book(self.settings)  # fails here, and not silently in the addon
                self._process.start(self.settings.proxy_host, self.settings.proxy_port, self.settings.proxy_auth)
            self._running()
            self._process.control = msgspec.structs.replace(self._process.control, recording=enabled)

    def set_throttling(self, enabled: bool, preset: str) -> str:
        preset = choose("preset", preset, PRESETS) if enabled and preset else ""
        with cache.locked(self._lock_file):
            self._running()
            control = self._process.control
            control.preset = preset or control.preset or _DEFAULT_PRESET
            control.link = PRESETS[control.preset] if enabled else None
            self._process.control = control
        return control.preset if enabled else ""

    def set_tool(self, tool: str, enabled: bool) -> str:
        tool = choose("tool", tool, TOOLS)
        self._running()
        with self._editing() as book:
            book.tools = [name for name in TOOLS if (enabled if name == tool else name in book.tools)]
        return tool

    @contextmanager
    def _editing(self) -> Iterator[RuleBook]:
        with cache.locked(self._lock_file):
            book = read_rule_book(self.settings)
            yield book
            mitmdump.write_json(mitmdump.rules_file(self.settings), book)

    def rules(self) -> list[ListedRule]:
        return [
            ListedRule(_rule_id(group, rule), TOOL_OF_GROUP.get(group, "recording"), summary(rule))
            for group, rules in msgspec.structs.asdict(read_rule_book(self.settings).rules).items()
            for rule in rules
        ]

    def write_rules(self, rules: Rules, delivery: Delivery) -> DeliveryReport:
        if delivery.save_to_config:
            raise InvalidParameter("The embedded proxy keeps its rules itself. Leave out save_to_charles_config.")
        for number, mapping in enumerate(rules.map_local):
            if not Path(mapping.local_path).exists():
                raise FileNotFound(f"map_local[{number}].local_path: there is nothing at {mapping.local_path}.")
        target = paths.writable(self.settings, delivery.path, delivery.overwrite) if delivery.path else None
        with self._editing() as book:
            known = {rule.id for rule in self.rules()}
            if unknown := set(delivery.remove) - known - {"all"}:
                raise NotFound(f"No rule has the id {min(unknown)[:40]}. proxy_status lists the rules.")
            book.rules = _merged(book.rules, rules, known if "all" in delivery.remove else set(delivery.remove))
            book.tools = [tool for tool in TOOLS if tool in book.tools or tool in rules.tools]
            if target:
                with outputs.writing(self.settings, target, delivery.overwrite) as draft:
                    draft.write_bytes(settings_export(rules))
        is_running = self._process.running() is not None
        advice = [] if is_running else ["The rules apply once set_recording(true) has started the proxy."]
        return DeliveryReport(is_running, target, rules.tools, next_steps=advice)

    def export(self, format: str, target: Path) -> list[str]:
        raise UnsupportedFormat(
            f"Only Charles writes {format}. Export the session as har or chlsj, which Charles opens."
        )

    def clear(self) -> None:
        self.forget()

    def forget(self) -> None:
        _discard(self._process.spooled())

    def quit(self) -> None:
        with cache.locked(self._lock_file):
            self._running()
            self._process.stop()


def _merged(old: Rules, new: Rules, removed: set[str]) -> Rules:
    """The newest rule wins: of mappings the first that matches is used, and rewrite sets apply in order."""
    groups: dict[str, Any] = {}
    for group, rules in msgspec.structs.asdict(new).items():
        added = {_rule_id(group, rule): rule for rule in rules}
        kept = [rule for rule in getattr(old, group) if _rule_id(group, rule) not in removed | added.keys()]
        groups[group] = (*kept, *added.values()) if group == "rewrite_sets" else (*added.values(), *kept)
    return Rules(**groups)


def _open_spooled(file: Path) -> IO[bytes]:
    return file.open("rb")


def _rows(files: Iterable[Path], reading: ReadContext) -> Iterator[SessionRow]:
    for file in files:
        with suppress(FileNotFoundError), paths.retry_while_in_use(partial(_open_spooled, file)) as flow:
            for exchange in mitmproxy.read(flow, reading):
                exchange.in_flight = file.suffix == ".open"
                if exchange.in_flight and exchange.response.body.data:
                    exchange.response.body.state, exchange.response.body.note = BodyState.CUT, "still arriving"
                yield SessionRow(file.name.split(".")[1], exchange)


def _discard(files: Iterable[Path]) -> int:
    """Returns how many were gone already."""
    gone = 0
    for file in files:
        try:
            paths.retry_while_in_use(file.unlink)
        except FileNotFoundError:
            gone += 1
    return gone
