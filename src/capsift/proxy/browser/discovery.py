"""Finds an installed browser of the Chromium family."""

import os
import shutil
import sys
from pathlib import Path

from capsift import paths
from capsift.errors import DependencyMissing
from capsift.settings import Settings

_COMMANDS = (
    "google-chrome google-chrome-stable chrome chromium chromium-browser microsoft-edge microsoft-edge-stable msedge "
    "brave-browser brave"
).split()
_ON_LINUX = (
    "/opt/google/chrome/chrome",
    "/usr/bin/chromium",
    "/snap/bin/chromium",
    "/usr/bin/chromium-browser",
    "/opt/microsoft/msedge/msedge",
    "/opt/brave.com/brave/brave",
    "/snap/bin/brave",
)
_MACOS_APPS = ("Google Chrome", "Chromium", "Microsoft Edge", "Brave Browser")
_WINDOWS_PROGRAMS = (
    "Google/Chrome/Application/chrome.exe",
    "Chromium/Application/chrome.exe",
    "Microsoft/Edge/Application/msedge.exe",
    "BraveSoftware/Brave-Browser/Application/brave.exe",
)


def find(settings: Settings) -> Path:
    """Return the browser's program. Raises DependencyMissing."""
    if settings.browser_path:
        candidates = [_program_in(paths.command_name(settings.browser_path))]
    else:
        candidates = [*_COMMANDS, *map(str, _usual_places())]
    for candidate in candidates:
        program = shutil.which(candidate)
        if program:
            return Path(program).absolute()
    if settings.browser_path:
        raise DependencyMissing(f"There is no program at {settings.browser_path}. Correct --browser-path.")
    raise DependencyMissing(
        "Chrome, Chromium, Edge or Brave is needed, and none was found. Install one, or set --browser-path. "
        "Without `browser`, the reply gives the proxy's address for any other client."
    )


def _program_in(name: str) -> str:
    """Return the program of a macOS app bundle, or else the name itself."""
    path = Path(name)
    if path.suffix == ".app":
        return str(path / "Contents" / "MacOS" / path.stem)
    return name


def _usual_places() -> list[Path]:
    if sys.platform == "darwin":
        return _places_on_macos()
    if sys.platform == "win32":
        return _places_on_windows()
    return [Path(program) for program in _ON_LINUX]


def _places_on_macos() -> list[Path]:
    folders = (Path("/Applications"), Path.home() / "Applications")
    return [Path(_program_in(f"{folder}/{app}.app")) for app in _MACOS_APPS for folder in folders]


def _places_on_windows() -> list[Path]:
    folders = (
        os.environ.get("PROGRAMFILES") or "C:/Program Files",
        os.environ.get("PROGRAMFILES(X86)") or "C:/Program Files (x86)",
        os.environ.get("LOCALAPPDATA") or Path.home() / "AppData/Local",
    )
    return [Path(folder, program) for program in _WINDOWS_PROGRAMS for folder in folders]


def snap_folder(program: Path) -> Path | None:
    """Return the folder in which a browser from a snap may keep a profile, or None for any other browser.

    A snap cannot read hidden folders, such as capsift's own.
    """
    name = program.name.removesuffix("-browser")
    # Ubuntu's chromium-browser is a script that runs the snap.
    is_snap_launcher = program.name == "chromium-browser" and Path("/snap/chromium").is_dir()
    if program.is_relative_to("/snap") or is_snap_launcher:
        return Path.home() / "snap" / name / "common"
    return None
