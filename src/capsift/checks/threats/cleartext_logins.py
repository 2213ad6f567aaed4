"""Logins that anyone on the path could read."""

from collections.abc import Iterator

from capsift.checks.evidence import lowest
from capsift.checks.findings import MAX_EVIDENCE, Evidence, Finding, Severity
from capsift.checks.grouping import distinct_texts, grouped
from capsift.checks.http.extracted_login_outcomes import with_judged_outcomes
from capsift.checks.network import display_filters
from capsift.checks.registry import THREAT_CHECKS, check
from capsift.content.host_names import is_loopback
from capsift.extract.credentials.login import Login, Outcome
from capsift.model import Url
from capsift.redaction.reply_types import OwnText
from capsift.wording import listed, quoted, times

from .context import ThreatContext

_SECRET_NOUNS = {"bearer": "token", "token": "token", "community": "community string"}
_MITRE_NETWORK_SNIFFING = "T1040"


@check(THREAT_CHECKS, "cleartext_login", order=90, kinds=["cleartext_login"])
def cleartext_logins(context: ThreatContext) -> Iterator[Finding]:
    if context.has_packets:
        context.packets.require_ip()
    logins = [login for login in context.source.cleartext_logins() if not _is_anonymous_ftp(login)]
    logins = with_judged_outcomes(logins, context.source)
    by_client_and_service = grouped(logins, lambda login: (login.client, login.server, login.port, login.protocol))
    for group in by_client_and_service.values():
        yield _login_finding(context, group)


def _is_anonymous_ftp(login: Login) -> bool:
    return login.protocol == "ftp" and login.user.lower() in ("anonymous", "ftp")


def _login_finding(context: ThreatContext, logins: list[Login]) -> Finding:
    """Return the finding for the logins from one client to one service."""
    first = logins[0]
    server_name = Url.parse(first.url).host
    display_filter = ""
    if context.has_packets:
        server_name = server_name or context.packets.name_of(first.server, first.client)
        display_filter = display_filters.between(
            first.client, first.server, f"{first.transport or 'tcp'}.port == {first.port}"
        )
    summary = _summary(logins, server_name)
    evidence = _evidence(logins, display_filter)
    hosts = distinct_texts([first.client, first.server, server_name])
    return Finding(
        "cleartext_login", _severity(logins), "confirmed", summary, evidence, _MITRE_NETWORK_SNIFFING, hosts, first.time
    )


def _summary(logins: list[Login], server_name: str) -> str:
    first = logins[0]
    sent = (
        f"{first.client or 'The client'} sent the {_describe_secret(logins)} to "
        f"{_describe_server(first.server, server_name)} in the clear, by {first.protocol.upper()} "
        f"on port {first.port}, {times(len(logins))}"
    )
    outcome = _best_outcome(logins)
    if outcome == "unknown":
        return f"{sent}."
    return f"{sent}; the login {outcome}."


def _evidence(logins: list[Login], display_filter: str) -> Evidence:
    first = logins[0]
    outcome = _best_outcome(logins)
    frames = []
    for login in logins:
        frames += login.frames
    indexes = [login.index for login in logins if login.index is not None]
    return Evidence(
        indexes=indexes[:MAX_EVIDENCE],
        frames=lowest(frames),
        call="extract_credentials()",
        filter=display_filter,
        numbers={"protocol": first.protocol, "port": first.port, "count": len(logins), "outcome": OwnText(outcome)},
    )


def _best_outcome(logins: list[Login]) -> Outcome:
    outcomes = {login.outcome for login in logins}
    if "succeeded" in outcomes:
        return "succeeded"
    if "unknown" in outcomes:
        return "unknown"
    return "failed"


def _describe_secret(logins: list[Login]) -> str:
    noun = _SECRET_NOUNS.get(logins[0].kind, "password")
    users = distinct_texts(login.user for login in logins)
    if users:
        return f"{noun} of {listed([quoted(user) for user in users])}"
    return noun


def _describe_server(server: str, name: str) -> str:
    """Name the server for a summary. `server` is an address, or the name itself if the capture has no addresses."""
    is_ip_address = bool(display_filters.host(server))  # only an IP address gives a filter
    if name == server and not is_ip_address:
        return quoted(name)
    if name and name != server:
        return f"{quoted(name)} ({server})"
    return server


def _severity(logins: list[Login]) -> Severity:
    if is_loopback(logins[0].server):
        return "low"
    is_snmp_community = logins[0].kind == "community"
    if not is_snmp_community:
        return "high"
    # "public" is SNMP's well-known default community string, so nothing is revealed.
    if all(login.secret == "public" for login in logins):
        return "low"
    return "medium"
