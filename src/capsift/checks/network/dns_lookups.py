"""DNS look-ups that failed or were slow."""

from collections.abc import Iterator
from dataclasses import dataclass

from capsift.checks.evidence import frames_as_evidence
from capsift.checks.findings import Finding, Severity
from capsift.checks.grouping import distinct_texts
from capsift.checks.registry import NETWORK_CHECKS, check
from capsift.wording import counted, listed, quoted

from . import display_filters
from .context import NetworkContext, PairRow
from .dns_lookups_query import FAILED_LOOKUPS, SLOW_LOOKUP_S, SLOW_LOOKUPS
from .dns_misses_table import AT_ONCE_S, create_dns_misses

_VERY_SLOW_LOOKUP_S = 2
_RETRIES_PER_NAME = 4
"""A client that asks this often for each missing name needs it, and is not just probing."""
_FREQUENT_ONE_IN = 10
"""Slow look-ups count as frequent if at least one in this many is slow."""
_SEVERAL_LOOKUPS = 3
_MANY_FAILURES = 5
_MAX_NAMES_AS_HOSTS = 3


@dataclass(frozen=True, kw_only=True)
class _Lookups(PairRow):
    """A group of look-ups with the same outcome at one resolver. `client` is empty if the group has many clients."""

    outcome: str
    """A response code, `unanswered` or `slow`."""
    count: int
    total: int
    """How many look-ups the resolver got in all."""
    clients: int
    names: list[str]
    name_count: int
    longest_s: float
    median_s: float
    repeated: int
    """How many of the group's look-ups were sent more than once."""
    next_resolver: str | None
    """Another resolver, which answered the same questions."""
    fallbacks: int
    """How many of the group's look-ups another resolver answered."""
    fallback_s: float | None
    """The longest time until the client asked the other resolver."""


@check(NETWORK_CHECKS, "dns_failure", order=60, kinds=["dns_failure"])
def failed_lookups(packets: NetworkContext) -> Iterator[Finding]:
    create_dns_misses(packets)
    for row in packets.select(_Lookups, FAILED_LOOKUPS, ended=packets.ended):
        summary = _failure_summary(packets, row)
        condition = "dns" if row.outcome == "unanswered" else "dns.flags.rcode > 0"
        display_filter = display_filters.between(row.client, row.server, condition)
        evidence = frames_as_evidence(
            row.frames, display_filter, outcome=row.outcome, count=row.count, lookups=row.total, cost_s=row.fallback_s
        )
        severity = _failure_severity(row)
        yield Finding("dns_failure", severity, "confirmed", summary, evidence, hosts=_hosts(row), time=row.time)


def _failure_summary(packets: NetworkContext, row: _Lookups) -> str:
    reaction = "did not answer" if row.outcome == "unanswered" else f"answered {row.outcome} to"
    summary = f"The resolver {packets.describe(row.server)} {reaction} {_describe_lookups(packets, row)}."
    if row.next_resolver and row.outcome != "NXDOMAIN":
        when = f"after a wait of up to {row.fallback_s:.1f} s" if _waited_before_fallback(row) else "at once"
        summary += f" {packets.describe(row.next_resolver)} answered {row.fallbacks} of them instead, {when}."
    return summary


def _waited_before_fallback(row: _Lookups) -> bool:
    """Return whether the client waited before it asked the next resolver, rather than asking both at once.

    Queries that are sent at once may be `AT_ONCE_S` apart. Only twice that or more counts as a wait.
    """
    return (row.fallback_s or 0) >= 2 * AT_ONCE_S


def _failure_severity(row: _Lookups) -> Severity:
    """Grade failures by their cost: low if the client hardly noticed, high if the resolver fails most of its work."""
    is_most_of_resolvers_work = row.count >= row.total / 2
    if row.outcome == "NXDOMAIN":
        is_insistent = row.count >= _RETRIES_PER_NAME * row.name_count
        return "medium" if is_insistent and is_most_of_resolvers_work else "low"
    if _was_hardly_noticed(row):
        return "low"
    if row.count >= _MANY_FAILURES and is_most_of_resolvers_work:
        return "high"
    return "medium"


def _was_hardly_noticed(row: _Lookups) -> bool:
    """Return whether another resolver answered each look-up at once, or a stray query was lost at little cost."""
    were_all_answered_at_once = row.fallbacks == row.count and not _waited_before_fallback(row)
    is_stray_loss = row.outcome == "unanswered" and row.count < _SEVERAL_LOOKUPS and not row.repeated
    was_fallback_slow = (row.fallback_s or 0) >= SLOW_LOOKUP_S
    return were_all_answered_at_once or (is_stray_loss and not was_fallback_slow)


@check(NETWORK_CHECKS, "slow_dns", order=70, kinds=["slow_dns"])
def slow_lookups(packets: NetworkContext) -> Iterator[Finding]:
    for row in packets.select(_Lookups, SLOW_LOOKUPS):
        resolver = packets.describe(row.server)
        summary = f"The resolver {resolver} took up to {row.longest_s:.1f} s over {_describe_lookups(packets, row)}."
        if row.repeated:
            summary += f" {row.repeated} had to be asked again."
        is_frequent = row.count >= _SEVERAL_LOOKUPS and row.count >= row.total / _FREQUENT_ONE_IN
        severity: Severity = "medium" if is_frequent or row.longest_s >= _VERY_SLOW_LOOKUP_S else "low"
        display_filter = display_filters.between(row.client, row.server, "dns")
        evidence = frames_as_evidence(
            row.frames, display_filter, count=row.count, median_s=row.median_s, longest_s=row.longest_s
        )
        yield Finding("slow_dns", severity, "confirmed", summary, evidence, hosts=_hosts(row), time=row.time)


def _describe_lookups(packets: NetworkContext, row: _Lookups) -> str:
    client = packets.describe(row.client) if row.client else f"{row.clients} clients"
    text = f"{counted(row.count, '[look-up|look-ups]')} by {client}"
    if row.names:
        text += f" ({listed([quoted(name) for name in row.names], row.name_count)})"
    return f"{text}, of {row.total} that it got"


def _hosts(row: _Lookups) -> list[str]:
    return distinct_texts([row.client, row.server, *row.names[:_MAX_NAMES_AS_HOSTS]])
