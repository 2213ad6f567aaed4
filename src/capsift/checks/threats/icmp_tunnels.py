"""Data carried in pings."""

from collections.abc import Iterator

from capsift.checks.findings import Confidence, Finding, Severity
from capsift.checks.kinds import Kind, Suspect, SuspectIn
from capsift.checks.network import filters
from capsift.checks.network.context import NetworkContext, Record, finding
from capsift.checks.registry import THREAT_CHECKS, check
from capsift.packets.tshark import programs
from capsift.wording import size

from .context import ThreatContext

LEAST_ECHOES = 10
_USUAL_BYTES = 64
_SAMPLE = 40
# Ping programs put a time stamp first, and fill the rest with the same pattern every time.
_STAMP_BYTES, _COMPARED_BYTES = 16, 256

_ECHOES = f"""
WITH echoes AS (
    SELECT frame, time, transport, is_echo(transport, icmp_type) AS asks, if(asks, src, dst) AS client,
        if(asks, dst, src) AS server, coalesce(payload_bytes, 0) AS bytes,
        coalesce("icmp.ident", "icmpv6.echo.identifier")[1] AS ident,
        coalesce("icmp.seq", "icmpv6.echo.sequence_number")[1] AS number
    FROM packets LEFT JOIN details USING (frame)
    WHERE is_echo(transport, icmp_type) OR is_echo_reply(transport, icmp_type)
), paired AS (
    SELECT *, last_value(if(asks, bytes, NULL) IGNORE NULLS)
        OVER (PARTITION BY client, server, ident, number ORDER BY frame) AS asked_bytes
    FROM echoes
)
SELECT client, server, transport, count(*) AS count, sum(bytes)::BIGINT AS bytes, max(bytes) AS largest,
    count(DISTINCT bytes) AS sizes, count(*) FILTER (abs(bytes - asked_bytes) > {_STAMP_BYTES}) AS unlike,
    earliest(frame) AS frames, min(time) AS time,
    arg_min(frame, hash(frame), {_SAMPLE}) FILTER (asks AND bytes >= {_STAMP_BYTES + 8}) AS requests,
    arg_min(frame, hash(frame), {_SAMPLE}) FILTER (NOT asks AND bytes >= {_STAMP_BYTES + 8}) AS replies
FROM paired GROUP BY ALL HAVING count(*) >= {LEAST_ECHOES} ORDER BY time
"""


@check(
    THREAT_CHECKS,
    "icmp_tunnel",
    order=40,
    kinds=[Kind("icmp_tunnel", Suspect("ICMP tunnel peer", SuspectIn.OTHER_HOSTS))],
)
def tunnels(context: ThreatContext) -> Iterator[Finding]:
    packets = context.packets
    pairs = packets.query(_ECHOES)
    fillings = _fillings(packets, [frame for row in pairs for side in _samples(row) for frame in side])
    for row in pairs:
        changes = any(_keeps_changing([fillings.get(frame, "") for frame in side]) for side in _samples(row))
        is_unlike = row.unlike >= max(3, row.count / 20)
        if not changes and not is_unlike:
            continue
        is_odd = is_unlike or row.largest > _USUAL_BYTES or row.sizes > 3
        grade: tuple[Severity, Confidence] = ("high", "likely") if changes and is_odd else ("medium", "possible")
        signs = []
        if changes:
            signs.append("Their content keeps changing, where a ping repeats one pattern.")
        if is_unlike:
            signs.append(f"{row.unlike} replies differ in size from their requests.")
        client, server = packets.ends(row)
        yield finding(
            "icmp_tunnel",
            grade if is_odd else ("low", "possible"),
            f"{client} and {server} exchanged {size(row.bytes)} in {row.count} ping packets. {' '.join(signs)}",
            row,
            packets.hosts(row),
            filters.between(row.client, row.server, row.transport),
            "T1095",
            count=row.count,
            bytes=row.bytes,
            largest=row.largest,
        )


def _samples(row: Record) -> list[list[int]]:
    return [row.requests or [], row.replies or []]


def _fillings(packets: NetworkContext, frames: list[int]) -> dict[int, str]:
    """What follows the time stamp, in hex. The index holds no payload, so tshark reads just these frames."""
    if not frames:
        return {}
    index, found = packets.index, {}
    with index.excerpt(frames) as excerpt:
        arguments = ["-r", str(excerpt.file), *index.arguments, "-T", "fields", "-E", "occurrence=l", "-e", "data.data"]
        for number, line in enumerate(programs.lines(index.settings, arguments), 1):
            found[excerpt.original(number)] = (
                line.decode().strip().replace(":", "")[2 * _STAMP_BYTES : 2 * _COMPARED_BYTES]
            )
    return found


def _keeps_changing(fillings: list[str]) -> bool:
    """Pings of several sizes, as in a search for the MTU, are beginnings of one pattern."""
    ordered = sorted(set(filter(None, fillings)))
    patterns = sum(not later.startswith(earlier) for earlier, later in zip(ordered, [*ordered[1:], ""], strict=False))
    return patterns >= max(5, len(fillings) / 3)
