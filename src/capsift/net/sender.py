"""Sends one HTTP request exactly as given, to a checked address. It adds no header and follows no redirect."""

import string
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from capsift import progress
from capsift.errors import ConfigurationError, InvalidParameter, NetworkError
from capsift.model import Headers, Url
from capsift.settings import Settings
from capsift.version import __version__

from . import address_policy
from .response_trailers import TrailerReader

if TYPE_CHECKING:
    import ssl

    import httpx2

MAX_REDIRECTS = 10
"""The limit for callers, which follow redirects themselves."""

_MAX_CAUSE_CHARS = 200


@dataclass
class Sender:
    settings: Settings
    public_only: bool
    """Whether loopback and private addresses are refused too. Link-local ones always are."""
    proxy_url: str | None = None
    proxy_ca: Path | None = None

    def get(self, url: Url) -> AbstractContextManager["httpx2.Response"]:
        """Send a GET with capsift's own User-Agent, asking for an uncompressed body."""
        headers = [("Host", url.address), ("User-Agent", f"capsift/{__version__}"), ("Accept-Encoding", "identity")]
        return self.response("GET", normalized(url), headers, b"")

    @contextmanager
    def response(
        self,
        method: str,
        url: Url,
        headers: Headers,
        body: bytes,
        *,
        http2: bool = False,
        trailer_reader: TrailerReader | None = None,
    ) -> Iterator["httpx2.Response"]:
        """Send the request, and yield the response with its body unread. `headers` must hold Host.

        Raises NetworkError if the connection fails or times out, also while the body is read in the block.
        """
        import httpx2

        with self._explaining_failures(url):
            extensions = self._extensions(url, trailer_reader)
            wire_headers = [(name.encode(), value.encode()) for name, value in headers]
            with self._client(url, http2) as client, progress.on_cancel(client.close):
                # One for each checked address, so that httpx does not look the name up again.
                targets = [_with_host(url, host) for host in self._destinations(url)]
                requests = [
                    httpx2.Request(method, target, headers=wire_headers, content=body, extensions=extensions)
                    for target in targets
                ]
                with closing(_first_to_connect(client, requests)) as response:
                    yield response

    def chunks(self, response: "httpx2.Response", url: Url, deadline: float) -> Iterator[bytes]:
        """Yield the body without decompressing it. `deadline` is on the monotonic clock."""
        for chunk in response.iter_raw():
            progress.checkpoint()
            if time.monotonic() > deadline:
                raise self._timeout_error(url)
            yield chunk

    def _client(self, url: Url, http2: bool) -> "httpx2.Client":
        import httpx2

        # Without TLS there is no negotiation, so HTTP/2 is either spoken from the start or not at all.
        only_http2 = http2 and not url.secure and not self.proxy_url
        return httpx2.Client(
            verify=self._tls_context(), http1=not only_http2, http2=http2, proxy=self.proxy_url, trust_env=False
        )

    def _extensions(self, url: Url, trailer_reader: TrailerReader | None) -> dict[str, Any]:
        """Return the options that httpx hands to its transport."""
        import httpx2

        extensions: dict[str, Any] = {
            "timeout": httpx2.Timeout(self.settings.timeout_ms / 1000).as_dict(),
            "sni_hostname": url.host,
            # httpx would collapse `/a/../`. Only what a request line cannot hold is escaped: spaces and non-ASCII.
            "target": quote(url.target, safe=string.punctuation).encode(),
        }
        if trailer_reader:
            extensions["trace"] = trailer_reader.trace
        return extensions

    @contextmanager
    def _explaining_failures(self, url: Url) -> Iterator[None]:
        import httpx2

        try:
            yield
        except httpx2.TimeoutException:
            raise self._timeout_error(url) from None
        except (httpx2.LocalProtocolError, httpx2.InvalidURL, UnicodeError):
            raise InvalidParameter(
                "The request is not valid HTTP: check its URL and headers for control characters."
            ) from None
        except httpx2.HTTPError as error:
            cause = str(error)[:_MAX_CAUSE_CHARS]
            raise NetworkError(f"The request to {url.address} failed: {cause}. {self._advice(error)}") from None

    def _advice(self, error: Exception) -> str:
        if "certificate" not in str(error).lower():
            return "Is it running?"
        if self.settings.upstream_ca:
            return (
                "Check that the certificate is current, names this host and comes from an authority in --upstream-ca."
            )
        return (
            "To trust a private authority, set --upstream-ca. For a server of your own, you can also name it in "
            "set_recording's trust_hosts, and replay with use_proxy=true."
        )

    def _timeout_error(self, url: Url) -> NetworkError:
        return NetworkError(
            f"{url.address} timed out: its response did not end in time (timeout_ms is {self.settings.timeout_ms})."
        )

    def _destinations(self, url: Url) -> list[str]:
        """Return the hosts to connect to, in order. Raises PermissionDenied for a refused address."""
        if not self.proxy_url:
            return address_policy.checked_addresses(url.host, url.port, public_only=self.public_only)
        # The proxy is given the name, which its rules need, so the addresses are looked up only to raise a refusal.
        try:
            address_policy.checked_addresses(url.host, url.port, public_only=self.public_only, by_proxy=True)
        except NetworkError:  # the name does not resolve here, yet a rule of the proxy may map it
            if self.public_only:
                raise
        return [url.host]

    def _tls_context(self) -> "ssl.SSLContext":
        import ssl

        import httpx2

        ca_files = [str(file) for file in (self.settings.upstream_ca, self.proxy_ca) if file]
        context = ssl.create_default_context() if ca_files else httpx2.create_ssl_context()
        # Python 3.13 turns this on. It rejects many private authorities that browsers and curl accept.
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        for file in ca_files:
            try:
                context.load_verify_locations(Path(file).expanduser())
            except OSError:
                raise ConfigurationError(f"{file} holds no certificate in PEM form. Check --upstream-ca.") from None
        return context


def normalized(url: Url) -> Url:
    """Return the URL as a browser would request it, with `.` and `..` resolved. An invalid one is left as it is."""
    import httpx2

    try:
        target = httpx2.URL(f"http://placeholder{url.target}").raw_path.decode()
    except (httpx2.InvalidURL, UnicodeError):
        return url
    path, _, query = target.partition("?")
    return url._replace(path=path, query=query)


def _with_host(url: Url, host: str) -> "httpx2.URL":
    """Return the URL with another host. `host` is a name or an IP address, which httpx puts in brackets if it must."""
    import httpx2

    scheme = "https" if url.secure else "http"
    return httpx2.URL(f"{scheme}://placeholder{url.target}").copy_with(host=host, port=url.port)


def _first_to_connect(client: "httpx2.Client", requests: list["httpx2.Request"]) -> "httpx2.Response":
    """Send the first request that can connect. There is one for each of the host's addresses."""
    import httpx2

    for request in requests[:-1]:
        with suppress(httpx2.ConnectError):
            return client.send(request, stream=True)
    return client.send(requests[-1], stream=True)
