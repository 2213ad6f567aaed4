"""Converts a case's entries to dictionaries, for the JSON report and for the tools' replies."""

from collections.abc import Collection
from typing import Any

import msgspec

from capsift.wording import iso_time

from .case import Case
from .indicators import GradedIndicator
from .model import Entry, Hypothesis, Observation, Run

_TIME_FIELDS = frozenset({"at", "time", "first_seen", "last_seen", "started", "ended"})
_EMPTY: tuple[object, ...] = (None, "", [], {})


def struct_record(struct: msgspec.Struct, without: Collection[str] = ()) -> dict[str, Any]:
    """Return the struct's non-empty fields under their stored names, with times in ISO 8601."""
    record = {}
    for name, stored_name in zip(struct.__struct_fields__, struct.__struct_encode_fields__, strict=True):
        value = getattr(struct, name)
        if name in without or value in _EMPTY:
            continue
        record[stored_name] = iso_time(value) if name in _TIME_FIELDS else _as_data(value)
    return record


def _as_data(value: Any) -> Any:
    if isinstance(value, msgspec.Struct):
        return struct_record(value)
    if isinstance(value, list):
        return [_as_data(item) for item in value]
    return value


def entry_record(case: Case, entry: Entry) -> dict[str, Any]:
    """Return the entry as a dictionary. A finding or hypothesis includes its notes and reflects their revisions."""
    if isinstance(entry, Observation):
        return {
            "id": entry.id,
            **struct_record(entry.finding),
            "severity": case.severity(entry),
            "confidence": case.confidence(entry),
            "status": case.status(entry),
            "origin": entry.origin,
            "events": [struct_record(event) for event in entry.incident.events],
            "notes": _note_records(case, entry),
        }
    if isinstance(entry, Hypothesis):
        return {
            "id": entry.id,
            "text": entry.text,
            "confidence": case.confidence(entry),
            "status": case.status(entry),
            "notes": _note_records(case, entry),
        }
    return {"id": entry.id, **struct_record(entry)}


def _note_records(case: Case, entry: Entry) -> list[dict[str, Any]]:
    return [struct_record(note, without=["about"]) for note in case.notes(entry.id)]


def run_record(case: Case, run: Run, without: Collection[str] = ()) -> dict[str, Any]:
    """Return the run with all of its steps. `without` names fields of a step to leave out."""
    steps = []
    for result in case.steps(run):
        steps.append({"id": result.id, **struct_record(result, without=["run", "at", *without])})
    for step_id in case.unfinished(run):
        steps.append({"step": step_id, "status": "not run"})
    return {"playbook": run.playbook, "at": iso_time(run.at), "steps": steps}


def indicator_record(graded: GradedIndicator) -> dict[str, Any]:
    indicator = graded.indicator
    return {
        "type": indicator.type,
        "value": indicator.value,
        "role": indicator.role,
        "first_seen": iso_time(indicator.first_seen),
        "last_seen": iso_time(indicator.last_seen),
        "frame": indicator.frame,
        "request": indicator.index,
        "severity": graded.severity,
        "confidence": graded.confidence,
        "mitre": graded.mitre,
        "findings": graded.findings,
    }
