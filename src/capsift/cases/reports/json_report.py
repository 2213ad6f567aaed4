"""Renders a case's report as JSON."""

import json
import re
from typing import Any

import msgspec

from capsift.cases.case import Case
from capsift.cases.cause_chains import Chain
from capsift.cases.entry_dicts import entry_record, indicator_record, run_record, struct_record
from capsift.cases.indicators import indicators_of
from capsift.cases.investigated_capture import CaptureState
from capsift.cases.model import Hypothesis
from capsift.content.json_numbers import write_json
from capsift.version import __version__
from capsift.wording import iso_time

from .chain_ranking import ranked_chains
from .executive_summary import opening_of
from .rules import RULE_FORMATS
from .waterfall_bars import bars_of, totals

REPORT_VERSION = 1
_NOT_PRINTABLE_ASCII = re.compile(r"[^ -~]")


def render(case: Case, state: CaptureState) -> str:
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
            **subject.summary.facts,
            **struct_record(subject.summary, without=("facts", "holds", "activity", "coverage")),
        },
        "conclusion": case.conclusion,
        "summary": _summary(case),
        "chains": [_chain_record(chain) for chain in ranked_chains(case)],
        "not_examined": case.gaps(),
        "findings": [entry_record(case, entry) for entry in case.findings()],
        "hypotheses": [entry_record(case, entry) for entry in case.all(Hypothesis)],
        "ruled_out": [entry_record(case, entry) for entry in case.refuted_findings()],
        "notes": [entry_record(case, note) for note in case.notes()],
        "timeline": [{**struct_record(event), "findings": ids} for event, ids in case.timeline()],
        "indicators": [indicator_record(graded) for graded in indicators_of(case)],
        "rules": {name: rule_format.write(case) for name, rule_format in RULE_FORMATS.items()},
        "runs": [run_record(case, run) for run in case.latest_runs()],
    }
    return _indented_ascii(report) + "\n"


def _summary(case: Case) -> dict[str, Any]:
    opening = opening_of(case)
    return {
        "cause": "".join(opening.cause),
        "impact": "".join(opening.impact),
        "next_step": "".join(opening.next_step),
        "limits": opening.limits,
    }


def _chain_record(chain: Chain) -> dict[str, Any]:
    hops = []
    for bar in bars_of(chain):
        record = struct_record(bar.hop, without=["parts"])
        record["findings"] = bar.findings
        record["duration_s"] = round(bar.hop.seconds, 6)
        record["time_s"] = {part.use: round(part.seconds, 6) for part in totals(bar.parts)}
        hops.append(record)
    return {"findings": [entry.id for entry in chain.entries], "hops": hops}


def _indented_ascii(data: dict[str, Any]) -> str:
    """Return the data as indented ASCII JSON.

    Unlike `json.dumps`, this writes captured numbers exactly as they were captured.
    """
    compact = _NOT_PRINTABLE_ASCII.sub(_json_escape, write_json(data))
    return msgspec.json.format(compact, indent=1)


def _json_escape(character: re.Match[str]) -> str:
    return json.dumps(character[0]).strip('"')
