"""The proxy that the settings choose."""

from capsift.settings import Settings

from .interface import Proxy

BACKENDS = ("charles", "mitmproxy")


def proxy_for(settings: Settings) -> Proxy:
    # Most runs use no proxy, and need not wait for these imports.
    from .charles.backend import Charles
    from .mitmproxy.backend import EmbeddedProxy

    if settings.proxy == Charles.name:
        return Charles(settings)
    return EmbeddedProxy(settings)
