"""Cases: opening one and running playbooks, adding to it, and reporting on it."""

import json
from collections import Counter
from collections.abc import Mapping
from functools import partial
from typing import Any

from msgspec.structs import replace

from capsift import outputs, paths
from capsift.cases import lookup, updates
from capsift.cases.indicators import indicators_of
from capsift.cases.investigation import Investigation
from capsift.cases.model import Case, Hypothesis, Observation, Status
from capsift.cases.playbook import PlaybookCatalog, load_library
from capsift.cases.playbook_runner import PlaybookRunner
from capsift.cases.reports import formats, records
from capsift.cases.subject import is_evidence, state_of
from capsift.checks.findings import Confidence, Severity
from capsift.errors import InvalidParameter, PermissionDenied, suggestion
from capsift.model import iso_time
from capsift.redaction.marks import OwnText, non_empty
from capsift.replies.context import MAX_REPLY_CHARS
from capsift.replies.envelope import to_json
from capsift.replies.paging import page, table
from capsift.settings import Settings
from capsift.wording import shortened

from . import all_tools, offered
from .framework.call import Call
from .framework.definition import Reply, tool
from .framework.runner import failure, run

# Without these arguments, the two tools only read.
_READING_WITHOUT = {"extract_files": "directory", "detect_threats": "urlhaus"}
_LATEST = 10
_LONGEST_PREVIEW = 300


def _check_step(name: str, arguments: Mapping[str, Any]) -> None:
    readers = {
        tool.name: tool
        for tool in all_tools().values()
        if "capture" in tool.parameters and tool.toolset != "cases"
        if tool.name in _READING_WITHOUT or (tool.read_only and not tool.sends)
    }
    if name not in readers:
        raise InvalidParameter(
            f"{name[:80]} is not a tool that only reads a capture.{suggestion(name, readers)} "
            f"A step may call: {', '.join(readers)}."
        )
    for argument in ("capture", "other", "reveal", _READING_WITHOUT.get(name)):
        if argument in arguments:
            raise InvalidParameter(f"a step only reads its case's capture, masked, so it takes no {argument}.")
    readers[name].bind({**{str(key): value for key, value in arguments.items()}, "capture": "-"})


def _run_step(settings: Settings, capture: str, name: str, arguments: Mapping[str, Any]) -> Reply:
    if name not in offered(settings):
        return failure(PermissionDenied.__name__, f"{name} is left out by --toolsets or --read-only.").envelope
    confined = replace(settings, read_only=True, no_reveal=True, max_reply_chars=MAX_REPLY_CHARS)
    return dict(json.loads(run(all_tools()[name], {**arguments, "capture": capture}, confined).text))


def _open(call: Call, case: str, capture: str = "") -> Investigation:
    file, opened = lookup.case_and_capture(call.settings, case, capture)
    return Investigation(file, call.workspace.add(opened), call.redactor)


def _stored(value: Any) -> Any:
    """What a case holds was masked on its way in. To mask it again would hide its hashes."""
    if isinstance(value, dict):
        return {key: _stored(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_stored, value))
    return OwnText(value) if isinstance(value, str) else value


@tool("cases", writes=True, shows_traffic=False)
def investigate(
    call: Call, capture: str = "", playbook: str = "", case: str = "", show: str = "", offset: int = 0
) -> Reply:
    """Open or resume a capture's saved case and run a playbook. With no argument, list playbooks and cases.

    playbook: triage (all checks), malware_c2, slow_network, login_failure…
    show: An entry's id
    """
    library = load_library(_check_step)
    if not (capture or case):
        if playbook or show:
            raise InvalidParameter("Name the capture to investigate, or a case. Without arguments, both are listed.")
        return _listing(call, library, offset)
    # A caller who repeats the call for its next page is not asking for another run.
    chosen = library.get(playbook) if playbook and not offset else None
    if capture or chosen:
        investigation = _open(call, case, capture)
        if chosen:
            PlaybookRunner(investigation, partial(_run_step, call.settings, investigation.capture.entry.name)).run(
                chosen
            )
        stored, state, is_new = investigation.file.read(), "unchanged", investigation.is_new
        call.workspace.notes += lookup.notes_on_others(call.settings, stored) if is_new else []
    else:
        stored, is_new = lookup.existing_case(call.settings, case).read(), False
        state = state_of(call.settings, stored.subject)
    if show:
        return {"case": OwnText(stored.name), "entry": _stored(records.entry_record(stored, stored.get(show)))}
    call.workspace.notes += stored.gaps() if stored.latest_runs() else []
    subject = {"source": stored.subject.source, "sha256": stored.subject.sha256, "state": state}
    head = {"case": stored.name, "resumed": not is_new, "capture": subject}
    findings = page([*stored.findings(), *stored.findings(refuted=True)], None, offset, partial(_finding, stored))
    return {**_stored({**head, **({} if offset else _standing(stored, library, playbook))}), "findings": findings}


def _listing(call: Call, library: PlaybookCatalog, offset: int) -> Reply:
    subjects, problems = lookup.visible_cases(call.settings)
    rows = [_stored((name, subject.source, subject.sha256[:12])) for name, subject in subjects.items()]
    return {
        "playbooks": _stored({name: each.description for name, each in library.playbooks.items()}),
        **non_empty(problems=_stored([*library.problems.values(), *problems])),
        **table(("case", "capture", "sha256"), rows, None, offset),
    }


def _standing(case: Case, library: PlaybookCatalog, playbook: str) -> Reply:
    """Where the case stands. Of its runs, only the one just made or the latest is shown step by step."""
    runs = sorted(case.latest_runs(), key=lambda run: (run.playbook == playbook, run.at))
    ran, kinds = [run.playbook for run in runs], {entry.finding.kind for entry in case.findings()}
    others = [each for each in library.playbooks.values() if each.name not in ran]
    hypotheses = [
        {"id": h.id, "text": shortened(h.text, _LONGEST_PREVIEW), "status": case.status(h)}
        for h in case.all(Hypothesis)
    ]
    left_out = ("description", "arguments", "reply", "gaps", "findings")
    return non_empty(
        updated=iso_time(case.updated),
        conclusion=shortened(case.conclusion, _LONGEST_PREVIEW),
        playbooks_run=ran,
        run=records.run_record(case, runs[-1], *left_out) if runs else None,
        next_playbooks=[each.name for each in others if not runs or kinds & set(each.triggers)],
        hypotheses=hypotheses,
        latest_notes=[
            {"id": note.id, "text": shortened(note.text, _LONGEST_PREVIEW)} for note in case.notes()[-_LATEST:]
        ],
        severities=dict(Counter(map(case.severity, case.findings()))),
        indicators=len(indicators_of(case)),
    )


def _finding(case: Case, entry: Observation) -> Any:
    record = records.entry_record(case, entry)
    return _stored({name: record[name] for name in ("id", "kind", "severity", "confidence", "status", "summary")})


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
) -> Reply:
    """Add a hypothesis, finding, note or conclusion, or revise entry id. Evidence (frames, indexes, display filter)
    must be in the capture.

    conclusion: Takes no other argument
    cites: Finding ids
    indicators: Hostile hosts, URLs, hashes
    """
    investigation = _open(call, case)
    update = updates.Update(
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
        filter=call.workspace.resolve(filter),
        cites=cites or [],
        indicators=indicators or [],
        mitre=mitre,
    )
    entry_id = updates.apply(investigation, update)
    stored = investigation.file.read()
    return {"case": OwnText(stored.name), "entry": _stored(records.entry_record(stored, stored.get(entry_id)))}


@tool("cases", writes=True, shows_traffic=False)
def generate_report(
    call: Call,
    case: str,
    format: formats.Format | None = None,
    path: str = "",
    overwrite: bool = False,
    offset: int = 0,
) -> Reply:
    """A case's report, its indicators (csv, stix) or detection rules, in the reply or at path. Holds no secret."""
    target = paths.writable(call.settings, path, overwrite) if path else None
    stored = lookup.existing_case(call.settings, case).read()
    if target and is_evidence(call.settings, stored.subject, target):
        raise InvalidParameter("The path is the case's evidence. Write the report to another file.")
    chosen, state = format or formats.format_of(target), state_of(call.settings, stored.subject)
    text = formats.render(stored, chosen, state)
    counts = {"findings": len(stored.findings()), "indicators": len(indicators_of(stored))}
    reply = {"format": OwnText(chosen), "capture_state": OwnText(state), **counts}
    if not target:
        return {**reply, **_window(text, offset)}
    with outputs.writing(call.settings, target, overwrite) as draft:
        size = draft.write_bytes(text.encode())
    return {"path": target, "bytes": size, **reply}


def _window(text: str, offset: int) -> Reply:
    size = room = MAX_REPLY_CHARS - 1000
    while (excess := len(to_json(text[offset : offset + size])) / room) > 1:
        size = int(size / excess * 0.98)
    end = offset + size
    return {"report": OwnText(text[offset:end]), "next_offset": end if end < len(text) else None}
