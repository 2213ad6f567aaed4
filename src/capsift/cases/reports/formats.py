"""Chooses the format of a case's report, and calls its renderer."""

from pathlib import Path

from capsift.cases.case import Case
from capsift.cases.investigated_capture import CaptureState
from capsift.cases.model import Format
from capsift.errors import NotFound

from . import html, indicator_csv, json_report, markdown, stix
from .rules import RULE_FORMATS
from .sections import outline_of

# The first match wins, so `.stix.json` must come before `.json`.
_BY_ENDING: dict[tuple[str, ...], Format] = {
    (".html", ".htm"): "html",
    (".stix.json", ".stix"): "stix",
    (".json",): "json",
    (".csv",): "csv",
    (".rules",): "suricata",
    (".yml", ".yaml"): "sigma",
    (".yar", ".yara"): "yara",
}


def format_of(path: Path | None) -> Format:
    """Return the format that the path's ending stands for, by default Markdown."""
    if path:
        for endings, format in _BY_ENDING.items():
            if path.name.lower().endswith(endings):
                return format
    return "markdown"


def render(case: Case, format: Format, state: CaptureState) -> str:
    """Return the report in this format.

    Raises NotFound if the format is one of detection rules and none of the case's indicators suits it.
    """
    match format:
        case "markdown":
            return markdown.render(outline_of(case, state))
        case "html":
            return html.render(outline_of(case, state))
        case "json":
            return json_report.render(case, state)
        case "csv":
            return indicator_csv.render(case)
        case "stix":
            return stix.render(case)
    rules = RULE_FORMATS[format].write(case)
    if not rules:
        raise NotFound(
            f"The case has no indicator that a {format} rule could match. Run a playbook such as malware_c2, or add a "
            "finding with indicators through update_case. A finding that is only possible gives no rule, until "
            "update_case raises its confidence."
        )
    return rules
