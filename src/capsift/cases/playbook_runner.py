"""Runs a playbook, a saved sequence of tool calls, and stores each step's result in the case before the next starts."""

import json
from typing import Any, NamedTuple

from msgspec.structs import replace

from capsift import progress
from capsift.checks.cause_ordering import chains_of
from capsift.checks.findings import Finding
from capsift.checks.grouping import grouped
from capsift.wording import counted

from .capture_contents import first_or_none
from .investigation import Investigation
from .model import Observation, Run, StepResult, StepStatus
from .playbook import ANY_KIND, CONTINUE, Playbook, Step, fill_variables
from .redaction import has_placeholder
from .step_calls import CallFailed, CallResult, StepRules, call_tool

MAX_REPEATS = 5
MAX_FINDINGS = 200


class Skip(NamedTuple):
    reason: str
    is_gap: bool
    """Whether skipping the step leaves something unexamined."""


class FollowUp(NamedTuple):
    """One call of a `for_each` step."""

    finding_id: str
    arguments: dict[str, Any]


class PlaybookRunner:
    """Runs one playbook. It keeps the state of that run, so an instance cannot be reused."""

    def __init__(self, investigation: Investigation, rules: StepRules) -> None:
        self._investigation = investigation
        self._rules = rules
        self._run_id = ""
        self._results_by_call: dict[str, CallResult] = {}
        self._findings_by_id: dict[str, Observation] = {}
        self._not_checked: set[str] = set()
        """The names that the calls so far have listed under `not_checked`."""
        self._has_failed_step = False

    def run(self, playbook: Playbook) -> None:
        self._run_id = self._investigation.add(Run(playbook.name, [step.id for step in playbook.steps]))
        # A step that finds something may jump ahead: its `on_finding` is then the id of the step to resume at, or
        # "stop", which no step has as its id. The steps that it jumps over are recorded as skipped.
        jumping_step: Step | None = None
        for position, step in enumerate(playbook.steps):
            progress.report(f"step {step.id}", position / len(playbook.steps))
            if jumping_step and step.id != jumping_step.on_finding:
                self._record_skip(step, Skip(f"step {jumping_step.id} had a finding", is_gap=True))
                continue
            found_something = self._run_step(step)
            jumps = found_something and step.on_finding != CONTINUE
            jumping_step = step if jumps else None

    def _run_step(self, step: Step) -> bool:
        """Run the step, and return whether it found something."""
        skip = self._reason_to_skip(step)
        if skip:
            self._record_skip(step, skip)
            return False
        if step.for_each:
            return self._run_for_each(step)
        return self._run_call(step, step.arguments)

    def _run_for_each(self, step: Step) -> bool:
        """Run the step once for each earlier finding that it selects. Returns whether any call found something."""
        follow_ups = self._follow_ups(step)
        if not follow_ups:
            self._record_skip(step, Skip("its findings lack the values that it needs", is_gap=False))
        found_something = False
        for follow_up in follow_ups[:MAX_REPEATS]:
            described = replace(step, description=f"{step.description} ({follow_up.finding_id})")
            if self._run_call(described, follow_up.arguments):
                found_something = True
        if len(follow_ups) > MAX_REPEATS:
            reason = counted(len(follow_ups) - MAX_REPEATS, "further [finding was|findings were] not followed up")
            self._record_skip(step, Skip(reason, is_gap=True))
        return found_something

    def _follow_ups(self, step: Step) -> list[FollowUp]:
        """Return the distinct calls to make. A finding is skipped if it has no value for a variable of the step."""
        follow_ups: dict[str, FollowUp] = {}
        for entry in self._findings_of_kinds(step.for_each):
            arguments = fill_variables(step.arguments, _variables_of(entry))
            if None not in arguments.values():
                follow_ups.setdefault(_call_key(step.tool, arguments), FollowUp(entry.id, arguments))
        return list(follow_ups.values())

    def _reason_to_skip(self, step: Step) -> Skip | None:
        # `when`, `for_each` and `unless` each list kinds of finding. An empty list sets no condition.
        for kinds in (step.when, step.for_each):
            if kinds and not self._findings_of_kinds(kinds):
                return self._skip_without_finding(kinds)
        excluding = first_or_none(self._findings_of_kinds(step.unless))
        if excluding:
            return Skip(f"{excluding.id} ({excluding.finding.kind}) was found", is_gap=False)
        return self._skip_for_unmet_needs(step)

    def _skip_for_unmet_needs(self, step: Step) -> Skip | None:
        """Return a `Skip` if the step needs certain content, such as a protocol, and the capture holds none of it."""
        summary = self._investigation.subject.summary
        if not step.needs or any(need in summary.holds for need in step.needs):
            return None
        # If the packets contain no SMB, an SMB step has nothing to examine. Without packets, nobody can tell.
        if summary.has_packets:
            return Skip(f"the capture holds no {' or '.join(step.needs)}", is_gap=False)
        return Skip("the capture holds no packets", is_gap=True)

    def _skip_without_finding(self, kinds: list[str]) -> Skip:
        """Return the `Skip` for a step that needs a finding of these kinds, when there is none.

        Its reason mentions a failed step or a check that did not run, since either may have missed such a finding.
        """
        reason = "no finding called for it"
        if self._has_failed_step:
            return Skip(f"{reason}, but an earlier step failed", is_gap=True)
        not_checked = [kind for kind in kinds if kind in self._not_checked]
        if not_checked:
            reason += f", but {', '.join(not_checked)} was not checked"
        return Skip(reason, is_gap=False)

    def _findings_of_kinds(self, kinds: list[str]) -> list[Observation]:
        """Return the findings of these kinds that this run has recorded so far."""
        return [entry for entry in self._findings_by_id.values() if _has_kind(entry.finding, kinds)]

    def _run_call(self, step: Step, arguments: dict[str, Any]) -> bool:
        """Make one call and record its result. Returns whether it found something."""
        try:
            call = self._cached_call(step.tool, arguments)
        except CallFailed as failure:
            self._record_failure(step, arguments, str(failure))
            return False
        self._not_checked.update(call.not_checked)
        findings = _findings_to_keep(step, call)
        self._record_success(step, arguments, call, findings)
        return bool(findings)

    def _record_success(self, step: Step, arguments: dict[str, Any], call: CallResult, findings: list[Finding]) -> None:
        result = self._result(step, "done", _describe_counts(call, len(findings)))
        result.arguments = arguments
        result.reply = call.reply
        result.gaps = _gaps(step, call, len(findings))

        observations = []
        for chain in chains_of(findings[:MAX_FINDINGS]):
            observations += self._investigation.observe_chain(chain, step.tool)
        ids = self._investigation.add_result(result, observations)
        for entry_id, observation in zip(ids, observations, strict=True):
            self._findings_by_id[entry_id] = replace(observation, id=entry_id)

    def _cached_call(self, tool: str, arguments: dict[str, Any]) -> CallResult:
        """Return the result of the call. If several steps make the same call, it runs only once."""
        key = _call_key(tool, arguments)
        if key not in self._results_by_call:
            self._results_by_call[key] = call_tool(self._investigation.source, self._rules, tool, arguments)
        return self._results_by_call[key]

    def _record_failure(self, step: Step, arguments: dict[str, Any], message: str) -> None:
        self._has_failed_step = True
        result = self._result(step, "failed", message)
        result.arguments = arguments
        result.gaps = [f"{_label(step)} failed: {message.rstrip('.')}."]
        self._investigation.add(result)

    def _record_skip(self, step: Step, skip: Skip) -> None:
        result = self._result(step, "skipped", skip.reason)
        if skip.is_gap:
            result.gaps = [f"{_label(step)} was skipped: {skip.reason}."]
        self._investigation.add(result)

    def _result(self, step: Step, status: StepStatus, detail: str) -> StepResult:
        return StepResult(self._run_id, step.id, step.description, step.tool, status, detail)


def _findings_to_keep(step: Step, call: CallResult) -> list[Finding]:
    """Return the call's findings of the kinds that the step keeps, together with their causes and symptoms."""
    findings = []
    for chain in chains_of(call.findings):
        if any(_has_kind(finding, step.keep) for finding in chain):
            findings += chain
    return findings


def _has_kind(finding: Finding, kinds: list[str]) -> bool:
    return ANY_KIND in kinds or finding.kind in kinds


def _call_key(tool: str, arguments: dict[str, Any]) -> str:
    return json.dumps([tool, arguments], sort_keys=True, default=str)


def _label(step: Step) -> str:
    return f"Step {step.id} ({step.description or step.tool})"


def _variables_of(entry: Observation) -> dict[str, Any]:
    """Return the value of each of `playbook.VARIABLES`, or None where the finding has none."""
    evidence = entry.finding.evidence
    transport, stream = entry.incident.connection or (None, None)
    has_usable_filter = evidence.filter and not has_placeholder(evidence.filter)
    return {
        "$frame": first_or_none(evidence.frames),
        "$index": first_or_none(evidence.indexes),
        "$filter": evidence.filter if has_usable_filter else None,
        "$transport": transport,
        "$stream": stream,
        "$host": first_or_none(entry.finding.hosts),
        "$peer": first_or_none(entry.finding.peers),
    }


def _describe_counts(call: CallResult, finding_count: int) -> str:
    """Summarise a step's result, such as "12 files, 1 finding"."""
    parts = []
    if call.item_count:
        parts.append(call.item_count)
    if finding_count or call.ran_checks:
        parts.append(counted(finding_count, "[finding|findings]"))
    return ", ".join(parts)


def _gaps(step: Step, call: CallResult, finding_count: int) -> list[str]:
    """Return sentences that say what the step did not examine or did not record."""
    gaps = []
    checks_by_reason = grouped(call.not_checked, lambda check: call.not_checked[check].rstrip("."))
    for reason, checks in checks_by_reason.items():
        gaps.append(f"{step.tool} could not check {', '.join(checks)}: {reason}.")
    gaps += call.coverage
    if finding_count > MAX_FINDINGS:
        excess = finding_count - MAX_FINDINGS
        gaps.append(f"Step {step.id} had {excess} more findings than a case takes; {step.tool} lists them.")
    return gaps
