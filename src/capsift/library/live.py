"""Controls the proxy behind the capture `live`: Charles, or the embedded mitmproxy."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from capsift.errors import InvalidParameter, PermissionDenied, UnsupportedFormat
from capsift.model import Exchange
from capsift.proxy import rule_parser, trusted_servers
from capsift.proxy.backends import proxy_for
from capsift.proxy.browser import command_line, instances
from capsift.proxy.browser.instances import OpenedBrowser
from capsift.proxy.charles_rule_translation import check_expressible
from capsift.proxy.interface import Delivery, DeliveryReport, ListedRule, OwnServer, Proxy, ProxyStatus
from capsift.proxy.mitmproxy.mitmdump import outlives_this_process
from capsift.proxy.phone_setup import PhoneSetup, phone_setup
from capsift.proxy.rule_parser import RuleGroups
from capsift.proxy.rules import Rules
from capsift.proxy.tool_and_preset_names import normalized_name
from capsift.sources import resolver
from capsift.sources.live import read_positions, session_commands
from capsift.sources.live.proxy_choice import with_chosen_proxy
from capsift.store.decryption_records import captured_exchanges

from .system_errors import explained
from .workspace import Workspace


@dataclass(frozen=True)
class ProxyState:
    status: ProxyStatus
    rules: list[ListedRule] | None
    """None for Charles, which does not list its rules."""
    phone: PhoneSetup | None = None
    """How a phone can use the proxy. None while the proxy cannot be reached."""


@dataclass(frozen=True)
class RecordingChange:
    recording: bool
    status: ProxyStatus | None = None
    """Set when recording was started."""
    stored_requests: int | None = None
    """Set when recording was stopped."""
    rules: Sequence[ListedRule] = ()
    """Set when recording was started: the embedded proxy's rules in force, which may be left from an earlier run."""
    browser: OpenedBrowser | None = None
    earlier_requests: int = 0
    """How many requests of earlier runs the session holds, which `only_new` will not show to this MCP client."""


@dataclass(frozen=True)
class ThrottlingChange:
    throttling: bool
    preset: str
    """The preset in force. Empty while throttling is off, or if the proxy does not tell."""


@dataclass(frozen=True)
class ToolChange:
    tool: str
    """The proxy's own name for the tool."""
    enabled: bool


@dataclass(frozen=True)
class RulesChange:
    delivery: DeliveryReport
    rules: list[ListedRule] | None
    """All rules that the proxy now has. None for Charles, which does not list them."""


class LiveProxy:
    """The proxy that the settings choose. Read its traffic with `capsift.open("live")`.

    A method that changes something raises PermissionDenied with the setting `read_only`, and NetworkError if it needs
    a proxy that is not running. Unlike the tools, the methods ask for no confirmation.
    """

    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self.settings = workspace.settings
        """The settings, with the proxy that the last call chose in place of `auto`."""

    def proxy_status(self) -> ProxyState:
        """Return the proxy's switches and rules. If it cannot be reached, `status.problem` says why."""
        with explained(self.settings):
            proxy = self._choose_proxy()
            status = proxy.status()
            phone = phone_setup(status) if status.reachable else None
            return ProxyState(status, proxy.rules(), phone)

    def set_recording(
        self, enabled: bool = True, *, browser: bool | str = False, trust_hosts: Sequence[str] = ()
    ) -> RecordingChange:
        """Start or stop recording. Starting also starts the embedded proxy; stopping keeps what was recorded.

        `browser`, which is True or a URL, opens a browser that uses the proxy. `trust_hosts` names servers on this
        machine or a private network whose certificates the embedded proxy is not to verify. If `browser` is an HTTPS
        URL on this machine, its server is trusted too, unless `upstream_ca` is set.

        Raises DependencyMissing without mitmdump or a browser.
        """
        with self._proxy_for_change() as proxy:
            if not enabled:
                if browser or trust_hosts:
                    raise InvalidParameter("browser and trust_hosts go with starting. Leave them out to stop.")
                return RecordingChange(False, stored_requests=session_commands.stop_recording(self.settings))
            return self._start_recording(proxy, browser, trust_hosts)

    def _start_recording(self, proxy: Proxy, browser: bool | str, trust_hosts: Sequence[str]) -> RecordingChange:
        # The arguments are checked before anything starts.
        url = browser if isinstance(browser, str) else ""
        trusted = self._servers_to_trust(proxy, url, trust_hosts)
        if browser:
            instances.check_possible(self.settings)

        earlier_requests = self._skip_earlier_runs(proxy)
        proxy.set_recording(True)
        if trusted:
            proxy.trust(trusted)
        status = proxy.status()
        opened = None
        if browser:
            opened = instances.open_browser(self.settings, proxy.route(), url, _browser_owner(status))
        in_force = [rule for rule in proxy.rules() or () if rule.in_force]
        return RecordingChange(True, status, rules=in_force, browser=opened, earlier_requests=earlier_requests)

    def _servers_to_trust(self, proxy: Proxy, url: str, trust_hosts: Sequence[str]) -> list[OwnServer]:
        """Return the servers whose certificates go unverified, by the rules that `set_recording` states."""
        if isinstance(trust_hosts, str):
            trust_hosts = [trust_hosts]
        servers = [trusted_servers.named(text) for text in trust_hosts]
        if url:
            page_server = trusted_servers.of_page(command_line.checked_url(url))
            # With `upstream_ca`, the user wants certificates checked against it, also on this machine.
            if page_server and proxy.name == "mitmproxy" and not self.settings.upstream_ca:
                servers.append(page_server)
        return servers

    def _skip_earlier_runs(self, proxy: Proxy) -> int:
        """If the embedded proxy is about to start, mark the stored requests as seen, so `only_new` leaves them out.

        Returns how many were marked.
        """
        tail_read = read_positions.current_read()
        if not tail_read:  # the caller has no reading position of its own to move
            return 0
        is_about_to_start = proxy.name == "mitmproxy" and not proxy.status().reachable
        if not is_about_to_start:
            return 0
        with suppress(UnsupportedFormat):  # a damaged session is reported when it is read
            return session_commands.skip_stored(self.settings, tail_read.tail)
        return 0

    def set_throttling(self, enabled: bool, preset: str = "") -> ThrottlingChange:
        """Switch throttling on or off. Raises InvalidParameter for a preset that the proxy lacks."""
        with self._proxy_for_change() as proxy:
            return ThrottlingChange(enabled, proxy.set_throttling(enabled, preset))

    def set_tool(self, tool: str, enabled: bool) -> ToolChange:
        """Switch a proxy tool, such as `map-local`, on or off. Raises InvalidParameter if the proxy lacks it."""
        with self._proxy_for_change(for_charles=_is_only_in_charles(tool)) as proxy:
            return ToolChange(proxy.set_tool(tool, enabled), enabled)

    def holds_requests(self, tool: str) -> bool:
        """Return whether this tool, once it is on, holds requests until a person releases them."""
        return normalized_name(tool) == "breakpoints" and self._choose_proxy(for_charles=True).name == "charles"

    def write_interception_rules(
        self,
        path: str | os.PathLike[str] = "",
        *,
        map_local: Sequence[Any] | None = None,
        map_remote: Sequence[Any] | None = None,
        rewrite_sets: Sequence[Any] | None = None,
        block_list: Sequence[Any] | None = None,
        ignore_hosts: Sequence[Any] | None = None,
        mocks: Sequence[Any] | None = None,
        passthrough_hosts: Sequence[Any] | None = None,
        remove: Sequence[str] | None = None,
        enable_tools: bool = False,
        save_to_charles_config: bool = False,
        config_path: str | os.PathLike[str] = "",
        overwrite: bool = False,
    ) -> RulesChange:
        """Add or remove rules, given as the same JSON values that the tool takes. mitmproxy applies them at once.

        For Charles they go to an XML file to import, and with `save_to_charles_config` also into its config. Raises
        InvalidParameter, naming the field, for a malformed rule.
        """
        groups = RuleGroups(
            map_local=map_local,
            map_remote=map_remote,
            rewrite_sets=rewrite_sets,
            block_list=block_list,
            ignore_hosts=ignore_hosts,
            mocks=mocks,
            passthrough_hosts=passthrough_hosts,
        )
        if isinstance(remove, str):
            remove = [remove]
        delivery = Delivery(
            path=os.fspath(path),
            overwrite=overwrite,
            enable_tools=enable_tools,
            save_to_config=save_to_charles_config,
            config_path=os.fspath(config_path),
            remove=tuple(remove or ()),
        )
        with self._proxy_for_change(for_charles=delivery.is_for_charles) as proxy:
            rules = self.check_rules(groups, remove, for_charles=delivery.is_for_charles)
            report = proxy.write_rules(rules, delivery, self._captured_exchanges)
            return RulesChange(report, proxy.rules())

    @contextmanager
    def _captured_exchanges(self, capture: str) -> Iterator[Iterable[Exchange]]:
        """Yield a capture's exchanges as its clients saw them, that is, without an app's encryption removed."""
        with closing(resolver.open_capture(self.settings, capture)) as source, explained(self.settings, [source]):
            yield captured_exchanges(source.store)

    def check_rules(
        self, groups: RuleGroups, remove: Sequence[str] | None = None, *, for_charles: bool = False
    ) -> Rules:
        """Parse rules without writing them. Raises InvalidParameter if one is malformed or there is nothing to do."""
        with explained(self.settings):
            self._choose_proxy(for_charles=for_charles)  # sets `self.settings.proxy`
            rules = rule_parser.parse(groups, self.settings, self.workspace.resolve)
        if self.settings.proxy == "charles":
            check_expressible(rules)
        if not rules and not remove:
            raise InvalidParameter(f"No rule was given. Give one of {', '.join(groups)}, or remove.")
        return rules

    def clear_session(self) -> int:
        """Delete all recorded traffic, in the proxy and in the store. Returns how many requests arrived meanwhile."""
        with self._proxy_for_change():
            return session_commands.clear_session(self.settings)

    def quit_proxy(self) -> int:
        """Save the session, then shut the proxy and its browsers down. Returns how many requests are stored."""
        with self._proxy_for_change() as proxy:
            try:
                return session_commands.quit_proxy(self.settings)
            finally:
                if not proxy.status().reachable:  # also if it had been closed by hand
                    instances.close_browsers(self.settings)

    @contextmanager
    def _proxy_for_change(self, *, for_charles: bool = False) -> Iterator[Proxy]:
        """Yield the proxy for a change. Raises PermissionDenied with the setting `read_only`."""
        if self.settings.read_only:
            raise PermissionDenied("capsift was started with --read-only and leaves the proxy as it is.")
        with explained(self.settings):
            yield self._choose_proxy(for_charles=for_charles)

    def _choose_proxy(self, *, for_charles: bool = False) -> Proxy:
        """Return the proxy for this call, and record the choice in `self.settings`.

        `for_charles` says that the call has an argument that only Charles uses.
        """
        self.settings = with_chosen_proxy(self.workspace.settings, has_charles_argument=for_charles)
        return proxy_for(self.settings)


def _browser_owner(status: ProxyStatus) -> int | None:
    """Return the id of the process whose end closes the browser, or None if the browser is to stay open."""
    if status.pid:  # the embedded proxy
        return status.pid
    if outlives_this_process():  # capsift runs as a CLI command, which ends at once and must leave the browser open
        return None
    return os.getpid()


def _is_only_in_charles(tool: str) -> bool:
    return normalized_name(tool) in ("breakpoints", "dnsspoofing", "allowlist", "autosave", "clientprocess")
