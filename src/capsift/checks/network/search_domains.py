"""Time lost to trying a name under each search domain, before the look-up that finds it."""

from collections.abc import Iterator
from dataclasses import dataclass

from capsift.checks.evidence import frames_as_evidence
from capsift.checks.findings import Confidence, Finding, Severity
from capsift.checks.grouping import distinct_texts
from capsift.checks.registry import NETWORK_CHECKS, check
from capsift.packets.index.query_steps import with_tables
from capsift.wording import counted, listed, quoted

from . import display_filters
from .context import NetworkContext, PairRow
from .dns_misses_table import create_dns_misses

_NOTICEABLE_SEARCH_S = 0.1
_COSTLY_TOTAL_S = 1
_NXDOMAIN = 3

# Each `name` that was tried without success, before the name `found` succeeded at `found_at`. In `dns_misses`,
# `found` is NULL for a miss that no such success followed, so `found != name` leaves those misses out.
_TRIED = """
SELECT client, server, found, found_at, name,
    -- Its A and AAAA queries run side by side, so it costs the longer of the two.
    max(rtt) AS cost_s,
    max(found_rtt) AS found_rtt,
    min(response_frame) AS frame,
    min(time) AS time
FROM dns_misses WHERE found != name AND rtt NOT NULL AND type IN ('A', 'AAAA')
GROUP BY client, server, found, found_at, name
"""

# Each search: the misses that led to one successful look-up.
_SEARCHES = """
SELECT client, server, found,
    count(*) AS misses,
    sum(cost_s) AS cost_s,
    sum(cost_s) + coalesce(max(found_rtt), 0) AS lookup_s,
    -- Trying `api.example.com.corp.local` before finding `api.example.com` is proof of a search list.
    bool_or(starts_with(name, found || '.')) AS was_full_name,
    arg_min(name, time) AS first_tried,
    min(frame) AS frame,
    min(time) AS time
FROM tried GROUP BY client, server, found, found_at
"""

# The searches of each client at each resolver, summed up.
_TOTALS = """
SELECT client, server,
    count(*) AS count,
    max(misses) AS misses,
    median(cost_s) AS median_s,
    sum(cost_s) AS total_s,
    median(lookup_s) AS lookup_s,
    bool_or(was_full_name) AS was_full_name,
    arg_min(first_tried, time) AS first_tried,
    -- Our macros `lowest_distinct` and `earliest` each list only the lowest few values.
    lowest_distinct(found) AS names,
    count(DISTINCT found) AS name_count,
    earliest(frame) AS frames,
    min(time) AS time
FROM searches GROUP BY client, server
"""

_COSTLY_SEARCHES = with_tables(
    tried=_TRIED,
    searches=_SEARCHES,
    totals=_TOTALS,
    select=f"""
    FROM totals WHERE median_s >= {_NOTICEABLE_SEARCH_S} OR total_s >= {_COSTLY_TOTAL_S}
    ORDER BY total_s DESC, time
    """,
)


@dataclass(frozen=True, kw_only=True)
class _Searches(PairRow):
    count: int
    misses: int
    """The most names that one search tried without success."""
    median_s: float
    total_s: float
    lookup_s: float
    """The median time of a search, with the look-up that succeeded."""
    was_full_name: bool
    """Whether the name that was found had first been tried with a domain appended."""
    first_tried: str
    names: list[str]
    """A few of the `name_count` names that were found."""
    name_count: int


@check(NETWORK_CHECKS, "search_domains", order=65, kinds=["search_domains"])
def costly_searches(packets: NetworkContext) -> Iterator[Finding]:
    create_dns_misses(packets)
    for row in packets.select(_Searches, _COSTLY_SEARCHES):
        yield _finding(packets, row)


def _finding(packets: NetworkContext, row: _Searches) -> Finding:
    is_costly = row.median_s >= _NOTICEABLE_SEARCH_S and row.total_s >= _COSTLY_TOTAL_S
    severity: Severity = "medium" if is_costly else "low"
    confidence: Confidence = "confirmed" if row.was_full_name else "likely"
    display_filter = display_filters.between(row.client, row.server, f"dns.flags.rcode == {_NXDOMAIN}")
    evidence = frames_as_evidence(
        row.frames, display_filter, count=row.count, median_s=row.median_s, total_s=row.total_s
    )
    hosts = distinct_texts([row.client, row.server, row.names[0]])
    return Finding("search_domains", severity, confidence, _summary(packets, row), evidence, hosts=hosts, time=row.time)


def _summary(packets: NetworkContext, row: _Searches) -> str:
    names = listed([quoted(name) for name in row.names], row.name_count)
    attempts = (
        f"{packets.describe(row.client)} tried up to {counted(row.misses, 'search [domain|domains]')} without "
        f"success, as in {quoted(row.first_tried)}, before it found {names}."
    )
    cost = f"That cost {row.total_s:.1f} s over {counted(row.count, '[look-up|look-ups]')}"
    if row.median_s >= _NOTICEABLE_SEARCH_S and row.count > 1:
        cost += f", {row.median_s:.1f} s of the {row.lookup_s:.1f} s that each took"
    advice = "End the name with a dot, or lower ndots." if row.was_full_name else "Use the full name."
    return f"{attempts} {cost}. {advice}"
