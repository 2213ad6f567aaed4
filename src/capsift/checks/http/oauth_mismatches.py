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

from .context import HttpContext
from .request_findings import request_finding
from .stale_tokens import TOKEN_PATH

_AUTHORIZATION_PARAMETERS = {"response_type", "client_id", "redirect_uri", "code_challenge"}


class _Flows:
    """What the authorization requests and callbacks seen so far have sent.

    A flow is judged only if some of it is in the capture, since its authorization request may have come earlier.
    """

    def __init__(self, traffic: HttpContext) -> None:
        self._client_of = traffic.client_of
        self._clients_with_state: set[Client] = set()
        self._clients_with_challenge: set[Client] = set()
        self._codes: set[str] = set()
        self.by_state: dict[str, RequestSummary] = {}
        self.by_challenge: dict[str, RequestSummary] = {}
        self.callback_paths: set[str] = set()

    def note(self, row: RequestSummary, parameters: dict[str, str]) -> None:
        """Remember the row's code or challenge and, if it is an authorization request, its state and redirect path."""
        if parameters.get("code"):
            self._codes.add(parameters["code"])
        if "code_challenge" in parameters:
            self._clients_with_challenge.add(self._client_of(row))
            self.by_challenge[parameters["code_challenge"]] = row
        if _is_authorization_request(row, parameters):
            self._clients_with_state.add(self._client_of(row))
            self.by_state[parameters["state"]] = row
            self.callback_paths.add(Url.parse(parameters.get("redirect_uri", "")).path)

    def is_foreign_state(self, state: str, client: Client) -> bool:
        """Return whether no authorization request sent the state that came back to this client."""
        return client in self._clients_with_state and state not in self.by_state

    def is_foreign_verifier(self, verifier: str, code: str, client: Client) -> bool:
        """Return whether no challenge fits the verifier with which this client redeems a code.

        An app's server may redeem the code that a browser brought it, so a known code shows the flow too.
        """
        is_flow_captured = client in self._clients_with_challenge or code in self._codes
        return is_flow_captured and not any(_verifies(verifier, challenge) for challenge in self.by_challenge)

    def authorizations_sent_by(self, client: Client) -> list[RequestSummary]:
        return [row for row in self.by_state.values() if self._client_of(row) == client]


@check(HTTP_CHECKS, "oauth_mismatch", order=30, kinds=["state_mismatch", "pkce_mismatch"])
def oauth_mismatches(traffic: HttpContext) -> Iterator[Finding]:
    flows = _Flows(traffic)
    for row in traffic.rows:
        parameters = _oauth_parameters(traffic, row, flows.callback_paths)
        flows.note(row, parameters)
        if _is_callback(row, parameters, flows.callback_paths):
            yield from _state_mismatch(traffic, row, parameters["state"], flows)
        is_token_request = row.method == "POST" and TOKEN_PATH.search(row.path)
        if is_token_request and flows.by_challenge:
            yield from _pkce_mismatch(traffic, row, flows)


def _oauth_parameters(traffic: HttpContext, row: RequestSummary, callback_paths: set[str]) -> dict[str, str]:
    """Return the parameters of a URL that looks like OAuth, and the form fields of a POST to a callback path."""
    parameters: dict[str, str] = {}
    if "state=" in row.url or "code_" in row.url:
        url = Url.parse(row.url)
        parameters.update(form_pairs(f"{url.query}&{url.fragment}"))
    if row.method == "POST" and row.path in callback_paths:  # response_mode=form_post
        for field in traffic.timeline.fields(row, "request"):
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
    # Outside the known callback paths, the state must have more than letters, unlike an ordinary `state=open`.
    return row.path in callback_paths or not parameters["state"].isalpha()


def _state_mismatch(traffic: HttpContext, callback: RequestSummary, state: str, flows: _Flows) -> Iterator[Finding]:
    client = traffic.client_of(callback)
    if flows.is_foreign_state(state, client):
        summary = f"The callback {callback.endpoint} carries a state that no authorization request sent."
        cited = [callback, *reversed(flows.authorizations_sent_by(client))]
        yield request_finding("state_mismatch", "high", summary, cited, confidence="likely")


def _pkce_mismatch(traffic: HttpContext, row: RequestSummary, flows: _Flows) -> Iterator[Finding]:
    sent = {field.name: field.value for field in traffic.timeline.fields(row, "request")}
    if "code_verifier" not in sent:
        return
    if flows.is_foreign_verifier(sent["code_verifier"], sent.get("code", ""), traffic.client_of(row)):
        severity: Severity = "high" if row.failed else "medium"
        summary = f"The code_verifier sent to {row.endpoint} ({row.outcome}) matches no earlier code_challenge."
        yield request_finding("pkce_mismatch", severity, summary, [row, *reversed(flows.by_challenge.values())])


def _verifies(verifier: str, challenge: str) -> bool:
    """Return whether the verifier fits the challenge by either of PKCE's methods, `S256` and `plain`."""
    hashed = to_base64url(hashlib.sha256(verifier.encode()).digest())
    return challenge.rstrip("=") in (hashed, verifier)
