"""Starts an entry as a client would, with little of this shell's environment."""

import asyncio
import tempfile
from typing import TextIO

from mcp import Client
from mcp.client.stdio import StdioServerParameters, stdio_client

from capsift.wording import counted

from .entries import Launch

_TIMEOUT_S = 60


def try_out(launch: Launch) -> tuple[bool, str]:
    """Whether the entry serves tools, and the end of a sentence that says so."""
    with tempfile.TemporaryFile("w+", encoding="utf-8", errors="replace") as log:
        try:
            return True, f"lists {counted(asyncio.run(_count_tools(launch, log)), '[tool|tools]')}"
        except TimeoutError:
            return False, f"gave no answer in {_TIMEOUT_S} s."
        except OSError as error:
            return False, f"cannot start {launch.command[0]}: {error.strerror}."
        except Exception:  # whatever the SDK makes of a server that dies, the cause is in the server's log
            log.seek(0)
            said = log.read().strip().rpartition("\n")[2][:500]
            return False, f"ended without serving MCP: {said or 'no message.'}"


async def _count_tools(launch: Launch, log: TextIO) -> int:
    environment = {name: str(value) for name, value in launch.environment.items()}
    server = StdioServerParameters(command=launch.command[0], args=launch.command[1:], env=environment)
    async with asyncio.timeout(_TIMEOUT_S), Client(stdio_client(server, log), mode="legacy") as client:
        return len((await client.list_tools()).tools)
