"""Runs a playbook. Each step's result is in the case before the next step begins."""

import json
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from msgspec.structs import replace

from capsift import progress
from capsift.wording import counted

from .harvest import FINDING_TOOLS, findings_in, gaps_in
from .investigation import Investigation
from .model import Observation, Run, StepResult
from .playbook import ANY_KIND, Playbook, Step, filled

Reply = dict[str, Any]
RunTool = Callable[[str, Mapping[str, Any]], Reply]
"""Calls a tool on the case's capture and gives the masked reply, with its `success` and `data` or `error`."""

MOST_REPEATS = 5
MOST_FINDINGS = 200
_ITEM_NAMES = ("rows", "files", "credentials", "cookies", "tokens", "inputs", "lines")


class _Failed(Exception):
    pass


class _Skip(NamedTuple):
    reason: str
    is_gap: bool
    """It leaves something unexamined."""


class PlaybookRunner:
    def __init__(self, investigation: Investigation, run_tool: RunTool) -> None:
        self._investigation, self._run_tool = investigation, run_tool
        self._replies: dict[str, Reply] = {}
        self._found: dict[str, Observation] = {}
        self._unchecked: set[str] = set()
        self._has_failed = False

    def run(self, playbook: Playbook) -> None:
        run = Run(playbook.name, [step.id for step in playbook.steps])
        self._run_id = self._investigation.add(run)
        jump: Step | None = None
        for number, step in enumerate(playbook.steps):
            progress.report(f"step {step.id}", number / len(playbook.steps))
            if jump and jump.on_finding != step.id:
                self._keep(self._result(step, "skipped", f"step {jump.id} had a finding"), is_gap=True)
            else:
                jump = step if self._take(step) and step.on_finding != "continue" else None

    def _take(self, step: Step) -> bool:
        """True if it found something."""
        if skip := self._reason_to_skip(step):
            self._keep(self._result(step, "skipped", skip.reason), is_gap=skip.is_gap)
            return False
        if not step.for_each:
            return self._call(step, step.arguments)
        calls: dict[str, tuple[dict[str, Any], str]] = {}
        for entry in self._matching(step.for_each):
            if None not in (arguments := filled(step.arguments, _variables(entry))).values():
                calls.setdefault(json.dumps(arguments, default=str), (arguments, entry.id))
        found = [self._call(step, arguments, about) for arguments, about in list(calls.values())[:MOST_REPEATS]]
        if not calls:
            self._keep(self._result(step, "skipped", "its findings lack the values that it needs"))
        elif left := len(calls) - len(found):
            reason = counted(left, "further [finding was|findings were] not followed up")
            self._keep(self._result(step, "skipped", reason), is_gap=True)
        return any(found)

    def _reason_to_skip(self, step: Step) -> _Skip | None:
        for kinds in filter(None, (step.when, step.for_each)):
            if not self._matching(kinds):
                unchecked = ", ".join(kind for kind in kinds if kind in self._unchecked)
                doubt = "an earlier step failed" if self._has_failed else unchecked and f"{unchecked} was not checked"
                reason = f"no finding called for it, but {doubt}" if doubt else "no finding called for it"
                return _Skip(reason, is_gap=self._has_failed)
        if found := self._matching(step.unless):
            return _Skip(f"{found[0].id} ({found[0].finding.kind}) was found", is_gap=False)
        survey = self._investigation.subject.survey
        if step.needs and not set(step.needs) & set(survey.holds):
            # That packets hold no SMB is an answer. That there are no packets leaves the question open.
            lacking = " or ".join(step.needs) if survey.has_packets else "packets"
            return _Skip(f"the capture holds no {lacking}", is_gap=not survey.has_packets)
        return None

    def _matching(self, kinds: list[str]) -> list[Observation]:
        return [entry for entry in self._found.values() if ANY_KIND in kinds or entry.finding.kind in kinds]

    def _call(self, step: Step, arguments: dict[str, Any], about: str = "") -> bool:
        result = self._result(step, "done", arguments=arguments)
        result.description += f" ({about})" if about else ""
        try:
            reply = self._reply(step.tool, arguments)
        except _Failed as failure:
            result.status, result.detail, self._has_failed = "failed", str(failure), True
            self._keep(result, is_gap=True)
            return False
        self._unchecked |= {gap["check"] for gap in reply.get("not_checked", ())}
        findings = [f for f in findings_in(step.tool, reply) if ANY_KIND in step.keep or f.kind in step.keep]
        observations = [self._investigation.observe(finding, step.tool) for finding in findings[:MOST_FINDINGS]]
        result.reply = {key: value for key, value in reply.items() if key not in ("findings", "coverage")}
        result.detail, result.gaps = _outcome(step.tool, reply, len(findings)), gaps_in(step.tool, reply)
        if more := len(findings[MOST_FINDINGS:]):
            result.gaps.append(f"Step {step.id} had {more} more findings than a case takes; {step.tool} lists them.")
        ids = self._investigation.add_result(result, observations)
        self._found |= {new: replace(entry, id=new) for new, entry in zip(ids, observations, strict=True)}
        return bool(findings)

    def _reply(self, tool: str, arguments: dict[str, Any]) -> Reply:
        """With all the pages, where findings are taken from them. A call that two steps make is made once."""
        key = json.dumps([tool, arguments], sort_keys=True, default=str)
        if key not in self._replies:
            reply = page = self._page(tool, arguments)
            while tool in FINDING_TOOLS and page.get("next_offset") is not None:
                page = self._page(tool, {**arguments, "offset": page["next_offset"], "limit": MOST_FINDINGS})
                reply = {**page, "findings": reply["findings"] + page["findings"]}
            self._replies[key] = reply
        return self._replies[key]

    def _page(self, tool: str, arguments: dict[str, Any]) -> Reply:
        envelope = self._run_tool(tool, arguments)
        if not envelope["success"]:
            raise _Failed(f"{envelope['error']['error_type']}: {envelope['error']['message']}")
        return dict(envelope["data"])

    def _result(self, step: Step, status: Any, detail: str = "", arguments: dict[str, Any] | None = None) -> StepResult:
        return StepResult(self._run_id, step.id, step.description, step.tool, status, detail, arguments or {})

    def _keep(self, result: StepResult, *, is_gap: bool = False) -> None:
        if is_gap:
            what = "failed" if result.status == "failed" else "was skipped"
            result.gaps = [
                f"Step {result.step} ({result.description or result.tool}) {what}: {result.detail.rstrip('.')}."
            ]
        self._investigation.add(result)


def _variables(entry: Observation) -> dict[str, Any]:
    evidence, hosts = entry.finding.evidence, [*entry.finding.hosts, None, None]
    transport, stream = entry.incident.connection or (None, None)
    return {
        "$frame": next(iter(evidence.frames), None),
        "$index": next(iter(evidence.indexes), None),
        "$filter": evidence.filter if evidence.filter and "<REDACTED" not in evidence.filter else None,
        "$transport": transport,
        "$stream": stream,
        "$host": hosts[0],
        "$peer": hosts[1],
    }


def _outcome(tool: str, reply: Reply, findings: int) -> str:
    items = next((name for name in _ITEM_NAMES if name in reply), None)
    parts = [counted(reply.get("total", 0), f"[{items[:-1]}|{items}]")] if items else []
    if findings or tool in FINDING_TOOLS:
        parts.append(counted(findings, "[finding|findings]"))
    return ", ".join(parts)
