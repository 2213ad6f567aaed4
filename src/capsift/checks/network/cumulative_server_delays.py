"""Servers whose answers each take less than a second, but add up because the client waits for one after another."""

from collections.abc import Iterator
from dataclasses import dataclass

from capsift.checks.evidence import frames_as_evidence
from capsift.checks.findings import Finding
from capsift.checks.registry import NETWORK_CHECKS, check
from capsift.wording import quoted

from . import display_filters
from .answer_waits_table import create_answer_waits
from .context import NetworkContext, PairRow
from .cumulative_server_delays_query import SLUGGISH_RUNS
from .delay_thresholds import severity_of_delay
from .query_loops_table import create_query_loops


@dataclass(frozen=True, kw_only=True)
class _Run(PairRow):
    """The sluggish answers to requests that the client sent one after another."""

    port: int
    count: int
    seconds: float
    longest_s: float
    request: str
    """What the longest wait was for. Empty inside TLS without keys."""


@check(NETWORK_CHECKS, "sluggish_server", order=31, kinds=["slow_server"])
def sluggish_servers(packets: NetworkContext) -> Iterator[Finding]:
    create_answer_waits(packets)
    create_query_loops(packets)
    for row in packets.select(_Run, SLUGGISH_RUNS):
        client, server = packets.describe_ends(row)
        summary = (
            f"{server} took {row.seconds:.1f} s in all over {row.count} requests that {client} sent to port {row.port} "
            f"one after another. The longest took {row.longest_s * 1000:.0f} ms"
        )
        summary += f": {quoted(row.request)}." if row.request else "."
        display_filter = display_filters.between(row.client, row.server, "tcp.len > 0")
        numbers = {"count": row.count, "cost_s": row.seconds, "longest_s": row.longest_s, "port": row.port}
        evidence = frames_as_evidence(row.frames, display_filter, **numbers)
        severity = severity_of_delay(row.seconds)
        yield Finding("slow_server", severity, "likely", summary, evidence, hosts=packets.hosts(row), time=row.time)
