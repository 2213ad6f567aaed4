"""The section "Where the time went": a waterfall for each root cause of a delay, together with its symptoms.

Each bar shows a `Hop`: the request or connection behind a finding, divided by what its time went to.
"""

from collections.abc import Iterator

from capsift.cases.case import Case
from capsift.cases.model import Hop, TimePart
from capsift.cases.reports.chain_ranking import ranked_chains
from capsift.cases.reports.outline import (
    Badge,
    Block,
    Code,
    Paragraph,
    Section,
    Span,
    Waterfall,
    WaterfallRow,
    references,
)
from capsift.cases.reports.value_formatting import duration, location
from capsift.cases.reports.waterfall_bars import USE_NAMES, HopBar, bars_of, protocol_name, totals
from capsift.wording import counted

_MAX_WATERFALLS = 12
_SMALLEST_NAMED_SHARE = 0.001
_TICKS = 5


def waterfalls(case: Case) -> Iterator[Block]:
    sections = []
    for chain in ranked_chains(case):
        bars = bars_of(chain)
        if bars:
            title = [f"{chain.root.id} {chain.root.title} ", Badge(case.severity(chain.root))]
            sections.append(Section(title, [_waterfall(bars, chain.root.id, case.subject.summary.has_packets)]))
    yield from sections[:_MAX_WATERFALLS]
    if len(sections) > _MAX_WATERFALLS:
        yield Paragraph(f"{len(sections) - _MAX_WATERFALLS} lesser delays are not drawn. They are under Findings.")


def _waterfall(bars: list[HopBar], root_id: str, has_packets: bool) -> Waterfall:
    started = min(bar.hop.started for bar in bars)
    ended = max(bar.hop.ended for bar in bars)
    # The seconds that the waterfall's full width stands for. Rounding makes the difference 0 for a very short request.
    width_s = (ended - started) or bars[0].hop.seconds
    rows = [_row(bar, started, width_s) for bar in bars]
    # Causes come before their symptoms, so if the root cause has a bar, that bar is the first.
    has_root_and_symptoms = root_id in bars[0].findings and len(bars) > 1
    if has_root_and_symptoms:
        rows[0].role = "root cause"
    ticks = [duration(width_s * tick / (_TICKS - 1)) for tick in range(_TICKS)]
    return Waterfall(rows, ticks, _caption(bars, root_id, has_packets))


def _caption(bars: list[HopBar], root_id: str, has_packets: bool) -> str:
    if root_id not in bars[0].findings:  # A refused connection, for one, has no time to draw.
        return f"These are symptoms. Their root cause, {root_id}, has no bar."
    if len(bars) > 1:
        return "The root cause is first. Each request below it waited for one above."
    if not has_packets:
        return "These are the recorder's own timings, in which the server's time includes one network round trip."
    return ""


def _row(bar: HopBar, started: float, width_s: float) -> WaterfallRow:
    hop = bar.hop
    totals_worth_naming = [part for part in totals(bar.parts) if part.seconds >= _SMALLEST_NAMED_SHARE * hop.seconds]
    route = f"{hop.client or 'client'} → {hop.server} ({protocol_name(hop)}), {location(hop.frame, hop.index)}, "
    return WaterfallRow(
        request=_request(hop),
        route=[route, *references(bar.findings)],
        offset=(hop.started - started) / width_s,
        starts=duration(hop.started - started),
        took=duration(hop.seconds),
        spans=[_span(part, width_s) for part in bar.parts],
        totals=[_span(part, width_s) for part in totals_worth_naming],
    )


def _span(part: TimePart, width_s: float) -> Span:
    return Span(part.use, part.seconds / width_s, USE_NAMES[part.use], duration(part.seconds))


def _request(hop: Hop) -> list[str]:
    if hop.is_whole_connection:
        line = _connection(hop)
    elif hop.request:
        line = [Code(hop.request)]
    else:
        line = ["An encrypted request" if hop.protocol == "tls" else "A request"]
    if not hop.is_answered:
        line.append(", never answered")
    elif hop.error:
        line += [", answered with ", Code(hop.error)]
    return line


def _connection(hop: Hop) -> list[str]:
    if not hop.connection_requests:
        return ["One whole connection"]
    line = [f"One connection with {counted(hop.connection_requests, '[request|requests]')}"]
    if hop.request:
        line += [": " if hop.connection_requests == 1 else ", most often ", Code(hop.request)]
    return line
