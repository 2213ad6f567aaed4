"""Runs checks and collects their results, so that a check that failed is never taken for a clean one."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from capsift import cache, progress
from capsift.errors import DISK_FULL, CapsiftError
from capsift.redaction.marks import OwnText
from capsift.registry import is_component_fault, log_traceback

from .findings import SEVERITIES, Finding
from .registry import CannotCheck, Check, Context


class UndeclaredKind(Exception):
    """A check yielded a kind of finding that its registration does not list."""


@dataclass
class CheckResults:
    findings: list[Finding] = field(default_factory=list)
    """Worst first, and otherwise in the order of the checks."""
    checked: list[str] = field(default_factory=list)
    """The names of the checks that ran to their end."""
    not_checked: dict[str, str] = field(default_factory=dict)
    """The reason for each check that could not run, by its name."""


def run_checks(checks: Iterable[Check[Context]], context: Context, results: CheckResults) -> None:
    """Add what the checks find to `results`. One that cannot run, or has a fault, goes under `not_checked`.

    Raises an error that is not the check's own, such as a damaged index or a full disk.
    """
    checks = list(checks)
    for number, check in enumerate(checks):
        progress.report("checking", number / len(checks))
        name = OwnText(check.name)
        try:
            results.findings += _findings_of(check, context)
        except Exception as error:
            if must_reach_caller(error):
                raise
            results.not_checked[name] = _report_failure(name, error)
        else:
            results.checked.append(name)
    results.findings.sort(key=lambda finding: SEVERITIES.index(finding.severity), reverse=True)


def _findings_of(check: Check[Context], context: Context) -> list[Finding]:
    findings = list(check.run(context))
    declared = {kind.name for kind in check.kinds}
    if any(finding.kind not in declared for finding in findings):
        raise UndeclaredKind
    return findings


def must_reach_caller(error: Exception) -> bool:
    """Return whether the error is a failure of the index or the machine, which no other check would escape."""
    if cache.is_damage(error):
        return True
    if isinstance(error, CapsiftError):
        return str(error) == DISK_FULL
    return not is_component_fault(error)


def _report_failure(name: str, error: Exception) -> str:
    """Return the reason to show under `not_checked`. A fault in the check itself is logged too."""
    if isinstance(error, CannotCheck | CapsiftError):
        return str(error)
    log_traceback(f"The check {name}", error)
    return OwnText(f"the check failed with {type(error).__name__}")
