"""Writes detection rules for a case's indicators of compromise. Captured text is always escaped in them."""

from collections.abc import Callable
from typing import NamedTuple

from capsift.cases.case import Case

from . import sigma, suricata_snort, yara


class RuleFormat(NamedTuple):
    title: str
    language: str
    """The language of the Markdown code block that shows the rules."""
    write: Callable[[Case], str]
    """Returns the rules, or empty text if no indicator of the case suits the format."""


RULE_FORMATS = {
    "suricata": RuleFormat("Suricata", "text", suricata_snort.write_suricata),
    "snort": RuleFormat("Snort", "text", suricata_snort.write_snort),
    "sigma": RuleFormat("Sigma", "yaml", sigma.write),
    "yara": RuleFormat("YARA", "yara", yara.write),
}
