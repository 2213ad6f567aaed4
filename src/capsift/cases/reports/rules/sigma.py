"""Sigma rules, for firewall, DNS, proxy, process and Zeek logs."""

import io
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from capsift.cases.case import Case
from capsift.cases.indicators import GradedIndicator
from capsift.cases.model import Indicator
from capsift.cases.reports.stable_ids import stable_id
from capsift.cases.reports.value_formatting import date

from .reliable_indicators import indicators_for_rules
from .shared import review_notice, title

# The severities for which Sigma has another name.
_LEVELS = {"info": "informational"}
_WILDCARD_OR_BACKSLASH = re.compile(r"[\\*?]")
# Wide enough that the YAML writer never wraps a line.
_UNWRAPPED_WIDTH = 4096


class Detection(NamedTuple):
    log_source: dict[str, str]
    selections: dict[str, dict[str, str]]
    """The log fields and values to match, keyed by the selection's name. The rule fires if any selection matches."""


def write(case: Case) -> str:
    from ruamel.yaml import YAML

    rules = []
    for graded in indicators_for_rules(case):
        for detection in _detections(graded.indicator):
            rules.append(_rule(case, graded, detection))
    if not rules:
        return ""
    yaml = YAML()
    yaml.allow_unicode = False
    yaml.width = _UNWRAPPED_WIDTH
    text = io.StringIO()
    yaml.dump_all(rules, text)
    return text.getvalue()


def _rule(case: Case, graded: GradedIndicator, detection: Detection) -> dict[str, Any]:
    log_source = detection.log_source
    log_name = log_source.get("category") or log_source["service"]
    rule: dict[str, Any] = {
        "title": f"{title(graded)} in {log_name} logs: {graded.indicator.type}",
        "id": str(stable_id(case, "sigma", graded.indicator.value, *log_source.values())),
        "status": "experimental",
        "description": review_notice(case),
        "date": date(case.updated),
    }
    if graded.mitre:
        rule["tags"] = [f"attack.{graded.mitre.lower()}"]
    selections = {f"selection_{name}": selection for name, selection in detection.selections.items()}
    rule["logsource"] = log_source
    rule["detection"] = {**selections, "condition": " or ".join(selections)}
    rule["falsepositives"] = ["Other use of the same address, name or file"]
    rule["level"] = _LEVELS.get(graded.severity, graded.severity)
    return rule


def _detections(indicator: Indicator) -> Iterator[Detection]:
    value = _WILDCARD_OR_BACKSLASH.sub(r"\\\g<0>", indicator.value)
    if indicator.is_address:
        yield Detection({"category": "firewall"}, {"to": {"dst_ip": value}, "from": {"src_ip": value}})
    elif indicator.type == "domain":
        yield _domain_detection("dns", "query", value)
        yield _domain_detection("proxy", "cs-host", value)
    elif indicator.type == "url":
        yield Detection({"category": "proxy"}, {"url": {"c-uri|startswith": value}})
    elif indicator.type == "file_sha256":
        log_source = {"category": "process_creation", "product": "windows"}
        yield Detection(log_source, {"hash": {"Hashes|contains": f"SHA256={value.upper()}"}})
    elif indicator.type == "certificate_sha256":
        yield Detection({"product": "zeek", "service": "x509"}, {"hash": {"fingerprint": value}})
    else:  # a JA3 or JA4 fingerprint
        yield Detection({"product": "zeek", "service": "ssl"}, {"client": {indicator.type: value}})


def _domain_detection(category: str, field: str, domain: str) -> Detection:
    """Return a detection that matches the domain and every name under it."""
    return Detection({"category": category}, {"name": {field: domain}, "under": {f"{field}|endswith": f".{domain}"}})
