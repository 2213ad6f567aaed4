"""Renders a case's indicators of compromise as a STIX 2.1 bundle."""

import json
from typing import Any

from capsift.cases.case import Case
from capsift.cases.indicators import GradedIndicator, indicators_of
from capsift.cases.model import IndicatorType
from capsift.wording import iso_time

from .stable_ids import stable_id
from .value_formatting import printable

StixObject = dict[str, Any]

_OBJECT_PATHS: dict[IndicatorType, str] = {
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
_CONFIDENCE = {"possible": 15, "likely": 50, "confirmed": 85}
"""The values that the STIX specification gives for low, medium and high confidence."""


def render(case: Case) -> str:
    bundle: StixObject = {"type": "bundle", "id": f"bundle--{stable_id(case, 'bundle', str(case.updated))}"}
    objects = _objects(case)
    if objects:
        bundle["objects"] = [_report(case, objects), *objects]
    return json.dumps(bundle, indent=2) + "\n"


def _objects(case: Case) -> list[StixObject]:
    """Return each indicator with its sighting and its link to an ATT&CK technique, and then the techniques."""
    objects = []
    techniques = {}
    for graded in indicators_of(case):
        indicator = _indicator(case, graded)
        objects += [indicator, _sighting(case, graded, indicator["id"])]
        if graded.mitre:
            technique = _attack_pattern(case, graded.mitre)
            techniques[graded.mitre] = technique
            objects.append(_relationship(case, graded, indicator["id"], technique["id"]))
    return objects + list(techniques.values())


def _sighting(case: Case, graded: GradedIndicator, indicator_id: str) -> StixObject:
    indicator = graded.indicator
    return _object(
        case,
        "sighting",
        indicator.value,
        sighting_of_ref=indicator_id,
        first_seen=iso_time(indicator.first_seen),
        last_seen=iso_time(indicator.last_seen),
    )


def _relationship(case: Case, graded: GradedIndicator, indicator_id: str, technique_id: str) -> StixObject:
    return _object(
        case,
        "relationship",
        graded.indicator.value,
        relationship_type="indicates",
        source_ref=indicator_id,
        target_ref=technique_id,
    )


def _indicator(case: Case, graded: GradedIndicator) -> StixObject:
    indicator = graded.indicator
    literal = indicator.value.replace("\\", "\\\\").replace("'", "\\'")
    activity = "malicious-activity" if graded.confidence == "confirmed" else "anomalous-activity"
    return _object(
        case,
        "indicator",
        indicator.value,
        name=printable(indicator.value),
        description=f"Role: {indicator.role}. From {', '.join(graded.findings)} of case {case.name}.",
        indicator_types=[activity],
        pattern=f"[{_OBJECT_PATHS[indicator.type]} = '{literal}']",
        pattern_type="stix",
        valid_from=iso_time(indicator.first_seen or case.opened),
        confidence=_CONFIDENCE.get(graded.confidence or ""),
    )


def _attack_pattern(case: Case, technique: str) -> StixObject:
    reference = {
        "source_name": "mitre-attack",
        "external_id": technique,
        "url": f"https://attack.mitre.org/techniques/{technique.replace('.', '/')}/",
    }
    return _object(case, "attack-pattern", technique, name=technique, external_references=[reference])


def _report(case: Case, objects: list[StixObject]) -> StixObject:
    return _object(
        case,
        "report",
        name=f"Case {case.name}",
        description=case.conclusion,
        published=iso_time(case.updated),
        object_refs=[stix_object["id"] for stix_object in objects],
    )


def _object(case: Case, object_type: str, *id_parts: str, **properties: Any) -> StixObject:
    """Return a STIX object with the common properties and the non-empty `properties`. `id_parts` determine its id."""
    stix_object = {
        "type": object_type,
        "spec_version": "2.1",
        "id": f"{object_type}--{stable_id(case, object_type, *id_parts)}",
        "created": iso_time(case.opened),
        "modified": iso_time(case.updated),
    }
    for name, value in properties.items():
        if value:
            stix_object[name] = value
    return stix_object
