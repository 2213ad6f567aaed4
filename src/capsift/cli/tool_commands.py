"""A command for each tool."""

import json
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Literal, get_args, get_origin

import click

from capsift import outputs, paths, tools
from capsift.checks.findings import SEVERITIES
from capsift.errors import CapsiftError, FileExists, PermissionDenied
from capsift.progress import Job
from capsift.proxy.mitmproxy.mitmdump import outliving_this_process
from capsift.tools.framework.definition import Parameter, Tool
from capsift.tools.framework.runner import Outcome, failure, run, success

from .options import current_settings

EXIT_FAILED, EXIT_FINDINGS = 1, 3
# Beside the required arguments, these read naturally without their flag.
_ALSO_POSITIONAL = {
    "trace_value": "value",
    "list_captures": "directory",
    "diff_captures": "other",
    "investigate": "capture",
}
_GATES = ("diff_captures", "diagnose", "detect_threats")


def command_for(tool: Tool) -> click.Command:
    """Every argument has a flag. The leading ones may be given without it, in order."""
    positional = [p for p in tool.parameters.values() if p.required or _ALSO_POSITIONAL.get(tool.name) == p.name]
    usage = " ".join(p.name.upper() if p.required else f"[{p.name.upper()}]" for p in positional)

    def invoke(
        words: tuple[str, ...], as_json: bool, fail_on: str | None = None, image: str = "", **flags: Any
    ) -> None:
        context = click.get_current_context()
        from_line = (
            name for name in flags if context.get_parameter_source(name) is click.core.ParameterSource.COMMANDLINE
        )
        arguments = {name: _argument(tool.parameters[name], flags[name]) for name in from_line}
        free = [parameter.name for parameter in positional if parameter.name not in arguments]
        if len(words) > len(free):
            raise click.UsageError(f"Too many arguments: this command takes {usage or 'none'}, and flags.")
        outcome = _run(tool, {**dict(zip(free, words, strict=False)), **arguments}, show_progress=not as_json)
        if outcome.images:
            outcome = _with_chart_saved(outcome, image)
        _print(outcome, as_json)
        context.exit(_exit_status(outcome, fail_on))

    params: list[click.Parameter] = [click.Argument(["words"], nargs=-1, metavar=usage)]
    params += map(_option, tool.parameters.values())
    params.append(click.Option(["--json", "as_json"], is_flag=True, help="Print the reply as JSON"))
    if "chart" in tool.parameters:
        params.append(
            click.Option(["--image"], metavar="PATH", default="chart.png", help="Where --chart saves its PNG")
        )
    if tool.name in _GATES:
        gate_help = f"Exit with {EXIT_FINDINGS} if a finding is at least this severe"
        params.append(click.Option(["--fail-on"], type=click.Choice(SEVERITIES), help=gate_help))
    summary = re.split(r"(?<=[.?]) (?=[A-Z])", tool.description)[0]
    return click.Command(
        tool.name.replace("_", "-"), params=params, callback=invoke, help=tool.description, short_help=summary
    )


def _option(parameter: Parameter) -> click.Option:
    flag, kind = "--" + parameter.name.replace("_", "-"), parameter.type
    if kind is bool:
        return click.Option(
            [f"{flag}/--no-{flag[2:]}" if parameter.default is not False else flag], is_flag=True, help=parameter.help
        )
    if get_origin(kind) is Literal:
        metavar = f"[{'|'.join(map(str, get_args(kind)))}]"
    elif kind in (int, float):
        metavar = "N"
    else:
        metavar = "JSON" if _is_json(parameter) else "TEXT"
    # The tool checks the values, so that a fault reads the same here as over MCP.
    return click.Option([flag], multiple=get_origin(kind) is list, metavar=metavar, help=parameter.help)


def _is_json(parameter: Parameter) -> bool:
    item = get_args(parameter.type)[0] if get_origin(parameter.type) is list else parameter.type
    return item not in (str, int, float, bool) and get_origin(item) is not Literal


def _argument(parameter: Parameter, given: Any) -> Any:
    if not _is_json(parameter):
        return list(given) if isinstance(given, tuple) else given
    try:
        if not isinstance(given, tuple):
            return json.loads(given)
        return [item for value in map(json.loads, given) for item in (value if isinstance(value, list) else [value])]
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
    try:
        with job.active(), outliving_this_process(), _progress_bar(job, show_progress and sys.stderr.isatty()):
            return run(tool, arguments, settings)
    finally:
        job.cancel()


@contextmanager
def _progress_bar(job: Job, wanted: bool) -> Iterator[None]:
    if wanted:
        from .terminal import progress_bar

        with progress_bar(job):
            yield
    else:
        yield


def _with_chart_saved(outcome: Outcome, path: str) -> Outcome:
    try:
        target = paths.writable(current_settings(), path)
        with outputs.writing(current_settings(), target, overwrite=False) as draft:
            draft.write_bytes(outcome.images[0])
    except FileExists:
        return failure(FileExists.__name__, f"{path} exists. Name another file with --image.")
    except CapsiftError as error:
        return failure(type(error).__name__, str(error))
    return success({**outcome.envelope["data"], "chart": str(target)})


def _print(outcome: Outcome, as_json: bool) -> None:
    if as_json:
        click.echo(outcome.text)
    else:
        from .terminal import render

        render(outcome)


def _exit_status(outcome: Outcome, fail_on: str | None) -> int:
    if not outcome.succeeded:
        return EXIT_FAILED
    if not fail_on:
        return 0
    counts = outcome.envelope["data"].get("severities", {})
    return EXIT_FINDINGS if any(counts.get(level) for level in SEVERITIES[SEVERITIES.index(fail_on) :]) else 0
