"""What became of a login or a form."""

from typing import Literal, NamedTuple

from capsift.store.summaries import RequestSummary
from capsift.wording import quoted


class Verdict(NamedTuple):
    request: int
    """The index of the request that submitted it."""
    outcome: Literal["accepted", "rejected", "doubtful", "unknown"]
    """`doubtful` is a login with no sign of success, and none of failure either."""
    reason: str = ""
    """For one that was not accepted: a clause, without captured text, that says how it shows."""
    shown_by: int | None = None
    """The index of the response that shows it."""
    message: str = ""
    """The server's own words."""

    @property
    def has_failed(self) -> bool:
        return self.outcome in ("rejected", "doubtful")


def describe_rejection(noun: str, row: RequestSummary, verdict: Verdict) -> str:
    """Return a sentence or two on a failed `login` or `form`."""
    judgement = "seems not to have been accepted" if verdict.outcome == "doubtful" else "was not accepted"
    text = f"The {noun} at {row.endpoint} answered {row.outcome} and {judgement}: {verdict.reason}."
    if verdict.message:
        text += f" Response {verdict.shown_by} says {quoted(verdict.message)}."
    return text
