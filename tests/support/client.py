"""Three ways to call capsift: in this process, as a command, and as an MCP server."""

import json
import os
import subprocess
import sys
from contextlib import asynccontextmanager

from capsift.settings import Settings
from capsift.tools import all_tools
from capsift.tools.framework.runner import run

COMMAND = [sys.executable, "-m", "capsift"]
# What moves the user's folders. On Windows platformdirs asks the system, unless the last is set.
HOME_VARIABLES = ("HOME", "USERPROFILE", "WIN_PD_OVERRIDE_LOCAL_APPDATA")


class Capsift:
    """`capsift.list_requests(path, host="x")` gives the reply's data, as a client would parse it."""

    def __init__(self, **settings):
        self._values = settings
        self.settings = Settings(**settings)

    def with_settings(self, **settings):
        return Capsift(**{**self._values, **settings})

    def outcome(self, tool, /, *positional, **arguments):
        definition = all_tools()[tool]
        return run(
            definition, {**dict(zip(definition.parameters, positional, strict=False)), **arguments}, self.settings
        )

    def any_text(self, tool, /, *positional, **arguments):
        """The reply as JSON, whether the call succeeds or fails."""
        positional = [os.fspath(v) if isinstance(v, os.PathLike) else v for v in positional]
        arguments = {k: os.fspath(v) if isinstance(v, os.PathLike) else v for k, v in arguments.items()}
        return self.outcome(tool, *positional, **arguments).text

    def text(self, tool, /, *positional, **arguments):
        """The reply as JSON, of a call that must succeed."""
        text = self.any_text(tool, *positional, **arguments)
        assert text.startswith('{"success":true'), text
        return text

    def error(self, tool, /, *positional, **arguments):
        """`ErrorType: message` of a call that must fail."""
        reply = json.loads(self.any_text(tool, *positional, **arguments))
        assert not reply["success"], reply
        return f"{reply['error']['error_type']}: {reply['error']['message']}"

    def __getattr__(self, tool):
        if tool not in all_tools():
            raise AttributeError(tool)

        def call(*positional, **arguments):
            return json.loads(self.text(tool, *positional, **arguments))["data"]

        return call


def rows(data):
    return [dict(zip(data["columns"], row, strict=True)) for row in data["rows"]]


def column(data, name):
    return [row[name] for row in rows(data)]


def command(*arguments, **options):
    return subprocess.run(
        [*COMMAND, *map(str, arguments)], capture_output=True, encoding="utf-8", check=False, **options
    )


@asynccontextmanager
async def mcp_client(*flags, log=sys.stderr, **options):
    """A real client over a real stdio subprocess."""
    from mcp import Client
    from mcp.client.stdio import StdioServerParameters, stdio_client

    server = StdioServerParameters(command=COMMAND[0], args=[*COMMAND[1:], *flags], env=dict(os.environ))
    async with Client(stdio_client(server, errlog=log), **options) as client:
        yield client


def data_of(result):
    reply = json.loads(result.content[0].text)
    assert reply["success"] and not result.is_error, reply
    return reply["data"]
