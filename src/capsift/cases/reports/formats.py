"""The formats of generate_report."""

from pathlib import Path
from typing import Literal

from capsift.cases.model import Case
from capsift.errors import NotFound

from . import feeds, html, markdown, records, rules
from .contents import Contents

Format = Literal["markdown", "html", "json", "csv", "stix", "suricata", "snort", "sigma", "yara"]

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
    name = path.name.lower() if path else ""
    return next((format for endings, format in _BY_ENDING.items() if name.endswith(endings)), "markdown")


def render(case: Case, format: Format, state: str) -> str:
    """From the stored case alone, and the same for as long as that is. `state` is that of its capture."""
    if format in ("markdown", "html"):
        report = Contents(case, state).report()
        return html.render(report) if format == "html" else markdown.render(report)
    if format == "json":
        return records.as_json(case, state)
    if format in ("csv", "stix"):
        return feeds.as_csv(case) if format == "csv" else feeds.as_stix(case)
    if text := rules.WRITERS[format](case):
        return text
    raise NotFound(
        f"The case has no indicator that a {format} rule could match. Run a playbook such as malware_c2, or add a "
        "finding with indicators through update_case."
    )
