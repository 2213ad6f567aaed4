"""The interface that Charles and the embedded mitmproxy both implement."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import IO, ClassVar, Literal, NamedTuple

import msgspec

from capsift.errors import CapsiftError, InvalidParameter
from capsift.model import Exchange
from capsift.settings import Settings

from .rules import Rules

NATIVE_FORMATS = ("chlz", "chls", "xml", "trace", "csv")
HIGHEST_PORT = 65535

Freshness = Literal["recent", "now", "forced"]
"""How up to date a read of the session must be.

`recent` may reuse the last read, and `now` may not. `forced` reads even when Charles has recorded so many of capsift's
own exports (self_recording_max_mb) that other reads are skipped.
"""

LARGE_BODY_BYTES = 8 << 20


class LargeBody(NamedTuple):
    """The place, in an open file, of a response body that is larger than `LARGE_BODY_BYTES`."""

    stream: IO[bytes]
    start: int
    size: int


class SessionRow(NamedTuple):
    """One exchange in the proxy's session."""

    key: str
    """The same for an exchange in every read, whether it is in flight or finished."""
    exchange: Exchange
    download: LargeBody | None = None
    """The whole response body, if `exchange` holds only its start. The stream closes when the next row is taken."""


Keep = Callable[[Iterable[SessionRow]], None]
"""A function that stores rows permanently. Once it returns, the proxy may forget them."""


OpenCapture = Callable[[str], AbstractContextManager[Iterable[Exchange]]]
"""A function that opens a capture by its name or path, and gives its exchanges for as long as its block lasts."""


class Route(NamedTuple):
    """What a client needs to use the proxy: its URL, and its CA certificate if that is known."""

    url: str
    ca_file: Path | None


class OwnServer(msgspec.Struct, frozen=True):
    """A server of the user's own, whose certificate need not be verified."""

    host: str
    port: int | None
    """None for any port."""
    only_on_loopback: bool = False
    """If False, the server may be at a private address too. It is never trusted at a public one."""

    def __str__(self) -> str:
        return address_of(self.host, self.port) if self.port else self.host


class ListedRule(NamedTuple):
    id: str
    tool: str
    summary: str
    name: str
    hits: int
    """How many requests it has acted on since it was written."""
    in_force: bool
    """False if the rule or its tool is off, or if the rule is a mock that has given all the answers it may give."""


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
    trusted_hosts: list[str] = []
    """The user's own servers, whose certificates the proxy does not verify."""
    lifetime: str = ""
    """When a proxy that we started will stop."""
    note: str = ""
    """How the running proxy's settings differ from the caller's."""
    problem: str = ""
    """Why it is not reachable, and what to do."""


class Delivery(NamedTuple):
    """The options of `write_rules`: where else to write the rules, and which existing ones to remove."""

    path: str = ""
    """An XML file to write, which Charles can import."""
    overwrite: bool = False
    enable_tools: bool = False
    save_to_config: bool = False
    config_path: str = ""
    remove: tuple[str, ...] = ()
    """The names or ids of rules, or `all`."""

    @property
    def is_for_charles(self) -> bool:
        """Whether it has an option that is of use only with Charles."""
        return bool(self.path or self.enable_tools or self.save_to_config or self.config_path)


class DeliveryReport(msgspec.Struct):
    applied: bool
    """Whether the proxy applies the rules now."""
    path: Path | None = None
    """The XML file that was written."""
    enabled_tools: list[str] = []
    saved: bool | None = None
    """Whether the rules are in Charles' config. None if that was not asked for."""
    config: Path | None = None
    backup: Path | None = None
    next_steps: list[str] = []
    """What the user must still do for the rules to apply."""
    notes: list[str] = []
    """Effects of the rules that the user may not expect."""


class Proxy(ABC):
    """An intercepting proxy. A method that changes it reads the state back, and raises if the change did not apply."""

    name: ClassVar[str]

    def __init__(self, settings: Settings) -> None:
        self.settings = settings

    def status(self) -> ProxyStatus:
        """Return the proxy's status. If it is absent or refuses us, the status says so and nothing is raised."""
        try:
            return self._status()
        except CapsiftError as error:
            address = address_of(self.settings.proxy_host, self.settings.proxy_port)
            return ProxyStatus(self.name, reachable=False, address=address, problem=str(error))

    @abstractmethod
    def _status(self) -> ProxyStatus: ...

    @abstractmethod
    def route(self) -> Route:
        """Return the route through the proxy. Raises NetworkError if the proxy is not running."""

    @abstractmethod
    def read(self, keep: Keep, freshness: Freshness) -> list[str]:
        """Give the session's rows to `keep`, and return notes for `coverage`. Rows given before a failure are valid."""

    def trust(self, servers: Sequence[OwnServer]) -> None:
        """Accept any certificate from these servers, until the proxy stops."""
        raise InvalidParameter("trust_hosts is for the embedded proxy. Charles has its own SSL Proxying Settings.")

    def has_unread_rows(self) -> bool:
        """Return whether a read would bring something new. A proxy that cannot tell without reading returns False."""
        return False

    def seconds_between_reads(self) -> float:
        """Return how long a call that waits for traffic pauses between reads. `has_unread_rows` ends a pause."""
        return 1

    @abstractmethod
    def set_recording(self, enabled: bool) -> None: ...

    @abstractmethod
    def set_throttling(self, enabled: bool, preset: str) -> str:
        """Turn throttling on or off. Returns the preset in force, or an empty string if it is off or unknown."""

    @abstractmethod
    def set_tool(self, tool: str, enabled: bool) -> str:
        """Turn a tool on or off, and return the proxy's own name for it."""

    @abstractmethod
    def write_rules(self, rules: Rules, delivery: Delivery, open_capture: OpenCapture) -> DeliveryReport: ...

    @abstractmethod
    def rules(self) -> list[ListedRule] | None:
        """Return the proxy's rules, or None if it cannot list them."""

    @abstractmethod
    def export(self, format: str, target: Path) -> list[str]:
        """Write the session in one of NATIVE_FORMATS, and return notes for `coverage`."""

    @abstractmethod
    def clear(self) -> None:
        """Empty the proxy's session."""

    @abstractmethod
    def forget(self) -> None:
        """Drop capsift's working files for the session. The stored session stays, and the proxy is not contacted."""

    @abstractmethod
    def quit(self) -> None: ...


def address_of(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
