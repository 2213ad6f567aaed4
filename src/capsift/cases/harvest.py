"""What a case takes from a tool's reply: its findings, and what it could not look at."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any

import msgspec

from capsift.checks.findings import Evidence, Finding
from capsift.wording import quoted

FINDING_TOOLS = ("diagnose", "detect_threats")
YARA_MATCH = "yara_match"


def findings_in(tool: str, reply: dict[str, Any]) -> Iterator[Finding]:
    if tool in FINDING_TOOLS:
        for shown in reply["findings"]:
            yield msgspec.convert({"evidence": {}, **shown, "time": _seconds(shown.get("time", ""))}, Finding)
    elif tool == "extract_files":
        yield from (_matched_file(file) for file in reply["files"] if file.get("yara"))


def _seconds(time: str) -> float | None:
    """A time may be masked in part, where a password is a number that it holds."""
    try:
        return datetime.fromisoformat(time).timestamp()
    except ValueError:
        return None


def _matched_file(file: dict[str, Any]) -> Finding:
    summary = (
        f"The file {quoted(file.get('name', ''))} ({quoted(file.get('origin', ''))}) matches YARA rules: "
        f"{', '.join(file['yara'])}. A match says what a file is, not that it is hostile."
    )
    indexes = [file["index"]] if "index" in file else []
    evidence = Evidence(indexes, file.get("frames", []), "extract_files(yara=true)", numbers={"sha256": file["sha256"]})
    return Finding(YARA_MATCH, "medium", "possible", summary, evidence)


def gaps_in(tool: str, reply: dict[str, Any]) -> list[str]:
    unchecked: dict[str, list[str]] = {}
    for gap in reply.get("not_checked", ()):
        unchecked.setdefault(gap["reason"].rstrip("."), []).append(gap["check"])
    gaps = [f"{tool} could not check {', '.join(checks)}: {reason}." for reason, checks in unchecked.items()]
    if unseen := max(reply.get("yara_matched", 0) - len(reply.get("files", ())), 0):
        gaps.append(f"{unseen} more files match YARA rules than the step lists; extract_files shows them.")
    return gaps + list(reply.get("coverage", ()))
