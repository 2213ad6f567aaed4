"""Charles' Web Interface: plain GETs for `control.charles`, sent to the proxy. It reports most failures with a 200."""

import base64
import html
import io
import re
import socket
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection, HTTPException, HTTPResponse
from typing import Any

from capsift import progress
from capsift.errors import CapsiftError, ConfigurationError, ExecutionError, NetworkError, PermissionDenied
from capsift.proxy.interface import address_of
from capsift.settings import Settings

CERTIFICATE_HOST = "ssl.charles"
_LONGEST_PAGE = 1 << 18
_STATUS = re.compile(r"Status:\s*([^<]*?)\s*<")


class RecordingStopped(CapsiftError):
    """Charles exports nothing while it does not record."""


class Download(io.RawIOBase):
    """A reply's body. If it breaks off it just ends, so that what arrived can be used; `fault` then says why."""

    def __init__(self, response: HTTPResponse, patience_s: float) -> None:
        self._response, self._patience_s = response, patience_s
        self.size = 0
        self.fault = ""

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        progress.checkpoint()
        if self.fault:
            return 0
        began = time.monotonic()
        try:
            if self._patience_s < 0:
                raise TimeoutError
            data = self._response.read1(len(buffer))
            if not data and self._response.length:
                raise ConnectionError
        except (OSError, HTTPException) as error:
            self.fault = "it took too long (export_timeout_ms)" if isinstance(error, TimeoutError) else "it broke off"
            return 0
        self._patience_s -= time.monotonic() - began  # only the wait counts, not what the reader does meanwhile
        self.size += len(data)
        buffer[: len(data)] = data
        return len(data)


class WebInterface:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.address = address_of(settings.proxy_host, settings.proxy_port)
        login = f"{settings.web_user}:{settings.web_pass}"
        self.credentials = base64.b64encode(login.encode()).decode() if login != ":" else ""

    def act(self, path: str) -> str:
        """Whatever the reply says, only the state read afterwards tells whether the command worked."""
        with self._control(path, self._settings.timeout_ms) as (body, download):
            text = _unless_disabled(body.read(_LONGEST_PAGE))
        if download.fault:
            raise NetworkError(f"Charles at {self.address} broke off its answer. Check that it still runs.")
        return text

    def page(self, path: str) -> str:
        text = self.act(path)
        if "Charles" not in text and not _STATUS.search(text):
            raise self._not_charles("a page of its own")
        return text

    def is_on(self, section: str, on: str) -> bool:
        """Statuses are compared whole: `Recording` is the start of `Recording Stopped`."""
        if not (status := _STATUS.search(self.page(f"{section}/"))):
            raise ExecutionError(
                f"Charles' page {section}/ shows no status. capsift knows the pages of Charles 4 and 5."
            )
        return status[1].lower() == on.lower()

    def presets(self) -> list[str]:
        return [html.unescape(name) for name in re.findall(r'<option value="([^"]+)"', self.page("throttling/"))]

    def tools(self) -> list[str]:
        return re.findall(r'href="([a-z-]+)/"', self.page("tools/"))

    @contextmanager
    def export(self, action: str) -> Iterator[tuple[io.BufferedReader, Download]]:
        with self._control(f"session/{action}", self._settings.export_timeout_ms) as (body, download):
            if re.match(rb"(?i)\s*<(?:html|!doctype html)", body.peek(64)):
                if "Charles" not in _unless_disabled(body.read(_LONGEST_PAGE)):
                    raise self._not_charles("a page of its own")
                raise RecordingStopped(
                    "Charles is not recording, and exports nothing until it does. set_recording(true) starts it."
                )
            yield body, download

    def certificate(self) -> bytes | None:
        """Charles' root certificate as PEM, from the address that its own install scripts use."""
        with suppress(NetworkError), self._get(f"http://{CERTIFICATE_HOST}/", {}, self._settings.timeout_ms) as reply:
            body = io.BufferedReader(Download(reply, self._settings.timeout_ms / 1000)).read(_LONGEST_PAGE)
            if found := re.search(rb"(?s)-----BEGIN CERTIFICATE-----.+?-----END CERTIFICATE-----", body):
                return found[0] + b"\n"
        return None

    def is_listening(self) -> bool:
        with suppress(OSError, OverflowError, UnicodeError):
            address = self._settings.proxy_host, self._settings.proxy_port
            socket.create_connection(address, self._settings.timeout_ms / 1000).close()
            return True
        return False

    def _not_charles(self, answer: str) -> NetworkError:
        return NetworkError(
            f"The program at {self.address} answered with {answer}, not as Charles' Web Interface does. "
            "Check --proxy-host, --proxy-port and --control-host."
        )

    @contextmanager
    def _control(self, path: str, timeout_ms: int) -> Iterator[tuple[io.BufferedReader, Download]]:
        headers = {"Authorization": f"Basic {self.credentials}"} if self.credentials else {}
        with self._get(f"http://{self._settings.control_host}/{path}", headers, timeout_ms) as response:
            if response.status in (401, 403, 407):
                fault = "refused the user name or password" if self.credentials else "asks for a user name and password"
                raise PermissionDenied(
                    f"Charles' Web Interface {fault}. Set --web-user and --web-pass to those under "
                    "Proxy > Web Interface Settings."
                )
            if response.status != 200:
                raise self._not_charles(f"HTTP {response.status}")
            download = Download(response, timeout_ms / 1000)
            yield io.BufferedReader(download, 1 << 16), download

    @contextmanager
    def _get(self, url: str, headers: dict[str, str], timeout_ms: int) -> Iterator[HTTPResponse]:
        try:
            connection = HTTPConnection(self._settings.proxy_host, self._settings.proxy_port, timeout_ms / 1000)
            connection.connect()
        except (OSError, HTTPException, OverflowError, UnicodeError):
            raise NetworkError(
                f"Charles is not running at {self.address}. Start it, or set --proxy-host and --proxy-port. "
                "Without Charles, use --proxy mitmproxy."
            ) from None
        channel = connection.sock

        def hang_up() -> None:
            with suppress(OSError):
                channel.shutdown(socket.SHUT_RDWR)

        with closing(connection), progress.on_cancel(hang_up):
            try:
                connection.request("GET", url, headers=headers)
                response = connection.getresponse()
            except (OSError, HTTPException) as error:
                fault = (
                    f"did not answer in {timeout_ms} ms" if isinstance(error, TimeoutError) else "gave no HTTP answer"
                )
                raise NetworkError(f"The program at {self.address} {fault}. Check that Charles runs there.") from None
            with response:
                yield response


def _unless_disabled(page: bytes) -> str:
    if b"Web Interface is disabled" in page:
        raise ConfigurationError(
            "Charles runs, but its Web Interface is disabled. Enable it under Proxy > Web Interface Settings."
        )
    return page.decode(errors="replace")
