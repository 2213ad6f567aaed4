"""Finds the processes of Charles on this machine."""

from contextlib import suppress
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import psutil


def exists() -> bool:
    """Return whether any Charles runs, whichever port it listens on."""
    return bool(_all_running())


def listening_on(port: int) -> list["psutil.Process"]:
    """Return the Charles process that listens on this port.

    If none is found, return those whose sockets could not be inspected, since any of them may be the one.
    """
    import psutil

    unreadable = []
    for process in _all_running():
        try:
            connections = process.net_connections("tcp")
        except psutil.Error:
            unreadable.append(process)
            continue
        if any(each.status == psutil.CONN_LISTEN and each.laddr.port == port for each in connections):
            return [process]
    return unreadable


def is_running(process: "psutil.Process") -> bool:
    import psutil

    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False


def _all_running() -> list["psutil.Process"]:
    import psutil

    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if _is_charles(process) and is_running(process):
                found.append(process)
    return found


def _is_charles(process: "psutil.Process") -> bool:
    name = process.name().lower().removesuffix(".exe")
    if name in ("java", "javaw"):
        command_line = " ".join(process.cmdline())
        return "com.xk72.charles" in command_line or "charles.jar" in command_line
    return name == "charles"
