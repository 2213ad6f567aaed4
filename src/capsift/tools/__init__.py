"""The operations: arguments in, reply out, no analysis. Each module here is loaded, and `@tool` lists its functions."""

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
    ordered = sorted(DEFINED, key=lambda tool: (TOOLSETS.index(tool.toolset), tool.function.__module__))
    return {tool.name: tool for tool in ordered}


def offered(settings: Settings) -> dict[str, Tool]:
    """The tools that these settings leave."""
    if strays := set(settings.toolsets) - set(TOOLSETS):
        unknown = min(strays)
        raise ConfigurationError(
            f"There is no toolset {unknown}.{suggestion(unknown, TOOLSETS)} Choose from {', '.join(TOOLSETS)}."
        )
    return {
        name: tool
        for name, tool in all_tools().items()
        if tool.toolset in (settings.toolsets or TOOLSETS) and (tool.read_only or not settings.read_only)
    }
