"""The input of every HTTP check: the requests in time order and their credentials, plus helpers to report them.

A "row" is a `RequestSummary`: the URL, status and timing of one exchange, without its headers or bodies. A `Field` is
one value found in a message, such as a cookie or a JSON member.
"""

from collections.abc import Iterable, Iterator
from functools import cache, cached_property
from typing import Any, NamedTuple

from capsift.checks.evidence import requests_as_evidence
from capsift.checks.findings import Confidence, Finding, Severity
from capsift.checks.registry import CannotCheck
from capsift.content.field import Field
from capsift.content.walk import descend, header_fields, roots
from capsift.model import Change, Exchange, Side
from capsift.provenance.search_target import MIN_LENGTH
from capsift.redaction.secret_names import Suspicion, is_csrf, is_session_cookie, suspicion_of
from capsift.sources.source import Source
from capsift.store import lookups
from capsift.store.clients import Client
from capsift.store.request_summaries import RequestSummary

from .request_outcomes import Outcomes

DENIED_STATUSES = (401, 403)
_MIN_PASSWORD_FIELD_NAME_LENGTH = 4


class SentCredential(NamedTuple):
    """A secret in a request's headers or cookies, with the requests that carry it, in time order."""

    field: Field
    rows: list[RequestSummary]


class SentField(NamedTuple):
    row: RequestSummary
    field: Field


class HttpContext:
    def __init__(self, source: Source) -> None:
        self.source = source
        self.store = source.store
        self.secrets = set(source.secrets())
        """The values in the capture that were recognised as secrets."""
        self.outcomes = Outcomes(self.store)
        self.timeline = self.outcomes.timeline
        self.rows = self.timeline.rows
        self.by_index = self.timeline.by_index

    def require_times(self) -> None:
        """Raise CannotCheck if the requests have no times."""
        if self.rows and not self.store.has_times:
            raise CannotCheck("the capture has no times")

    def with_headers(self, rows: Iterable[RequestSummary]) -> Iterator[tuple[RequestSummary, Exchange]]:
        """Yield each row with its exchange, loaded with headers but without bodies."""
        for head in self.timeline.heads(rows):
            yield self.by_index[head.index], head

    @cached_property
    def changes(self) -> dict[int, tuple[Change, ...]]:
        """What the recording proxy's rules did, by the request's index. A request that no rule changed is absent."""
        return lookups.changed_by_proxy(self.store)

    def is_proxys_outcome(self, row: RequestSummary) -> bool:
        """Return whether the request's outcome came from a rule of the recording proxy, such as a mock."""
        return any(change.sets_outcome for change in self.changes.get(row.idx, ()))

    def client_of(self, row: RequestSummary) -> Client:
        return self.timeline.client_of(row)

    def for_clients(self, rows: list[RequestSummary]) -> str:
        """Return words such as " for 3 clients" if several sent these requests, or else an empty string."""
        count = len({self.client_of(row).address for row in rows})
        return f" for {count} clients" if count > 1 else ""

    def fields(self, row: RequestSummary, side: Side) -> list[Field]:
        """Return every field of the row's request or response, including nested ones."""
        exchange = self.store.with_content(self.store.head(row.idx), only=side)
        return [node.field for node in descend(roots(exchange, side))]

    @cached_property
    def sent_secrets(self) -> list[SentField]:
        """Every password sent in a request body, followed by every use of a credential in a header or cookie."""
        sent = list(self._posted_passwords())
        for credential in self.credentials:
            sent += [SentField(row, credential.field) for row in credential.rows]
        return sent

    def _posted_passwords(self) -> Iterator[SentField]:
        """Yield each password that a write sends, whether its field's name or its context gives it away."""
        # An evident login is one that was recognised from its context, such as the form that asked for the password.
        evident_passwords = {(login.request, login.password) for login in self.store.evident_logins()}
        with_evident_login = {index for index, _ in evident_passwords}
        for row in self._writes_among(with_evident_login | lookups.mentioning_passwords(self.store)):
            for field in self.fields(row, "request"):
                is_named_as_password = field.value in self.secrets and is_password(field)
                if is_named_as_password or (row.idx, field.value) in evident_passwords:
                    yield SentField(row, field)

    def _writes_among(self, indexes: set[int]) -> list[RequestSummary]:
        return [row for row in self.rows if row.idx in indexes and row.method in ("POST", "PUT", "PATCH")]

    @cached_property
    def credentials(self) -> list[SentCredential]:
        """The secrets in request headers and cookies that authenticate the user. Tracking cookies are left out."""
        by_value: dict[str, SentCredential] = {}
        for row, field in self._sent_in_headers():
            credential = by_value.setdefault(field.value, SentCredential(field, []))
            # A request may have one token in a header and in a cookie.
            is_listed = credential.rows and credential.rows[-1] == row
            if not is_listed:
                credential.rows.append(row)
        return list(by_value.values())

    def _sent_in_headers(self) -> Iterator[SentField]:
        """Yield each use of a credential in a request's header or cookie, in time order."""
        credentials_in_header = cache(self._credentials_in_header)  # most headers repeat, so each is parsed once
        for row, head in self.with_headers(self.rows):
            for name, value in head.request.headers:
                for field in credentials_in_header(name, value):
                    yield SentField(row, field)

    def _credentials_in_header(self, name: str, value: str) -> list[Field]:
        if name.lower() != "cookie" and not suspicion_of(name):
            return []
        fields = [node.field for node in descend(header_fields([(name, value)]))]
        return [field for field in fields if field.value in self.secrets and _proves_login(field)]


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


def request_finding(
    kind: str,
    severity: Severity,
    summary: str,
    rows: list[RequestSummary],
    *,
    confidence: Confidence = "confirmed",
    call: str = "",
    **numbers: Any,
) -> Finding:
    """Return a finding that cites these requests and has the time of the first."""
    evidence = requests_as_evidence([row.idx for row in rows], call, **numbers)
    return Finding(kind, severity, confidence, summary, evidence, time=rows[0].started)


def trace_call(row: RequestSummary) -> str:
    """Return the tool call that shows where each of the request's values came from."""
    return f"trace_request(index={row.idx})"


def bursts(rows: list[RequestSummary], gap_s: float) -> Iterator[list[RequestSummary]]:
    """Split rows in time order into bursts, wherever no request is in flight for more than `gap_s` seconds.

    Rows without a start time are left out.
    """
    burst: list[RequestSummary] = []
    busy_until = 0.0
    for row in rows:
        if row.started is None:
            continue
        if burst and row.started > busy_until + gap_s:
            yield burst
            burst = []
        burst.append(row)
        busy_until = max(busy_until, row.ended)
    if burst:
        yield burst


def start_of(row: RequestSummary) -> float:
    """Return when the request started, or 0 if the capture does not say."""
    return row.started or 0
