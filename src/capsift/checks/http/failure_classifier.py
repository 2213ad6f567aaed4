"""Tells the failed requests that are a problem from those that are harmless, such as one for a missing icon."""

from enum import Enum, auto
from functools import cached_property

from capsift.model import Exchange
from capsift.store import lookups
from capsift.store.request_summaries import RequestSummary
from capsift.store.resource_classes import SAFE_METHODS
from capsift.store.schema import Missing

from .background_requests import is_background
from .cancelled_requests import was_cancelled
from .existence_probes import existence_checks
from .long_polled_endpoints import long_polls_at
from .recoveries import Recoveries
from .request_timeline import ClientAt, LaterRequests, Timeline, has_succeeded
from .requesting_page import is_third_party, page_host
from .submission_outcomes import SubmissionOutcomes

# With these a server asks for credentials, a session id or a precondition.
CHALLENGE_STATUSES = (401, 403, 407, 409, 428)


class Failure(Enum):
    """Whether a failed request is a problem and, if not, why."""

    REAL = auto()
    CANCELLED = auto()
    BACKGROUND = auto()
    """The request was for an icon, a tracker or the like."""
    CHALLENGE = auto()
    """The server demanded credentials or a precondition, and the client then supplied them."""
    EXISTENCE_CHECK = auto()
    """The client only learnt whether something exists, and went on accordingly."""


class FailureClassifier:
    """Classifies a failed request by what it was for, and by what the same client did next."""

    def __init__(self, timeline: Timeline, recoveries: Recoveries, submissions: SubmissionOutcomes) -> None:
        self._timeline = timeline
        self._recoveries = recoveries
        self._submissions = submissions

    def classify(self, failed: Exchange) -> Failure:
        if was_cancelled(failed) or self._is_abandoned_poll(failed):
            return Failure.CANCELLED
        if is_background(failed) or self._was_not_needed(failed):
            return Failure.BACKGROUND
        if failed.index in self._existence_checks:
            return Failure.EXISTENCE_CHECK
        row = self._timeline.by_index[failed.index]
        if self._was_challenge_met(row) or self._is_denied_before_login(row):
            return Failure.CHALLENGE
        return Failure.REAL

    def _is_abandoned_poll(self, failed: Exchange) -> bool:
        """Return whether the request is an unanswered long poll. A client that leaves abandons its last poll."""
        return not failed.status and failed.index in self._long_polls

    @cached_property
    def _long_polls(self) -> set[int]:
        unanswered_paths = {row.path for row in self._timeline.rows if not row.status}
        return long_polls_at(self._timeline, unanswered_paths)

    def _was_not_needed(self, failed: Exchange) -> bool:
        """Return whether a page did without this failed GET to another site, such as for a banner.

        The sign is that the client later made a successful write to the page's own host.
        """
        if failed.method != "GET" or failed.request.header("authorization") or not is_third_party(failed):
            return False
        # `any_after` looks among the writes with the row's own client and host, so the row is given the page's host.
        row_at_page_host = self._timeline.by_index[failed.index]._replace(host=page_host(failed))
        return self._successful_writes.any_after(row_at_page_host)

    @cached_property
    def _successful_writes(self) -> LaterRequests:
        writes = [row for row in self._timeline.rows if row.method not in SAFE_METHODS and has_succeeded(row)]
        return LaterRequests(self._timeline, writes, self._timeline.client_at_host)

    @cached_property
    def _existence_checks(self) -> set[int]:
        store = self._timeline.store
        body_not_captured = lookups.lacking(store, Missing.REQUEST_BODY)
        with_body = body_not_captured.union(lookups.body_ids(store, "request"))
        indexes = set()
        for own_rows in self._timeline.by_client(self._timeline.rows):
            indexes |= existence_checks(own_rows, with_body)
        return indexes

    def _was_challenge_met(self, row: RequestSummary) -> bool:
        """Return whether the answer was a challenge that the client's later call got past."""
        if row.status not in CHALLENGE_STATUSES:
            return False
        if self._recoveries.has_recovered(row):
            return True
        # A call that fails only by what its body says has still got past the challenge.
        return self._failures_in_body.any_after(self._timeline.with_operation(row))

    @cached_property
    def _failures_in_body(self) -> LaterRequests:
        """The requests that failed despite a 2xx status, as with `"success": false`, by client and endpoint."""
        timeline = self._timeline
        rows = [row for row in timeline.rows if row.failed and 200 <= (row.status or 0) < 300]
        return LaterRequests(timeline, map(timeline.with_operation, rows), timeline.client_at_endpoint)

    def _is_denied_before_login(self, row: RequestSummary) -> bool:
        """Return whether the request was denied before the client's first login, which such a denial prompts."""
        if row.status not in (401, 403):
            return False
        first_login = self._first_logins.get(self._timeline.client_at_site(row))
        position_of = self._timeline.position_of
        return first_login is not None and position_of[row.idx] < position_of[first_login.idx]

    @cached_property
    def _first_logins(self) -> dict[ClientAt, RequestSummary]:
        """The first login of each client at each site, whatever its outcome."""
        first_logins: dict[ClientAt, RequestSummary] = {}
        for login in self._submissions.logins:
            row = self._timeline.by_index[login.request]
            first_logins.setdefault(self._timeline.client_at_site(row), row)
        return first_logins
