"""Charles Proxy, driven through its Web Interface."""

import time
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

from capsift import cache, outputs, paths, progress
from capsift.errors import CapsiftError, ExecutionError, InvalidParameter, NetworkError
from capsift.proxy.interface import Delivery, DeliveryReport, Freshness, Keep, Proxy, ProxyStatus, Route, choose
from capsift.proxy.rules import Rules
from capsift.proxy.settings_xml import settings_export
from capsift.settings import Settings

from . import config_file, native_exports
from .session_reader import SessionReader
from .web_interface import WebInterface

_IMPORT = "Import the XML now: in Charles, Tools > Import/Export Settings. It may replace those tools' present rules."


class Charles(Proxy):
    name = "charles"

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._web = WebInterface(settings)
        self._session = SessionReader(self._web, settings)

    def _status(self) -> ProxyStatus:
        web = self._web
        recording, throttling = web.is_on("recording", "Recording"), web.is_on("throttling", "Throttling")
        tools = {tool: web.is_on(f"tools/{tool}", "Enabled") for tool in web.tools()}
        return ProxyStatus(self.name, True, web.address, recording, throttling, tools=tools)

    def route(self) -> Route:
        try:
            self._web.page("")
        except NetworkError:
            raise
        except CapsiftError:
            pass  # it proxies all the same with its Web Interface off or locked
        self._session.expire()
        ca_file = None
        if certificate := self._web.certificate():
            ca_file = paths.cache_dir(self.settings) / f"charles-{cache.fingerprint(self._web.address)}.pem"
            with paths.replacing(ca_file) as draft:
                draft.write_bytes(certificate)
        return Route(f"http://{self._web.address}", ca_file)

    def read(self, keep: Keep, freshness: Freshness) -> list[str]:
        return self._session.read(keep, freshness)

    def set_recording(self, enabled: bool) -> None:
        # Starting opens a new, empty session, so a recording that runs is left alone.
        if self._web.is_on("recording", "Recording") != enabled:
            self._switch("recording", "start" if enabled else "stop", "Recording", enabled)
            self._session.start_afresh()

    def set_throttling(self, enabled: bool, preset: str) -> str:
        # Charles reports success for a preset that it does not have.
        preset = choose("preset", preset, self._web.presets()) if enabled and preset else ""
        activate = f"activate?preset={quote(preset, safe='')}" if preset else "activate"
        self._switch("throttling", activate if enabled else "deactivate", "Throttling", enabled)
        return preset

    def set_tool(self, tool: str, enabled: bool) -> str:
        tool = choose("tool", tool, self._web.tools())
        self._switch(f"tools/{tool}", "enable" if enabled else "disable", "Enabled", enabled)
        return tool

    def _switch(self, section: str, action: str, on: str, wanted: bool) -> None:
        self._web.act(f"{section}/{action}")
        if self._web.is_on(section, on) != wanted:
            raise ExecutionError(
                f"Charles accepted the command, but {section} is still {'off' if wanted else 'on'}. "
                "Look for an open dialog in Charles."
            )

    def rules(self) -> None:
        return None

    def write_rules(self, rules: Rules, delivery: Delivery) -> DeliveryReport:
        if delivery.remove:
            raise InvalidParameter(
                "Charles' Web Interface cannot list or remove rules. Remove them in its Tools menu, "
                "or switch the tool off with set_tool."
            )
        config = config_file.locate(self.settings, delivery.config_path) if delivery.save_to_config else None
        done = DeliveryReport(applied=False, path=self._write_export(rules, delivery), config=config)
        if config and not self._is_running():
            done.backup, switched_off = config_file.save(self.settings, config, rules, delivery.enable_tools)
            done.saved, done.enabled_tools = True, rules.tools if delivery.enable_tools else []
            done.next_steps = ["Start Charles: it reads its config then."]
            done.next_steps += [f"{title} is off: switch it on with set_tool." for title in switched_off]
            return done
        done.next_steps = [_IMPORT]
        if config:
            done.saved = False
            done.next_steps += [
                "Or quit_proxy and call again: Charles is running, and overwrites its config when it exits."
            ]
        try:
            for tool in rules.tools if delivery.enable_tools else ():
                done.enabled_tools.append(self.set_tool(tool, True))
        except CapsiftError as error:
            done.next_steps.append(f"The tools could not be enabled. {error}")
        return done

    def _write_export(self, rules: Rules, delivery: Delivery) -> Path:
        content = settings_export(rules)
        if delivery.path:
            target = paths.allowed(self.settings, delivery.path)
            # The same call may be made again after quit_proxy.
            is_same = target.is_file() and target.stat().st_size == len(content) and target.read_bytes() == content
            paths.writable(self.settings, target, delivery.overwrite or is_same)
            if delivery.save_to_config and target == config_file.locate(self.settings, delivery.config_path):
                raise InvalidParameter("path is Charles' config itself. Name another file for the rules.")
            with outputs.writing(self.settings, target, delivery.overwrite or is_same) as draft:
                draft.write_bytes(content)
        else:
            target = paths.data_dir(self.settings) / "charles-rules.xml"
            with paths.replacing(target) as draft:
                draft.write_bytes(content)
        return target

    def export(self, format: str, target: Path) -> list[str]:
        return native_exports.export(self._web, self.settings, format, target)

    def clear(self) -> None:
        self._web.page("")  # the stored session is deleted next, so make sure that this is Charles
        self._web.act("session/clear")
        self._session.start_afresh()

    def forget(self) -> None:
        self._session.start_afresh()

    def quit(self) -> None:
        self._web.page("")
        with suppress(NetworkError):  # it may exit before it answers
            self._web.act("quit")
        self._session.start_afresh()
        deadline = time.monotonic() + self.settings.timeout_ms / 1000
        while self._web.is_listening():
            if time.monotonic() > deadline:
                raise ExecutionError("Charles was told to quit and still runs. Look for an open dialog in Charles.")
            progress.checkpoint()
            time.sleep(0.05)
        # It writes its config after it closes its port.
        while _has_charles_process() and time.monotonic() < deadline:
            progress.checkpoint()
            time.sleep(0.2)

    def _is_running(self) -> bool:
        return self._web.is_listening() or _has_charles_process()


def _has_charles_process() -> bool:
    import psutil

    for process in psutil.process_iter():
        with suppress(psutil.Error):
            name = process.name().lower().removesuffix(".exe")
            words = " ".join(process.cmdline()) if name in ("java", "javaw") else ""
            if (name == "charles" or "com.xk72.charles" in words or "charles.jar" in words) and (
                process.status() != psutil.STATUS_ZOMBIE
            ):
                return True
    return False
