"""Access control for the HTTP transports: a bearer token, and checks of the Host and Origin headers."""

import hmac
import ipaddress
import logging
import os
import re
import secrets
import socket
import stat
from http import HTTPStatus
from pathlib import Path
from typing import NamedTuple

from mcp.server.transport_security import TransportSecurityMiddleware, TransportSecuritySettings
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from capsift import file_locks, file_replacement, paths
from capsift.errors import ConfigurationError
from capsift.settings import Settings, config_dir

TOKEN_VARIABLE = "CAPSIFT_HTTP_TOKEN"
_USABLE_TOKEN = re.compile(r"[!-~]{16,}")  # printable ASCII without spaces
_LOOPBACK_NAMES = ("127.0.0.1", "localhost", "::1")
_log = logging.getLogger(__name__)


class ListenAddress(NamedTuple):
    host: str = "127.0.0.1"
    port: int = 8080
    mount_path: str = ""
    more_hosts: tuple[str, ...] = ()
    more_origins: tuple[str, ...] = ()

    @property
    def is_loopback(self) -> bool:
        address = _parse_ip_address(self.host)
        if address is None:
            return self.host.lower() == "localhost"
        return address.is_loopback


def require_confinement(listen_address: ListenAddress, settings: Settings) -> None:
    """Raise ConfigurationError if the server would listen beyond loopback without limiting the folders it can read."""
    if not listen_address.is_loopback and not settings.allowed_dirs:
        raise ConfigurationError(
            f"On --host {listen_address.host!r}, other machines could have any of your files read. "
            "Name the folders to share with --allowed-dirs, or leave out --host."
        )


def header_rules(listen_address: ListenAddress) -> TransportSecuritySettings:
    """Return the Host and Origin values to accept. Allowing only this machine's names defeats DNS rebinding."""
    address = _parse_ip_address(listen_address.host)
    bound_names = [listen_address.host]
    if address and address.is_unspecified:
        bound_names = _machine_names()
    hosts = []
    for name in dict.fromkeys([*_LOOPBACK_NAMES, *bound_names, *listen_address.more_hosts]):
        # Any port, because a tunnel or a container may forward from another one.
        hosts += [host_for_url(name), f"{host_for_url(name)}:*"]
    origins = list(listen_address.more_origins)
    for host in hosts:
        origins += [f"http://{host}", f"https://{host}"]
    return TransportSecuritySettings(allowed_hosts=hosts, allowed_origins=origins)


def host_for_url(host: str) -> str:
    """Return the host as a URL writes it: an IPv6 address in brackets."""
    return f"[{host}]" if isinstance(_parse_ip_address(host), ipaddress.IPv6Address) else host


def _parse_ip_address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None


def _machine_names() -> list[str]:
    """Return this machine's host name and IP addresses."""
    import psutil

    names = [socket.gethostname()]
    for addresses in psutil.net_if_addrs().values():
        for address in addresses:
            if address.family in (socket.AF_INET, socket.AF_INET6):
                names.append(address.address.partition("%")[0])  # without an IPv6 zone
    return names


def bearer_token() -> tuple[str, str]:
    """Return the token and its source: the name of the environment variable, or the path of the token file."""
    token = os.environ.get(TOKEN_VARIABLE, "").strip()
    if token:
        source = TOKEN_VARIABLE
    else:
        file = config_dir() / "http-token"
        source = str(file)
        try:
            token = _stored_token(file)
        except OSError as error:
            raise ConfigurationError(f"Cannot keep a token in {file}: {error}. Set {TOKEN_VARIABLE}.") from None
    if not _USABLE_TOKEN.fullmatch(token):
        raise ConfigurationError(
            f"The token in {source} must be at least 16 ASCII characters without spaces. Remove it to have one made."
        )
    return token, source


def _stored_token(file: Path) -> str:
    """Return the token in the file, first creating the file with a random token if it does not exist."""
    with file_locks.locked(paths.private_dir(file.parent) / "http-token.lock"):
        if not file.exists():
            with file_replacement.replacing(file) as draft:
                draft.write_text(secrets.token_urlsafe(32) + "\n", encoding="ascii")
    if os.name == "posix" and file.stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO):
        raise ConfigurationError(f"Other users have access to the token in {file}. Remove the file to get a new one.")
    return file.read_text(encoding="utf-8-sig", errors="replace").strip()


class Guard:
    """ASGI middleware that checks the Host, Origin and bearer token of every request, whatever its path."""

    def __init__(self, app: ASGIApp, token: str, rules: TransportSecuritySettings) -> None:
        self._app = app
        self._token = token.encode()
        self._host_and_origin_check = TransportSecurityMiddleware(rules)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = None
        if scope["type"] != "lifespan":
            refusal = await self._refusal(Request(scope))
        if refusal is None:
            await self._app(scope, receive, send)
        else:
            await refusal(scope, receive, send)

    async def _refusal(self, request: Request) -> Response | None:
        """Return the response that turns the request away, or None if it may pass."""
        refusal = await self._host_and_origin_check.validate_request(request)
        if refusal:
            header = "Host" if refusal.status_code == HTTPStatus.MISDIRECTED_REQUEST else "Origin"
            _log.warning("Refused the %s %.200r; see --allow-%s", header, request.headers.get(header), header.lower())
            return refusal
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer" and hmac.compare_digest(token.strip().encode(), self._token):
            return None
        _log.warning("Refused a request without the right token")
        advice = "Send the header `Authorization: Bearer TOKEN`. The server says at its start where the token is."
        return PlainTextResponse(advice, 401, {"WWW-Authenticate": 'Bearer realm="capsift"'})
