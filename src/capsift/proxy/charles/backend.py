"""Charles Proxy, driven through its Web Interface."""

import math
import time
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

from capsift import cache, file_replacement, output_files, paths, progress
from capsift.errors import CapsiftError, ExecutionError, InvalidParameter, NetworkError
from capsift.proxy import charles_rule_translation
from capsift.proxy.interface import (
    Delivery,
    DeliveryReport,
    Freshness,
    Keep,
    OpenCapture,
    Proxy,
    ProxyStatus,
    Route,
)
from capsift.proxy.rules import Rules
from capsift.proxy.tool_and_preset_names import choose
from capsift.settings import Settings

from . import config_file, native_export, process_lookup
from .session_reader import SessionReader
from .settings_xml import settings_export
from .web_interface import RECORDING, THROTTLING, Switch, WebInterface, tool_switch

_IMPORT_ADVICE = (
    "Import the XML now: in Charles, Tools > Import/Export Settings. It may replace those tools' present rules."
)
_EXIT_POLL_S = 0.05


class Charles(Proxy):
    name = "charles"

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._web = WebInterface(settings)
        self._session = SessionReader(self._web, settings)

    def _status(self) -> ProxyStatus:
        web = self._web
        return ProxyStatus(
            self.name,
            reachable=True,
            address=web.address,
            recording=web.is_on(RECORDING),
            throttling=web.is_on(THROTTLING),
            tools={tool: web.is_on(tool_switch(tool)) for tool in web.tools()},
        )

    def route(self) -> Route:
        try:
            self._web.check_identity()
        except NetworkError:
            raise
        except CapsiftError:
            pass  # Charles still proxies when its Web Interface is off or locked
        self._session.expire()
        return Route(f"http://{self._web.address}", self._fetch_ca_file())

    def _fetch_ca_file(self) -> Path | None:
        certificate = self._web.certificate()
        if not certificate:
            return None
        ca_file = paths.cache_dir(self.settings) / f"charles-{cache.fingerprint(self._web.address)}.pem"
        with file_replacement.replacing(ca_file) as draft:
            draft.write_bytes(certificate)
        return ca_file

    def read(self, keep: Keep, freshness: Freshness) -> list[str]:
        return self._session.read(keep, freshness)

    def seconds_between_reads(self) -> float:
        # Charles may record our exports of its session, so that each read doubles the session's size.
        if self._session.must_read_sparingly():
            return math.inf  # the caller then reads only once more, when its wait ends
        return super().seconds_between_reads()

    def set_recording(self, enabled: bool) -> None:
        # Starting opens a new, empty session, so a recording that runs is left alone.
        if self._web.is_on(RECORDING) != enabled:
            self._set(RECORDING, enabled)
            self._session.reset()

    def set_throttling(self, enabled: bool, preset: str) -> str:
        if not enabled or not preset:
            self._set(THROTTLING, enabled)
            return ""
        # Charles reports success for a preset that it does not have.
        preset = choose("preset", preset, self._web.presets())
        self._set(THROTTLING, True, query=f"?preset={quote(preset, safe='')}")
        return preset

    def set_tool(self, tool: str, enabled: bool) -> str:
        tool = choose("tool", tool, self._web.tools())
        self._set(tool_switch(tool), enabled)
        return tool

    def _set(self, switch: Switch, enabled: bool, query: str = "") -> None:
        """Turn one of Charles' switches on or off. Raises ExecutionError if the switch did not change."""
        command = switch.on_command if enabled else switch.off_command
        self._web.request(f"{switch.page}/{command}{query}")
        if self._web.is_on(switch) != enabled:
            state = "off" if enabled else "on"
            raise ExecutionError(
                f"Charles accepted the command, but {switch.page} is still {state}. Look for an open dialog in Charles."
            )

    def rules(self) -> None:
        """Return None, since Charles' Web Interface cannot list rules."""

    def write_rules(self, rules: Rules, delivery: Delivery, open_capture: OpenCapture) -> DeliveryReport:
        """Write the rules to an XML file for the user to import, since Charles cannot be given rules while it runs.

        If asked to, and if Charles is not running, also merge them into its config.
        """
        if delivery.remove:
            raise InvalidParameter(
                "Charles' Web Interface cannot list or remove rules. Remove them in its Tools menu, "
                "or switch the tool off with set_tool."
            )
        report = DeliveryReport(applied=False, notes=charles_rule_translation.caveats(rules))
        translated = charles_rule_translation.for_charles(rules, self.settings)
        if delivery.save_to_config:
            report.config = config_file.locate(self.settings, delivery.config_path)
        report.path = self._write_importable_xml(translated, delivery, report.config)
        if report.config and not self._is_running():  # `config` is set only if saving was asked for
            self._save_to_config(translated, report.config, delivery.enable_tools, report)
        else:
            self._prepare_for_import(translated, delivery, report)
        return report

    def _prepare_for_import(self, rules: Rules, delivery: Delivery, report: DeliveryReport) -> None:
        """Leave the rules for the user to import. Saving was not asked for, or is impossible while Charles runs."""
        report.next_steps.append(_IMPORT_ADVICE)
        if delivery.save_to_config:
            report.saved = False
            report.next_steps.append(
                "Or quit_proxy and call again: Charles is running, and overwrites its config when it exits."
            )
        if delivery.enable_tools:
            self._enable_tools(rules.tools, report)

    def _save_to_config(self, rules: Rules, config: Path, enable_tools: bool, report: DeliveryReport) -> None:
        saved = config_file.save(self.settings, config, rules, enable_tools)
        report.saved = True
        report.backup = saved.backup
        if enable_tools:
            report.enabled_tools = rules.tools
        report.next_steps.append("Start Charles: it reads its config then.")
        for title in saved.switched_off:
            report.next_steps.append(f"{title} is off: switch it on with set_tool.")

    def _enable_tools(self, tools: list[str], report: DeliveryReport) -> None:
        try:
            for tool in tools:
                report.enabled_tools.append(self.set_tool(tool, True))
        except CapsiftError as error:
            report.next_steps.append(f"The tools could not be enabled. {error}")

    def _write_importable_xml(self, rules: Rules, delivery: Delivery, config: Path | None) -> Path:
        """Write to the caller's path or, without one, to capsift's own folder. Returns the file."""
        content = settings_export(rules)
        if not delivery.path:
            target = paths.data_dir(self.settings) / "charles-rules.xml"
            with file_replacement.replacing(target) as draft:
                draft.write_bytes(content)
            return target

        target = paths.allowed(self.settings, delivery.path)
        # The caller may repeat this call after quit_proxy, so an identical file is not in the way.
        overwrite = delivery.overwrite or _has_content(target, content)
        paths.writable(self.settings, target, overwrite)  # raises if the target may not be written
        if target == config:
            raise InvalidParameter("path is Charles' config itself. Name another file for the rules.")
        with output_files.writing(self.settings, target, overwrite) as draft:
            draft.write_bytes(content)
        return target

    def export(self, format: str, target: Path) -> list[str]:
        return native_export.export(self._web, self.settings, format, target)

    def clear(self) -> None:
        self._web.check_identity()  # the caller deletes the stored session next, so this must really be Charles
        self._web.request("session/clear")
        self._session.reset()

    def forget(self) -> None:
        self._session.reset()

    def quit(self) -> None:
        self._web.check_identity()
        # Several copies of Charles may run, and only the port identifies ours. So find it before the port closes.
        processes = process_lookup.listening_on(self.settings.proxy_port) if self._web.is_on_this_machine() else []
        with suppress(NetworkError):  # it may exit before it answers
            self._web.request("quit")
        self._session.reset()

        deadline = time.monotonic() + self.settings.timeout_ms / 1000
        # A closed port is not enough: Charles writes its config after that.
        while self._web.is_listening() or any(map(process_lookup.is_running, processes)):
            if time.monotonic() > deadline:
                raise ExecutionError("Charles was told to quit and still runs. Look for an open dialog in Charles.")
            progress.checkpoint()
            time.sleep(_EXIT_POLL_S)

    def _is_running(self) -> bool:
        return self._web.is_listening() or process_lookup.exists()


def _has_content(file: Path, content: bytes) -> bool:
    return file.is_file() and file.stat().st_size == len(content) and file.read_bytes() == content
