"""The embedded proxy: a mitmdump that all of the user's capsift processes share."""

import socket
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import quote

from msgspec.structs import replace

from capsift import file_locks, output_files, paths
from capsift.errors import FileNotFound, InvalidParameter, NetworkError, UnsupportedFormat
from capsift.formats.read_context import ReadContext
from capsift.proxy.charles.settings_xml import settings_export
from capsift.proxy.charles_rule_translation import for_charles
from capsift.proxy.interface import (
    Delivery,
    DeliveryReport,
    Freshness,
    Keep,
    ListedRule,
    OpenCapture,
    OwnServer,
    Proxy,
    ProxyStatus,
    Route,
    address_of,
)
from capsift.proxy.rules import Recording, Rules
from capsift.proxy.tool_and_preset_names import choose
from capsift.settings import Settings

from . import launch_settings, mitmdump, playback_files, rule_book, shared_files, spool
from .rule_book import TOOLS, RuleBook, read_rule_book, write_rule_book
from .rule_side_effects import side_effects
from .throttling_presets import DEFAULT_PRESET, PRESETS

# Where a client on this machine reaches a proxy that listens on every address.
_LOOPBACK_FOR_WILDCARD = {"": "127.0.0.1", "0.0.0.0": "127.0.0.1", "::": "::1"}


class EmbeddedProxy(Proxy):
    name = "mitmproxy"

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._lock_file = shared_files.control_lock_file(settings)
        self._folder = shared_files.live_folder(settings)
        self._process = mitmdump.Mitmdump(settings, self._folder)

    def _require_running(self) -> mitmdump.ProcessInfo:
        """Return the running proxy's process. Raises NetworkError if the proxy is not running."""
        running = self._process.running()
        if not running:
            raise NetworkError("The embedded proxy is not running. set_recording(true) starts it.")
        return running

    def _status(self) -> ProxyStatus:
        running = self._require_running()
        control = self._process.read_control()
        book = read_rule_book(self.settings)
        if running.detached:
            end = f"after {mitmdump.IDLE_HOURS} hour without traffic or a capsift command"
        else:
            end = "when the last server or script that uses it has ended"
        return ProxyStatus(
            self.name,
            reachable=True,
            address=address_of(running.host, running.port),
            recording=control.recording,
            throttling=control.link is not None,
            preset=control.preset if control.link else "",
            tools={tool: tool in book.tools for tool in TOOLS},
            ca_certificate=shared_files.ca_certificate(self.settings),
            pid=running.pid,
            trusted_hosts=sorted({str(server) for server in self._process.own_servers()}),
            lifetime=f"It stops at quit_proxy, or {end}.",
            note=launch_settings.difference_note(self._folder, running, self.settings),
        )

    def route(self) -> Route:
        running = self._require_running()
        login = ""
        if self.settings.proxy_auth:
            login = quote(self.settings.proxy_auth, safe=":") + "@"
        address = address_of(_LOOPBACK_FOR_WILDCARD.get(running.host, running.host), running.port)
        return Route(f"http://{login}{address}", shared_files.ca_certificate(self.settings))

    def read(self, keep: Keep, freshness: Freshness) -> list[str]:
        context = ReadContext(self.settings)
        vanished_count = self._take_spooled_rows(keep, context)
        if vanished_count:  # the addon has replaced those files by later states of their exchanges
            self._take_spooled_rows(keep, context)
        self._require_running()  # only now, so that the rows which a stopped proxy has left are kept
        if not self._process.read_control().recording:
            context.note("The proxy is not recording; set_recording(true) starts it.")
        return context.notes

    def _take_spooled_rows(self, keep: Keep, context: ReadContext) -> int:
        """Give the spool's rows to `keep`, and delete their files. Returns how many files vanished meanwhile.

        The spool is where the addon in mitmdump leaves the exchanges that it records, as files.
        """
        files = self._process.spooled_files()
        keep(spool.read_rows(files, context))
        return spool.discard(files)  # It counts the files that were gone already, not those that it deletes.

    def trust(self, servers: Sequence[OwnServer]) -> None:
        with file_locks.locked(self._lock_file):
            self._require_running()
            self._process.trust(servers)

    def has_unread_rows(self) -> bool:
        return bool(self._process.spooled_files())

    def set_recording(self, enabled: bool) -> None:
        with file_locks.locked(self._lock_file):
            if enabled:
                self._start_unless_running()
                self._process.detach_if_wanted()
            self._require_running()
            control = self._process.read_control()
            control.recording = enabled
            self._process.write_control(control)

    def _start_unless_running(self) -> None:
        """Start the proxy. Raises ConfigurationError if it already runs with other settings than those asked for."""
        settings = self.settings
        running = self._process.running()
        if running:
            launch_settings.check_settings(self._folder, running, settings)
            return
        rule_book.prepare_for_addon(settings)  # raises for damaged rules, which the addon would silently ignore
        running = self._process.start(settings.proxy_host, _port_to_use(settings), settings.proxy_auth)
        launch_settings.remember(self._folder, running, settings)

    def set_throttling(self, enabled: bool, preset: str) -> str:
        new_preset = ""
        if enabled and preset:
            new_preset = choose("preset", preset, PRESETS)
        with file_locks.locked(self._lock_file):
            self._require_running()
            control = self._process.read_control()
            last_preset = control.preset or DEFAULT_PRESET  # it is remembered while throttling is off
            control.preset = new_preset or last_preset
            control.link = PRESETS[control.preset] if enabled else None
            self._process.write_control(control)
        return control.preset if enabled else ""

    def set_tool(self, tool: str, enabled: bool) -> str:
        tool = choose("tool", tool, TOOLS)
        self._require_running()
        with self._edit_rule_book() as book:
            book.switch(tool, enabled)
        return tool

    @contextmanager
    def _edit_rule_book(self) -> Iterator[RuleBook]:
        """Yield the rule book under a lock, and save it unless the block raises."""
        with file_locks.locked(self._lock_file), file_locks.locked(rule_book.lock_file(self.settings)):
            running = self._process.running()
            if running:
                launch_settings.check_version(self._folder, running)
            book = read_rule_book(self.settings)
            yield book
            write_rule_book(self.settings, book)

    def rules(self) -> list[ListedRule]:
        return read_rule_book(self.settings).listed(rule_book.read_hit_counts(self._folder))

    def write_rules(self, rules: Rules, delivery: Delivery, open_capture: OpenCapture) -> DeliveryReport:
        if delivery.save_to_config:
            raise InvalidParameter("The embedded proxy keeps its rules itself. Leave out save_to_charles_config.")
        _check_local_paths(rules)
        # The XML is made before any change, and written once the book has accepted the rules. So refused rules write no
        # file, and a file that cannot be written leaves the book unsaved.
        xml_file = None
        xml = b""
        if delivery.path:
            xml_file = paths.writable(self.settings, delivery.path, delivery.overwrite)
            xml = settings_export(for_charles(rules, self.settings))

        with self._with_copied_recordings(rules, open_capture) as servable_rules, self._edit_rule_book() as book:
            book.remove(delivery.remove)
            book.add(servable_rules)
            if xml_file:
                with output_files.writing(self.settings, xml_file, delivery.overwrite) as draft:
                    draft.write_bytes(xml)

        is_running = self._process.running() is not None
        report = DeliveryReport(
            applied=is_running, path=xml_file, enabled_tools=rules.tools, notes=side_effects(servable_rules)
        )
        if not is_running:
            report.next_steps.append("The rules apply once set_recording(true) has started the proxy.")
        return report

    @contextmanager
    def _with_copied_recordings(self, rules: Rules, open_capture: OpenCapture) -> Iterator[Rules]:
        """Yield the rules with a copy made of each recording. Afterwards, delete the copies that no rule serves."""
        served_before = read_rule_book(self.settings).rules.recordings
        copies: list[Recording] = []
        try:
            for recording in rules.recordings:
                with open_capture(recording.capture) as exchanges:
                    copies.append(playback_files.save(recording, exchanges, self.settings))
            yield replace(rules, recordings=tuple(copies))
        finally:
            served_now = read_rule_book(self.settings).rules.recordings
            playback_files.discard([*served_before, *copies], self.settings, keep=served_now)

    def export(self, format: str, target: Path) -> list[str]:
        raise UnsupportedFormat(
            f"Only Charles writes {format}. Export the session as har or chlsj, which Charles opens."
        )

    def clear(self) -> None:
        self.forget()

    def forget(self) -> None:
        spool.discard(self._process.spooled_files())

    def quit(self) -> None:
        with file_locks.locked(self._lock_file):
            self._require_running()
            self._process.stop()


def _check_local_paths(rules: Rules) -> None:
    for number, mapping in enumerate(rules.map_local):
        if not Path(mapping.local_path).exists():
            raise FileNotFound(f"map_local[{number}].local_path: there is nothing at {mapping.local_path}.")


def _port_to_use(settings: Settings) -> int:
    """Return the configured port. If that is the default and is taken, as by Jupyter, return 0 for any free port."""
    default_port = Settings().proxy_port
    if settings.proxy_port != default_port:
        return settings.proxy_port
    family = socket.AF_INET6 if ":" in settings.proxy_host else socket.AF_INET
    try:
        socket.create_server((settings.proxy_host, settings.proxy_port), family=family).close()
    except OSError:
        return 0
    return settings.proxy_port
