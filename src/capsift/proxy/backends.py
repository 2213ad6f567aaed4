"""The two proxies, and the signs by which `proxy=auto` chooses between them.

Their modules are imported inside the functions: most runs use no proxy, and need not wait for them.
"""

from capsift import file_locks
from capsift.formats import charles_program
from capsift.settings import Settings

from .interface import Proxy

BACKENDS = ("charles", "mitmproxy")


def proxy_for(settings: Settings) -> Proxy:
    """Return the proxy that the settings name. `sources.live.proxy_choice` must have replaced `auto`."""
    from .charles.backend import Charles
    from .mitmproxy.backend import EmbeddedProxy

    backends: dict[str, type[Proxy]] = {Charles.name: Charles, EmbeddedProxy.name: EmbeddedProxy}
    return backends[settings.proxy](settings)


def embedded_is_running(settings: Settings) -> bool:
    from .mitmproxy import mitmdump, shared_files

    folder = shared_files.live_folder(settings)
    if mitmdump.is_running(folder):
        return True
    lock_file = shared_files.control_lock_file(settings)
    if not lock_file.exists():
        return False
    # While the proxy starts or stops, it listens but does not count as running. If we returned False then, the caller
    # would probe the port for Charles, and the proxy would record the probe. So wait for the lock, and look again.
    with file_locks.locked(lock_file):
        return mitmdump.is_running(folder)


def charles_is_installed(settings: Settings) -> bool:
    """Return whether Charles' program is found, or its config file, which also reveals an install elsewhere."""
    from .charles import config_file

    return bool(charles_program.find(settings)) or config_file.usual_file().exists()


def charles_answers(settings: Settings) -> bool:
    from .charles.web_interface import WebInterface

    return settings.proxy_port != 0 and WebInterface(settings).answers()
