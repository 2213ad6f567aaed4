"""Builds the summary of a capture that a case stores: totals, activity over time, and the top hosts and protocols."""

from collections import Counter

from capsift.packets import overview as packet_overview
from capsift.packets.index.packet_index import PacketIndex
from capsift.redaction.reply_types import OwnText
from capsift.sources.source import Source
from capsift.store import lookups
from capsift.store import overview as http_overview

from .model import BINS, CaptureSummary

_RANKING_LENGTH = 6


def bin_of(summary: CaptureSummary, time: float) -> int:
    """Return which of the capture's `BINS` equal time slices contains `time`, counting from 0."""
    if summary.started is None or summary.duration_s <= 0:
        return 0
    number = int((time - summary.started) / summary.duration_s * BINS)
    return min(max(number, 0), BINS - 1)


def bin_sql(summary: CaptureSummary) -> str:
    """Return `bin_of` as an SQL expression on a `time` column."""
    started = summary.started or 0.0
    duration_s = summary.duration_s or 1.0
    number = f"floor((time - {started!r}::DOUBLE) / {duration_s!r}::DOUBLE * {BINS})"
    return f"least(greatest({number}, 0), {BINS - 1})::INT"


def summarize(source: Source) -> CaptureSummary:
    if source.packets:
        return _summarize_packets(source, source.packets.index)
    return _summarize_requests(source)


def _summarize_packets(source: Source, index: PacketIndex) -> CaptureSummary:
    overview = packet_overview.overview(index.summary, login_layers=())
    requests = source.store.count
    holds = ["packets"]
    if requests:
        holds.append("requests")
    facts = _without_empty(
        format=overview.format,
        producer=overview.producer,
        files=overview.files,
        packets=overview.packets,
        bytes=overview.bytes,
        connections=overview.connections.total(),
        requests=requests or None,
    )
    summary = CaptureSummary(
        holds=[*holds, *index.summary.protocols],
        facts=facts,
        started=index.summary.started,
        ended=index.summary.ended,
        activity=[],
        rankings={
            "Bytes by protocol": _top_by_bytes(index, "protocol"),
            "Bytes by sender": _top_by_bytes(index, "src"),
        },
        coverage=source.coverage(),
    )
    bytes_by_bin = index.rows(f"SELECT {bin_sql(summary)}, sum(length) FROM packets WHERE time NOT NULL GROUP BY ALL")
    summary.activity = _amount_in_each_bin(dict(bytes_by_bin))
    return summary


def _top_by_bytes(index: PacketIndex, column: str) -> list[tuple[str, int]]:
    return index.rows(
        f"SELECT {column}, sum(length) AS bytes FROM packets WHERE {column} NOT NULL "
        f"GROUP BY {column} ORDER BY bytes DESC, {column} LIMIT {_RANKING_LENGTH}"
    )


def _summarize_requests(source: Source) -> CaptureSummary:
    overview = http_overview.overview(source.store)
    totals = overview.totals
    times = lookups.start_times(source.store)
    coverage = list(source.coverage())
    stripped_note = source.stripped_headers_note()
    if stripped_note:
        coverage.append(stripped_note)
    commonest_statuses = overview.statuses.most_common(_RANKING_LENGTH)
    summary = CaptureSummary(
        holds=["requests"],
        facts=_without_empty(
            format=overview.format, producer=overview.producer, requests=totals.requests, errors=totals.errors
        ),
        started=min(times, default=None),
        ended=max(times, default=None),
        activity=[],
        rankings={
            "Requests by host": overview.hosts.most_common(_RANKING_LENGTH),
            "Requests by status": [(OwnText(status), count) for status, count in commonest_statuses],
        },
        coverage=coverage,
    )
    summary.activity = _amount_in_each_bin(Counter(bin_of(summary, time) for time in times))
    return summary


def _without_empty(**facts: str | int | None) -> dict[str, str | int]:
    return {name: value for name, value in facts.items() if value is not None and value != ""}


def _amount_in_each_bin(amount_by_bin: dict[int, int]) -> list[int]:
    """Return a list of `BINS` amounts, with 0 for each idle bin. It is empty if the capture has no timestamps."""
    if not amount_by_bin:
        return []
    return [amount_by_bin.get(number, 0) for number in range(BINS)]
