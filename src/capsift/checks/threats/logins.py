"""Logins that anyone on the path could read."""

from collections.abc import Iterator

from capsift.checks.findings import MOST_EVIDENCE, Evidence, Finding, Severity
from capsift.checks.grouping import grouped
from capsift.checks.network import filters
from capsift.checks.network.context import NetworkContext
from capsift.checks.registry import THREAT_CHECKS, check
from capsift.content.domains import is_loopback
from capsift.extract.credentials.login import Login
from capsift.model import Url
from capsift.sources.source import Source
from capsift.wording import listed, quoted, times

from .context import ThreatContext

_SECRETS = {"bearer": "token", "token": "token", "community": "community string"}
_OUTCOMES = {"succeeded": "; the login succeeded", "failed": "; the login failed", "unknown": ""}


def in_exchanges(capture: Source) -> Iterator[Finding]:
    return described(capture.cleartext_logins(), None)


def described(logins: list[Login], packets: NetworkContext | None) -> Iterator[Finding]:
    """Anonymous FTP's password is a courtesy, and no secret."""
    real = (login for login in logins if login.protocol != "ftp" or login.user.lower() not in ("anonymous", "ftp"))
    for group in grouped(real, lambda each: (each.client, each.server, each.port, each.protocol)).values():
        first = group[0]
        name = Url.parse(first.url).host or (packets.name_of(first.server, first.client) if packets else "")
        server = f"{quoted(name)} ({first.server})" if name and name != first.server else first.server
        server = server if filters.host(first.server) or name != first.server else quoted(name)
        users = list(dict.fromkeys(login.user for login in group if login.user))
        outcomes = {login.outcome for login in group}
        outcome = next(each for each in ("succeeded", "unknown", "failed") if each in outcomes)
        secret = _SECRETS.get(first.kind, "password")
        if users:
            secret += f" of {listed([quoted(user) for user in users])}"
        summary = (
            f"{first.client or 'The client'} sent the {secret} to {server} in the clear, by {first.protocol.upper()} "
            f"on port {first.port}, {times(len(group))}{_OUTCOMES[outcome]}."
        )
        evidence = Evidence(
            indexes=[login.index for login in group if login.index is not None][:MOST_EVIDENCE],
            frames=sorted({frame for login in group for frame in login.frames})[:MOST_EVIDENCE],
            call="extract_credentials()",
            filter=filters.between(first.client, first.server, f"{first.transport or 'tcp'}.port == {first.port}")
            if packets
            else "",
            numbers={"protocol": first.protocol, "port": first.port, "count": len(group), "outcome": outcome},
        )
        hosts = list(dict.fromkeys(filter(None, (first.client, first.server, name))))
        yield Finding("cleartext_login", _severity(group), "confirmed", summary, evidence, "T1040", hosts, first.time)


def _severity(group: list[Login]) -> Severity:
    if is_loopback(group[0].server):
        return "low"
    if group[0].kind == "community":
        return "low" if all(login.secret == "public" for login in group) else "medium"
    return "high"


@check(THREAT_CHECKS, "cleartext_login", order=90, kinds=["cleartext_login"])
def cleartext_logins(context: ThreatContext) -> Iterator[Finding]:
    if context.has_packets:
        context.packets.need_ip()
        return described(context.source.cleartext_logins(), context.packets)
    return in_exchanges(context.source)
