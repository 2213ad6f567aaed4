"""Secrets that were sent in a URL, without TLS, or to a third party."""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from typing import Any

from capsift.checks.findings import Finding, Severity
from capsift.checks.grouping import distinct, grouped
from capsift.checks.registry import HTTP_CHECKS, CannotCheck, check
from capsift.content.host_names import has_public_suffix, is_loopback, site_of
from capsift.content.walk import url_fields
from capsift.provenance import trace
from capsift.provenance.occurrences import Trace
from capsift.redaction.secret_names import suspicion_of
from capsift.wording import counted, quoted

from .context import HttpContext
from .request_findings import request_finding
from .sent_credentials import SentField, is_cookie, is_password

# Names that mark a URL's parameter as a credential, such as `access_token`, or as a key, such as `apiKey`.
# A plain `token`, `key` or `sid` is left out: it is mostly a page cursor, a public key or a tracker's id.
_CREDENTIAL_NAME = re.compile(r"(?i)(?:access|auth|refresh|id|session|api|bearer)[_-]?token|secret|jwt")
_KEY_NAME = re.compile(r"(?i)(?:api|access|auth)[_-]?key|sess(?:ion_?)?id")
_JWT_START = "eyJ"
_MAX_PLACES_SHOWN = 4
_SHORTEST_TRACED = 8
_MAX_TRACED = 200


@check(HTTP_CHECKS, "secret_in_url", order=170, kinds=["secret_in_url"])
def secrets_in_urls(traffic: HttpContext) -> Iterator[Finding]:
    credentials = {credential.field.value for credential in traffic.credentials}
    rows_by_place = defaultdict(list)
    severity_by_place: dict[tuple[str, str], Severity] = {}
    for sent in _url_secrets(traffic):
        severity = _severity_in_url(sent, credentials)
        if severity and not _was_encrypted(traffic, sent):
            place = (sent.row.host, sent.field.where)
            rows_by_place[place].append(sent.row)
            severity_by_place.setdefault(place, severity)
    for (host, where), rows in rows_by_place.items():
        summary = (
            f"{counted(len(rows), '[request|requests]')} to {quoted(host)} had a secret in the URL "
            f"({quoted(where)}), where logs and history keep it."
        )
        yield request_finding("secret_in_url", severity_by_place[host, where], summary, rows, confidence="likely")


def _url_secrets(traffic: HttpContext) -> Iterator[SentField]:
    """Yield the secrets in each URL's query and `user:password@` part. Fragments are skipped, as they are not sent."""
    for row in traffic.rows:
        if "=" not in row.url and "@" not in row.url:
            continue
        for field in url_fields(row.url):
            if field.kind != "fragment" and field.value in traffic.secrets:
                yield SentField(row, field)


def _severity_in_url(sent: SentField, credentials: set[str]) -> Severity | None:
    """Return how serious it is that this secret is in a URL, or None if it is not worth a finding."""
    field = sent.field
    if is_password(field):
        return "high"
    if field.value in credentials or field.value.startswith(_JWT_START) or _CREDENTIAL_NAME.search(field.name):
        return "medium"
    # A key counts only in an API call. Those in the URLs of scripts, pixels and frames are meant to be public.
    if sent.row.is_api and _KEY_NAME.search(field.name):
        return "low"
    return None


@check(HTTP_CHECKS, "secret_over_http", order=180, kinds=["secret_over_http"])
def secrets_over_http(traffic: HttpContext) -> Iterator[Finding]:
    exposed = [sent for sent in traffic.sent_secrets if _is_readable_on_network(sent)]
    exposed = [sent for sent in exposed if not _was_encrypted(traffic, sent)]
    for host, group in grouped(exposed, lambda sent: sent.row.host).items():
        places = distinct(quoted(sent.field.where) for sent in group)[:_MAX_PLACES_SHOWN]
        only_cookies = all(is_cookie(sent.field) for sent in group)
        severity: Severity = "medium" if only_cookies else "high"
        summary = f"Secrets went to {quoted(host)} over plain HTTP, in {', '.join(places)}."
        yield request_finding("secret_over_http", severity, summary, [sent.row for sent in group])


def _was_encrypted(traffic: HttpContext, sent: SentField) -> bool:
    """Return whether the app had encrypted the secret itself, so that only the user's key shows it."""
    if not traffic.source.entry.options.decrypt:
        return False
    return traffic.store.head(sent.row.idx).was_encrypted("request", sent.field.where)


def _is_readable_on_network(sent: SentField) -> bool:
    return sent.row.url.lower().startswith(("http:", "ws:")) and not is_loopback(sent.row.host)


@check(HTTP_CHECKS, "secret_to_third_party", order=190, kinds=["secret_to_third_party"])
def secrets_to_third_parties(traffic: HttpContext) -> Iterator[Finding]:
    """Report credentials that were sent to a site that neither issued them nor uses them for authentication."""
    if len({site_of(row.host) for row in traffic.rows}) < 2:
        return
    sites_by_secret = _sites_by_secret(traffic.sent_secrets)
    secrets = list(sites_by_secret)[:_MAX_TRACED]
    for traced in trace.trace(traffic.store, secrets):  # finds every place where each secret occurs
        own_sites = sites_by_secret[traced.value]
        leaks = _sent_to_other_sites(traffic, traced, own_sites)
        for site, group in grouped(leaks, lambda leak: site_of(leak.row.host)).items():
            summary = (
                f"A credential for {quoted(min(own_sites))} was passed to {quoted(site)}, in "
                f"{quoted(group[0].field.where)}."
            )
            rows = [leak.row for leak in group]
            yield request_finding("secret_to_third_party", "high", summary, rows, confidence="likely")
    if len(sites_by_secret) > _MAX_TRACED:
        raise CannotCheck(f"only the first {_MAX_TRACED} of {len(sites_by_secret)} credentials were traced")


def _sites_by_secret(sent_secrets: list[SentField]) -> dict[str, set[str]]:
    """Map each secret to the sites that it was used to authenticate with.

    A password belongs only to the first site that it was sent to, so that sending it to a second one can be reported.
    """
    sites_by_secret: dict[str, set[str]] = {}
    for row, field in sent_secrets:
        if len(field.value) < _SHORTEST_TRACED:
            continue
        if field.value not in sites_by_secret:
            sites_by_secret[field.value] = {site_of(row.host)}
        elif not is_password(field):
            sites_by_secret[field.value].add(site_of(row.host))
    return sites_by_secret


def _sent_to_other_sites(traffic: HttpContext, traced: Trace, own_sites: set[str]) -> list[SentField]:
    """Return the places where the secret was sent to a site that is not in `own_sites` and did not issue it."""
    occurrences = [each for each in traced.occurrences if each.index in traffic.by_index and not each.is_digest]
    trusted_sites = set(own_sites)
    was_issued_by_server = occurrences and occurrences[0].side == "response"
    if was_issued_by_server:
        issuer = traffic.by_index[occurrences[0].index]
        trusted_sites.add(site_of(issuer.host))
    leaks = []
    for occurrence in occurrences:
        sent = SentField(traffic.by_index[occurrence.index], occurrence.field)
        if occurrence.side == "request" and _is_leak(sent, traced.value, trusted_sites):
            leaks.append(sent)
    return leaks


def _is_leak(sent: SentField, secret: str, trusted_sites: set[str]) -> bool:
    return site_of(sent.row.host) not in trusted_sites and not _is_key_for_same_vendor(sent, secret, trusted_sites)


def _is_key_for_same_vendor(sent: SentField, secret: str, trusted_sites: set[str]) -> bool:
    """Return whether the secret is sent as an API key to a sibling of a trusted site.

    `maps.googleapis.com` and `oauth2.googleapis.com` are different sites, because `googleapis.com` is on the public
    suffix list, yet have one vendor. A hosting company's customers also share a domain, and are strangers to each
    other. So the secret must moreover be the whole value of a field with a secret's name.
    """
    is_sent_as_key = sent.field.value == secret and suspicion_of(sent.field.name)
    if not is_sent_as_key or not has_public_suffix(sent.row.host):
        return False
    registered_domain_of = _registry_suffixes().privatesuffix
    return registered_domain_of(sent.row.host) in {registered_domain_of(site) for site in trusted_sites}


@cache
def _registry_suffixes() -> Any:
    """Return the public suffixes that registries run, such as `co.uk`, without those that companies added."""
    from publicsuffixlist import PublicSuffixList

    return PublicSuffixList(only_icann=True)
