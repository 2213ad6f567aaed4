"""Ranks a case's chains, each a root cause with its symptoms, by how much they matter."""

from typing import NamedTuple

from capsift.cases.case import Case
from capsift.cases.cause_chains import Chain, chains_in
from capsift.checks.findings import SEVERITIES

from .advice import advice_for


class _Importance(NamedTuple):
    """The sort key of a chain. Earlier fields weigh more."""

    is_serious: bool
    is_fault_or_attack: bool
    """False for mere information, and for a weakness that has broken nothing yet."""
    worst_severity: int
    is_confirmed: bool
    is_more_than_possible: bool


def ranked_chains(case: Case) -> list[Chain]:
    """Return the chains, the one that matters most first."""

    def importance(chain: Chain) -> _Importance:
        root = chain.root
        return _Importance(
            is_serious=is_serious(case, chain),
            is_fault_or_attack=case.severity(root) != "info" and not advice_for(root.finding.kind).exposure,
            worst_severity=_worst_severity(case, chain),
            is_confirmed=case.status(root) == "confirmed",
            is_more_than_possible=case.confidence(root) != "possible",
        )

    return sorted(chains_in(case), key=importance, reverse=True)


def is_serious(case: Case, chain: Chain) -> bool:
    return _worst_severity(case, chain) >= SEVERITIES.index("medium")


def is_mere_information(case: Case, chain: Chain) -> bool:
    return _worst_severity(case, chain) == SEVERITIES.index("info")


def _worst_severity(case: Case, chain: Chain) -> int:
    return max(SEVERITIES.index(case.severity(entry)) for entry in chain.entries)
