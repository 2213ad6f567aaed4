"""Finds the passwords that requests send in their bodies, and the credentials in their headers and cookies.

`secrets` are the values in the capture that were recognised as secrets. A `Field` is one value found in a message, such
as a cookie or a JSON member.
"""

from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from capsift.content.field import Field
from capsift.content.walk import descend, header_fields
from capsift.provenance.search_target import MIN_LENGTH
from capsift.redaction.secret_names import Suspicion, is_csrf, is_session_cookie, suspicion_of
from capsift.store import lookups
from capsift.store.request_summaries import RequestSummary

from .request_timeline import Timeline

_MIN_PASSWORD_FIELD_NAME_LENGTH = 4


class SentCredential(NamedTuple):
    """A secret in a request's headers or cookies, with the requests that carry it, in time order."""

    field: Field
    rows: list[RequestSummary]


class SentField(NamedTuple):
    row: RequestSummary
    field: Field


def posted_passwords(timeline: Timeline, secrets: set[str]) -> Iterator[SentField]:
    """Yield each password that a write sends, whether its field's name or its context gives it away."""
    # An evident login is one that was recognised from its context, such as the form that asked for the password.
    evident_passwords = {(login.request, login.password) for login in timeline.store.evident_logins()}
    with_evident_login = {index for index, _ in evident_passwords}
    for row in _writes_among(timeline, with_evident_login | lookups.mentioning_passwords(timeline.store)):
        for field in timeline.fields(row, "request"):
            is_named_as_password = field.value in secrets and is_password(field)
            if is_named_as_password or (row.idx, field.value) in evident_passwords:
                yield SentField(row, field)


def _writes_among(timeline: Timeline, indexes: set[int]) -> list[RequestSummary]:
    return [row for row in timeline.rows if row.idx in indexes and row.method in ("POST", "PUT", "PATCH")]


def credentials_in_headers(timeline: Timeline, secrets: set[str]) -> list[SentCredential]:
    by_value: dict[str, SentCredential] = {}
    for row, field in _sent_in_headers(timeline, secrets):
        credential = by_value.setdefault(field.value, SentCredential(field, []))
        # A request may have one token in a header and in a cookie.
        is_listed = credential.rows and credential.rows[-1] == row
        if not is_listed:
            credential.rows.append(row)
    return list(by_value.values())


def _sent_in_headers(timeline: Timeline, secrets: set[str]) -> Iterator[SentField]:
    """Yield each use of a credential in a request's header or cookie, in time order."""

    @cache  # most headers repeat, so each is parsed once
    def credentials_in(name: str, value: str) -> list[Field]:
        if name.lower() != "cookie" and not suspicion_of(name):
            return []
        fields = [node.field for node in descend(header_fields([(name, value)]))]
        return [field for field in fields if field.value in secrets and _proves_login(field)]

    for head in timeline.heads(timeline.rows):
        for name, value in head.request.headers:
            for field in credentials_in(name, value):
                yield SentField(timeline.by_index[head.index], field)


def is_password(field: Field) -> bool:
    """Return whether the field has a password's name, and neither name nor value is too short to be sure."""
    if suspicion_of(field.name) is not Suspicion.PASSWORD:
        return False
    return len(field.value) >= MIN_LENGTH and len(field.name) >= _MIN_PASSWORD_FIELD_NAME_LENGTH


def is_cookie(field: Field) -> bool:
    """Return whether the field is a cookie, or lies inside one."""
    return field.steps[0].kind == "cookie"


def _proves_login(field: Field) -> bool:
    """Return whether a secret field authenticates the user, which a CSRF token or a tracking cookie does not."""
    if is_cookie(field):
        return is_session_cookie(field.name, field.value)
    return not is_csrf(field.name)
