"""Diagnosing one capture and comparing two."""

from capsift.redaction.marks import Record
from capsift.replies import checks as check_replies

from .framework.call import Call
from .framework.definition import tool


@tool("captures")
def diagnose(call: Call, capture: str, limit: int | None = None, offset: int = 0) -> Record:
    """Say what failed, why a login broke, what was slow and why, and what was wasted or exposed. Ranked findings
    with evidence, for HTTP and packets."""
    results = call.open(capture).diagnose()
    return check_replies.diagnose(call, results, limit=limit, offset=offset)


@tool("captures")
def diff_captures(
    call: Call,
    capture: str,
    other: str = "",
    index: int | None = None,
    other_index: int | None = None,
    limit: int | None = None,
    offset: int = 0,
) -> Record:
    """Compare two captures: what is new, gone, newly failing, slower or changed in shape. With index and
    other_index, compare two requests field by field.

    other: The later capture; by default the same
    """
    diff = call.open(capture).diff_captures(other, index, other_index)
    return check_replies.diff_captures(call, diff, limit=limit, offset=offset)
