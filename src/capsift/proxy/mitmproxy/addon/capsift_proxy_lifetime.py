"""Tells capsift that the proxy listens, and stops the proxy once nobody needs it.

`capsift.proxy.mitmproxy.proxy_keep_alive` describes how a process shows that it uses the proxy.
"""

import asyncio
import json
import os
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from mitmproxy import ctx  # type: ignore[import-not-found]

_TICK_S = 0.1


class Lifetime:
    """An addon. Its public methods are mitmproxy's event hooks."""

    def __init__(self) -> None:
        self._settings = json.loads(os.environ["CAPSIFT_LAUNCH"])  # set by capsift when it starts mitmdump
        self._last_traffic = time.time()

    def running(self) -> None:
        folder = Path(ctx.options.capsift_folder)
        self._users = folder / "users"
        self._running_file = folder / "running.json"
        self._write_running_file()
        self._watcher = asyncio.create_task(self._run_while_needed())

    def requestheaders(self, flow: Any) -> None:
        # A request has a response this early if mitmproxy has refused it for lacking the proxy's password.
        if not flow.response:
            self._last_traffic = time.time()

    def websocket_message(self, flow: Any) -> None:
        self._last_traffic = time.time()

    def _write_running_file(self) -> None:
        addresses = ctx.master.addons.get("proxyserver").listen_addrs()
        host, port, *_ = addresses[0]
        process_info = {"pid": os.getpid(), "host": host, "port": port, "detached": self._settings["detached"]}
        draft = self._running_file.with_suffix(".part")
        draft.write_text(json.dumps(process_info), encoding="utf-8")
        draft.replace(self._running_file)

    async def _run_while_needed(self) -> None:
        with suppress(FileNotFoundError):  # capsift stops the proxy by removing running.json
            while self._is_needed():
                await asyncio.sleep(_TICK_S)
        ctx.master.shutdown()

    def _is_needed(self) -> bool:
        """Return whether a process still uses the proxy or, for a detached proxy, whether it was used lately.

        Raises FileNotFoundError once running.json is gone.
        """
        try:
            last_command = self._running_file.stat().st_mtime  # capsift touches the file at each command
            if any(_is_held(file) for file in self._users.glob("*.user")):
                return True
            is_detached = json.loads(self._running_file.read_bytes())["detached"]
        except PermissionError:  # on Windows, while capsift replaces or removes the file
            return True
        unused_s = time.time() - max(last_command, self._last_traffic)
        return bool(is_detached and unused_s < self._settings["idle_s"])


def _is_held(file: Path) -> bool:
    """Return whether the process that made this file still lives. If it does not, the file is removed.

    Each process that uses the proxy keeps its own file open and locked until it ends.
    """
    try:
        _remove_unless_held(file)
    except FileNotFoundError:
        return False
    except OSError:
        return True
    return False


def _remove_unless_held(file: Path) -> None:
    """Remove the file. Raises OSError if another process has it locked or, on Windows, open."""
    if sys.platform != "win32":
        import fcntl

        with file.open("rb") as opened:
            fcntl.flock(opened, fcntl.LOCK_EX | fcntl.LOCK_NB)
    file.unlink()
