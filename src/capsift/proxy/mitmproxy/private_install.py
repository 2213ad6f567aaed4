"""Installs mitmproxy in a Python environment of its own, apart from capsift's and the system's."""

import os
import shlex
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import platformdirs

from capsift import cache, file_locks, paths
from capsift.errors import DependencyMissing, ExecutionError

from .python_discovery import Python, best_python, usable_python

_REQUIREMENT = "mitmproxy>=11,<13"
"""The versions that the addon is written for."""
_UV_PYTHON = ">=3.12"
_QUOTED_OUTPUT_CHARS = 600
_GET_A_PYTHON = (
    "Install Python 3.12 or later with its venv module (python3-venv on Debian and Ubuntu), or install uv, "
    "and run this again. --python names one that is not on PATH."
)


class Installed(NamedTuple):
    program: Path
    version: str
    note: str
    """What to do about an old release, or an empty string."""


def setup_command() -> str:
    """Return the command that installs mitmdump, in a form that works even if capsift is not on PATH."""
    if shutil.which("capsift"):
        return "capsift setup-proxy"
    words = [sys.executable, "-m", "capsift", "setup-proxy"]
    if sys.platform == "win32":
        return subprocess.list2cmdline(words)
    return shlex.join(words)


def environment_folder() -> Path:
    """Return the environment's place. It ignores `db_path`, so that every server and command finds the same one."""
    return platformdirs.user_data_path("capsift", appauthor=False) / "mitmproxy-environment"


def installed_program() -> Path | None:
    """Return mitmdump in the private environment, or None unless an installation there has finished."""
    program = _program("mitmdump")
    if _finished_mark().exists() and program.exists():
        return program
    return None


def _finished_mark() -> Path:
    return environment_folder() / "capsift-finished"


def _program(name: str) -> Path:
    if sys.platform == "win32":
        return environment_folder() / "Scripts" / f"{name}.exe"
    return environment_folder() / "bin" / name


def install(named_python: str, say: Callable[[str], object]) -> Installed:
    """Download and install mitmproxy, in place of an earlier installation. `say` is told each step.

    Raises DependencyMissing if no Python can run it. Raises ExecutionError if a step fails, and then the earlier
    installation stays.
    """
    found_python = _named_python(named_python) if named_python else best_python()
    if not found_python and not shutil.which("uv"):
        raise DependencyMissing(f"No Python here can make an environment for mitmproxy. {_GET_A_PYTHON}")
    with _replacing_environment():
        used_python = _make_environment(found_python, say, may_use_uv=not named_python)  # None if uv provided one
        version = _fill_environment(used_python, say)
    note = ""
    if used_python and not used_python.runs_current_release:
        note = (
            f"Python {_dotted(used_python.version)} is too old for current mitmproxy, so this is an older release. It "
            f"works, but gets no fixes. {_GET_A_PYTHON}"
        )
    return Installed(_program("mitmdump"), version, note)


@contextmanager
def _replacing_environment() -> Iterator[None]:
    """Clear the environment's folder for the block to build in. If the block raises, the earlier one is put back.

    An environment holds its own path, so it cannot be built elsewhere and then moved into place.
    """
    folder = environment_folder()
    earlier = folder.with_name(f"{folder.name}-earlier")
    with file_locks.locked(paths.private_dir(folder.parent) / f"{folder.name}.lock"):
        if installed_program():
            cache.remove(earlier)
            _move_aside(folder, earlier)
        cache.remove(folder)  # what an unfinished installation has left
        try:
            yield
        except BaseException:
            cache.remove(folder)
            if earlier.exists():
                earlier.rename(folder)
            raise
        cache.remove(earlier)


def _move_aside(folder: Path, target: Path) -> None:
    try:
        folder.rename(target)
    except PermissionError:
        raise ExecutionError(f"{folder} is in use. Stop the proxy with quit-proxy, and run this again.") from None


def _named_python(name: str) -> Python:
    """Return the Python that the user named. Raises DependencyMissing if it will not do."""
    python = usable_python([paths.command_name(name)])
    if not python:
        raise DependencyMissing(f"{name} is too old for mitmproxy, or cannot make environments. {_GET_A_PYTHON}")
    return python


def _make_environment(python: Python | None, say: Callable[[str], object], may_use_uv: bool) -> Python | None:
    """Make the empty environment. Returns the Python used, or None if uv provided one.

    If `python` is missing or old, uv is tried first where it is allowed and installed. If uv fails, the old one serves.
    """
    folder = str(environment_folder())
    wants_newer_python = python is None or not python.runs_current_release
    if wants_newer_python and may_use_uv and shutil.which("uv"):
        say(f"Making an environment in {folder} with uv, which downloads a Python if it has none")
        try:
            _run("Making the environment", ["uv", "venv", "--no-project", "--python", _UV_PYTHON, folder])
            return None
        except ExecutionError:
            if python is None:  # there is no old Python to fall back on
                raise
    assert python  # `install` has checked that there is a Python or uv
    say(f"Making an environment with Python {_dotted(python.version)} in {folder}")
    _run("Making the environment", [*python.command, "-m", "venv", folder])
    return python


def _fill_environment(python: Python | None, say: Callable[[str], object]) -> str:
    """Install mitmproxy, and return its version. `python` is None if uv made the environment."""
    environment_python = str(_program("python"))
    if python:
        installer = [
            environment_python,
            "-m",
            "pip",
            "install",
            "--quiet",
            "--disable-pip-version-check",
            "--prefer-binary",
        ]
    else:
        installer = ["uv", "pip", "install", "--python", environment_python]  # uv's environments have no pip
    say("Downloading mitmproxy")
    _run("Installing mitmproxy", [*installer, _REQUIREMENT])
    banner = _run("Starting mitmdump", [str(_program("mitmdump")), "--version"])
    _finished_mark().touch()
    first_line = banner.partition("\n")[0]  # as in `Mitmproxy: 12.1.2`
    return first_line.removeprefix("Mitmproxy:").strip()


def _run(step: str, command: list[str]) -> str:
    """Return the command's output. Raises ExecutionError with the end of it if the command fails."""
    # With capsift's own packages on the path, pip would take them for installed.
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    finished = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, env=environment, check=False)
    if finished.returncode:
        output = (finished.stdout + finished.stderr).decode(errors="replace").strip()
        raise ExecutionError(
            f"{step} failed: {output[-_QUOTED_OUTPUT_CHARS:]}\n"
            "Check that PyPI can be reached, or name another Python with --python."
        )
    return finished.stdout.decode(errors="replace")


def _dotted(version: tuple[int, int]) -> str:
    return f"{version[0]}.{version[1]}"
