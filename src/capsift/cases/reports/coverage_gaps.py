"""Picks, from all that a case did not examine, the gaps that could change its report's conclusion."""

from collections.abc import Iterator

from capsift.cases.case import Case
from capsift.cases.model import StepResult
from capsift.checks.grouping import distinct
from capsift.wording import counted

# These checks have nothing to examine in many healthy captures, so that is no gap. If TLS sessions hide their
# certificates, the capture's own coverage notes already say so.
_ROUTINELY_NOT_CHECKED = ("http", "threat_list", "arp_spoofing", "bad_certificate")


def ran_checks(case: Case) -> bool:
    """Return whether a step has called `diagnose` or `detect_threats` with success: its reply then has `checked`."""
    return any("checked" in result.reply for result in case.latest_steps())


def limits_of(case: Case) -> list[str]:
    """Return a sentence for each gap in what was examined that could change the report's conclusion."""
    summary = case.subject.summary
    limits = []
    if not summary.facts.get("packets") and not summary.facts.get("requests"):
        limits.append("The capture holds no traffic.")
    limits += _limits_of_steps(case.latest_steps(), summary.has_packets)
    limits += _limits_of_runs(case)
    limits += summary.coverage
    return distinct(f"{limit.rstrip('.')}." for limit in limits)


def _limits_of_steps(steps: list[StepResult], has_packets: bool) -> Iterator[str]:
    for result in steps:
        yield from _checks_not_run(result, has_packets)
    failed = [result for result in steps if result.status == "failed"]
    if failed:
        yield counted(len(failed), "[step|steps] failed.")


def _limits_of_runs(case: Case) -> Iterator[str]:
    runs = case.latest_runs()
    if any(case.unfinished(run) for run in runs):
        yield "The investigation was interrupted."
    playbooks = [run.playbook for run in runs]
    if playbooks and "triage" not in playbooks:
        yield f"Only the checks of {', '.join(playbooks)} were run; the playbook triage runs them all."


def _checks_not_run(result: StepResult, has_packets: bool) -> list[str]:
    """Return a sentence for each check that the step could not run, unless that was to be expected."""
    if result.tool == "detect_threats" and not has_packets:
        return []  # Most of its checks need packets, which a HAR file or a proxy's session never has.
    sentences = []
    for skipped in result.reply.get("not_checked", []):
        names_a_check = isinstance(skipped, dict)  # a list that was cut to size also has a note that says so
        if names_a_check and skipped["check"] not in _ROUTINELY_NOT_CHECKED:
            sentences.append(f"Some checks could not run: {skipped['reason']}")
    return sentences
