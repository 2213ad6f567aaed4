"""Why a login failed: tokens that were too old, and OAuth values that did not match."""

import hashlib
import re
from collections.abc import Iterator

from capsift.checks.findings import Finding
from capsift.checks.registry import HTTP_CHECKS, check
from capsift.codecs.encodings.base64 import to_base64url
from capsift.content.forms import form_pairs
from capsift.content.jwt import Jwt
from capsift.model import Url, iso_time
from capsift.store.summaries import RequestSummary
from capsift.wording import counted, quoted

from .context import REJECTED, HttpContext, finding

_ACCESS_TOKEN = re.compile(r"(?i)(?:access|auth|session|bearer)?[_-]?token|jwt")
_TOKEN_PATH = re.compile(r"(?i)token|refresh|renew|login|sign-?in|auth|session")
_AUTHORIZE_PARAMETERS = {"response_type", "client_id", "redirect_uri", "code_challenge"}
# A request that was already on its way cannot know of a refresh.
_IN_FLIGHT_S = 0.1


@check(HTTP_CHECKS, "expired_jwt", order=10, kinds=["expired_jwt"])
def expired_jwts(traffic: HttpContext) -> Iterator[Finding]:
    for field, rows in traffic.credentials:
        if not (jwt := Jwt.parse(field.value)) or (expires := jwt.expires) is None:
            continue
        if late := [row for row in rows if row.started and row.started > expires]:
            rejected = [row for row in late if row.status in REJECTED]
            first = (rejected or late)[0]
            summary = (
                f"{counted(len(late), '[request|requests]')} sent a JWT that had expired at {iso_time(expires)}, "
                f"{(first.started or 0) - expires:.0f} s before {first.endpoint} answered {first.outcome}."
            )
            yield finding("expired_jwt", "high" if rejected else "low", summary, rejected or late)


@check(HTTP_CHECKS, "stale_token", order=20, kinds=["stale_token"])
def stale_tokens(traffic: HttpContext) -> Iterator[Finding]:
    """The client went on with a token after the same issuer had given it a new one."""
    uses = {credential.field.value: credential.rows for credential in traffic.credentials}
    current: dict[tuple[str, str], str] = {}
    for issuer in (row for row in traffic.rows if row.is_api and not row.failed and _TOKEN_PATH.search(row.path)):
        for field in traffic.fields(issuer, "response"):
            if field.value not in traffic.secrets or not _ACCESS_TOKEN.fullmatch(field.name):
                continue
            old, current[issuer.host, field.name] = current.get((issuer.host, field.name)), field.value
            if old not in uses or old == field.value or issuer.started is None:
                continue
            replaced = issuer.ended
            stale = [row for row in uses[old] if (row.started or 0) > replaced]
            rejected = [row for row in stale if row.status in REJECTED]
            # Two tokens for two audiences are both in use, so an accepted old one proves nothing by itself.
            ignored_new = field.value not in uses and any((row.started or 0) > replaced + _IN_FLIGHT_S for row in stale)
            if rejected or ignored_new:
                first = (rejected or stale)[0]
                summary = (
                    f"{first.endpoint} answered {first.outcome} to an old token, although request {issuer.idx} had "
                    f"already fetched a new one from {quoted(issuer.host)}."
                )
                yield finding(
                    "stale_token", "high" if rejected else "low", summary, [*(rejected or stale), issuer], "likely"
                )


@check(HTTP_CHECKS, "oauth_mismatch", order=30, kinds=["state_mismatch", "pkce_mismatch"])
def oauth_mismatches(traffic: HttpContext) -> Iterator[Finding]:
    states: dict[str, RequestSummary] = {}
    challenges: dict[str, RequestSummary] = {}
    callbacks: set[str] = set()
    for row in traffic.rows:
        url = Url.parse(row.url)
        given = dict(form_pairs(f"{url.query}&{url.fragment}")) if "state=" in row.url or "code_" in row.url else {}
        if row.method == "POST" and row.path in callbacks:  # response_mode=form_post
            given |= {field.name: field.value for field in traffic.fields(row, "request") if field.kind == "form"}
        if "code_challenge" in given:
            challenges[given["code_challenge"]] = row
        state = given.get("state", "")
        is_callback = state and "code" in given and (row.path in callbacks or not state.isalpha())
        if state and "code" not in given and (given.keys() & _AUTHORIZE_PARAMETERS or "authorize" in row.path):
            states[state] = row
            callbacks.add(Url.parse(given.get("redirect_uri", "")).path)
        elif is_callback and states and state not in states:
            summary = f"The callback {row.endpoint} carries a state that no authorization request sent."
            yield finding("state_mismatch", "high", summary, [row, *reversed(states.values())], "likely")
        if challenges and row.method == "POST" and _TOKEN_PATH.search(row.path):
            yield from _pkce_mismatch(traffic, row, challenges)


def _pkce_mismatch(
    traffic: HttpContext, row: RequestSummary, challenges: dict[str, RequestSummary]
) -> Iterator[Finding]:
    for verifier in (field.value for field in traffic.fields(row, "request") if field.name == "code_verifier"):
        hashed = to_base64url(hashlib.sha256(verifier.encode()).digest())
        if not {hashed, verifier} & {challenge.rstrip("=") for challenge in challenges}:
            summary = f"The code_verifier sent to {row.endpoint} ({row.outcome}) matches no earlier code_challenge."
            yield finding(
                "pkce_mismatch", "high" if row.failed else "medium", summary, [row, *reversed(challenges.values())]
            )
