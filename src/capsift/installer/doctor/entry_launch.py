"""Launches the capsift server from its entry in an MCP client's settings, with a minimal environment as clients do."""

import tempfile
from typing import NamedTuple, TextIO

from capsift.installer.entry_editing import Launch
from capsift.wording import counted

_TIMEOUT_S = 60
_LONGEST_LOG_LINE = 500


class LaunchOutcome(NamedTuple):
    works: bool
    description: str
    """The end of a sentence about the entry, such as `lists 40 tools`."""


def try_launch(launch: Launch) -> LaunchOutcome:
    """Start the server and ask it for its tools."""
    with tempfile.TemporaryFile("w+", encoding="utf-8", errors="replace") as log:
        try:
            tool_count = _count_tools(launch, log)
        except TimeoutError:
            return LaunchOutcome(False, f"gave no answer in {_TIMEOUT_S} s.")
        except OSError as error:
            return LaunchOutcome(False, f"cannot start {launch.command[0]}: {error.strerror}.")
        except Exception:  # The MCP SDK raises various errors when a server dies. The server's log has the cause.
            log.seek(0)
            last_line = log.read().strip().rpartition("\n")[2]
            cause = last_line[:_LONGEST_LOG_LINE] or "no message."
            return LaunchOutcome(False, f"ended without serving MCP: {cause}")
    return LaunchOutcome(True, f"lists {counted(tool_count, '[tool|tools]')}")


def _count_tools(launch: Launch, log: TextIO) -> int:
    import asyncio

    from mcp import Client
    from mcp.client.stdio import StdioServerParameters, stdio_client

    environment = {name: str(value) for name, value in launch.environment.items()}
    server = StdioServerParameters(command=launch.command[0], args=launch.command[1:], env=environment)

    async def ask() -> int:
        async with asyncio.timeout(_TIMEOUT_S), Client(stdio_client(server, log), mode="legacy") as client:
            listing = await client.list_tools()
            return len(listing.tools)

    return asyncio.run(ask())
