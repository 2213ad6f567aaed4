"""The scheme by which a script requests a recorded URL. A WebSocket's handshake is sent as plain HTTP or HTTPS."""

from capsift.model import Url


def http_scheme(url: Url) -> str:
    """Return the URL's scheme, with `http` for `ws` and `https` for `wss`."""
    return url.scheme.replace("ws", "http")
