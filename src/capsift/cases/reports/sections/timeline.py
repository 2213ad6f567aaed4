"""The section "Timeline": a chart of the traffic, and the events of all findings."""

from collections.abc import Iterator

from capsift.cases.case import Case
from capsift.cases.model import BINS, CaptureSummary, Event
from capsift.cases.reports.outline import Block, Line, Paragraph, Table, Timeline, TimelineRow, references
from capsift.cases.reports.value_formatting import clock, duration, location
from capsift.wording import counted, size

EVENT_COLUMNS = ("Time", "Event", "What", "Where")
_MAX_EVENTS = 150
_MAX_CHART_ROWS = 20
_TICKS = 5
# The chart's time labels show milliseconds only for a capture that lasts at most this long.
_LONGEST_WITH_MILLISECONDS_S = 20


def timeline(case: Case) -> Iterator[Block]:
    summary = case.subject.summary
    if summary.activity and summary.started is not None:
        yield _chart(case, summary.started)
    events = case.timeline()
    rows = []
    for event, finding_ids in events[:_MAX_EVENTS]:
        rows.append([*event_cells(event, summary), references(finding_ids)])
    if rows:
        yield Table((*EVENT_COLUMNS, "Finding"), rows)
    if len(events) > _MAX_EVENTS:
        later = len(events) - _MAX_EVENTS
        yield Paragraph(counted(later, "later [event is under its finding|events are under their findings]."))


def event_cells(event: Event, summary: CaptureSummary) -> list[Line]:
    """Return a cell for each of `EVENT_COLUMNS`."""
    return [clock(event.time, summary.duration_s), event.kind, event.text, location(event.frame, event.index)]


def _chart(case: Case, started: float) -> Timeline:
    summary = case.subject.summary
    findings = case.findings()
    rows = []
    for entry in findings[:_MAX_CHART_ROWS]:
        rows.append(TimelineRow(entry.id, entry.title, case.severity(entry), entry.incident.bins))
    caption = "A finding's marks show when the connections, look-ups or requests behind it were active."
    if len(findings) > _MAX_CHART_ROWS:
        caption += f" The {_MAX_CHART_ROWS} worst are drawn."
    return Timeline(summary.activity, _peak(summary), _tick_labels(started, summary.duration_s), rows, caption)


def _peak(summary: CaptureSummary) -> str:
    """Describe the busiest of the chart's `BINS` time slices, such as "peak 40 requests in 2 s"."""
    busiest = max(summary.activity)
    amount = size(busiest) if summary.has_packets else counted(busiest, "[request|requests]")
    return f"peak {amount} in {duration(summary.duration_s / BINS)}"


def _tick_labels(started: float, duration_s: float) -> list[str]:
    labels = []
    for tick in range(_TICKS):
        elapsed_s = duration_s * tick / (_TICKS - 1)
        label = clock(started + elapsed_s, duration_s)
        if duration_s > _LONGEST_WITH_MILLISECONDS_S:
            label = label.partition(".")[0]
        labels.append(label)
    return labels
