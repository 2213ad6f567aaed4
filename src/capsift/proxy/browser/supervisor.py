"""Runs one browser, and removes it and its profile when it is closed or its proxy ends.

This is a process of its own, so that the clean-up happens even if the capsift that opened the browser has been killed.
It is run as a script with the browser's folder as its argument, and imports nothing of capsift. It reads plan.json in
that folder, and stops when the file is removed.
"""

import json
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil

PLAN_FILE = "plan.json"
_POLL_S = 0.25
_EXIT_POLL_S = 0.05
_GRACE_S = 3
_REMOVAL_ATTEMPTS = 20
_QUOTED_LOG_BYTES = 500


def processes_with(argument: str) -> list[psutil.Process]:
    """Return the processes that have this text in their command line."""
    matching = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            # Joined, since Chromium rewrites its arguments as one text.
            if argument in " ".join(process.cmdline()):
                matching.append(process)
    return matching


def is_alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False


def clean_up(folder: Path, profile: Path) -> None:
    """End every process that uses the profile, and remove both folders."""
    _end_processes(_browser_processes(profile))
    _remove_socket(profile)
    _remove(profile)
    _remove(folder)


def _browser_processes(profile: Path) -> list[psutil.Process]:
    return processes_with(f"--user-data-dir={profile}")


def _end_processes(processes: list[psutil.Process]) -> None:
    """Ask the main process to end, which ends its helpers in good order. Kill what is left after a grace period."""
    for process in processes:
        with suppress(psutil.Error):
            is_main_process = process.parent() not in processes
            if is_main_process:
                process.terminate()
    deadline = time.monotonic() + _GRACE_S
    while any(map(is_alive, processes)) and time.monotonic() < deadline:
        time.sleep(_EXIT_POLL_S)
    for process in processes:
        with suppress(psutil.Error):
            process.kill()


def _remove_socket(profile: Path) -> None:
    """Remove the temporary folder in which the browser keeps a socket, and which it leaves when it is terminated."""
    with suppress(OSError):
        socket = (profile / "SingletonSocket").readlink()
        socket.unlink()
        socket.with_name("SingletonCookie").unlink(missing_ok=True)
        socket.parent.rmdir()


def _remove(folder: Path) -> None:
    """Remove the folder, with retries: Windows keeps a process's files locked for a moment after its end."""
    for _ in range(_REMOVAL_ATTEMPTS):
        shutil.rmtree(folder, ignore_errors=True)
        if not folder.exists():
            return
        time.sleep(_POLL_S)


def _is_wanted(folder: Path, owner: psutil.Process | None) -> bool:
    """Return whether the browser is to stay open: its plan is still there, and its owner, if any, still runs."""
    if not (folder / PLAN_FILE).exists():
        return False
    return owner is None or is_alive(owner)


def _watch(folder: Path, profile: Path, browser: "subprocess.Popen[bytes]", owner: psutil.Process | None) -> None:
    """Return when the browser has ended, or is no longer wanted."""
    # The process that we started may end early: a launcher hands over to another one, and a browser may restart itself.
    successors: list[psutil.Process] = []
    while _is_wanted(folder, owner):
        is_running = browser.poll() is None or any(map(is_alive, successors))
        if not is_running:
            successors = _browser_processes(profile)
            if not successors:
                return
        time.sleep(_POLL_S)


def main(folder: Path) -> None:
    """Run the browser. If it fails, exit with the end of its output as the message."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that SIGTERM too reaches the clean-up below
    plan = json.loads((folder / PLAN_FILE).read_bytes())
    profile = Path(plan["profile"])
    log_file = folder / "browser.log"
    try:
        owner = psutil.Process(plan["owner_pid"]) if plan["owner_pid"] else None
        with log_file.open("wb") as log:
            browser = subprocess.Popen(plan["command"], stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        _watch(folder, profile, browser, owner)
        has_failed = browser.poll() not in (None, 0)
        if has_failed:
            output = log_file.read_bytes()[-_QUOTED_LOG_BYTES:].decode("ascii", errors="replace")
            sys.exit(f"It exited with status {browser.returncode}. {output}")
    except (OSError, psutil.Error) as error:
        sys.exit(str(error))
    finally:
        clean_up(folder, profile)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
