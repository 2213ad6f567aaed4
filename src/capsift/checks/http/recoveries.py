"""Tells whether a call that failed was later repeated with success."""

from functools import cached_property

from capsift.store.request_summaries import RequestSummary

from .request_timeline import LaterRequests, Timeline, has_succeeded


class Recoveries:
    def __init__(self, timeline: Timeline) -> None:
        self._timeline = timeline

    def has_recovered(self, failed: RequestSummary) -> bool:
        """Return whether the client's later call of the same endpoint and operation succeeded."""
        return self._own_successes.any_after(self._timeline.with_operation(failed))

    def has_recovered_for_anyone(self, failed: RequestSummary) -> bool:
        """Return whether any client's later call of the same endpoint and operation succeeded."""
        return self._anyones_successes.any_after(self._timeline.with_operation(failed))

    @cached_property
    def _own_successes(self) -> LaterRequests:
        return LaterRequests(self._timeline, self._successes_at_failing_paths, self._timeline.client_at_endpoint)

    @cached_property
    def _anyones_successes(self) -> LaterRequests:
        return LaterRequests(self._timeline, self._successes_at_failing_paths, lambda row: row.endpoint)

    @cached_property
    def _successes_at_failing_paths(self) -> list[RequestSummary]:
        """The successes at paths that also had a failure.

        `with_operation` makes a parameter such as `Action=ListUsers` part of a row's `endpoint`. Each success is listed
        both without and with that operation. A failed request that only fetches an authentication challenge may have
        no body, and so no operation; a success of any operation then counts as its recovery.
        """
        rows = self._timeline.rows
        failing_paths = {row.template for row in rows if row.failed}
        successes = []
        for row in rows:
            if row.template in failing_paths and has_succeeded(row):
                successes += [row, self._timeline.with_operation(row)]
        return successes
