"""Derives ids that are the same in every export of a case, so that importing it again creates no duplicates."""

import uuid

from capsift.cases.case import Case


def stable_id(case: Case, *parts: str) -> uuid.UUID:
    """Return an id that depends only on the case and the parts. It has the form of a UUIDv4, as STIX and Sigma ask."""
    name = ascii((case.subject.sha256, case.name, *parts))
    derived = uuid.uuid5(uuid.NAMESPACE_URL, name)
    return uuid.UUID(bytes=derived.bytes, version=4)
