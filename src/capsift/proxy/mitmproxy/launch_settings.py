"""Remembers the proxy's starting settings. They cannot change while it runs, so a caller with others is told."""

import hmac
from pathlib import Path

import msgspec

from capsift.errors import ConfigurationError
from capsift.redaction.masking_key import masking_key
from capsift.settings import Settings

from .mitmdump import ProcessInfo
from .shared_files import write_json

_FILE_NAME = "launch.json"
_ADDON_VERSION = 2
"""Raise it when an addon that is still running would misread the rules."""
_FIXED_SETTINGS = ("proxy_host", "proxy_port", "proxy_auth", "upstream_ca", "max_body_mb", "mitmdump_path")
_PATH_SETTINGS = ("upstream_ca", "mitmdump_path")
_ANY_PORT = 0
_RESTART = "Call quit_proxy, which keeps the session, and then set_recording(true)."


class _Launch(msgspec.Struct):
    pid: int
    addon_version: int
    values: dict[str, str]


def remember(folder: Path, running: ProcessInfo, settings: Settings) -> None:
    values = {name: _comparable_value(settings, name) for name in _FIXED_SETTINGS}
    write_json(folder / _FILE_NAME, _Launch(running.pid, _ADDON_VERSION, values))


def check_version(folder: Path, running: ProcessInfo) -> None:
    """Raise ConfigurationError if the proxy was started by a version of capsift with another rule format."""
    if not _read_launch(folder, running):
        raise ConfigurationError(f"The running proxy was started by another version of capsift. {_RESTART}")


def check_settings(folder: Path, running: ProcessInfo, settings: Settings) -> None:
    """Raise ConfigurationError if a setting differs from the proxy's. A setting at its default is not compared."""
    check_version(folder, running)
    defaults = Settings()
    differing = _differing(folder, running, settings)
    asked_for = [name for name in differing if getattr(settings, name) != getattr(defaults, name)]
    if asked_for:
        raise ConfigurationError(
            f"The embedded proxy is already running on port {running.port}, with another {_flags(asked_for)}, which it "
            f"cannot change. {_RESTART} Or leave that out."
        )


def difference_note(folder: Path, running: ProcessInfo, settings: Settings) -> str:
    """Return a sentence on the settings in which the proxy differs from the caller's, or an empty string."""
    differing = _differing(folder, running, settings)
    if differing:
        return (
            f"It was started with another {_flags(differing)} than this call has, and keeps its own until quit_proxy."
        )
    # No setting differs. So if the launch is known and the proxy is not on the caller's port, the proxy was asked to
    # use that port and found it taken.
    is_launch_known = _read_launch(folder, running) is not None
    if is_launch_known and not _is_on_wanted_port(running, settings):
        return f"Another program had port {settings.proxy_port}, so it took a free one."
    return ""


def _differing(folder: Path, running: ProcessInfo, settings: Settings) -> list[str]:
    """Return the names of the caller's settings that differ from those with which the proxy was started.

    The list is empty if the launch is unknown. The port is not listed if the proxy listens on a port that suits the
    caller, even if the proxy was started with another `proxy_port`.
    """
    launch = _read_launch(folder, running)
    if not launch:
        return []
    names = [name for name in _FIXED_SETTINGS if _comparable_value(settings, name) != launch.values.get(name)]
    if "proxy_port" in names and _is_on_wanted_port(running, settings):
        names.remove("proxy_port")
    return names


def _is_on_wanted_port(running: ProcessInfo, settings: Settings) -> bool:
    return settings.proxy_port in (_ANY_PORT, running.port)


def _read_launch(folder: Path, running: ProcessInfo) -> _Launch | None:
    """Return how the running proxy was started, or None if another version of capsift started it."""
    try:
        launch = msgspec.json.decode((folder / _FILE_NAME).read_bytes(), type=_Launch)
    except (OSError, msgspec.DecodeError):
        return None
    if (launch.pid, launch.addon_version) != (running.pid, _ADDON_VERSION):
        return None
    return launch


def _comparable_value(settings: Settings, name: str) -> str:
    value = str(getattr(settings, name))
    if value and name in _PATH_SETTINGS:
        return str(Path(value).expanduser().resolve())
    if value and name == "proxy_auth":  # the password is never stored
        return hmac.new(masking_key(settings), value.encode(), "sha256").hexdigest()
    return value


def _flags(names: list[str]) -> str:
    return " and ".join(f"--{name.replace('_', '-')}" for name in names)
