"""Cases: opening one and running playbooks, adding to it, and reporting on it."""

from capsift.cases.model import Format, Status
from capsift.checks.findings import Confidence, Severity
from capsift.errors import InvalidParameter
from capsift.redaction.reply_types import Record

from . import offered
from .framework.call_context import Call
from .framework.definition import tool
from .framework.playbook_steps import bind_step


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

    rules = StepRules(bind_step, offered(call.settings))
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
