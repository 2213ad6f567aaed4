"""Cases: opening one and running playbooks, adding to it, and reporting on it."""

from collections.abc import Mapping
from typing import Any

from capsift.cases.model import Format, Status
from capsift.checks.findings import Confidence, Severity
from capsift.errors import InvalidParameter, suggestion
from capsift.redaction.reply_types import Record
from capsift.wording import echoed

from . import all_tools, offered
from .framework.call_context import Call
from .framework.definition import Tool, tool

# These tools write or send only when they are given this argument.
_SIDE_EFFECT_ARGUMENT = {"extract_files": "directory", "detect_threats": "urlhaus"}


def step_tools() -> dict[str, Tool]:
    """Return the tools that a playbook's step may call: those that only read a capture.

    The tools in `_SIDE_EFFECT_ARGUMENT` are among them, because `_bind_step` refuses that argument.
    """
    readers = {}
    for name, definition in all_tools().items():
        takes_capture = "capture" in definition.parameters and definition.toolset != "cases"
        only_reads = definition.read_only and not definition.sends
        if takes_capture and (only_reads or name in _SIDE_EFFECT_ARGUMENT):
            readers[name] = definition
    return readers


def _bind_step(name: str, arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Return a step's arguments, checked and converted as the tool defines them. Raises InvalidParameter."""
    readers = step_tools()
    if name not in readers:
        raise InvalidParameter(
            f"{echoed(name)} is not a tool that only reads a capture.{suggestion(name, readers)} "
            f"A step may call: {', '.join(readers)}."
        )
    # `other` is the second capture of a comparison, and `reveal` turns masking off.
    for refused in ("capture", "other", "reveal", _SIDE_EFFECT_ARGUMENT.get(name)):
        if refused in arguments:
            raise InvalidParameter(f"a step only reads its case's capture, masked, so it takes no {refused}.")
    # `bind` requires a capture. A placeholder will do, since the step runs on the case's capture.
    bound = readers[name].bind({**arguments, "capture": "-"})
    del bound["capture"]
    return bound


@tool("cases", writes=True, shows_traffic=False)
def investigate(
    call: Call, capture: str = "", playbook: str = "", case: str = "", show: str = "", offset: int = 0
) -> Record:
    """Open or resume a capture's saved case and run a playbook. With no argument, list playbooks and cases.

    playbook: triage (all checks), malware_c2, slow_network, login_failure…
    show: An entry's id
    """
    from capsift.cases import presenters, tool_operations
    from capsift.cases.step_calls import StepRules

    rules = StepRules(_bind_step, offered(call.settings))
    if not capture and not case:
        if playbook or show:
            raise InvalidParameter("Name the capture to investigate, or a case. Without arguments, both are listed.")
        return presenters.list_cases(call, tool_operations.list_cases(call.workspace, rules), offset=offset)
    if offset:
        playbook = ""  # A caller who repeats the call for its next page is not asking for another run.
    opened = tool_operations.investigate(call.workspace, rules, capture, case, playbook)
    return presenters.investigate(call, opened, playbook=playbook, show=show, offset=offset)


@tool("cases", writes=True, shows_traffic=False)
def update_case(
    call: Call,
    case: str,
    hypothesis: str = "",
    finding: str = "",
    note: str = "",
    conclusion: str = "",
    id: str = "",
    status: Status | None = None,
    severity: Severity | None = None,
    confidence: Confidence | None = None,
    frames: list[int] | None = None,
    indexes: list[int] | None = None,
    filter: str = "",
    cites: list[str] | None = None,
    indicators: list[str] | None = None,
    mitre: str = "",
) -> Record:
    """Add a hypothesis, finding, note or conclusion, or revise entry id. Evidence (frames, indexes, display filter)
    must be in the capture.

    conclusion: Takes no other argument
    cites: Finding ids
    indicators: Hostile hosts, URLs, hashes
    """
    from capsift.cases import presenters, tool_operations
    from capsift.cases.analyst_updates import Update

    update = Update(
        hypothesis=hypothesis,
        finding=finding,
        note=note,
        conclusion=conclusion,
        id=id,
        status=status,
        severity=severity,
        confidence=confidence,
        frames=frames or [],
        indexes=indexes or [],
        filter=filter,
        cites=cites or [],
        indicators=indicators or [],
        mitre=mitre,
    )
    return presenters.update_case(call, tool_operations.update_case(call.workspace, case, update))


@tool("cases", writes=True, shows_traffic=False)
def generate_report(
    call: Call,
    case: str,
    format: Format | None = None,
    path: str = "",
    overwrite: bool = False,
    offset: int = 0,
) -> Record:
    """A case's report, its indicators (csv, stix) or detection rules, in the reply or at path. Holds no secret."""
    from capsift.cases import presenters, tool_operations

    report = tool_operations.generate_report(call.workspace, case, format, path, overwrite)
    return presenters.generate_report(call, report, offset=offset)
