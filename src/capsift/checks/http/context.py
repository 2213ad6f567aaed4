"""What the HTTP checks share."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

from capsift.checks.evidence import requests_as_evidence
from capsift.checks.findings import Confidence, Finding, Severity
from capsift.content.decoders.json import Json
from capsift.content.field import Content, Field
from capsift.content.walk import descend, header_fields, roots
from capsift.extract.credentials.http_outcomes import attempts
from capsift.model import Exchange, Side
from capsift.provenance.target import MIN_LENGTH
from capsift.redaction.names import Suspicion, is_csrf, is_session_cookie, suspicion_of
from capsift.sources.source import Source
from capsift.store import lookups
from capsift.store.schema import Missing
from capsift.store.summaries import RequestSummary, summaries_by_time

REJECTED = (401, 403)


class Credential(NamedTuple):
    """A secret in a request's headers or cookies, with the requests that carry it, in time order."""

    field: Field
    rows: list[RequestSummary]


class FormLogin(NamedTuple):
    row: RequestSummary
    landing: Exchange
    """The page that it led to."""
    outcome: str
    """succeeded, failed or unknown."""


class HttpContext:
    def __init__(self, capture: Source) -> None:
        self.capture, self.store = capture, capture.store
        self.secrets = set(capture.secrets())
        refusals = self._refusals()
        self.rows = [row._replace(failed=True) if row.idx in refusals else row for row in summaries_by_time(self.store)]
        self.by_index = {row.idx: row for row in self.rows}

    def _refusals(self) -> set[int]:
        """Many APIs answer 200 and put the failure in the body."""
        suspects = (
            (index, data)
            for index, data in lookups.small_json_successes(self.store)
            if b"false" in data or b'"error"' in data
        )
        documents = ((index, Json.read(Content(data))) for index, data in suspects)
        return {index for index, document in documents if document and _is_refusal(document.value)}

    def heads(self, rows: Iterable[RequestSummary]) -> Iterator[tuple[RequestSummary, Exchange]]:
        return ((self.by_index[head.index], head) for head in self.store.heads(row.idx for row in rows))

    def fields(self, row: RequestSummary, side: Side) -> list[Field]:
        exchange = self.store.with_content(self.store.head(row.idx), only=side)
        return [node.field for node in descend(roots(exchange, side))]

    def with_gap(self, gap: Missing) -> set[int]:
        """The indexes of the requests of which the capture lacks this."""
        return lookups.lacking(self.store, gap)

    def body_ids(self, side: Side) -> dict[int, int]:
        """By request index. Equal bodies have the same id."""
        return lookups.body_ids(self.store, side)

    @cached_property
    def form_logins(self) -> list[FormLogin]:
        return [
            FormLogin(self.by_index[login.index], landing, login.outcome)
            for login, landing in attempts(self.store)
            if login.kind == "form" and login.index in self.by_index
        ]

    @cached_property
    def sent_secrets(self) -> list[tuple[RequestSummary, Field]]:
        """Each password in a request's body, then each use of a credential."""
        named = lookups.mentioning_passwords(self.store)
        posts = (row for row in self.rows if row.method in ("POST", "PUT", "PATCH") and row.idx in named)
        fields = ((row, field) for row in posts for field in self.fields(row, "request"))
        passwords = [(row, field) for row, field in fields if field.value in self.secrets and is_password(field)]
        return passwords + [(row, field) for field, rows in self.credentials for row in rows]

    @cached_property
    def credentials(self) -> list[Credential]:
        """Those that stand for a login. A tracker's cookie is masked too, but is none."""
        by_header: dict[tuple[str, str], list[Field]] = {}
        found: dict[str, Credential] = {}
        for row, head in self.heads(self.rows):
            for header in head.request.headers:
                if header not in by_header:
                    is_candidate = header[0].lower() == "cookie" or suspicion_of(header[0])
                    fields = (node.field for node in descend(header_fields([header] if is_candidate else [])))
                    by_header[header] = [
                        field for field in fields if field.value in self.secrets and _names_a_login(field)
                    ]
                for field in by_header[header]:
                    found.setdefault(field.value, Credential(field, [])).rows.append(row)
        return list(found.values())


def is_password(field: Field) -> bool:
    return suspicion_of(field.name) is Suspicion.PASSWORD and len(field.value) >= MIN_LENGTH and len(field.name) > 3


def _is_refusal(answer: object) -> bool:
    if not isinstance(answer, dict):
        return False
    return (
        answer.get("success") is False or answer.get("ok") is False or bool("jsonrpc" in answer and answer.get("error"))
    )


def _names_a_login(field: Field) -> bool:
    return is_session_cookie(field.name, field.value) if field.steps[0].kind == "cookie" else not is_csrf(field.name)


def finding(
    kind: str,
    severity: Severity,
    summary: str,
    rows: list[RequestSummary],
    confidence: Confidence = "confirmed",
    call: str = "",
    **numbers: object,
) -> Finding:
    evidence = requests_as_evidence((row.idx for row in rows), call, **numbers)
    return Finding(kind, severity, confidence, summary, evidence, time=rows[0].started)


def bursts(rows: list[RequestSummary], gap_s: float) -> Iterator[list[RequestSummary]]:
    """Runs in which each request starts soon after the one before it ended. Rows without a time are in none."""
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
