"""Picks the indicators of a case that are certain enough for a detection rule."""

from capsift.cases.case import Case
from capsift.cases.indicators import GradedIndicator, indicators_of
from capsift.cases.model import Observation


def indicators_for_rules(case: Case) -> list[GradedIndicator]:
    """Return the indicators that come from a reliable finding, each graded by the worst of its reliable findings."""
    reliable = {entry.id: entry for entry in case.findings() if _is_reliable(case, entry)}
    indicators = []
    for graded in indicators_of(case):
        reliable_ids = [finding_id for finding_id in graded.findings if finding_id in reliable]
        if not reliable_ids:
            continue
        worst = reliable[reliable_ids[0]]  # An indicator lists its findings worst first.
        regraded = graded._replace(
            findings=reliable_ids,
            severity=case.severity(worst),
            confidence=case.confidence(worst),
            mitre=worst.finding.mitre,
        )
        indicators.append(regraded)
    return indicators


def _is_reliable(case: Case, entry: Observation) -> bool:
    """Return whether the finding is more than `possible`, or was confirmed on review.

    A rule may block traffic, and what is only possible is often a harmless program.
    """
    return case.confidence(entry) != "possible" or case.status(entry) == "confirmed"
