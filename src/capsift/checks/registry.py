"""The registries of checks, one for each group, and the kinds of finding that their checks declare.

A new check is one new file in its group's package, with a function that has the `check` decorator.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from capsift.registry import LAST, Registry

from .findings import Finding
from .kinds import YARA_MATCH, Kind

if TYPE_CHECKING:
    from .diff.alignment import Alignment
    from .http.context import HttpContext
    from .network.context import NetworkContext
    from .threats.context import ThreatContext

Context = TypeVar("Context")
CheckFunction = Callable[[Context], Iterable[Finding]]


class CannotCheck(Exception):
    """Raised by a check if the capture lacks what it needs. The message says what that is."""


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
    """Register the decorated function, which takes its group's context and yields findings.

    `kinds` are all that it may yield; one without a suspect can be given by its name. `order` ranks findings of the
    same severity, so the check of a cause comes before the checks of its symptoms.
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
    kinds = {YARA_MATCH.name: YARA_MATCH}
    for registered in checks:
        for kind in registered.kinds:
            # Several checks may yield one kind. The declaration that names its suspect counts.
            if kind.suspect or kind.name not in kinds:
                kinds[kind.name] = kind
    return kinds


def kind_named(name: str) -> Kind:
    """Return the registered kind, or a plain one for any other name, such as an analyst's or an old case's."""
    return all_kinds().get(name) or Kind(name)
