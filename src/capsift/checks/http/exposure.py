"""Secrets that went where they should not, and what the exporter hid from us."""

import re
from collections.abc import Iterator

from capsift.checks.findings import Evidence, Finding, Severity
from capsift.checks.grouping import grouped
from capsift.checks.registry import HTTP_CHECKS, check
from capsift.content.cookies import response_cookies
from capsift.content.domains import is_loopback, site_of
from capsift.content.field import Field
from capsift.content.walk import url_fields
from capsift.provenance import trace
from capsift.redaction.names import is_session_cookie
from capsift.sources.source import STRIPPED_HEADERS_NOTE
from capsift.store import lookups
from capsift.store.schema import Missing
from capsift.store.summaries import RequestSummary
from capsift.wording import counted, quoted

from .context import HttpContext, finding, is_password

# `token`, `key` and `sid` in a URL are mostly a page cursor, a public key or a tracker's id.
_CREDENTIAL_NAME = re.compile(r"(?i)(?:access|auth|refresh|id|session|api|bearer)[_-]?token|secret|jwt")
_KEY_NAME = re.compile(r"(?i)(?:api|access|auth)[_-]?key|sess(?:ion_?)?id")
_MOST_TRACED = 200


@check(HTTP_CHECKS, "secret_in_url", order=170, kinds=["secret_in_url"])
def secrets_in_urls(traffic: HttpContext) -> Iterator[Finding]:
    logins = {credential.field.value for credential in traffic.credentials}

    def severity(row: RequestSummary, field: Field) -> Severity | None:
        if field.kind == "fragment" or field.value not in traffic.secrets:
            return None
        if is_password(field):
            return "high"
        if field.value in logins or field.value.startswith("eyJ") or _CREDENTIAL_NAME.search(field.name):
            return "medium"
        # The keys in the URLs of scripts, pixels and frames are meant to be public.
        return "low" if row.is_api and _KEY_NAME.search(field.name) else None

    with_query = (row for row in traffic.rows if "=" in row.url or "@" in row.url)
    exposed = [(row, field) for row in with_query for field in url_fields(row.url) if severity(row, field)]
    for (host, where), group in grouped(exposed, lambda pair: (pair[0].host, pair[1].where)).items():
        summary = (
            f"{counted(len(group), '[request|requests]')} to {quoted(host)} had a secret in the URL "
            f"({quoted(where)}), where logs and history keep it."
        )
        yield finding(
            "secret_in_url",
            severity(*group[0]) or "low",
            summary,
            [row for row, _ in group],
            "likely",
        )


@check(HTTP_CHECKS, "secret_over_http", order=180, kinds=["secret_over_http"])
def secrets_over_http(traffic: HttpContext) -> Iterator[Finding]:
    plain = (
        (row, field)
        for row, field in traffic.sent_secrets
        if row.url.lower().startswith(("http:", "ws:")) and not is_loopback(row.host)
    )
    for host, group in grouped(plain, lambda pair: pair[0].host).items():
        places = ", ".join(map(quoted, list(dict.fromkeys(field.where for _, field in group))[:4]))
        only_cookies = all(field.steps[0].kind == "cookie" for _, field in group)
        summary = f"Secrets went to {quoted(host)} over plain HTTP, in {places}."
        yield finding("secret_over_http", "medium" if only_cookies else "high", summary, [row for row, _ in group])


@check(HTTP_CHECKS, "secret_to_third_party", order=190, kinds=["secret_to_third_party"])
def secrets_to_third_parties(traffic: HttpContext) -> Iterator[Finding]:
    """A site that issued a credential, or takes it as one, is no third party."""
    homes: dict[str, set[str]] = {}
    for row, field in traffic.sent_secrets:
        if len(field.value) >= 8 and (field.value not in homes or not is_password(field)):
            homes.setdefault(field.value, set()).add(site_of(row.host))
    if len({site_of(row.host) for row in traffic.rows}) < 2:
        return
    for found in trace.trace(traffic.store, list(homes)[:_MOST_TRACED]):
        places = [
            (traffic.by_index[seen.index], seen)
            for seen in found.occurrences
            if seen.index in traffic.by_index and not seen.is_digest
        ]
        trusted = homes[found.value] | {site_of(row.host) for row, seen in places[:1] if seen.side == "response"}
        leaks = [(row, seen) for row, seen in places if seen.side == "request" and site_of(row.host) not in trusted]
        for site, group in grouped(leaks, lambda leak: site_of(leak[0].host)).items():
            summary = (
                f"A credential for {quoted(min(homes[found.value]))} was passed to {quoted(site)}, in "
                f"{quoted(group[0][1].field.where)}."
            )
            yield finding("secret_to_third_party", "high", summary, [row for row, _ in group], "likely")


@check(HTTP_CHECKS, "cookie_flags", order=200, kinds=["cookie_flags"])
def weak_cookies(traffic: HttpContext) -> Iterator[Finding]:
    setters = lookups.setting_cookies(traffic.store)
    weak = []
    for row, head in traffic.heads(row for row in traffic.rows if row.idx in setters):
        wanted = ("Secure", "HttpOnly") if head.target.secure else ("HttpOnly",)
        for cookie in response_cookies(head.response):
            lacks = [flag for flag in wanted if flag.lower() not in cookie.attributes]
            if lacks and is_session_cookie(cookie.name, cookie.value):
                weak.append((row, f"{quoted(cookie.name)} without {' or '.join(lacks)}"))
    for host, group in grouped(weak, lambda pair: pair[0].host).items():
        cookies = ", ".join(list(dict.fromkeys(text for _, text in group))[:5])
        yield finding(
            "cookie_flags",
            "low",
            f"{quoted(host)} sets the session cookie {cookies}.",
            [row for row, _ in group],
            call="cookie_map()",
        )


@check(HTTP_CHECKS, "stripped_capture", order=210, kinds=["stripped_capture"])
def stripped_capture(traffic: HttpContext) -> Iterator[Finding]:
    if traffic.store.looks_stripped():
        yield Finding("stripped_capture", "info", "possible", STRIPPED_HEADERS_NOTE, Evidence(call="cookie_map()"))
    lost = traffic.with_gap(Missing.RESPONSE_BODY)
    answered = [row for row in traffic.rows if row.matters and row.status == 200]
    if len(without := [row for row in answered if row.idx in lost]) > len(answered) / 2:
        summary = (
            f"The exporter left out {len(without)} of {len(answered)} page and API bodies. Export again with content."
        )
        yield finding("stripped_capture", "info", summary, without)
