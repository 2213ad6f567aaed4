"""Starts and stops the MCP server for any transport, and serves it over stdio."""

import asyncio
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

from capsift.settings import Settings

from .app import build
from .jobs import Jobs

# On Windows, a wait without a time-out is not interrupted by Ctrl+C.
_SIGNAL_CHECK_S = 0.5


@contextmanager
def running_server(settings: Settings) -> Iterator[Server[Any]]:
    """Yield the server. Its unfinished calls are cancelled when the block ends."""
    jobs = Jobs(settings)
    try:
        yield build(settings, jobs)
    finally:
        jobs.stop()


def serve_stdio(settings: Settings) -> None:
    async def serve(server: Server[Any]) -> None:
        async with stdio_server() as (incoming, outgoing):
            await server.run(incoming, outgoing, server.create_initialization_options())

    def run_loop(server: Server[Any]) -> None:
        try:
            asyncio.run(serve(server))
        except BaseException as error:
            failures.append(error)

    # A read of stdin cannot be interrupted. With the loop in a daemon thread, a signal need not wait for that read.
    failures: list[BaseException] = []
    with running_server(settings) as server, suppress(KeyboardInterrupt):
        loop_thread = threading.Thread(target=run_loop, args=(server,), daemon=True)
        loop_thread.start()
        while loop_thread.is_alive():
            loop_thread.join(_SIGNAL_CHECK_S)
    if failures:
        raise failures[0]
