"""A case as plain data, for the JSON report and for replies."""

import json
from typing import Any

import msgspec

from capsift.cases.indicators import indicators_of
from capsift.cases.model import Case, Entry, Hypothesis, Observation, Run
from capsift.model import iso_time
from capsift.version import __version__

from . import rules
from .contents import timeline_of
from .feeds import indicator_record

Record = dict[str, Any]
REPORT_VERSION = 1
_TIMES = frozenset({"at", "time", "first_seen", "last_seen", "started", "ended"})


def plain(value: msgspec.Struct, *left_out: str) -> Record:
    """Its fields that say something, with times in ISO 8601."""

    def convert(name: str, item: Any) -> Any:
        if isinstance(item, msgspec.Struct):
            return plain(item)
        if isinstance(item, list):
            return [convert("", inner) for inner in item]
        return iso_time(item) if name in _TIMES else item

    fields = msgspec.structs.asdict(value).items()
    return {
        name: convert(name, item) for name, item in fields if name not in left_out and item not in (None, "", [], {})
    }


def entry_record(case: Case, entry: Entry) -> Record:
    """With the grading that it has now."""
    if not isinstance(entry, Observation | Hypothesis):
        return {"id": entry.id, **plain(entry)}
    grading = {"confidence": case.confidence(entry), "status": case.status(entry)}
    notes = [plain(note, "about") for note in case.notes(entry.id)]
    if isinstance(entry, Hypothesis):
        return {"id": entry.id, "text": entry.text, **grading, "notes": notes}
    found = {"id": entry.id, **plain(entry.finding), "severity": case.severity(entry), **grading}
    return {**found, "origin": entry.origin, "events": list(map(plain, entry.incident.events)), "notes": notes}


def run_record(case: Case, run: Run, *left_out: str) -> Record:
    steps = [{"id": result.id, **plain(result, "run", "at", *left_out)} for result in case.steps(run)]
    steps += [{"step": step, "status": "not run"} for step in case.unfinished(run)]
    return {"playbook": run.playbook, "at": iso_time(run.at), "steps": steps}


def as_json(case: Case, state: str) -> str:
    subject = case.subject
    report = {
        "version": REPORT_VERSION,
        "made_with": f"capsift {__version__}",
        "case": case.name,
        "opened": iso_time(case.opened),
        "updated": iso_time(case.updated),
        "capture": {
            "source": subject.source,
            "sha256": subject.sha256,
            "state": state,
            **subject.survey.facts,
            **plain(subject.survey, "facts", "holds", "activity", "coverage"),
        },
        "conclusion": case.conclusion,
        "not_examined": case.gaps(),
        "findings": [entry_record(case, entry) for entry in case.findings()],
        "hypotheses": [entry_record(case, entry) for entry in case.all(Hypothesis)],
        "ruled_out": [entry_record(case, entry) for entry in case.findings(refuted=True)],
        "notes": [entry_record(case, note) for note in case.notes()],
        "timeline": [{**plain(event), "findings": ids} for event, ids in timeline_of(case)],
        "indicators": list(map(indicator_record, indicators_of(case))),
        "rules": {name: write(case) for name, write in rules.WRITERS.items()},
        "runs": [run_record(case, run) for run in case.latest_runs()],
    }
    return json.dumps(report, indent=1) + "\n"
