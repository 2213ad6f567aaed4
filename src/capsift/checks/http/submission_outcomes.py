"""Finds a capture's logins and other submitted forms, and collects the verdict on each."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import zip_longest

from capsift.checks.grouping import grouped
from capsift.model import REDIRECTS, Exchange
from capsift.provenance.field_places import is_in_body
from capsift.provenance.form_submissions import SubmissionFinder
from capsift.provenance.login_sessions import Sessions
from capsift.redaction.evidence.login_words import says_login
from capsift.redaction.secret_names import is_csrf, suspicion_of
from capsift.store.request_summaries import RequestSummary

from .form_judge import FormJudge
from .http_authentication_judge import rejected_authentications
from .login_judge import LoginJudge
from .recoveries import Recoveries
from .request_timeline import LaterRequests, Timeline
from .submission_verdict import Verdict


class SubmissionOutcomes:
    def __init__(self, timeline: Timeline, recoveries: Recoveries) -> None:
        self._timeline = timeline
        self._history = timeline.history
        self._recoveries = recoveries
        self.sessions = Sessions(timeline.history)

    @cached_property
    def logins(self) -> list[Verdict]:
        """The verdict on each login by form or API call, in time order, and then on failed HTTP authentication."""
        verdicts = self._in_time_order(self._judge_logins())
        verdicts += rejected_authentications(self._timeline, self._recoveries)
        return verdicts

    def _judge_logins(self) -> Iterator[Verdict]:
        # A head is an exchange without its bodies. The timeline lacks the requests that have no host.
        heads = [head for head in self._history.exchanges if head.index in self._timeline.by_index]
        failed = {row.idx for row in self._timeline.rows if row.failed}
        finder = SubmissionFinder(self._history, self.sessions)
        for logins in self._by_client(filter(self._is_login, heads)):
            for login, next_login in zip_longest(logins, logins[1:]):
                yield LoginJudge(self._history, finder, failed, login, next_login).verdict()

    def _is_login(self, exchange: Exchange) -> bool:
        """Return whether the request sends a password, or posts another secret (a key, a code) to a login path."""
        if self.sessions.is_login(exchange):
            return True
        last_segment = exchange.target.path.rstrip("/").rpartition("/")[2]
        if exchange.method != "POST" or not says_login(last_segment):
            return False
        fields = [node.field for node in self._history.nodes(exchange.index, "request") if is_in_body(node.field)]
        return any(field.value and suspicion_of(field.name) and not is_csrf(field.name) for field in fields)

    @cached_property
    def forms(self) -> list[Verdict]:
        """The verdict on each POST that is no login and was answered with a page or a redirect, in time order."""
        return self._in_time_order(self._judge_forms())

    def _judge_forms(self) -> Iterator[Verdict]:
        posts = self._timeline.heads(filter(_is_post_that_leads_to_page, self._timeline.rows))
        finder = SubmissionFinder(self._history, self.sessions)
        for own_posts in self._by_client(post for post in posts if not self._is_login(post)):
            judge = FormJudge(self._history, finder)
            for post in own_posts:
                yield judge.verdict(post)

    def _by_client(self, heads: Iterable[Exchange]) -> Iterable[list[Exchange]]:
        return grouped(heads, lambda head: self._history.clients.of(head.index)).values()

    def _in_time_order(self, verdicts: Iterable[Verdict]) -> list[Verdict]:
        return sorted(verdicts, key=lambda verdict: self._timeline.position_of[verdict.request])

    def was_accepted_later(self, failed: Verdict) -> bool:
        """Return whether the same client tried again with success: a login at that host, or else that same form."""
        row = self._timeline.by_index[failed.request]
        if failed.request in self._login_indexes:
            return self._accepted_logins.any_after(row)
        return self._accepted_forms.any_after(row)

    @cached_property
    def _login_indexes(self) -> set[int]:
        return {login.request for login in self.logins}

    @cached_property
    def _accepted_logins(self) -> LaterRequests:
        return LaterRequests(self._timeline, self._accepted(self.logins), self._timeline.client_at_host)

    @cached_property
    def _accepted_forms(self) -> LaterRequests:
        return LaterRequests(self._timeline, self._accepted(self.forms), self._timeline.client_at_endpoint)

    def _accepted(self, verdicts: list[Verdict]) -> list[RequestSummary]:
        return [self._timeline.by_index[verdict.request] for verdict in verdicts if verdict.outcome == "accepted"]


def _is_post_that_leads_to_page(row: RequestSummary) -> bool:
    return row.method == "POST" and ("html" in row.mime or row.status in REDIRECTS)
