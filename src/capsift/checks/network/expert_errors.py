"""Packets in which Wireshark's own dissectors found an error, such as a malformed message."""

from collections.abc import Iterator
from dataclasses import dataclass

from capsift.checks.evidence import frames_as_evidence
from capsift.checks.findings import Finding, Severity
from capsift.checks.registry import NETWORK_CHECKS, check
from capsift.wording import counted, listed, quoted

from .context import NetworkContext, PairRow
from .expert_errors_query import ERRORS_BY_PROTOCOL

_SEVERAL_PACKETS = 3
_ERROR_SEVERITY = 0x800000  # "Error" in Wireshark's field `_ws.expert.severity`


@dataclass(frozen=True, kw_only=True)
class _Errors(PairRow):
    """The errors in one protocol. The first of them went from `client` to `server`."""

    protocol: str
    count: int
    """How many of the protocol's packets have an error."""
    total: int
    """How many packets the protocol has in all."""
    messages: list[str]
    message_count: int
    """How many distinct messages there are. `messages` may hold only some of them."""


@check(NETWORK_CHECKS, "expert_errors", order=138, kinds=["protocol_error"])
def expert_errors(packets: NetworkContext) -> Iterator[Finding]:
    for row in packets.select(_Errors, ERRORS_BY_PROTOCOL, has_duplicates=packets.quality.duplicates > 0):
        summary = _summary(packets, row)
        severity: Severity = "low" if row.count >= _SEVERAL_PACKETS else "info"
        display_filter = f"_ws.expert.severity == {_ERROR_SEVERITY}"
        evidence = frames_as_evidence(row.frames, display_filter, protocol=row.protocol, count=row.count)
        hosts = packets.hosts(row)
        yield Finding("protocol_error", severity, "possible", summary, evidence, hosts=hosts, time=row.time)


def _summary(packets: NetworkContext, row: _Errors) -> str:
    sender, receiver = packets.describe_ends(row)
    messages = listed([quoted(message) for message in row.messages], row.message_count)
    return (
        f"Wireshark found errors in {row.count} of {counted(row.total, '[packet|packets]')} of {row.protocol}, "
        f"first from {sender} to {receiver}: {messages}. The sender is at fault, or the traffic is of another "
        "protocol and needs decode_as."
    )
