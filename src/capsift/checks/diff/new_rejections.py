"""Logins and forms that were rejected in the second capture, but not in the first."""

from collections.abc import Iterator

from capsift.checks.evidence import requests_as_evidence
from capsift.checks.findings import Finding, Severity
from capsift.checks.grouping import grouped
from capsift.checks.http.request_outcomes import Outcomes
from capsift.checks.http.submission_verdict import Verdict, describe_rejection
from capsift.checks.registry import DIFF_CHECKS, check
from capsift.redaction.reply_types import OwnText
from capsift.store.request_summaries import RequestSummary

from .alignment import Alignment, Pair, pair_finding


@check(DIFF_CHECKS, "rejections", order=5, kinds=["newly_failing"])
def new_rejections(alignment: Alignment) -> Iterator[Finding]:
    """Report the logins and forms that newly fail. Their status is ignored, as it is often the same as for success."""
    old, new = alignment.old_outcomes, alignment.new_outcomes
    yield from _new_rejections_of(alignment, "login", old.logins, new.logins)
    yield from _new_rejections_of(alignment, "form", old.forms, new.forms)


def _new_rejections_of(
    alignment: Alignment, noun: str, old_verdicts: list[Verdict], new_verdicts: list[Verdict]
) -> Iterator[Finding]:
    """Yield one finding for each path that newly fails. If several clients fail on a path, one stands for all."""
    pair_by_new_index = {pair.new.idx: pair for pair in alignment.pairs}
    old, new = alignment.old_outcomes, alignment.new_outcomes
    failed_before = [old.by_index[verdict.request] for verdict in _lasting_failures(old, old_verdicts)]
    newly_failing = []
    for verdict in _lasting_failures(new, new_verdicts):
        row = new.by_index[verdict.request]
        if not _has_failed_before(row, pair_by_new_index.get(verdict.request), failed_before, old):
            newly_failing.append(verdict)

    for on_one_path in grouped(newly_failing, lambda verdict: new.by_index[verdict.request].template).values():
        verdict = _last_and_surest(on_one_path)
        summary = describe_rejection(noun, new.by_index[verdict.request], verdict)
        yield _rejection_finding(summary, verdict, pair_by_new_index.get(verdict.request))


def _last_and_surest(verdicts: list[Verdict]) -> Verdict:
    """Return the last verdict that is not doubtful or, if all are, the last."""
    sure = [verdict for verdict in verdicts if verdict.outcome != "doubtful"]
    return sure[-1] if sure else verdicts[-1]


def _has_failed_before(
    row: RequestSummary, pair: Pair | None, failed_before: list[RequestSummary], old: Outcomes
) -> bool:
    """Return whether the first capture already had the failure of `row`, a request of the second.

    If the row has a counterpart there (`pair.old`), either that request failed, or its client failed on the
    same path. Without a counterpart, any client's failure on the path counts.
    """
    on_same_path = [failed for failed in failed_before if failed.template == row.template]
    if pair is None:
        return bool(on_same_path)
    client = old.client_of(pair.old)
    counterpart_failed = any(failed.idx == pair.old.idx for failed in failed_before)
    return counterpart_failed or any(old.client_of(failed) == client for failed in on_same_path)


def _rejection_finding(description: str, verdict: Verdict, pair: Pair | None) -> Finding:
    severity: Severity = "medium" if verdict.outcome == "doubtful" else "high"
    summary = f"Only in the second capture: {description}"
    if pair is None:
        evidence = requests_as_evidence([verdict.request], capture=OwnText("second"))
        return Finding("newly_failing", severity, "likely", summary, evidence)
    finding = pair_finding("newly_failing", severity, summary, [pair])
    finding.confidence = "likely"
    return finding


def _lasting_failures(outcomes: Outcomes, verdicts: list[Verdict]) -> list[Verdict]:
    """Return each client's last failure on each path, unless a later attempt was accepted.

    A path is taken without its host, since the two captures' hosts may differ.
    """
    lasting = [verdict for verdict in verdicts if verdict.has_failed and not outcomes.was_accepted_later(verdict)]
    last_failures = {}
    for verdict in lasting:
        row = outcomes.by_index[verdict.request]
        last_failures[outcomes.client_of(row), row.template] = verdict
    return sorted(last_failures.values(), key=lambda verdict: outcomes.position_of[verdict.request])
