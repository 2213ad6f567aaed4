"""Gathers the judgements of how a capture's requests ended, beyond their statuses.

A login or a form may be rejected with status 200, and a failed request may be harmless, like that for a missing icon.
What came before or after a request counts only if the same client sent it.
"""

from functools import cached_property

from capsift.store.reader import ExchangeStore

from .failure_classifier import Failure, FailureClassifier
from .recoveries import Recoveries
from .request_timeline import Timeline
from .submission_outcomes import SubmissionOutcomes


class Outcomes:
    def __init__(self, store: ExchangeStore) -> None:
        self.timeline = Timeline(store)
        self.recoveries = Recoveries(self.timeline)
        self.submissions = SubmissionOutcomes(self.timeline, self.recoveries)

    @cached_property
    def failures(self) -> dict[int, Failure]:
        """The classification of each failed request, by its index and in time order."""
        classifier = FailureClassifier(self.timeline, self.recoveries, self.submissions)
        failed = self.timeline.heads(row for row in self.timeline.rows if row.failed)
        return {head.index: classifier.classify(head) for head in failed}
