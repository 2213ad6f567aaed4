"""Builds a click command from the definition of each MCP tool, and runs the tool when the command is invoked."""

import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, Literal, get_args, get_origin

import click

from capsift import output_files, paths, tools
from capsift.checks.findings import SEVERITIES
from capsift.content.json_numbers import Number
from capsift.errors import CapsiftError, FileExists, PermissionDenied
from capsift.progress import Job
from capsift.proxy.mitmproxy.mitmdump import outliving_this_process
from capsift.tools.framework.definition import Tool
from capsift.tools.framework.parameters import Parameter, SwitchOrText
from capsift.tools.framework.runner import Outcome, failure, run, success

from .next_commands import NextCommands
from .positional_arguments import positional_parameters
from .qr_code import print_qr_code
from .root_help import first_sentence
from .setting_flags import current_settings, given_flags, switch_declaration

EXIT_FAILED = 1
EXIT_FINDINGS = 3
_TOOLS_WITH_FAIL_ON = ("diff_captures", "diagnose", "detect_threats")


def command_for(tool: Tool) -> click.Command:
    """Build the command for a tool. Every argument has a flag, and the required ones can also be given by position."""
    params: list[click.Parameter] = [click.Argument(["words"], nargs=-1, metavar=_usage(tool))]
    params += [option_for(parameter) for parameter in tool.parameters.values()]
    params.append(click.Option(["--json", "as_json"], is_flag=True, help="Print the reply as JSON"))
    if "chart" in tool.parameters:
        image_help = "Where --chart saves its PNG"
        params.append(click.Option(["--image"], metavar="PATH", default="chart.png", help=image_help))
    if tool.name in _TOOLS_WITH_FAIL_ON:
        fail_on_help = f"Exit with {EXIT_FINDINGS} if a finding is at least this severe"
        params.append(click.Option(["--fail-on"], type=click.Choice(SEVERITIES), help=fail_on_help))
    return click.Command(
        tool.name.replace("_", "-"),
        params=params,
        callback=partial(_invoke, tool),
        help=tool.description,
        short_help=first_sentence(tool.description),
    )


def _invoke(
    definition: Tool,
    /,
    words: tuple[str, ...],
    as_json: bool,
    fail_on: str | None = None,
    image: str = "",
    **flags: Any,
) -> None:
    arguments = _arguments(definition, words, flags)
    outcome = _run(definition, arguments, show_progress=not as_json)
    if outcome.images:
        outcome = _with_chart_saved(outcome, image)
    _print(outcome, definition, arguments, as_json)
    click.get_current_context().exit(_exit_status(outcome, fail_on))


def _usage(tool: Tool) -> str:
    words = []
    for parameter in positional_parameters(tool):
        word = parameter.name.upper()
        words.append(word if parameter.required else f"[{word}]")
    return " ".join(words)


def _arguments(tool: Tool, words: tuple[str, ...], flags: dict[str, Any]) -> dict[str, Any]:
    """Return the tool's arguments. The bare `words` fill, in order, the positional parameters that no flag has set."""
    context = click.get_current_context()
    arguments = {}
    for name, value in flags.items():
        if context.get_parameter_source(name) is click.core.ParameterSource.COMMANDLINE:
            arguments[name] = _flag_value(tool.parameters[name], value)
    unfilled = [parameter.name for parameter in positional_parameters(tool) if parameter.name not in arguments]
    if len(words) > len(unfilled):
        raise click.UsageError(f"Too many arguments: this command takes {_usage(tool) or 'none'}, and flags.")
    arguments.update(zip(unfilled, words, strict=False))
    return arguments


def option_for(parameter: Parameter) -> click.Option:
    flag = "--" + parameter.name.replace("_", "-")
    if parameter.type is bool:
        declaration = switch_declaration(flag, is_on_by_default=parameter.default is not False)
        return click.Option([declaration], is_flag=True, help=parameter.help)
    if parameter.type == SwitchOrText:  # Its value is optional: `--browser`, or `--browser URL`.
        return click.Option([flag], is_flag=False, flag_value="true", metavar="[TEXT]", help=parameter.help)
    # Values are left for the tool to validate, so that its error messages are the same here as over MCP.
    return click.Option([flag], multiple=parameter.is_list, metavar=_metavar(parameter), help=parameter.help)


def _metavar(parameter: Parameter) -> str:
    if parameter.choices:
        return f"[{'|'.join(parameter.choices)}]"
    if parameter.type in (int, float):
        return "N"
    return "JSON" if _takes_json(parameter) else "TEXT"


def _takes_json(parameter: Parameter) -> bool:
    item_type = parameter.type
    if parameter.is_list:
        (item_type,) = get_args(parameter.type)
    return item_type not in (str, int, float, bool, SwitchOrText) and get_origin(item_type) is not Literal


def _flag_value(parameter: Parameter, given: Any) -> Any:
    """Convert a flag's value from click's form, in which a repeatable flag is a tuple, to the tool's."""
    if not _takes_json(parameter):
        return list(given) if parameter.is_list else given
    if not parameter.is_list:
        # This only validates. The tool gets the text, because its own parser keeps the exact digits of numbers.
        _parse_json(parameter, given)
        return given
    items = []
    for text in given:
        value = _parse_json(parameter, text)
        if isinstance(value, list):
            items += value
        else:
            items.append(value)
    return items


def _parse_json(parameter: Parameter, text: str) -> Any:
    try:
        return json.loads(text, parse_float=Number)
    except ValueError as error:
        raise click.BadParameter(f"not JSON: {error}", param_hint=parameter.name) from None


def _run(tool: Tool, arguments: dict[str, Any], show_progress: bool) -> Outcome:
    try:
        settings = current_settings()
        if tool.name not in tools.offered(settings):
            raise PermissionDenied(f"{tool.name} is left out by --read-only or --toolsets.")
    except CapsiftError as error:
        return failure(type(error).__name__, str(error))
    job = Job()
    wants_progress_bar = show_progress and sys.stderr.isatty()
    try:
        # A proxy that the tool starts must outlive this command, so that the next command can use it.
        with job.active(), outliving_this_process(), _progress_bar(job, wants_progress_bar):
            return run(tool, arguments, settings)
    finally:
        job.cancel()  # ends any child process that is still running, as after Ctrl-C


@contextmanager
def _progress_bar(job: Job, wanted: bool) -> Iterator[None]:
    if wanted:
        from .progress_bar import progress_bar

        with progress_bar(job):
            yield
    else:
        yield


def _with_chart_saved(outcome: Outcome, path: str) -> Outcome:
    try:
        target = paths.writable(current_settings(), path)
        with output_files.writing(current_settings(), target, overwrite=False) as draft:
            draft.write_bytes(outcome.images[0])
    except FileExists:
        return failure(FileExists.__name__, f"{path} exists. Name another file with --image.")
    except CapsiftError as error:
        return failure(type(error).__name__, str(error))
    return success({**outcome.envelope["data"], "chart": str(target)})


def _print(outcome: Outcome, tool: Tool, arguments: dict[str, Any], as_json: bool) -> None:
    if as_json:
        click.echo(outcome.text)
    else:
        from .reply_printing import render

        render(outcome, tool.name, NextCommands(arguments, given_flags()))
        # The instructions for a phone include the URL of the proxy's certificate, which the phone can scan.
        certificate_url = outcome.envelope.get("data", {}).get("phone", {}).get("certificate_url")
        if certificate_url:
            print_qr_code(certificate_url)


def _exit_status(outcome: Outcome, fail_on: str | None) -> int:
    if not outcome.succeeded:
        return EXIT_FAILED
    if not fail_on:
        return 0
    counts = outcome.envelope["data"].get("severities", {})
    failing_severities = SEVERITIES[SEVERITIES.index(fail_on) :]  # they rise from "info" to "high"
    if any(counts.get(severity) for severity in failing_severities):
        return EXIT_FINDINGS
    return 0
