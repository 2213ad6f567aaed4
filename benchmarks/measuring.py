"""Timing calls to a running MCP server, and watching the memory of all its processes."""

import os
import subprocess
import threading
import time
from contextlib import asynccontextmanager, suppress
from statistics import median

import psutil
from mcp import Client
from mcp.client.stdio import StdioServerParameters, stdio_client


class Server:
    def __init__(self, client, launch_s, process):
        self.client, self.launch_s = client, launch_s
        self.peak_mb = 0
        self._process, self._stop = process, threading.Event()

    def watch_memory(self):
        while not self._stop.wait(0.05):
            with suppress(psutil.Error):
                family = [self._process, *self._process.children(recursive=True)]
                self.peak_mb = max(self.peak_mb, sum(member.memory_info().rss for member in family) >> 20)

    def stop_watching(self):
        self._stop.set()

    async def seconds(self, *calls, expect=""):
        """Time these (tool, arguments) calls in turn. Raises if one fails, or the last reply lacks `expect`."""
        began = time.perf_counter()
        for tool, arguments in calls:
            text = '"state":"working"'
            while '"state":"working"' in text[:60]:
                result = await self.client.call_tool(tool, arguments, read_timeout_seconds=1800)
                text = result.content[0].text
            if result.is_error or '"success":false' in text[:40].replace(" ", ""):
                raise RuntimeError(f"{tool} failed: {text[:300]}")
        if expect not in text:
            raise RuntimeError(f"{tool} did not answer with {expect}: {text[:300]}")
        return time.perf_counter() - began

    async def typical(self, calls):
        """Return the median time of the calls. They should differ, so that no cache of replies can answer."""
        return median([await self.seconds(call) for call in calls])


@asynccontextmanager
async def started(command, home, **environment):
    """Yield a running server with its own home folder. It starts with no cache unless `home` was used before."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(("XDG_", "CAPSIFT_"))}
    own = {"HOME": str(home), "CAPSIFT_DB_PATH": str(home / "capsift"), "FASTMCP_CHECK_FOR_UPDATES": "off"}
    home.mkdir(parents=True, exist_ok=True)
    server = StdioServerParameters(command=str(command[0]), args=command[1:], env={**inherited, **own, **environment})
    began = time.perf_counter()
    async with Client(stdio_client(server, errlog=subprocess.DEVNULL), mode="legacy") as client:
        await client.list_tools()
        launch_s = time.perf_counter() - began
        newest_child = max(psutil.Process().children(), key=psutil.Process.create_time)
        running = Server(client, launch_s, newest_child)
        threading.Thread(target=running.watch_memory, daemon=True).start()
        try:
            yield running
        finally:
            running.stop_watching()


def command_seconds(*command):
    began = time.perf_counter()
    subprocess.run(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=True)
    return time.perf_counter() - began
