"""The MCP tools, with a module for each toolset. A tool calls the library and passes the result to `replies`."""

import importlib
import pkgutil
from functools import cache

from capsift.errors import ConfigurationError, suggestion
from capsift.settings import Settings

from .framework.definition import DEFINED, TOOLSETS, Tool


@cache
def all_tools() -> dict[str, Tool]:
    for module in pkgutil.iter_modules(__path__):
        importlib.import_module(f"{__name__}.{module.name}")
    ordered = sorted(DEFINED, key=lambda tool: TOOLSETS.index(tool.toolset))
    return {tool.name: tool for tool in ordered}


def offered(settings: Settings) -> dict[str, Tool]:
    """Return the tools that are enabled under these settings."""
    unknown_toolsets = set(settings.toolsets) - set(TOOLSETS)
    if unknown_toolsets:
        unknown = min(unknown_toolsets)
        raise ConfigurationError(
            f"There is no toolset {unknown}.{suggestion(unknown, TOOLSETS)} Choose from {', '.join(TOOLSETS)}."
        )
    toolsets = settings.toolsets or TOOLSETS
    tools = {}
    for name, tool in all_tools().items():
        is_forbidden = settings.read_only and not tool.read_only
        if tool.toolset in toolsets and not is_forbidden:
            tools[name] = tool
    return tools
