"""Serves MCP over stdio."""

import asyncio
import threading
from contextlib import suppress
from typing import Any

from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

from capsift.settings import Settings

from .app import running_server

# On Windows, a wait without a time-out is not interrupted by Ctrl+C.
_SIGNAL_CHECK_S = 0.5


def serve_stdio(settings: Settings) -> None:
    failures: list[BaseException] = []  # carries the event loop's exception to the main thread

    async def serve(server: Server[Any]) -> None:
        async with stdio_server() as (incoming, outgoing):
            await server.run(incoming, outgoing, server.create_initialization_options())

    def run_loop(server: Server[Any]) -> None:
        try:
            asyncio.run(serve(server))
        except BaseException as error:
            failures.append(error)

    # A read of stdin cannot be interrupted. With the loop in a daemon thread, a signal need not wait for that read.
    with running_server(settings) as server, suppress(KeyboardInterrupt):
        loop_thread = threading.Thread(target=run_loop, args=(server,), daemon=True)
        loop_thread.start()
        while loop_thread.is_alive():
            loop_thread.join(_SIGNAL_CHECK_S)
    if failures:
        raise failures[0]
