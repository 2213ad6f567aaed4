"""A client for Charles' Web Interface, which answers GET requests for the host `control.charles` on the proxy's port.

Charles reports most failures with status 200, so the pages have to be read.
"""

import base64
import html
import re
import socket
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from http import HTTPStatus
from http.client import HTTPConnection, HTTPException, HTTPResponse
from typing import NamedTuple

from capsift import progress
from capsift.content.host_names import is_loopback
from capsift.errors import CapsiftError, ConfigurationError, ExecutionError, NetworkError, PermissionDenied
from capsift.proxy.interface import address_of
from capsift.settings import Settings

from .download import Download

CERTIFICATE_HOST = "ssl.charles"
_MAX_PAGE_BYTES = 256 * 1024
_SNIFFED_BYTES = 64
_PROBE_TIMEOUT_MS = 2000
_REFUSALS = (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN, HTTPStatus.PROXY_AUTHENTICATION_REQUIRED)
# As in `Status: Recording Stopped`, up to the next tag.
_STATUS = re.compile(r"Status:\s*([^<]*?)\s*<")
_HTML_START = re.compile(rb"\s*<(?:html|!doctype html)", re.IGNORECASE)
_CERTIFICATE = re.compile(rb"-----BEGIN CERTIFICATE-----.+?-----END CERTIFICATE-----", re.DOTALL)


class Switch(NamedTuple):
    """A page with a status, and commands that turn it on and off."""

    page: str
    on_status: str
    on_command: str
    off_command: str


RECORDING = Switch("recording", on_status="Recording", on_command="start", off_command="stop")
THROTTLING = Switch("throttling", on_status="Throttling", on_command="activate", off_command="deactivate")


def tool_switch(tool: str) -> Switch:
    return Switch(f"tools/{tool}", on_status="Enabled", on_command="enable", off_command="disable")


class RecordingStopped(CapsiftError):
    """Charles is not recording, and so exports nothing."""


class WebInterface:
    """Sends commands to Charles and reads its pages.

    The methods raise NetworkError if Charles does not answer, PermissionDenied if it refuses the password, and
    ConfigurationError if its Web Interface is disabled.
    """

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.address = address_of(settings.proxy_host, settings.proxy_port)
        self.credentials = ""
        """The user name and password as Basic authentication sends them, if either is set."""
        if settings.web_user or settings.web_pass:
            self.credentials = base64.b64encode(f"{settings.web_user}:{settings.web_pass}".encode()).decode()

    def request(self, path: str) -> str:
        """Return the response's text. It does not tell whether a command worked: read the state afterwards."""
        with self._download(path, self._settings.timeout_ms) as download:
            text = _read_page(download)
        if download.failure:
            raise NetworkError(f"Charles at {self.address} broke off its answer. Check that it still runs.")
        return text

    def check_identity(self) -> None:
        """Raise NetworkError unless it is Charles that answers."""
        self._page("")

    def answers(self) -> bool:
        """Return whether Charles seems to be at the address, even if its Web Interface is locked or disabled."""
        try:
            with self._get(f"http://{self._settings.control_host}/", {}, _PROBE_TIMEOUT_MS) as response:
                if response.status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.PROXY_AUTHENTICATION_REQUIRED):
                    # A locked Charles asks for a login. So does a mitmproxy with --proxy-auth, but it names itself.
                    return "mitmproxy" not in response.getheader("Proxy-Authenticate", "")
                page = Download(response, _PROBE_TIMEOUT_MS).read(_MAX_PAGE_BYTES)
        except NetworkError:
            return False
        return b"Charles" in page or b"Web Interface is disabled" in page

    def is_on(self, switch: Switch) -> bool:
        status = _STATUS.search(self._page(f"{switch.page}/"))
        if not status:
            raise ExecutionError(
                f"Charles' page {switch.page}/ shows no status. capsift knows the pages of Charles 4 and 5."
            )
        # Statuses are compared whole, since `Recording` is the start of `Recording Stopped`.
        return status[1].lower() == switch.on_status.lower()

    def presets(self) -> list[str]:
        names = re.findall(r'<option value="([^"]+)"', self._page("throttling/"))
        return [html.unescape(name) for name in names]

    def tools(self) -> list[str]:
        return re.findall(r'href="([a-z-]+)/"', self._page("tools/"))

    @contextmanager
    def export(self, command: str) -> Iterator[Download]:
        """Yield the whole session, for a command such as `export-json`. Raises RecordingStopped."""
        with self._download(f"session/{command}", self._settings.export_timeout_ms) as download:
            # While Charles is not recording, it sends a web page in place of the export.
            if _HTML_START.match(download.peek(_SNIFFED_BYTES)):
                if "Charles" not in _read_page(download):
                    raise self._not_charles("a page of its own")
                raise RecordingStopped(
                    "Charles is not recording, and exports nothing until it does. set_recording(true) starts it."
                )
            yield download

    def certificate(self) -> bytes | None:
        """Return Charles' root certificate as PEM, or None if it gives none.

        It is fetched from `CERTIFICATE_HOST`, as Charles' own install scripts do.
        """
        timeout_ms = self._settings.timeout_ms
        try:
            with self._get(f"http://{CERTIFICATE_HOST}/", {}, timeout_ms) as response:
                body = Download(response, timeout_ms).read(_MAX_PAGE_BYTES)
        except NetworkError:
            return None
        pem = _CERTIFICATE.search(body)
        if not pem:
            return None
        return pem[0] + b"\n"

    def is_listening(self) -> bool:
        address = (self._settings.proxy_host, self._settings.proxy_port)
        try:
            socket.create_connection(address, self._settings.timeout_ms / 1000).close()
        except (OSError, OverflowError, UnicodeError):
            return False
        return True

    def is_on_this_machine(self) -> bool:
        """Return whether the address is a loopback one, or another of this machine's own."""
        with closing(self._connect(self._settings.timeout_ms)) as connection:
            own_address, peer_address = connection.sock.getsockname()[0], connection.sock.getpeername()[0]
        return own_address == peer_address or is_loopback(peer_address)

    def _page(self, path: str) -> str:
        """Return the page's HTML. Raises NetworkError if it does not look like one of Charles'."""
        text = self.request(path)
        if "Charles" not in text and not _STATUS.search(text):
            raise self._not_charles("a page of its own")
        return text

    def _not_charles(self, answer: str) -> NetworkError:
        return NetworkError(
            f"The program at {self.address} answered with {answer}, not as Charles' Web Interface does. "
            "Check --proxy-host, --proxy-port and --control-host."
        )

    def _refused(self) -> PermissionDenied:
        problem = "refused the user name or password" if self.credentials else "asks for a user name and password"
        return PermissionDenied(
            f"Charles' Web Interface {problem}. Set --web-user and --web-pass to those under "
            "Proxy > Web Interface Settings."
        )

    @contextmanager
    def _download(self, path: str, timeout_ms: int) -> Iterator[Download]:
        headers = {}
        if self.credentials:
            headers["Authorization"] = f"Basic {self.credentials}"
        with self._get(f"http://{self._settings.control_host}/{path}", headers, timeout_ms) as response:
            if response.status in _REFUSALS:
                raise self._refused()
            if response.status != HTTPStatus.OK:
                raise self._not_charles(f"HTTP {response.status}")
            yield Download(response, timeout_ms)

    @contextmanager
    def _get(self, url: str, headers: dict[str, str], timeout_ms: int) -> Iterator[HTTPResponse]:
        connection = self._connect(timeout_ms)
        connected_socket = connection.sock

        def hang_up() -> None:
            with suppress(OSError):
                connected_socket.shutdown(socket.SHUT_RDWR)

        with closing(connection), progress.on_cancel(hang_up):
            try:
                connection.request("GET", url, headers=headers)
                response = connection.getresponse()
            except TimeoutError:
                raise self._no_answer(f"did not answer in {timeout_ms} ms") from None
            except (OSError, HTTPException):
                raise self._no_answer("gave no HTTP answer") from None
            with response:
                yield response

    def _no_answer(self, problem: str) -> NetworkError:
        return NetworkError(f"The program at {self.address} {problem}. Check that Charles runs there.")

    def _connect(self, timeout_ms: int) -> HTTPConnection:
        try:
            connection = HTTPConnection(self._settings.proxy_host, self._settings.proxy_port, timeout_ms / 1000)
            connection.connect()
        except (OSError, HTTPException, OverflowError, UnicodeError):
            raise NetworkError(
                f"Charles is not running at {self.address}. Start it, or set --proxy-host and --proxy-port. "
                "Without Charles, use --proxy mitmproxy, or run `capsift set-recording true --proxy mitmproxy` once."
            ) from None
        return connection


def _read_page(download: Download) -> str:
    page = download.read(_MAX_PAGE_BYTES)
    if b"Web Interface is disabled" in page:
        raise ConfigurationError(
            "Charles runs, but its Web Interface is disabled. Enable it under Proxy > Web Interface Settings."
        )
    return page.decode(errors="replace")
