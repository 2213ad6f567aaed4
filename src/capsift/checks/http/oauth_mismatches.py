"""Finds OAuth `state` values and PKCE verifiers that do not match any earlier authorization request."""

import hashlib
from collections.abc import Iterator

from capsift.checks.findings import Finding, Severity
from capsift.checks.registry import HTTP_CHECKS, check
from capsift.codecs.encodings.base64 import to_base64url
from capsift.content.form_syntax import form_pairs
from capsift.model import Url
from capsift.store.clients import Client
from capsift.store.request_summaries import RequestSummary

from .context import HttpContext, request_finding
from .stale_tokens import TOKEN_PATH

_AUTHORIZATION_PARAMETERS = {"response_type", "client_id", "redirect_uri", "code_challenge"}


class _Authorizations:
    """What the authorization requests seen so far have sent."""

    def __init__(self, traffic: HttpContext) -> None:
        self._client_of = traffic.client_of
        self._clients: set[Client] = set()
        self.by_state: dict[str, RequestSummary] = {}
        self.by_challenge: dict[str, RequestSummary] = {}
        self.callback_paths: set[str] = set()

    def note(self, row: RequestSummary, parameters: dict[str, str]) -> None:
        """Remember the row's code challenge and, if it is an authorization request, its state and redirect path."""
        if "code_challenge" in parameters:
            self.by_challenge[parameters["code_challenge"]] = row
        if _is_authorization_request(row, parameters):
            self._clients.add(self._client_of(row))
            self.by_state[parameters["state"]] = row
            self.callback_paths.add(Url.parse(parameters.get("redirect_uri", "")).path)

    def is_foreign_state(self, state: str, client: Client) -> bool:
        """Return whether no authorization request sent the state that came back to this client.

        A client without any such request is not judged, since its request may have come before the capture began.
        """
        return client in self._clients and state not in self.by_state

    def sent_by(self, client: Client) -> list[RequestSummary]:
        return [row for row in self.by_state.values() if self._client_of(row) == client]


@check(HTTP_CHECKS, "oauth_mismatch", order=30, kinds=["state_mismatch", "pkce_mismatch"])
def oauth_mismatches(traffic: HttpContext) -> Iterator[Finding]:
    authorizations = _Authorizations(traffic)
    for row in traffic.rows:
        parameters = _oauth_parameters(traffic, row, authorizations.callback_paths)
        authorizations.note(row, parameters)
        if _is_callback(row, parameters, authorizations.callback_paths):
            client = traffic.client_of(row)
            if authorizations.is_foreign_state(parameters["state"], client):
                yield _state_mismatch(row, authorizations.sent_by(client))
        is_token_request = row.method == "POST" and TOKEN_PATH.search(row.path)
        if is_token_request and authorizations.by_challenge:
            yield from _pkce_mismatches(traffic, row, authorizations.by_challenge)


def _oauth_parameters(traffic: HttpContext, row: RequestSummary, callback_paths: set[str]) -> dict[str, str]:
    """Return the parameters of a URL that looks like OAuth, and the form fields of a POST to a callback path."""
    parameters: dict[str, str] = {}
    if "state=" in row.url or "code_" in row.url:
        url = Url.parse(row.url)
        parameters.update(form_pairs(f"{url.query}&{url.fragment}"))
    if row.method == "POST" and row.path in callback_paths:  # response_mode=form_post
        for field in traffic.fields(row, "request"):
            if field.kind == "form":
                parameters[field.name] = field.value
    return parameters


def _is_authorization_request(row: RequestSummary, parameters: dict[str, str]) -> bool:
    if not parameters.get("state") or "code" in parameters:
        return False
    return "authorize" in row.path or not _AUTHORIZATION_PARAMETERS.isdisjoint(parameters)


def _is_callback(row: RequestSummary, parameters: dict[str, str], callback_paths: set[str]) -> bool:
    if not parameters.get("state") or "code" not in parameters:
        return False
    # Outside the known callback paths, a state made only of letters is taken for an ordinary one, like `state=open`.
    return row.path in callback_paths or not parameters["state"].isalpha()


def _state_mismatch(callback: RequestSummary, authorizations: list[RequestSummary]) -> Finding:
    summary = f"The callback {callback.endpoint} carries a state that no authorization request sent."
    cited = [callback, *reversed(authorizations)]
    return request_finding("state_mismatch", "high", summary, cited, confidence="likely")


def _pkce_mismatches(
    traffic: HttpContext, row: RequestSummary, challenges: dict[str, RequestSummary]
) -> Iterator[Finding]:
    for field in traffic.fields(row, "request"):
        if field.name == "code_verifier" and not any(_verifies(field.value, challenge) for challenge in challenges):
            severity: Severity = "high" if row.failed else "medium"
            summary = f"The code_verifier sent to {row.endpoint} ({row.outcome}) matches no earlier code_challenge."
            yield request_finding("pkce_mismatch", severity, summary, [row, *reversed(challenges.values())])


def _verifies(verifier: str, challenge: str) -> bool:
    """Return whether the verifier fits the challenge by either of PKCE's methods, `S256` and `plain`."""
    hashed = to_base64url(hashlib.sha256(verifier.encode()).digest())
    return challenge.rstrip("=") in (hashed, verifier)
