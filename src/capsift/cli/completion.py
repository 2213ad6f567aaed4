"""Tells click's shell completion which arguments are files, and which have choices."""

from collections.abc import Sequence
from typing import Any

import click
from click.shell_completion import CompletionItem

from capsift import tools
from capsift.tools.framework.definition import Tool

from .positional_arguments import positional_parameters

COMPLETION_VARIABLE = "_CAPSIFT_COMPLETE"
"""The shell's script sets this when it asks for completions."""
_PATH_ARGUMENTS = frozenset(
    "capture source other others path output directory keylog proto_file proto_root yara_rules lists image "
    "config allowed_dirs geoip_db upstream_ca threat_lists charles_bin".split()
)
_NOT_FILE_PATHS = ("json_path", "mount_path")


def add_completions(root: click.Group) -> None:
    """Give the parameters types from which click can complete them: a path, or a list of choices.

    Call this only when the shell asks for completions. In an ordinary run, click would validate values by these types,
    and that is left to the tools.
    """
    tools_by_command = {tool.name.replace("_", "-"): tool for tool in tools.all_tools().values()}
    for command in (root, *root.commands.values()):
        tool = tools_by_command.get(command.name or "")
        for parameter in command.params:
            parameter.type = _completing_type(parameter, tool)


def _completing_type(parameter: click.Parameter, tool: Tool | None) -> "click.ParamType[Any]":
    """Return the type by which to complete a parameter. `tool` is None if its command runs no tool."""
    if tool and isinstance(parameter, click.Argument):
        return _PositionalWord(tool)
    if parameter.type is not click.STRING:
        return parameter.type
    name = parameter.name or ""
    if tool and name in tool.parameters:
        return _type_of(name, tool.parameters[name].choices)
    # The flag of a setting, such as --db-path, is a parameter named `setting_db_path`.
    return _type_of(name.removeprefix("setting_"), choices=())


def _type_of(name: str, choices: Sequence[str]) -> "click.ParamType[Any]":
    if choices:
        return click.Choice(choices)
    is_named_as_file = name.endswith("_path") and name not in _NOT_FILE_PATHS
    if is_named_as_file or name in _PATH_ARGUMENTS:
        return click.Path()
    return click.STRING


class _PositionalWord(click.types.StringParamType):
    """Completes a word as the argument that it would fill."""

    def __init__(self, tool: Tool) -> None:
        self._tool = tool

    def shell_complete(self, ctx: click.Context, param: click.Parameter, incomplete: str) -> list[CompletionItem]:
        not_given_as_flags = []
        for parameter in positional_parameters(self._tool):
            if ctx.get_parameter_source(parameter.name) is not click.core.ParameterSource.COMMANDLINE:
                not_given_as_flags.append(parameter)
        words_typed = len(ctx.params.get("words") or ())  # "words" collects a command's positional arguments
        if words_typed >= len(not_given_as_flags):
            return []
        parameter = not_given_as_flags[words_typed]
        return _type_of(parameter.name, parameter.choices).shell_complete(ctx, param, incomplete)
