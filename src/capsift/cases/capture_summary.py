"""The capture at a glance, as a report shows it."""

from collections import Counter

from capsift.redaction.data import as_record
from capsift.sources.pcap import PcapSource
from capsift.sources.source import STRIPPED_HEADERS_NOTE, Source
from capsift.store import lookups
from capsift.store.overview import overview as http_overview

from .model import BINS, CaptureSummary

_RANKED = 6


def bin_of(survey: CaptureSummary, time: float) -> int:
    if survey.started is None or survey.ended is None or survey.ended <= survey.started:
        return 0
    return min(max(int((time - survey.started) / (survey.ended - survey.started) * BINS), 0), BINS - 1)


def bin_sql(survey: CaptureSummary) -> str:
    """`bin_of` for a `time` column."""
    started = survey.started or 0.0
    span = ((survey.ended or 0.0) - started) or 1.0
    return f"least(greatest(floor((time - {started!r}::DOUBLE) / {span!r}::DOUBLE * {BINS}), 0), {BINS - 1})::INT"


def survey_of(capture: Source) -> CaptureSummary:
    return _of_packets(capture) if isinstance(capture, PcapSource) else _of_requests(capture)


def _of_packets(capture: PcapSource) -> CaptureSummary:
    index, overview = capture.packets.index, as_record(capture.overview())
    names = ("format", "producer", "files", "packets", "bytes")
    facts = {name: overview[name] for name in names if name in overview}
    facts["connections"] = sum(index.summary.connections.values())
    if requests := capture.store.count:
        facts["requests"] = requests
    rankings = {
        title: index.rows(
            f"SELECT {key}, sum(length) FROM packets WHERE {key} NOT NULL GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT {_RANKED}"
        )
        for title, key in (("Bytes by protocol", "protocol"), ("Bytes by sender", "src"))
    }
    holds = ["packets", *(["requests"] if requests else []), *index.summary.protocols]
    survey = CaptureSummary(holds, facts, index.summary.started, index.summary.ended, [], rankings, capture.coverage())
    sizes = dict(index.rows(f"SELECT {bin_sql(survey)}, sum(length) FROM packets WHERE time NOT NULL GROUP BY 1"))
    survey.activity = [sizes.get(number, 0) for number in range(BINS)] if sizes else []
    return survey


def _of_requests(capture: Source) -> CaptureSummary:
    store = capture.store
    overview = http_overview(store)
    known = {"format": overview.format, "producer": overview.producer, **overview.totals._asdict()}
    facts = {name: known[name] for name in ("format", "producer", "requests", "errors") if known[name] != ""}
    rankings = {
        title: counts.most_common(_RANKED)
        for title, counts in (("Requests by host", overview.hosts), ("Requests by status", overview.statuses))
    }
    times = lookups.start_times(store)
    coverage = [*capture.coverage(), STRIPPED_HEADERS_NOTE] if store.looks_stripped() else capture.coverage()
    survey = CaptureSummary(
        ["requests"], facts, min(times, default=None), max(times, default=None), [], rankings, coverage
    )
    counts = Counter(bin_of(survey, time) for time in times)
    survey.activity = [counts[number] for number in range(BINS)] if times else []
    return survey
