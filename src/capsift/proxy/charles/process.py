"""Finds out whether Charles runs on this machine, whichever port it listens on."""

from contextlib import suppress
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import psutil


def exists() -> bool:
    import psutil

    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if _is_charles(process) and process.status() != psutil.STATUS_ZOMBIE:
                return True
    return False


def _is_charles(process: "psutil.Process") -> bool:
    name = process.name().lower().removesuffix(".exe")
    if name in ("java", "javaw"):
        command_line = " ".join(process.cmdline())
        return "com.xk72.charles" in command_line or "charles.jar" in command_line
    return name == "charles"
