"""Time that goes to many round trips in a row: within one connection, or for opening a new one each time."""

from collections.abc import Iterator

from capsift.checks.evidence import frames_as_evidence
from capsift.checks.findings import Finding
from capsift.checks.registry import NETWORK_CHECKS, check

from . import display_filters
from .context import NetworkContext
from .delay_thresholds import severity_of_delay
from .query_loops_table import create_query_loops
from .serial_round_trips_queries import ACROSS_CONNECTIONS, WITHIN_A_CONNECTION, Run
from .time_split import create_time_split


@check(NETWORK_CHECKS, "round_trips", order=36, kinds=["round_trips"])
def round_trips(packets: NetworkContext) -> Iterator[Finding]:
    create_time_split(packets)
    create_query_loops(packets)  # WITHIN_A_CONNECTION leaves out their streams, which are reported as N+1 queries
    for row in packets.select(Run, WITHIN_A_CONNECTION):
        client, server = packets.describe_ends(row)
        summary = (
            f"{client} waited for {server} {row.count} times in a row. At {row.rtt * 1000:.0f} ms each, those round "
            f"trips took {row.seconds:.1f} s of {row.span_s:.1f} s. Send requests together."
        )
        yield _finding(packets, row, summary, "tcp.len > 0")
    for row in packets.select(Run, ACROSS_CONNECTIONS):
        client, server = packets.describe_ends(row)
        summary = (
            f"{client} opened {row.count} connections to {server} one after another. At {row.rtt * 1000:.0f} ms for "
            f"each round trip, their handshakes took {row.seconds:.1f} s of {row.span_s:.1f} s. Keep one open."
        )
        yield _finding(packets, row, summary, "tcp.flags.syn == 1")


def _finding(packets: NetworkContext, row: Run, summary: str, condition: str) -> Finding:
    display_filter = display_filters.between(row.client, row.server, condition)
    evidence = frames_as_evidence(row.frames, display_filter, count=row.count, total_s=row.seconds, rtt_s=row.rtt)
    severity = severity_of_delay(row.seconds)
    return Finding("round_trips", severity, "likely", summary, evidence, hosts=packets.hosts(row), time=row.time)
