"""The section "Summary": the conclusion, the main cause, other serious problems, and totals."""

from collections import Counter
from collections.abc import Iterator

from capsift.cases.case import Case
from capsift.cases.cause_chains import Chain
from capsift.cases.indicators import indicators_of
from capsift.cases.investigated_capture import CaptureState
from capsift.cases.model import ANALYST
from capsift.cases.reports.advice import advice_for
from capsift.cases.reports.chain_ranking import is_serious, ranked_chains
from capsift.cases.reports.executive_summary import gist, next_step, opening_of
from capsift.cases.reports.outline import Answers, Badge, Block, Bullets, Line, Paragraph, Reference
from capsift.checks.findings import SEVERITIES
from capsift.checks.grouping import grouped
from capsift.wording import counted

from .capture import STATE_SENTENCES

_MAX_OTHER_KINDS = 6
_MAX_LIMITS = 3


def summary(case: Case, state: CaptureState) -> Iterator[Block]:
    for paragraph in case.conclusion.split("\n\n"):
        if paragraph.strip():
            yield Paragraph(" ".join(paragraph.split()))
    opening = opening_of(case)
    answers: list[tuple[str, Line]] = [
        ("Cause", opening.cause),
        ("Impact", opening.impact),
        ("Next step", opening.next_step),
    ]
    if opening.limits:
        limits = opening.limits[:_MAX_LIMITS]
        if len(opening.limits) > _MAX_LIMITS:
            limits.append("There are more under Not examined.")
        answers.append(("Limits", " ".join(limits)))
    yield Answers(answers)
    yield from _other_problems(case)
    yield Paragraph(" ".join(_totals(case)))
    if state != "unchanged":
        yield Paragraph(STATE_SENTENCES[state])


def _other_problems(case: Case) -> Iterator[Block]:
    """Yield a line for each further kind of serious problem, since "Cause" names only the most important one."""
    chains_after_opening = ranked_chains(case)[1:]
    others = [chain for chain in chains_after_opening if is_serious(case, chain)]
    others.sort(key=lambda chain: SEVERITIES.index(case.severity(chain.root)), reverse=True)
    groups = list(grouped(others, lambda chain: chain.root.finding.kind).values())
    if not groups:
        return
    lines = [_problem_line(case, chains) for chains in groups[:_MAX_OTHER_KINDS]]
    if len(groups) > _MAX_OTHER_KINDS:
        lines.append([counted(len(groups) - _MAX_OTHER_KINDS, "more [kind of problem is|kinds are] under Findings.")])
    yield Paragraph("Also needs attention:")
    yield Bullets(lines)


def _problem_line(case: Case, chains: list[Chain]) -> list[str]:
    """Describe the first of several problems of one kind, and count the others."""
    root = chains[0].root
    sentences = [advice_for(root.finding.kind).cause, gist(root)]
    if case.confidence(root) == "possible" and case.status(root) != "confirmed":
        sentences.append("This is only a possibility.")
    if root.origin != ANALYST:
        sentences.append(next_step(root))
    line = [Badge(case.severity(root)), f" {' '.join(sentences).strip()} See ", Reference(root.id)]
    if len(chains) > 1:
        line.append(f", and {len(chains) - 1} more of this kind")
    return [*line, "."]


def _totals(case: Case) -> Iterator[str]:
    """Yield sentences that say how much was found, reviewed and run."""
    findings = case.findings()
    if findings:
        severities = Counter(map(case.severity, findings))
        by_severity = ", ".join(f"{count} {severity}" for severity, count in severities.items())
        yield f"{counted(len(findings), '[finding|findings]')} ({by_severity})."
        yield _review_sentence(case)
    indicators = indicators_of(case)
    if indicators:
        yield counted(len(indicators), "[indicator|indicators] of compromise.")

    playbooks = ", ".join(run.playbook for run in case.latest_runs())
    yield f"Playbooks run: {playbooks or 'none'}."
    if case.gaps():
        yield "What was left out is under Not examined."


def _review_sentence(case: Case) -> str:
    reviewed = 0
    for entry in case.findings():
        if entry.origin == ANALYST or case.status(entry) == "confirmed":
            reviewed += 1
    if not reviewed:
        return "No finding has been confirmed by an analyst."
    return f"An analyst entered or confirmed {reviewed} of them."
