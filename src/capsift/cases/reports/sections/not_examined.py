"""The section "Not examined": the steps that failed, and the gaps that the others reported."""

from collections.abc import Iterator

from capsift.cases.case import Case
from capsift.cases.reports.outline import Block, Bullets, Paragraph


def not_examined(case: Case) -> Iterator[Block]:
    gaps = case.gaps()
    if gaps:
        yield Bullets(gaps)
    else:
        yield Paragraph("No step failed, and none reported a gap.")
    if case.latest_runs():
        yield Paragraph("The automatic search went no further than the steps under Method.")
