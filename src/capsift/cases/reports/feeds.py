"""Indicators as CSV and as a STIX 2.1 bundle."""

import csv
import io
import json
import uuid
from typing import Any

from capsift.cases.indicators import Listed, indicators_of
from capsift.cases.model import Case, IndicatorType
from capsift.formats.spreadsheet import spreadsheet_cell
from capsift.model import iso_time

from .text_formats import attack_url, printable

_COLUMNS = "type value role first_seen last_seen frame request severity confidence mitre findings".split()
_STIX_PATHS: dict[IndicatorType, str] = {
    "ipv4": "ipv4-addr:value",
    "ipv6": "ipv6-addr:value",
    "domain": "domain-name:value",
    "url": "url:value",
    "file_sha256": "file:hashes.'SHA-256'",
    "certificate_sha256": "x509-certificate:hashes.'SHA-256'",
    # STIX has no object for TLS fingerprints.
    "ja3": "x-tls-client:ja3",
    "ja4": "x-tls-client:ja4",
}
_STIX_CONFIDENCE = {"possible": 15, "likely": 50, "confirmed": 85}
"""The specification's values for low, medium and high."""


def stable_id(case: Case, *parts: str) -> uuid.UUID:
    """The same each time that this case is exported, so that importing it again adds nothing."""
    return uuid.UUID(
        bytes=uuid.uuid5(uuid.NAMESPACE_URL, ascii((case.subject.sha256, case.name, *parts))).bytes, version=4
    )


def indicator_record(listed: Listed) -> dict[str, Any]:
    seen = listed.indicator
    times = iso_time(seen.first_seen), iso_time(seen.last_seen)
    grading = listed.severity, listed.confidence, listed.mitre, listed.findings
    return dict(
        zip(_COLUMNS, (seen.type, seen.value, seen.role, *times, seen.frame, seen.index, *grading), strict=True)
    )


def as_csv(case: Case) -> str:
    text = io.StringIO()
    table = csv.writer(text)
    table.writerow(_COLUMNS)
    for listed in indicators_of(case):
        cells = {**indicator_record(listed), "findings": " ".join(listed.findings)}.values()
        table.writerow(spreadsheet_cell(printable(cell) if isinstance(cell, str) else cell) for cell in cells)
    return text.getvalue()


def as_stix(case: Case) -> str:
    def made(kind: str, *key: str, **properties: Any) -> dict[str, Any]:
        times = {"created": iso_time(case.opened), "modified": iso_time(case.updated)}
        given = {name: value for name, value in properties.items() if value}
        return {"type": kind, "spec_version": "2.1", "id": f"{kind}--{stable_id(case, kind, *key)}", **times, **given}

    objects, techniques = [], {}
    for listed in indicators_of(case):
        seen = listed.indicator
        literal = seen.value.replace("\\", "\\\\").replace("'", "\\'")
        indicator = made(
            "indicator",
            seen.value,
            name=printable(seen.value),
            description=f"Role: {seen.role}. From {', '.join(listed.findings)} of case {case.name}.",
            indicator_types=["malicious-activity" if listed.confidence == "confirmed" else "anomalous-activity"],
            pattern=f"[{_STIX_PATHS[seen.type]} = '{literal}']",
            pattern_type="stix",
            valid_from=iso_time(seen.first_seen or case.opened),
            confidence=_STIX_CONFIDENCE.get(listed.confidence or ""),
        )
        times = {"first_seen": iso_time(seen.first_seen), "last_seen": iso_time(seen.last_seen)}
        objects += [indicator, made("sighting", seen.value, sighting_of_ref=indicator["id"], **times)]
        if mitre := listed.mitre:
            source = {"source_name": "mitre-attack", "external_id": mitre, "url": attack_url(mitre)}
            techniques[mitre] = made("attack-pattern", mitre, name=mitre, external_references=[source])
            ends = {"source_ref": indicator["id"], "target_ref": techniques[mitre]["id"]}
            objects.append(made("relationship", seen.value, relationship_type="indicates", **ends))
    objects += techniques.values()
    bundle: dict[str, Any] = {"type": "bundle", "id": f"bundle--{stable_id(case, 'bundle', str(case.updated))}"}
    if objects:
        report = made(
            "report",
            name=f"Case {case.name}",
            description=case.conclusion,
            published=iso_time(case.updated),
            object_refs=[each["id"] for each in objects],
        )
        bundle["objects"] = [report, *objects]
    return json.dumps(bundle, indent=2) + "\n"
