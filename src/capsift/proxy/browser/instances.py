"""Opens and closes the browsers. Each has a private folder, and a `supervisor` process that cleans up after it."""

import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import msgspec

from capsift import file_locks, paths, progress
from capsift.errors import ConfigurationError, ExecutionError
from capsift.proxy.detached_process import start_detached
from capsift.proxy.interface import Route
from capsift.settings import Settings

from . import command_line, discovery

_MAX_HEADLESS = 3
"""A headless browser has no window to close. So beyond this number, the oldest is closed for a new one."""
_START_TIMEOUT_S = 20
_STOP_TIMEOUT_S = 10
_POLL_S = 0.05
_SUPERVISOR = Path(__file__).with_name("supervisor.py")
_PLAN_FILE = "plan.json"
_PREFERENCES = {
    "alternate_error_pages": {"enabled": False},
    "browser": {"enable_spellchecking": False},
    "credentials_enable_service": False,
    "profile": {"password_manager_leak_detection": False},
    "safebrowsing": {"enabled": False},
    "search": {"suggest_enabled": False},
    "signin": {"allowed": False, "allowed_on_next_startup": False},
    "spellcheck": {"dictionaries": [], "dictionary": ""},
}
"""The new profile's settings. They stop the background calls for which `command_line` has no flag."""


class OpenedBrowser(msgspec.Struct):
    program: Path
    profile: Path
    headless: bool
    devtools: str = ""
    """The address of its DevTools port. Empty unless the setting `browser_devtools` opened one."""
    notes: list[str] = []


class _Plan(msgspec.Struct):
    """What the supervisor is to do."""

    command: list[str]
    profile: str
    headless: bool
    owner_pid: int | None
    """The browser is closed when this process ends."""


def check_possible(settings: Settings) -> None:
    """Raise DependencyMissing or ConfigurationError if no browser could use the proxy."""
    discovery.find(settings)  # raises if no browser is installed
    proxy_asks_for_login = settings.proxy_auth and settings.proxy != "charles"
    if proxy_asks_for_login and not command_line.has_screen():
        raise ConfigurationError(
            "There is no screen, and a headless browser cannot be given the login of --proxy-auth. Leave that out."
        )


def open_browser(settings: Settings, route: Route, url: str, owner_pid: int | None) -> OpenedBrowser:
    """Start a browser on a new profile, and return once it runs. Raises ExecutionError if it fails to start."""
    program = discovery.find(settings)
    headless = not command_line.has_screen()
    root = _root(settings)
    with file_locks.locked(root / "open.lock"):
        _make_room(settings)
        folder = Path(tempfile.mkdtemp(prefix=f"{time.time_ns()}-", dir=root))
        try:
            profile = _new_profile(program, folder)
            arguments = command_line.arguments(route, profile, url, devtools=settings.browser_devtools)
            plan = _Plan([str(program), *arguments], str(profile), headless, owner_pid)
            (folder / _PLAN_FILE).write_bytes(msgspec.json.encode(plan))
            _start(folder, profile, log_file=root / "last-start.log")
        except BaseException:
            _close(folder)
            raise
    return OpenedBrowser(program, profile, headless, _devtools_address(profile), _notes(route, headless))


def close_browsers(settings: Settings) -> None:
    """Close every browser that capsift has opened for this proxy, and remove its profile."""
    with file_locks.locked(_root(settings) / "open.lock"):
        for folder in _folders(settings):
            _close(folder)


def _root(settings: Settings) -> Path:
    return paths.private_dir(paths.data_dir(settings) / f"browsers-{settings.proxy}")


def _folders(settings: Settings) -> list[Path]:
    """Return the browsers' folders, the oldest first: each name starts with the time at which it was made."""
    return sorted(_root(settings).glob("*/"))


def _new_profile(program: Path, folder: Path) -> Path:
    # A browser that was installed as a snap cannot read capsift's hidden folder, so its profile goes elsewhere.
    snap_folder = discovery.snap_folder(program)
    if snap_folder:
        profile = Path(tempfile.mkdtemp(prefix="capsift-", dir=paths.private_dir(snap_folder)))
    else:
        profile = paths.private_dir(folder / "profile")
    preferences = paths.private_dir(profile / "Default") / "Preferences"
    preferences.write_text(json.dumps(_PREFERENCES), encoding="utf-8")
    return profile


def _start(folder: Path, profile: Path, log_file: Path) -> None:
    """Start the supervisor, and wait until it has started the browser. Raises ExecutionError if the browser fails."""
    # Without this variable, the browser would keep its crash database beside the user's own profile on Linux.
    environment = {**os.environ, "CHROME_CONFIG_HOME": str(profile)}
    supervisor = start_detached(
        [sys.executable, "-P", str(_SUPERVISOR), str(folder)], log_file, folder.parent, environment
    )
    deadline = time.monotonic() + _START_TIMEOUT_S
    while _is_starting(supervisor, profile) and time.monotonic() < deadline:
        progress.checkpoint()
        time.sleep(_POLL_S)
    has_failed = supervisor.poll() not in (None, 0)
    if has_failed:
        output = log_file.read_text(encoding="utf-8", errors="replace").strip()
        raise ExecutionError(f"The proxy runs, but the browser did not start. {output} --browser-path names another.")


def _is_starting(supervisor: "subprocess.Popen[bytes]", profile: Path) -> bool:
    """Return whether the browser runs but has no History file yet. Creating that is the last step of its start."""
    return supervisor.poll() is None and not (profile / "Default" / "History").exists()


def _devtools_address(profile: Path) -> str:
    """Return the address of the browser's DevTools port, or an empty string if it has opened none."""
    try:
        port = (profile / "DevToolsActivePort").read_text(encoding="ascii").split()[0]
    except (OSError, IndexError):
        return ""
    return f"http://127.0.0.1:{port}"


def _notes(route: Route, headless: bool) -> list[str]:
    notes = []
    if headless:
        notes.append("No screen was found, so it loads the page without a window.")
    if command_line.is_root():
        notes.append("As root it runs without its sandbox: open only pages that you trust.")
    if "@" in route.url:
        notes.append("It asks for the proxy's login, which is that of --proxy-auth.")
    if not route.ca_file:
        notes.append("The proxy did not give its CA certificate, so HTTPS pages show a warning.")
    return notes


def _read_plan(folder: Path) -> _Plan | None:
    try:
        return msgspec.json.decode((folder / _PLAN_FILE).read_bytes(), type=_Plan)
    except (OSError, msgspec.DecodeError):
        return None


def _has_supervisor(folder: Path) -> bool:
    from . import supervisor

    return bool(supervisor.processes_with(f"{_SUPERVISOR.name} {folder}"))


def _make_room(settings: Settings) -> None:
    """Clean up after browsers whose supervisor has died, and close the oldest headless ones to make room."""
    headless = []
    for folder in _folders(settings):
        plan = _read_plan(folder)
        if not plan or not _has_supervisor(folder):
            _close(folder)
        elif plan.headless:
            headless.append(folder)
    while len(headless) >= _MAX_HEADLESS:
        _close(headless.pop(0))


def _close(folder: Path) -> None:
    """Close the browser of this folder and remove its files.

    Removing the plan tells the supervisor to do that. If the supervisor is gone or too slow, it is done here.
    """
    from . import supervisor

    plan = _read_plan(folder)
    with suppress(OSError):
        (folder / _PLAN_FILE).unlink()
    deadline = time.monotonic() + _STOP_TIMEOUT_S
    while folder.exists() and _has_supervisor(folder) and time.monotonic() < deadline:
        time.sleep(_POLL_S)
    if folder.exists():
        profile = Path(plan.profile) if plan else folder / "profile"
        supervisor.clean_up(folder, profile)
