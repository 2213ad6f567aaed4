"""The registries of checks, one for each group, and the kinds of finding that their checks declare.

A new check is one new file in its group's package, with a function that has the `check` decorator.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from capsift.registry import LAST, Registry

from .finding_kinds import YARA_MATCH, Kind
from .findings import Finding

if TYPE_CHECKING:
    from .diff.alignment import Alignment
    from .http.context import HttpContext
    from .network.context import NetworkContext
    from .threats.context import ThreatContext

Context = TypeVar("Context")
CheckFunction = Callable[[Context], Iterable[Finding]]


class CannotCheck(Exception):
    """Raised by a check if the capture lacks what it needs. The message says what that is.

    The findings that the check has yielded by then are kept.
    """


@dataclass(frozen=True)
class Check(Generic[Context]):
    name: str
    run: CheckFunction[Context]
    kinds: Sequence[Kind]
    """The kinds of finding that it may yield."""


HTTP_CHECKS: "Registry[Check[HttpContext]]" = Registry("check", "capsift.checks.http")
NETWORK_CHECKS: "Registry[Check[NetworkContext]]" = Registry("check", "capsift.checks.network")
THREAT_CHECKS: "Registry[Check[ThreatContext]]" = Registry("check", "capsift.checks.threats")
DIFF_CHECKS: "Registry[Check[Alignment]]" = Registry("check", "capsift.checks.diff")


def check(
    group: Registry[Check[Context]], name: str, *, kinds: Sequence[Kind | str], order: float = LAST
) -> Callable[[CheckFunction[Context]], CheckFunction[Context]]:
    """Return a decorator that registers a check: a function that takes its group's context and yields findings.

    `kinds` lists every kind of finding that it may yield, as a `Kind` or just a name. Findings of equal severity are
    sorted by `order`, so the check for a cause should have a lower one than the checks for its symptoms.
    """
    declared = [_as_kind(kind) for kind in kinds]

    def register(function: CheckFunction[Context]) -> CheckFunction[Context]:
        group.add(name, Check(name, function, declared), order)
        return function

    return register


def _as_kind(kind: Kind | str) -> Kind:
    if isinstance(kind, Kind):
        return kind
    return Kind(kind)


def all_kinds() -> dict[str, Kind]:
    """Return every kind of finding by its name."""
    checks: list[Check[Any]] = []
    for group in (HTTP_CHECKS, NETWORK_CHECKS, THREAT_CHECKS, DIFF_CHECKS):
        checks += group.values()
    kinds = {YARA_MATCH.name: YARA_MATCH}  # A case's step gives this kind, so no check declares it.
    for registered in checks:
        for kind in registered.kinds:
            # If several checks declare the same kind, prefer the declaration that says who the hostile party is.
            if kind.suspect or kind.name not in kinds:
                kinds[kind.name] = kind
    return kinds


def kind_named(name: str) -> Kind:
    """Return the registered kind with this name, or a default `Kind` if no check declares it."""
    return all_kinds().get(name) or Kind(name)
