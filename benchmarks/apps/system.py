"""The benchmark's folder, and how it runs commands and waits."""

import os
import shlex
import subprocess
import tempfile
import time
from pathlib import Path

APPS_HOME = Path(os.environ.get("APPS_HOME") or Path(tempfile.gettempdir()) / "capsift-apps").resolve()
LOOPBACK = "127.0.0.1"


class HarnessError(Exception):
    """An app could not be installed, started or recorded. It says nothing about capsift."""


def run(*command, **options):
    """Runs a command and returns its output. Raises HarnessError if it fails."""
    words = [str(word) for word in command]
    if "input" not in options:
        options["stdin"] = subprocess.DEVNULL
    finished = subprocess.run(words, capture_output=True, text=True, check=False, **options)
    if finished.returncode:
        output = finished.stdout[-1500:] + finished.stderr[-1500:]
        raise HarnessError(f"{shlex.join(words)} exited {finished.returncode}\n{output}")
    return finished.stdout


def wait_until(condition, seconds, sleep=time.sleep):
    """Returns whether the condition came true in time."""
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        sleep(0.1)
    return True


def app_environment():
    """The environment of an app or a client: a home of its own, and none of the user's proxies or credentials."""
    home = APPS_HOME / "home"
    home.mkdir(parents=True, exist_ok=True)
    return {"PATH": os.environ["PATH"], "HOME": str(home), "LANG": "C.UTF-8", "DO_NOT_TRACK": "1"}
