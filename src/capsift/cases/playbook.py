"""Parses and validates a playbook: a saved sequence of tool calls to run on a capture. See docs/cases.md."""

import re
from collections.abc import Callable, Collection, Mapping
from typing import Any

import msgspec
from msgspec import Struct

from capsift.checks.registry import all_kinds
from capsift.errors import CapsiftError, InvalidParameter, suggestion

from . import wireshark_mcp_steps
from .model import ANALYST_FINDING

FORMAT_VERSION = 1
ANY_KIND = "any"
CONTINUE = "continue"
STOP = "stop"
VARIABLES: dict[str, Any] = {
    "$frame": 1,
    "$index": 0,
    "$filter": "tcp",
    "$transport": "tcp",
    "$stream": 0,
    "$host": "192.0.2.1",
    "$peer": "192.0.2.2",
}
"""The variables that a `for_each` step can take from a finding, each with a sample value used for validation."""
_MAX_STEPS = 100
_NAME = re.compile(r"[\w-]{1,64}", re.ASCII)
_VARIABLE = re.compile(r"\$[a-z]+")
_KIND_KEYS = ("keep", "when", "unless", "for_each")
_LIST_KEYS = ("needs", *_KIND_KEYS)

BindArguments = Callable[[str, Mapping[str, Any]], dict[str, Any]]
"""Takes a tool's name and a step's arguments, and returns them converted. Raises if the call is not allowed."""


class Step(Struct, forbid_unknown_fields=True):
    tool: str
    id: str = ""
    description: str = ""
    arguments: dict[str, Any] = {}
    needs: list[str] = []
    """The step runs only if the capture holds one of these: "packets", "requests" or a protocol."""
    keep: list[str] = msgspec.field(default_factory=lambda: [ANY_KIND])
    """The kinds of finding to record in the case."""
    when: list[str] = []
    """The step runs only if an earlier step found one of these kinds."""
    unless: list[str] = []
    """The step is skipped if an earlier step found one of these kinds."""
    for_each: list[str] = []
    """The step runs once for each earlier finding of these kinds."""
    on_finding: str = CONTINUE
    """Where to go on if the step finds something: "continue", "stop" or the id of a later step."""


class Playbook(Struct):
    name: str
    description: str
    triggers: list[str]
    """The playbook is suggested for a case that has a finding of one of these kinds."""
    steps: list[Step]


class _WiresharkMcpTrigger(Struct):
    """A trigger as written in the playbooks of Wireshark-MCP, another tool, whose files are accepted too."""

    anomaly_type: str
    """Wireshark-MCP's name for a kind of finding. It is not validated, since capsift may have no such kind."""


class _PlaybookFile(Struct, forbid_unknown_fields=True):
    steps: list[Any]
    name: str = ""
    description: str = ""
    version: int = FORMAT_VERSION
    triggers: list[str | _WiresharkMcpTrigger] = []
    report: Any = None
    """The report sections that a Wireshark-MCP playbook asks for. Ignored, since capsift's reports have them all."""


def parse_playbook(name: str, data: dict[str, Any], bind: BindArguments) -> Playbook:
    """Parse and validate a playbook.

    Raises InvalidParameter. Its message starts in lower case, as the caller puts "The playbook is not valid: " first.
    """
    version = data.get("version")
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise InvalidParameter(f"its version is {version}, and this capsift reads {FORMAT_VERSION}. Upgrade capsift.")
    try:
        file = msgspec.convert(_without_nulls(data), _PlaybookFile)
    except msgspec.ValidationError as error:
        raise InvalidParameter(f"{error}.") from None
    if not _NAME.fullmatch(name):
        raise InvalidParameter("its name must be letters, digits, dashes and underscores.")
    if not 0 < len(file.steps) <= _MAX_STEPS:
        raise InvalidParameter(f"it must have between 1 and {_MAX_STEPS} steps.")

    steps = []
    for number, step_data in enumerate(file.steps, start=1):
        try:
            steps.append(_parse_step(step_data, str(number), bind))
        except (msgspec.ValidationError, CapsiftError) as error:
            raise InvalidParameter(f"step {number}: {_as_sentence(str(error))}") from None
    _check_ids(steps)
    return Playbook(name, file.description, _trigger_kinds(file.triggers), steps)


def _as_sentence(message: str) -> str:
    if message.endswith((".", "?")):
        return message
    return f"{message}."


def _without_nulls(mapping: dict[str, Any]) -> dict[str, Any]:
    """Return the mapping without its null values.

    In YAML, a key with nothing after it is null, and counts as absent.
    """
    return {key: value for key, value in mapping.items() if value is not None}


def _parse_step(data: Any, default_id: str, bind: BindArguments) -> Step:
    if isinstance(data, dict):
        data = _with_lists(wireshark_mcp_steps.translate_step(_without_nulls(data)))
    step = msgspec.convert(data, Step)
    step.id = step.id or default_id
    _check_variables(step)
    _check_kinds(step)
    bind(step.tool, fill_variables(step.arguments, VARIABLES))  # raises if the tool or its arguments are invalid
    return step


def _with_lists(step_data: dict[str, Any]) -> dict[str, Any]:
    """Return the step with a list for each of `_LIST_KEYS`, since a list of one may be written without brackets."""
    lists = {key: [step_data[key]] for key in _LIST_KEYS if isinstance(step_data.get(key), str)}
    return step_data | lists


def _check_kinds(step: Step) -> None:
    known_kinds = [*all_kinds(), ANY_KIND]
    for key in _KIND_KEYS:
        for kind in getattr(step, key):
            _check_kind(key, kind, known_kinds)


def _check_variables(step: Step) -> None:
    for value in step.arguments.values():
        if not isinstance(value, str) or not _VARIABLE.fullmatch(value):
            continue
        if value not in VARIABLES:
            raise InvalidParameter(f"there is no variable {value}. Choose from {', '.join(VARIABLES)}.")
        if not step.for_each:
            raise InvalidParameter(f"{value} comes from a finding, so the step needs for_each.")


def _check_kind(key: str, kind: str, known_kinds: Collection[str]) -> None:
    """Raise InvalidParameter for an unknown kind of finding.

    A misspelt kind would match no finding, and the capture would pass for clean.
    """
    if kind in known_kinds:
        return
    advice = suggestion(kind, known_kinds) or f" Choose from {', '.join(sorted(known_kinds))}."
    raise InvalidParameter(f"{key} names {kind[:80]}, which is not a kind of finding.{advice}")


def _check_ids(steps: list[Step]) -> None:
    ids = [step.id for step in steps]
    for position, step in enumerate(steps):
        earlier_ids = ids[:position]
        later_ids = ids[position + 1 :]
        is_taken = step.id in earlier_ids or step.id in (CONTINUE, STOP)
        if is_taken or not _NAME.fullmatch(step.id):
            raise InvalidParameter(f"step {position + 1}: its id must be a word that no other step has.")
        if step.on_finding not in (CONTINUE, STOP, *later_ids):
            raise InvalidParameter(f"step {position + 1}: on_finding must be continue, stop or the id of a later step.")


def _trigger_kinds(triggers: list[str | _WiresharkMcpTrigger]) -> list[str]:
    kinds = []
    for trigger in triggers:
        if isinstance(trigger, _WiresharkMcpTrigger):
            kinds.append(trigger.anomaly_type)
        else:
            _check_kind("triggers", trigger, [*all_kinds(), ANALYST_FINDING])
            kinds.append(trigger)
    return kinds


def fill_variables(arguments: Mapping[str, Any], values: Mapping[str, Any]) -> dict[str, Any]:
    """Return the arguments with their variables filled in.

    A variable is always a whole argument, so captured text is never spliced into a filter or query.
    """
    filled = dict(arguments)
    for name, argument in arguments.items():
        if isinstance(argument, str) and argument in VARIABLES:
            filled[name] = values[argument]
    return filled
