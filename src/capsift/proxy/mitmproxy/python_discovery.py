"""Finds a Python on this machine that can make an environment and run mitmproxy."""

import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

_PYTHON_FOR_CURRENT_RELEASE = (3, 12)
_PYTHON_FOR_OLDEST_RELEASE = (3, 10)
_TRIED_VERSIONS = ("3.13", "3.12", "3.14")
_PROBE = "import ensurepip, sys, venv; print(*sys.version_info[:2])"
"""Prints a Python's version, such as `3 12`. It fails in one that lacks the modules for making an environment."""
_PROBE_TIMEOUT_S = 20


class Python(NamedTuple):
    command: list[str]
    version: tuple[int, int]

    @property
    def runs_current_release(self) -> bool:
        return self.version >= _PYTHON_FOR_CURRENT_RELEASE


def best_python() -> Python | None:
    """Return the first Python at hand that runs current mitmproxy, or else the first that runs an older release."""
    fallback = None
    for command in _python_commands():
        python = usable_python(command)
        if python and python.runs_current_release:
            return python
        fallback = fallback or python
    return fallback


def _python_commands() -> Iterator[list[str]]:
    yield [sys.executable]
    pyenv = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv")
    for version in _TRIED_VERSIONS:
        yield [f"python{version}"]
        if sys.platform == "win32":
            yield ["py", f"-{version}"]
        for program in sorted(pyenv.glob(f"versions/{version}.*/bin/python")):
            yield [str(program)]
    yield ["python3"]


def usable_python(command: list[str]) -> Python | None:
    python = _probe(command)
    return python if python and python.version >= _PYTHON_FOR_OLDEST_RELEASE else None


def _probe(command: list[str]) -> Python | None:
    """Return the Python that this command runs, or None if there is none or it cannot make environments."""
    try:
        output = subprocess.check_output(
            [*command, "-c", _PROBE], stdin=subprocess.DEVNULL, stderr=subprocess.DEVNULL, timeout=_PROBE_TIMEOUT_S
        )
        major, minor = map(int, output.split())
    except (OSError, ValueError, subprocess.SubprocessError):
        return None
    return Python(command, (major, minor))
