"""Diagnosing one capture and comparing two."""

from capsift.checks import diagnose as diagnosing
from capsift.checks.diff.captures import FlowComparison
from capsift.checks.diff.fields import Difference, differences
from capsift.errors import InvalidParameter
from capsift.model import SIDES
from capsift.redaction.data import redact_data
from capsift.replies.findings import verdict_reply
from capsift.replies.paging import table

from .framework.call import Call
from .framework.definition import Reply, tool

_LONGEST_VALUE = 300


@tool("captures")
def diagnose(call: Call, capture: str, limit: int | None = None, offset: int = 0) -> Reply:
    """Say what failed, why a login broke, what was slow and why, and what was wasted or exposed. Ranked findings
    with evidence, for HTTP and packets."""
    return verdict_reply(diagnosing.diagnose(call.open_source(capture)), limit, offset)


@tool("captures")
def diff_captures(
    call: Call,
    capture: str,
    other: str = "",
    index: int | None = None,
    other_index: int | None = None,
    limit: int | None = None,
    offset: int = 0,
) -> Reply:
    """Compare two captures: what is new, gone, newly failing, slower or changed in shape. With index and
    other_index, compare two requests field by field.

    other: The later capture; by default the same
    """
    first = call.open_source(capture)
    second = call.open_source(other) if other else first
    if index is None and other_index is None and other:
        flows = FlowComparison(first.store, second.store)
        verdict = flows.verdict()
        counts = {"matched": len(flows.pairs), "new": len(flows.new), "gone": len(flows.gone)}
        same = not verdict.not_checked and all(finding.kind == "slower" for finding in verdict.findings)
        return {"same_flow": same, **counts, **verdict_reply(verdict, limit, offset)}
    if index is None or (other_index is None and not other):
        raise InvalidParameter("Give other to compare captures, or index and other_index to compare requests.")
    before, after = first.store.get(index), second.store.get(index if other_index is None else other_index)
    fresh = {*first.secrets(), *second.secrets()} if first.entry.source != second.entry.source else ()
    found, set_aside = differences(before, after, SIDES, fresh)
    rows = table(Difference._fields, found, limit, offset, lambda row: redact_data(row, call.redactor, _LONGEST_VALUE))
    return {"set_aside": set_aside[:40], **rows}
