"""The N+1 pattern in databases: many statements of one shape, each sent when the one before has been answered."""

from collections.abc import Iterator
from dataclasses import dataclass

from capsift.checks.evidence import frames_as_evidence
from capsift.checks.findings import Finding
from capsift.checks.registry import NETWORK_CHECKS, check
from capsift.wording import quoted

from . import display_filters
from .context import NetworkContext, PairRow
from .delay_thresholds import severity_of_delay
from .query_loops_table import SQL_PROTOCOLS, create_query_loops


@dataclass(frozen=True, kw_only=True)
class _Loop(PairRow):
    protocol: str
    statement: str
    count: int
    seconds: float


@check(NETWORK_CHECKS, "query_loops", order=32, kinds=["n_plus_one"])
def query_loops(packets: NetworkContext) -> Iterator[Finding]:
    create_query_loops(packets)
    for row in packets.select(_Loop, "FROM query_loops"):
        client, server = packets.describe_ends(row)
        remedy = "A join or a batch" if row.protocol in SQL_PROTOCOLS else "A pipeline or a batch"
        summary = (
            f"{client} sent {server} {row.count} statements of one shape, one after another, which took "
            f"{row.seconds:.1f} s: {quoted(row.statement)}. {remedy} would need one round trip."
        )
        display_filter = display_filters.between(row.client, row.server, "tcp.len > 0")
        evidence = frames_as_evidence(row.frames, display_filter, count=row.count, total_s=row.seconds)
        severity = severity_of_delay(row.seconds)
        yield Finding("n_plus_one", severity, "likely", summary, evidence, hosts=packets.hosts(row), time=row.time)
