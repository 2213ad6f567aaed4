"""Builds the replies of the tools investigate, update_case and generate_report.

A case's text was masked when it was stored. `already_redacted` marks it, so that the reply does not mask it again.
"""

from collections import Counter
from functools import partial
from typing import Any

from capsift.redaction.reply_types import Record, non_empty
from capsift.redaction.structured_data import as_record
from capsift.replies.envelope import to_json
from capsift.replies.paging import page, table
from capsift.replies.reply_context import MAX_REPLY_CHARS, ReplyContext
from capsift.wording import iso_time, shortened

from .case import Case
from .entry_dicts import entry_record, run_record
from .indicators import indicators_of
from .model import Entry, Hypothesis, Observation
from .playbook_catalog import PlaybookCatalog
from .redaction import already_redacted
from .tool_operations import CaseListing, OpenedCase, Report, UpdatedCase

_LATEST_NOTES = 10
_LONGEST_PREVIEW = 300
_SHOWN_HASH_LENGTH = 12
_STEP_DETAILS = ("description", "arguments", "reply", "gaps", "findings")
# How many characters of a report fit in one reply, leaving 1000 for the reply's other fields.
_REPORT_ROOM = MAX_REPLY_CHARS - 1000
# A page that is too long is cut a little more than in proportion, so that few attempts are needed.
_SHRINK_MARGIN = 0.98


def list_cases(context: ReplyContext, listing: CaseListing, *, offset: int = 0) -> Record:
    playbooks = listing.catalog.playbooks
    reply = Record(playbooks={name: playbook.description for name, playbook in playbooks.items()})
    if listing.problems:
        reply["problems"] = listing.problems
    rows = []
    for name, subject in listing.subjects.items():
        rows.append([name, subject.source, subject.sha256[:_SHOWN_HASH_LENGTH]])
    cases = table(("case", "capture", "sha256"), rows, limit=None, offset=offset, row=already_redacted)
    return Record(**already_redacted(reply), **cases)


def investigate(
    context: ReplyContext, opened: OpenedCase, *, playbook: str = "", show: str = "", offset: int = 0
) -> Record:
    case = opened.case
    if show:
        return _entry_reply(case, case.get(show))
    has_run_a_playbook = bool(case.latest_runs())
    if has_run_a_playbook:
        for gap in case.gaps():
            context.note(gap)
    reply = Record(
        case=case.name,
        resumed=not opened.is_new,
        capture=Record(source=case.subject.source, sha256=case.subject.sha256, state=opened.capture_state),
    )
    is_first_page = not offset
    if is_first_page:
        reply.update(_progress(case, opened.catalog, playbook))
    all_findings = case.findings() + case.refuted_findings()
    findings = page(all_findings, limit=None, offset=offset, show=partial(_finding_record, case))
    return Record(**already_redacted(reply), findings=findings)


def _progress(case: Case, catalog: PlaybookCatalog, playbook: str) -> Record:
    """Describe the case's progress. Only the run of `playbook`, or else the latest run, is shown step by step."""
    # False sorts before True, so the run of `playbook` comes last. If there is none, the latest run comes last.
    runs = sorted(case.latest_runs(), key=lambda run: (run.playbook == playbook, run.at))
    shown_run = None
    if runs:
        shown_run = run_record(case, runs[-1], without=_STEP_DETAILS)
    return non_empty(
        updated=iso_time(case.updated),
        conclusion=_preview(case.conclusion),
        playbooks_run=[run.playbook for run in runs],
        run=shown_run,
        next_playbooks=_next_playbooks(case, catalog),
        hypotheses=[
            Record(id=entry.id, text=_preview(entry.text), status=case.status(entry)) for entry in case.all(Hypothesis)
        ],
        latest_notes=[Record(id=note.id, text=_preview(note.text)) for note in case.notes()[-_LATEST_NOTES:]],
        severities=Counter(map(case.severity, case.findings())),
        indicators=len(indicators_of(case)),
    )


def _next_playbooks(case: Case, catalog: PlaybookCatalog) -> list[str]:
    """Return the playbooks to suggest: all of them if none has run, or else the unused ones that a finding triggers."""
    already_run = {run.playbook for run in case.latest_runs()}
    if not already_run:
        return list(catalog.playbooks)
    kinds = {entry.finding.kind for entry in case.findings()}
    names = []
    for name, playbook in catalog.playbooks.items():
        if name not in already_run and kinds.intersection(playbook.triggers):
            names.append(name)
    return names


def _preview(text: str) -> str:
    return shortened(text, _LONGEST_PREVIEW)


def _finding_record(case: Case, entry: Observation) -> Any:
    record = Record(
        id=entry.id,
        kind=entry.finding.kind,
        severity=case.severity(entry),
        confidence=case.confidence(entry),
        status=case.status(entry),
        summary=entry.finding.summary,
    )
    if entry.finding.caused_by:
        record["caused_by"] = as_record(entry.finding.caused_by)
    return already_redacted(record)


def update_case(context: ReplyContext, updated: UpdatedCase) -> Record:
    return _entry_reply(updated.case, updated.entry)


def _entry_reply(case: Case, entry: Entry) -> Record:
    return Record(case=already_redacted(case.name), entry=already_redacted(entry_record(case, entry)))


def generate_report(context: ReplyContext, report: Report, *, offset: int = 0) -> Record:
    facts = Record(
        format=report.format,
        capture_state=report.capture_state,
        findings=len(report.case.findings()),
        indicators=len(indicators_of(report.case)),
    )
    if report.path:
        return Record(path=report.path, bytes=len(report.text.encode()), **already_redacted(facts))
    end = _end_of_page(report.text, offset)
    facts["report"] = report.text[offset:end]
    facts["next_offset"] = end if end < len(report.text) else None
    return Record(already_redacted(facts))


def _end_of_page(text: str, offset: int) -> int:
    """Return where to cut the text so that it fits a reply, allowing for the escapes that JSON adds."""
    length = _REPORT_ROOM
    while True:
        encoded_length = len(to_json(text[offset : offset + length]))
        if encoded_length <= _REPORT_ROOM:
            return offset + length
        oversize_ratio = encoded_length / _REPORT_ROOM
        length = int(length / oversize_ratio * _SHRINK_MARGIN)
