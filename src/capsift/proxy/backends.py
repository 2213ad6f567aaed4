"""Creates the proxy backend that the settings name."""

from capsift.settings import Settings

from .charles.backend import Charles
from .interface import Proxy
from .mitmproxy.backend import EmbeddedProxy

BACKENDS: dict[str, type[Charles | EmbeddedProxy]] = {Charles.name: Charles, EmbeddedProxy.name: EmbeddedProxy}


def proxy_for(settings: Settings) -> Proxy:
    return BACKENDS[settings.proxy](settings)
