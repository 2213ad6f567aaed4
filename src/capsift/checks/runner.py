"""Runs checks and collects their findings. A check that fails is listed as not checked, so it cannot pass as clean."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from capsift import cache, progress
from capsift.component_failures import is_component_fault, log_traceback
from capsift.errors import DISK_FULL, CapsiftError
from capsift.redaction.reply_types import OwnText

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
    """Run the checks and add their findings to `results`. One that cannot run or crashes goes under `not_checked`.

    An error that is not specific to one check, such as a damaged index or a full disk, is raised instead.
    """
    checks = list(checks)
    for number, check in enumerate(checks):
        progress.report("checking", number / len(checks))
        _run_check(check, context, results)
    results.findings.sort(key=lambda finding: SEVERITIES.index(finding.severity), reverse=True)


def _run_check(check: Check[Context], context: Context, results: CheckResults) -> None:
    """Add the check's findings to `results`. Those before a CannotCheck are kept, and those before a crash are not."""
    name = OwnText(check.name)
    declared_kinds = {kind.name for kind in check.kinds}
    findings = []
    try:
        for finding in check.run(context):
            if finding.kind not in declared_kinds:
                raise UndeclaredKind
            findings.append(finding)
    except Exception as error:
        if must_reach_caller(error):
            raise
        results.not_checked[name] = _report_failure(name, error)
        if isinstance(error, CannotCheck):
            results.findings += findings
    else:
        results.checked.append(name)
        results.findings += findings


def must_reach_caller(error: Exception) -> bool:
    """Return whether the error comes from the index or the machine, and so would break the other checks too."""
    if cache.is_damage(error):
        return True
    if isinstance(error, CapsiftError):
        return str(error) == DISK_FULL  # any other refusal concerns only the check that met it
    return not is_component_fault(error)


def _report_failure(name: str, error: Exception) -> str:
    """Return the reason to show under `not_checked`. A fault in the check itself is logged too."""
    if isinstance(error, CannotCheck | CapsiftError):
        return str(error)
    log_traceback(f"The check {name}", error)
    return OwnText(f"the check failed with {type(error).__name__}")
