"""What capsift asks of a proxy. Charles and the embedded mitmproxy both answer to it."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable
from pathlib import Path
from typing import ClassVar, Literal, NamedTuple

import msgspec

from capsift.errors import CapsiftError, InvalidParameter, suggestion
from capsift.model import Exchange
from capsift.settings import Settings

from .rules import Rules

NATIVE_FORMATS = ("chlz", "chls", "xml", "trace", "csv")

Freshness = Literal["recent", "now", "forced"]
"""`recent` may reuse the last read. `now` does not. `forced` reads even where that makes Charles' session grow."""

_OLD_TOOL_NAMES = {"blacklist": "blocklist", "whitelist": "allowlist"}


class SessionRow(NamedTuple):
    key: str
    """The same for an exchange in every read, whether it is in flight or finished."""
    exchange: Exchange


Keep = Callable[[Iterable[SessionRow]], None]
"""Stores rows for good. Once it returns, the proxy may forget them."""


class Route(NamedTuple):
    """How a client goes through the proxy."""

    url: str
    ca_file: Path | None


class ListedRule(NamedTuple):
    id: str
    tool: str
    summary: str


class ProxyStatus(msgspec.Struct):
    proxy: str
    reachable: bool
    address: str
    recording: bool | None = None
    throttling: bool | None = None
    preset: str = ""
    tools: dict[str, bool] = {}
    ca_certificate: Path | None = None
    pid: int | None = None
    lifetime: str = ""
    """When a proxy that we started will stop."""
    problem: str = ""
    """Why it is not reachable, and what to do."""


class Delivery(NamedTuple):
    """Where rules should go besides the running proxy."""

    path: str = ""
    overwrite: bool = False
    enable_tools: bool = False
    save_to_config: bool = False
    config_path: str = ""
    remove: tuple[str, ...] = ()


class DeliveryReport(msgspec.Struct):
    applied: bool
    """Whether traffic now meets the rules."""
    path: Path | None = None
    enabled_tools: list[str] = []
    saved: bool | None = None
    config: Path | None = None
    backup: Path | None = None
    next_steps: list[str] = []


class Proxy(ABC):
    """Each change is read back, and fails if the proxy did not take it."""

    name: ClassVar[str]

    def __init__(self, settings: Settings) -> None:
        self.settings = settings

    def status(self) -> ProxyStatus:
        """Never fails for a proxy that is absent or refuses us: the status says so."""
        try:
            return self._status()
        except CapsiftError as error:
            address = address_of(self.settings.proxy_host, self.settings.proxy_port)
            return ProxyStatus(self.name, False, address, problem=str(error))

    @abstractmethod
    def _status(self) -> ProxyStatus: ...

    @abstractmethod
    def route(self) -> Route: ...

    @abstractmethod
    def read(self, keep: Keep, freshness: Freshness) -> list[str]:
        """Hand over the session's rows, and return notes for `coverage`. Rows given before a failure are good."""

    @abstractmethod
    def set_recording(self, enabled: bool) -> None: ...

    @abstractmethod
    def set_throttling(self, enabled: bool, preset: str) -> str:
        """Returns the preset in force, where that is known."""

    @abstractmethod
    def set_tool(self, tool: str, enabled: bool) -> str:
        """Returns the tool's own name."""

    @abstractmethod
    def write_rules(self, rules: Rules, delivery: Delivery) -> DeliveryReport: ...

    @abstractmethod
    def rules(self) -> list[ListedRule] | None:
        """None if the proxy does not tell."""

    @abstractmethod
    def export(self, format: str, target: Path) -> list[str]:
        """Write the session in one of NATIVE_FORMATS, and return notes for `coverage`."""

    @abstractmethod
    def clear(self) -> None:
        """Empty the proxy's session."""

    @abstractmethod
    def forget(self) -> None:
        """Drop what we hold of the session outside the stored one. The proxy is not asked."""

    @abstractmethod
    def quit(self) -> None: ...


def address_of(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def normalized_name(name: str) -> str:
    """`Map Local`, `map_local` and `map-local` are one name."""
    plain = re.sub(r"[\s_-]", "", name.lower())
    return _OLD_TOOL_NAMES.get(plain, plain)


def choose(what: str, wanted: str, known: Collection[str]) -> str:
    """The proxy's spelling of a tool or preset."""
    if found := next((name for name in known if normalized_name(name) == normalized_name(wanted)), None):
        return found
    raise InvalidParameter(
        f"This proxy has no {what} {wanted[:80]}.{suggestion(wanted, known)} Choose from: {', '.join(known)}."
    )
