"""The section "Capture": the file, its totals, and its busiest hosts and protocols."""

from collections.abc import Iterator

from capsift.cases.case import Case
from capsift.cases.investigated_capture import CaptureState
from capsift.cases.model import CaptureSummary, Subject
from capsift.cases.reports.outline import Bar, Block, Code, Facts, Line, Rankings, known_facts
from capsift.cases.reports.value_formatting import duration, timestamp
from capsift.wording import counted, size

STATE_SENTENCES: dict[CaptureState, str] = {
    "unchanged": "The file still has this hash.",
    "changed": "The file at this path has changed since. The report is about its earlier content.",
    "missing": "The file is no longer at this path. The report rests on the stored evidence.",
}


def capture(case: Case, state: CaptureState) -> Iterator[Block]:
    yield _facts(case.subject, state)
    yield _rankings(case.subject.summary)


def _facts(subject: Subject, state: CaptureState) -> Facts:
    summary = subject.summary
    facts: dict[str, Line] = {
        "File": Code(subject.source),
        "SHA-256": [Code(subject.sha256), f" {STATE_SENTENCES[state]}"],
    }
    if summary.started:
        facts["Time"] = f"{timestamp(summary.started)}, for {duration(summary.duration_s)}"
    facts["Key log"] = Code(subject.options.keylog)
    for name, value in summary.facts.items():
        if name == "bytes":
            facts["Size"] = size(int(value))
        else:
            facts[name.capitalize()] = f"{value:,}" if isinstance(value, int) else value
    return Facts(known_facts(facts))


def _rankings(summary: CaptureSummary) -> Rankings:
    # A packet capture's rankings count bytes. Any other capture's count requests.
    format_amount = size if summary.has_packets else _requests
    charts = {}
    for title, ranking in summary.rankings.items():
        if ranking:
            charts[title] = [Bar(label, amount, format_amount(amount)) for label, amount in ranking]
    return Rankings(charts)


def _requests(count: int) -> str:
    return counted(count, "[request|requests]")
