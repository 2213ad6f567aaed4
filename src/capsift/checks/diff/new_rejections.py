"""Logins and forms that were rejected in the second capture, but not in the first."""

from collections.abc import Iterator
from typing import NamedTuple

from capsift.checks.evidence import requests_as_evidence
from capsift.checks.findings import Finding, Severity
from capsift.checks.grouping import grouped
from capsift.checks.http.request_outcomes import Outcomes
from capsift.checks.http.request_timeline import Timeline
from capsift.checks.http.submission_verdict import Verdict, describe_rejection
from capsift.checks.registry import DIFF_CHECKS, check
from capsift.redaction.reply_types import OwnText
from capsift.store.request_summaries import RequestSummary

from .alignment import Alignment, Pair
from .pair_findings import pair_finding


class _Rejection(NamedTuple):
    row: RequestSummary
    verdict: Verdict


@check(DIFF_CHECKS, "rejections", order=5, kinds=["newly_failing"])
def new_rejections(alignment: Alignment) -> Iterator[Finding]:
    """Report the logins and forms that newly fail. Their status is ignored, as it is often the same as for success."""
    old = alignment.old_outcomes.submissions
    new = alignment.new_outcomes.submissions
    yield from _new_rejections_of(alignment, "login", old.logins, new.logins)
    yield from _new_rejections_of(alignment, "form", old.forms, new.forms)


def _new_rejections_of(
    alignment: Alignment, noun: str, old_verdicts: list[Verdict], new_verdicts: list[Verdict]
) -> Iterator[Finding]:
    """Yield one finding for each path that newly fails. If several clients fail on a path, one stands for all."""
    pair_of = {pair.new.idx: pair for pair in alignment.pairs}
    newly_failing = _newly_failing(alignment, pair_of, old_verdicts, new_verdicts)
    for on_one_path in grouped(newly_failing, lambda rejection: rejection.row.template).values():
        row, verdict = _last_and_surest(on_one_path)
        yield _rejection_finding(describe_rejection(noun, row, verdict), verdict, pair_of.get(row.idx))


def _newly_failing(
    alignment: Alignment, pair_of: dict[int, Pair], old_verdicts: list[Verdict], new_verdicts: list[Verdict]
) -> Iterator[_Rejection]:
    """Yield the rejections that only the second capture has. `pair_of` is by the index of the new request."""
    failed_before = [rejection.row for rejection in _lasting_rejections(alignment.old_outcomes, old_verdicts)]
    for rejection in _lasting_rejections(alignment.new_outcomes, new_verdicts):
        pair = pair_of.get(rejection.row.idx)
        if not _has_failed_before(rejection.row, pair, failed_before, alignment.old_outcomes.timeline):
            yield rejection


def _last_and_surest(rejections: list[_Rejection]) -> _Rejection:
    """Return the last rejection that is not doubtful or, if all are, the last."""
    sure = [rejection for rejection in rejections if rejection.verdict.outcome != "doubtful"]
    return sure[-1] if sure else rejections[-1]


def _has_failed_before(
    row: RequestSummary, pair: Pair | None, failed_before: list[RequestSummary], old_timeline: Timeline
) -> bool:
    """Return whether the first capture already had the failure of `row`, a request of the second.

    If the row has a counterpart there (`pair.old`), a failure counts if it is that request's, or its client's on the
    same path. Without a counterpart, any client's failure on the path counts.
    """
    on_same_path = [failed for failed in failed_before if failed.template == row.template]
    if pair is not None:
        counterpart = pair.old
        if any(failed.idx == counterpart.idx for failed in failed_before):
            return True
        client = old_timeline.client_of(counterpart)
        return any(old_timeline.client_of(failed) == client for failed in on_same_path)
    return bool(on_same_path)


def _rejection_finding(description: str, verdict: Verdict, pair: Pair | None) -> Finding:
    severity: Severity = "medium" if verdict.outcome == "doubtful" else "high"
    summary = f"Only in the second capture: {description}"
    if pair is None:
        evidence = requests_as_evidence([verdict.request], capture=OwnText("second"))
        return Finding("newly_failing", severity, "likely", summary, evidence)
    finding = pair_finding("newly_failing", severity, summary, [pair])
    finding.confidence = "likely"
    return finding


def _lasting_rejections(outcomes: Outcomes, verdicts: list[Verdict]) -> list[_Rejection]:
    """Return each client's last rejection on each path, unless a later attempt was accepted.

    Paths are compared by their `template`, which has no host, since the two captures' hosts may differ.
    """
    timeline = outcomes.timeline
    last_rejections = {}
    for verdict in verdicts:
        if verdict.has_failed and not outcomes.submissions.was_accepted_later(verdict):
            row = timeline.by_index[verdict.request]
            last_rejections[timeline.client_of(row), row.template] = _Rejection(row, verdict)
    return sorted(last_rejections.values(), key=lambda rejection: timeline.position_of[rejection.row.idx])
