"""Decides which proxy the setting `proxy=auto` stands for."""

import msgspec

from capsift.proxy.backends import charles_answers, charles_is_installed, embedded_is_running
from capsift.settings import Settings

from . import session as live_session


def with_chosen_proxy(settings: Settings, *, has_charles_argument: bool = False) -> Settings:
    """Return the settings with `charles` or `mitmproxy` in place of `auto`.

    `has_charles_argument` says that the call has an argument that only Charles uses. The choice holds for one call,
    since either proxy may start or stop at any time.
    """
    if settings.proxy != "auto":
        return settings
    if embedded_is_running(settings):
        return with_proxy(settings, "mitmproxy")
    if has_charles_argument or _is_charles_user(settings):
        return with_proxy(settings, "charles")
    return with_proxy(settings, "mitmproxy")


def with_proxy(settings: Settings, name: str) -> Settings:
    return msgspec.structs.replace(settings, proxy=name)


def _is_charles_user(settings: Settings) -> bool:
    if settings.has_charles_setting or charles_is_installed(settings):
        return True
    if live_session.has_requests(with_proxy(settings, "charles")):
        return True
    return charles_answers(settings)  # last, since it alone opens a connection
