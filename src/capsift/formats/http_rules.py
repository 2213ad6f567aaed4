"""The rules of HTTP that several readers need, such as which responses have no body, and how a URL is joined."""

from capsift.model import Exchange


def is_interim(status: int | None) -> bool:
    """Return whether a reply with this status is followed by the real one: any 1xx except 101, which ends HTTP."""
    return status is not None and 0 < status < 200 and status != 101


def is_bodiless(method: str, status: int | None) -> bool:
    """Return whether HTTP allows the response no body, or there was no response."""
    if method == "CONNECT" and status == 200:
        return True
    return method == "HEAD" or status in (None, 101, 204, 304)


def is_websocket_upgrade(exchange: Exchange) -> bool:
    return exchange.status == 101 and "websocket" in exchange.response.header("upgrade").lower()


def as_websocket_url(url: str) -> str:
    """Return the URL with `ws` for `http`, and `wss` for `https`."""
    if url.startswith("http"):
        return "ws" + url.removeprefix("http")
    return url


def build_url(scheme: str, host: str, port: float | None, target: str) -> str:
    """Join the parts of a URL, leaving out the scheme's default port."""
    authority = host
    if ":" in host and not host.startswith("["):
        authority = f"[{host}]"
    default_port = 443 if scheme in ("https", "wss") else 80
    if port and port != default_port:
        authority += f":{port:.0f}"
    return f"{scheme}://{authority}{target}"
