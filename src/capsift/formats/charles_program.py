"""Finds the installed Charles program, and has it convert the sessions that only it can read."""

import shutil
import subprocess
from pathlib import Path

from capsift import progress
from capsift.settings import Settings

_USUAL_PLACES = (
    "charles",
    "/Applications/Charles.app/Contents/MacOS/Charles",
    r"C:\Program Files\Charles\Charles.exe",
    "/opt/charles/bin/charles",
)


def find(settings: Settings) -> str | None:
    """Return the program's path, or None if it is not installed."""
    if settings.charles_bin:
        return shutil.which(settings.charles_bin)
    for place in _USUAL_PLACES:
        program = shutil.which(place)
        if program:
            return program
    return None


def convert(session: Path, folder: Path, settings: Settings) -> Path | None:
    """Return the session as a .chlsj in `folder`, or None if Charles is missing or fails."""
    program = find(settings)
    if not program:
        return None
    # Charles picks formats by suffix, whatever the user's file is called.
    source = folder / "session.chls"
    target = folder / "session.chlsj"
    shutil.copyfile(session, source)
    quiet = subprocess.DEVNULL
    with (
        subprocess.Popen([program, "convert", source, target], stdin=quiet, stdout=quiet, stderr=quiet) as charles,
        progress.on_cancel(charles.kill),
    ):
        try:
            charles.wait(settings.convert_timeout_ms / 1000)
        except subprocess.TimeoutExpired:
            charles.kill()
    if charles.returncode == 0 and target.exists():
        return target
    return None
