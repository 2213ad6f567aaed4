"""The verdict on a submitted login or form: whether the server accepted it and, if not, how that shows."""

from typing import Literal, NamedTuple

from capsift.store.request_summaries import RequestSummary
from capsift.wording import quoted


class Verdict(NamedTuple):
    request: int
    """The index of the request that submitted the login or form."""
    outcome: Literal["accepted", "rejected", "doubtful", "unknown"]
    """`doubtful` is a login with no sign of success, and none of failure either."""
    reason: str = ""
    """The sign of failure, as a clause without captured text, such as "the form came back"."""
    shown_by: int | None = None
    """The index of the response that shows the failure."""
    message: str = ""
    """The server's own words."""

    @property
    def has_failed(self) -> bool:
        return self.outcome in ("rejected", "doubtful")


def describe_rejection(noun: str, row: RequestSummary, verdict: Verdict) -> str:
    """Return a sentence or two on a failed submission. `noun` is "login" or "form"."""
    judgement = "seems not to have been accepted" if verdict.outcome == "doubtful" else "was not accepted"
    text = f"The {noun} at {row.endpoint} answered {row.outcome} and {judgement}: {verdict.reason}."
    if verdict.message:
        text += f" Response {verdict.shown_by} says {quoted(verdict.message)}."
    return text
