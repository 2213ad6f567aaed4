"""Extracts what a case records from the result of a playbook's step: findings, and checks that could not run."""

from capsift.checks.finding_kinds import YARA_MATCH
from capsift.checks.findings import Evidence, Finding
from capsift.checks.runner import CheckResults
from capsift.extract.files.all_files import ExtractedFile
from capsift.library.extraction import FoundFiles
from capsift.redaction.redactor import Redactor
from capsift.redaction.reply_types import OwnText
from capsift.redaction.structured_data import redact_data
from capsift.replies.paging import LONGEST_CELL
from capsift.wording import quoted

from .redaction import redact_struct


def findings_in(result: object, redactor: Redactor) -> list[Finding]:
    """Return the result's findings, masked as a reply would mask them.

    A file that matches YARA rules is a finding too.
    """
    findings = []
    if isinstance(result, CheckResults):
        for finding in result.findings:
            findings.append(redact_struct(finding, redactor, LONGEST_CELL))
    elif isinstance(result, FoundFiles):
        for found in result.files:
            if found.yara_matches:
                findings.append(_yara_finding(found.file, found.yara_matches, redactor))
    return findings


def _yara_finding(file: ExtractedFile, rule_names: list[str], redactor: Redactor) -> Finding:
    """Return the finding for a file that matches YARA rules.

    Only the file's name and origin are masked. Masking the whole summary could hide a random-looking rule name.
    """
    name = quoted(redact_data(file.name, redactor, LONGEST_CELL))
    origin = quoted(redact_data(file.origin, redactor, LONGEST_CELL))
    summary = (
        f"The file {name} ({origin}) matches YARA rules: {', '.join(rule_names)}. "
        "A match says what a file is, not that it is hostile."
    )
    evidence = Evidence(frames=file.frames, call="extract_files(yara=true)", numbers={"sha256": OwnText(file.sha256)})
    if file.index is not None:
        evidence.indexes = [file.index]
    return Finding(YARA_MATCH.name, "medium", "possible", summary, evidence)


def not_checked_in(result: object, redactor: Redactor) -> dict[str, str]:
    """Return the masked reason for each check that could not run, by the check's name."""
    if not isinstance(result, CheckResults):
        return {}
    return {check: redactor.text(reason) for check, reason in result.not_checked.items()}
