"""Finds ICMP tunnels: data smuggled in the payloads of pings."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

from capsift.checks.evidence import frames_as_evidence
from capsift.checks.finding_kinds import Kind, Suspect, SuspectIn
from capsift.checks.findings import Finding, Grade
from capsift.checks.network import display_filters
from capsift.checks.network.context import NetworkContext, PairRow
from capsift.checks.registry import THREAT_CHECKS, check
from capsift.packets.index.packet_index import PacketIndex
from capsift.packets.index.query_steps import with_tables
from capsift.packets.tshark import programs
from capsift.wording import size

from .context import ThreatContext

ICMP_TUNNEL = Kind("icmp_tunnel", Suspect("ICMP tunnel peer", SuspectIn.OTHER_HOSTS))

MIN_ECHOES = 10
# Ordinary pings have payloads no larger than this, and of no more than this many different sizes.
_USUAL_BYTES = 64
_USUAL_SIZES = 3
# An ordinary reply is as large as its request. Mismatches are suspicious if there are at least 3, and 1 in 20 packets.
_MIN_MISMATCHES = 3
_MISMATCH_ONE_IN = 20
# Payloads are compared in a sample of each direction. It takes this many patterns to say that they keep changing.
_MIN_PATTERNS = 5
_SAMPLE_SIZE = 40
# Ping programs put a time stamp first, and fill the rest with the same pattern every time.
_STAMP_BYTES = 16
_MIN_COMPARED_BYTES = _STAMP_BYTES + 8
_MAX_COMPARED_BYTES = 256
_MITRE_NON_APPLICATION_LAYER_PROTOCOL = "T1095"

# Each ping and each reply. The `client` is the host that pings.
_PINGS = f"""
SELECT frame, time, transport,
    is_echo(transport, icmp_type) AS is_request,
    if(is_request, src, dst) AS client,
    if(is_request, dst, src) AS server,
    coalesce(payload_bytes, 0) AS bytes,
    bytes >= {_MIN_COMPARED_BYTES} AS is_comparable,
    coalesce("icmp.ident", "icmpv6.echo.identifier")[1] AS identifier,
    coalesce("icmp.seq", "icmpv6.echo.sequence_number")[1] AS sequence_number
FROM packets LEFT JOIN details USING (frame)
WHERE is_echo(transport, icmp_type) OR is_echo_reply(transport, icmp_type)
"""

# Each packet, with the size of the latest request that has its identifier and sequence number.
_PAIRED = """
SELECT *, last_value(if(is_request, bytes, NULL) IGNORE NULLS) OVER same_ping AS request_bytes
FROM pings
WINDOW same_ping AS (PARTITION BY client, server, identifier, sequence_number ORDER BY frame)
"""

# Lists a sample of a group's frames: those with the lowest hashes, which are spread evenly and the same in every run.
_SAMPLE = f"arg_min(frame, hash(frame), {_SAMPLE_SIZE})"

# One row for each client and server that exchanged enough pings. Requests and replies both count.
_TOTALS = f"""
SELECT client, server, transport,
    count(*) AS count,
    sum(bytes)::BIGINT AS bytes,
    max(bytes) AS largest,
    count(DISTINCT bytes) AS size_count,
    count(*) FILTER (abs(bytes - request_bytes) > {_STAMP_BYTES}) AS mismatches,
    coalesce({_SAMPLE} FILTER (is_comparable AND is_request), []) AS sampled_requests,
    coalesce({_SAMPLE} FILTER (is_comparable AND NOT is_request), []) AS sampled_replies,
    earliest(frame) AS frames,
    min(time) AS time
FROM paired GROUP BY client, server, transport HAVING count >= {MIN_ECHOES}
ORDER BY time
"""

_ECHOES = with_tables(pings=_PINGS, paired=_PAIRED, select=_TOTALS)


@dataclass(frozen=True, kw_only=True)
class _Echoes(PairRow):
    transport: str
    count: int
    bytes: int
    largest: int
    size_count: int
    """How many different payload sizes the pings have."""
    mismatches: int
    """How many replies differ in size from their requests by more than a time stamp's length."""
    sampled_requests: list[int]
    sampled_replies: list[int]

    @property
    def has_many_mismatches(self) -> bool:
        return self.mismatches >= _MIN_MISMATCHES and self.mismatches >= self.count / _MISMATCH_ONE_IN


@check(THREAT_CHECKS, "icmp_tunnel", order=40, kinds=[ICMP_TUNNEL])
def icmp_tunnels(context: ThreatContext) -> Iterator[Finding]:
    packets = context.packets
    rows = packets.select(_Echoes, _ECHOES)
    sampled = []
    for row in rows:
        sampled += row.sampled_requests + row.sampled_replies
    payloads = _read_payloads(packets.index, sampled)
    for row in rows:
        requests_change = _keeps_changing(row.sampled_requests, payloads)
        replies_change = _keeps_changing(row.sampled_replies, payloads)
        content_changes = requests_change or replies_change
        if content_changes or row.has_many_mismatches:
            yield _tunnel_finding(packets, row, content_changes)


def _read_payloads(index: PacketIndex, frames: list[int]) -> dict[int, str]:
    """Return each ping's payload after its time stamp, in hex, by frame number.

    The index stores no payloads, so tshark reads them from a temporary file that holds just these frames.
    """
    if not frames:
        return {}
    payloads = {}
    with index.excerpt(frames) as excerpt:
        print_last_data_field = ["-T", "fields", "-E", "occurrence=l", "-e", "data.data"]
        arguments = ["-r", str(excerpt.file), *index.arguments, *print_last_data_field]
        for frame_in_excerpt, line in enumerate(programs.lines(index.settings, arguments), 1):
            hex_digits = line.decode().strip().replace(":", "")  # two for each byte
            payloads[excerpt.original(frame_in_excerpt)] = hex_digits[2 * _STAMP_BYTES : 2 * _MAX_COMPARED_BYTES]
    return payloads


def _keeps_changing(frames: list[int], payloads: dict[int, str]) -> bool:
    """Return whether these pings carry many different patterns: at least one for every three pings."""
    ordered = sorted({payloads[frame] for frame in frames if payloads.get(frame)})
    # Pings of several sizes, as in a search for the MTU, are prefixes of one pattern. Sorting makes them neighbours.
    prefixes = [earlier for earlier, later in pairwise(ordered) if later.startswith(earlier)]
    patterns = len(ordered) - len(prefixes)
    return patterns >= _MIN_PATTERNS and patterns >= len(frames) / 3


def _grade(row: _Echoes, content_changes: bool) -> Grade:
    has_odd_sizes = row.has_many_mismatches or row.largest > _USUAL_BYTES or row.size_count > _USUAL_SIZES
    if not has_odd_sizes:
        return Grade("low", "possible")
    if content_changes:
        return Grade("high", "likely")
    return Grade("medium", "possible")


def _tunnel_finding(packets: NetworkContext, row: _Echoes, content_changes: bool) -> Finding:
    client, server = packets.describe_ends(row)
    summary = f"{client} and {server} exchanged {size(row.bytes)} in {row.count} ping packets."
    if content_changes:
        summary += " Their content keeps changing, where a ping repeats one pattern."
    if row.has_many_mismatches:
        summary += f" {row.mismatches} replies differ in size from their requests."
    display_filter = display_filters.between(row.client, row.server, row.transport)
    evidence = frames_as_evidence(row.frames, display_filter, count=row.count, bytes=row.bytes, largest=row.largest)
    severity, confidence = _grade(row, content_changes)
    mitre = _MITRE_NON_APPLICATION_LAYER_PROTOCOL
    return Finding("icmp_tunnel", severity, confidence, summary, evidence, mitre, packets.hosts(row), row.time)
