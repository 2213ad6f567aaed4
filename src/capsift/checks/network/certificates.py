"""Server certificates that a client should refuse."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from capsift.checks.evidence import frames_as_evidence
from capsift.checks.findings import Finding, Severity
from capsift.checks.grouping import distinct_texts
from capsift.checks.registry import NETWORK_CHECKS, CannotCheck, check
from capsift.wording import counted, iso_time, listed, quoted

from . import display_filters
from .context import NetworkContext, PairRow

# Each certificate that a server showed for a name. DTLS is left out, since WebRTC's are self-signed by design.
_CERTIFICATES = """
SELECT server, cert_sha256, cert_subject, cert_names, cert_not_before, cert_not_after, cert_self_signed,
    sni AS server_name,
    arg_min(client, time) AS client,
    count(DISTINCT client) AS client_count,
    min(time) AS time,
    max(time) AS last_time,
    earliest(cert_frame) AS frames
FROM tls WHERE cert_sha256 NOT NULL AND protocol != 'dtls' GROUP BY ALL ORDER BY time
"""


@dataclass(frozen=True, kw_only=True)
class _Certificate(PairRow):
    """A certificate that a server presented to the clients that asked for `server_name`.

    `client` is the first client that received it. `time` and `last_time` are those of its first and last TLS session.
    """

    cert_subject: str | None
    cert_names: list[str]
    cert_not_before: float
    cert_not_after: float
    cert_self_signed: bool
    client_count: int
    last_time: float


class _Fault(NamedTuple):
    severity: Severity
    clause: str


@check(NETWORK_CHECKS, "bad_certificate", order=80, kinds=["bad_certificate"])
def bad_certificates(packets: NetworkContext) -> Iterator[Finding]:
    certificates = packets.select(_Certificate, _CERTIFICATES)
    if not certificates and packets.has_rows("SELECT 1 FROM tls"):
        raise CannotCheck("no TLS session shows its certificate; TLS 1.3 does so only with a key log")
    for row in certificates:
        faults = list(_faults(row))
        if faults:
            yield _certificate_finding(packets, row, faults)


def _faults(row: _Certificate) -> Iterator[_Fault]:
    """Yield each reason to reject the certificate at the time of the capture, the most severe first."""
    if row.last_time > row.cert_not_after:
        yield _Fault("high", f"expired on {_date(row.cert_not_after)}")
    if row.time < row.cert_not_before:
        yield _Fault("high", f"was not valid before {_date(row.cert_not_before)}")
    if row.server_name and not any(_covers(name, row.server_name) for name in row.cert_names):
        names = listed([quoted(name) for name in row.cert_names]) or "no name"
        # "That name" is `server_name`, which the finding's summary gives before this clause.
        yield _Fault("high", f"is for {names} and not for that name")
    if row.cert_self_signed:
        yield _Fault("medium", "is self-signed")


def _date(seconds: float) -> str:
    return str(iso_time(seconds)).partition("T")[0]


def _covers(cert_name: str, host: str) -> bool:
    """Return whether a certificate's name is valid for the host. A wildcard stands for exactly one label."""
    cert_name = cert_name.lower().rstrip(".")
    host = host.lower().rstrip(".")
    parent_domain = host.partition(".")[2]
    return cert_name in (host, f"*.{parent_domain}")


def _certificate_finding(packets: NetworkContext, row: _Certificate, faults: list[_Fault]) -> Finding:
    clients, server = packets.describe_ends(row)
    if row.client_count > 1:
        clients += f" and {counted(row.client_count - 1, '[other|others]')}"
    clauses = ", and ".join(fault.clause for fault in faults)
    summary = f"The certificate that {server} showed {clients} {clauses}."
    display_filter = display_filters.all_of(display_filters.host(row.server, "src"), "tls.handshake.certificate")
    evidence = frames_as_evidence(row.frames, display_filter, subject=row.cert_subject)
    hosts = distinct_texts([row.server, *packets.hosts(row)])
    return Finding("bad_certificate", faults[0].severity, "confirmed", summary, evidence, hosts=hosts, time=row.time)
