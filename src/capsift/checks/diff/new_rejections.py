"""Logins and forms that were rejected in the second capture, but not in the first."""

from collections.abc import Iterator

from capsift.checks.evidence import requests_as_evidence
from capsift.checks.findings import Finding, Severity
from capsift.checks.http.request_outcomes import Outcomes
from capsift.checks.http.submission_verdict import Verdict, describe_rejection
from capsift.checks.registry import DIFF_CHECKS, check
from capsift.redaction.reply_types import OwnText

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
    pair_by_new_index = {pair.new.idx: pair for pair in alignment.pairs}
    failed_before = _lasting_failures(alignment.old_outcomes, old_verdicts)
    failed_now = _lasting_failures(alignment.new_outcomes, new_verdicts)
    indexes_failed_before = {verdict.request for verdict in failed_before.values()}
    for path, verdict in failed_now.items():
        pair = pair_by_new_index.get(verdict.request)
        counterpart_failed = pair is not None and pair.old.idx in indexes_failed_before
        if path in failed_before or counterpart_failed:
            continue
        row = alignment.new_outcomes.by_index[verdict.request]
        yield _rejection_finding(describe_rejection(noun, row, verdict), verdict, pair)


def _rejection_finding(description: str, verdict: Verdict, pair: Pair | None) -> Finding:
    severity: Severity = "medium" if verdict.outcome == "doubtful" else "high"
    summary = f"Only in the second capture: {description}"
    if pair is None:
        evidence = requests_as_evidence([verdict.request], capture=OwnText("second"))
        return Finding("newly_failing", severity, "likely", summary, evidence)
    finding = pair_finding("newly_failing", severity, summary, [pair])
    finding.confidence = "likely"
    return finding


def _lasting_failures(outcomes: Outcomes, verdicts: list[Verdict]) -> dict[str, Verdict]:
    """Return the last failure on each path, unless a later attempt was accepted.

    The key is the path without the host, since the two captures' hosts may differ.
    """
    lasting = [verdict for verdict in verdicts if verdict.has_failed and not outcomes.was_accepted_later(verdict)]
    return {outcomes.by_index[verdict.request].template: verdict for verdict in lasting}
