"""Judges how a capture's requests ended, beyond their statuses.

A login or a form may be rejected with status 200, and a failed request may be harmless, like that for a missing icon.
What came before or after a request counts only if the same client sent it.
A "row" is a `RequestSummary`, and a "head" is an `Exchange` loaded without its bodies.
"""

import re
from collections.abc import Container, Iterable, Iterator
from enum import Enum, auto
from functools import cached_property
from itertools import zip_longest
from typing import NamedTuple

from capsift.checks.grouping import grouped
from capsift.content.domains import site_of
from capsift.model import REDIRECTS, Exchange
from capsift.provenance.exchange_history import History
from capsift.provenance.form_submissions import SubmissionFinder
from capsift.provenance.login_sessions import Sessions
from capsift.provenance.request_inputs import is_in_body
from capsift.redaction.evidence.login_words import says_login
from capsift.redaction.secret_names import is_csrf, suspicion_of
from capsift.store import lookups
from capsift.store.clients import Client
from capsift.store.long_polls import long_poll_indexes
from capsift.store.operations import Operations, operations_at_failing_paths
from capsift.store.reader import ExchangeStore
from capsift.store.request_summaries import RequestSummary, summaries_by_time
from capsift.store.resource_classes import SAFE_METHODS
from capsift.store.schema import Missing

from .background_requests import is_background, is_third_party, page_host, was_cancelled
from .error_message_extraction import server_message
from .expected_failures import existence_checks
from .form_judge import FormJudge
from .login_judge import LoginJudge
from .submission_verdict import Verdict

# With these a server asks for credentials, a session id or a precondition.
CHALLENGE_STATUSES = (401, 403, 407, 409, 428)
# `Negotiate` counts only with a token after it. Single sign-on sends it bare to offer Kerberos, then shows a form.
_PASSWORD_SCHEME = re.compile(r"(?i)(?:basic|digest|ntlm)\b|negotiate ")
_SIGNED = re.compile(r"(?i)\bsignature=")
_BLAMES_CREDENTIALS = re.compile(r"(?i)signature|key|credential|token|authenticat")


_NEVER = -1
"""The position of something that did not happen. It comes before that of any request."""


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


class _ClientAt(NamedTuple):
    """A client, and a site, host or endpoint that it called."""

    client: Client
    target: str


class Outcomes:
    def __init__(self, store: ExchangeStore) -> None:
        self.store = store
        self.rows = summaries_by_time(store)
        self.by_index = {row.idx: row for row in self.rows}
        self.position_of = {row.idx: position for position, row in enumerate(self.rows)}
        """Each request's position in time order, by its index."""
        self._history = History(store)
        self.sessions = Sessions(self._history)

    def client_of(self, row: RequestSummary) -> Client:
        return self._history.clients.of(row.idx)

    def by_client(self, rows: Iterable[RequestSummary]) -> list[list[RequestSummary]]:
        """Return the rows of each client, in their order."""
        return list(grouped(rows, self.client_of).values())

    def _at_host(self, row: RequestSummary) -> _ClientAt:
        return _ClientAt(self.client_of(row), row.host)

    def _at_site(self, row: RequestSummary) -> _ClientAt:
        return _ClientAt(self.client_of(row), site_of(row.host))

    def _at_endpoint(self, row: RequestSummary) -> _ClientAt:
        return _ClientAt(self.client_of(row), row.endpoint)

    def _heads_by_client(self, heads: Iterable[Exchange]) -> Iterable[list[Exchange]]:
        return grouped(heads, lambda head: self._history.clients.of(head.index)).values()

    def _in_time_order(self, verdicts: Iterable[Verdict]) -> list[Verdict]:
        return sorted(verdicts, key=lambda verdict: self.position_of[verdict.request])

    @cached_property
    def logins(self) -> list[Verdict]:
        """The verdict on each login by form or API call, in time order, and then on failed HTTP authentication."""
        return [*self._in_time_order(self._form_logins()), *self._refused_credentials()]

    def _form_logins(self) -> Iterator[Verdict]:
        heads = [head for head in self._history.exchanges if head.index in self.by_index and self._is_login(head)]
        failed = {row.idx for row in self.rows if row.failed}
        submissions = SubmissionFinder(self._history, self.sessions)
        for logins in self._heads_by_client(heads):
            for login, next_login in zip_longest(logins, logins[1:]):
                yield LoginJudge(self._history, submissions, failed, login, next_login).verdict()

    def _is_login(self, exchange: Exchange) -> bool:
        """Return whether the request sends a password, or posts another secret (a key, a code) to a login path."""
        if self.sessions.is_login(exchange):
            return True
        last_segment = exchange.target.path.rstrip("/").rpartition("/")[2]
        if exchange.method != "POST" or not says_login(last_segment):
            return False
        fields = [node.field for node in self._history.nodes(exchange.index, "request") if is_in_body(node.field)]
        return any(field.value and suspicion_of(field.name) and not is_csrf(field.name) for field in fields)

    def _refused_credentials(self) -> Iterator[Verdict]:
        """Yield a rejection for each client and host between which HTTP authentication failed and never worked."""
        refused = self.store.heads(row.idx for row in self.rows if row.status in (401, 403))
        failed_logins = [head for head in refused if _why_header_login_failed(head)]
        for attempts in grouped(failed_logins, lambda head: self._at_host(self.by_index[head.index])).values():
            with_header = [attempt for attempt in attempts if attempt.request.header("authorization")]
            last = with_header[-1] if with_header else attempts[-1]
            if self.has_recovered(self.by_index[last.index]) or self._accepts_credentials(last):
                continue
            message = server_message(self.store, last.index)
            if self._lacks_only_permission(last, message):
                continue
            yield Verdict(last.index, "rejected", _why_header_login_failed(last), last.index, message)

    def _accepts_credentials(self, refused: Exchange) -> bool:
        """Return whether the host accepted an Authorization header from this client, despite refusing this request.

        Any later success counts. An earlier one counts only if it may have carried the refused credentials.
        """
        refused_header = refused.request.header("authorization")
        # A Basic header is the same in each request. In other schemes, equal credentials give different headers.
        is_comparable = refused_header.lower().startswith("basic ")
        calls = self._rows_at_host[self._at_host(self.by_index[refused.index])]
        successes = (row.idx for row in calls if _has_succeeded(row))
        for success in self.store.heads(successes):
            accepted_header = success.request.header("authorization")
            if not accepted_header:
                continue
            is_later = self.position_of[success.index] > self.position_of[refused.index]
            may_be_same_credentials = accepted_header == refused_header or not is_comparable
            if is_later or may_be_same_credentials:
                return True
        return False

    def _lacks_only_permission(self, refused: Exchange, message: str) -> bool:
        """Return whether a 403 means that the signature was valid, but its owner lacks permission.

        That takes two signs: the server's message does not blame the credentials, and another signed request got as far
        as a 404. The 404 alone proves nothing, since a server may look for the bucket before it checks the signature.
        """
        if refused.status != 403 or not message or _BLAMES_CREDENTIALS.search(message):
            return False
        calls = self._rows_at_host[self._at_host(self.by_index[refused.index])]
        not_found = self.store.heads(row.idx for row in calls if row.status == 404)
        return any(_SIGNED.search(head.request.header("authorization")) for head in not_found)

    @cached_property
    def _rows_at_host(self) -> dict[_ClientAt, list[RequestSummary]]:
        return grouped(self.rows, self._at_host)

    @cached_property
    def forms(self) -> list[Verdict]:
        """The verdict on each POST that is no login and was answered with a page or a redirect, in time order."""
        posts = [row for row in self.rows if row.method == "POST" and ("html" in row.mime or row.status in REDIRECTS)]
        heads = [head for head in self.store.heads(row.idx for row in posts) if not self._is_login(head)]
        verdicts: list[Verdict] = []
        submissions = SubmissionFinder(self._history, self.sessions)
        for submitted in self._heads_by_client(heads):
            judge = FormJudge(self._history, submissions)
            verdicts += map(judge.verdict, submitted)
        return self._in_time_order(verdicts)

    def was_accepted_later(self, failed: Verdict) -> bool:
        """Return whether the client's later login at the same host, or submission of the same form, was accepted."""
        row = self.by_index[failed.request]
        if failed.request in self._login_indexes:
            last_accepted = self._last_accepted_login.get(self._at_host(row), _NEVER)
        else:
            last_accepted = self._last_accepted_form.get(self._at_endpoint(row), _NEVER)
        return last_accepted > self.position_of[row.idx]

    @cached_property
    def _login_indexes(self) -> set[int]:
        return {login.request for login in self.logins}

    @cached_property
    def _last_accepted_login(self) -> dict[_ClientAt, int]:
        accepted = [self.by_index[login.request] for login in self.logins if login.outcome == "accepted"]
        return {self._at_host(row): self.position_of[row.idx] for row in accepted}

    @cached_property
    def _last_accepted_form(self) -> dict[_ClientAt, int]:
        accepted = [self.by_index[form.request] for form in self.forms if form.outcome == "accepted"]
        return {self._at_endpoint(row): self.position_of[row.idx] for row in accepted}

    def with_operation(self, row: RequestSummary) -> RequestSummary:
        """Return the row with its `operation` set, if a parameter such as `Action=ListUsers` selects one.

        That is worked out only for paths with a failure.
        """
        operation = self._operations.get(row.idx)
        return row._replace(operation=operation.name) if operation else row

    @cached_property
    def _operations(self) -> Operations:
        return operations_at_failing_paths(self.store)

    def has_recovered(self, failed: RequestSummary) -> bool:
        """Return whether the client's later call of the same endpoint and operation succeeded."""
        last_success = self._last_success.get(self._at_endpoint(self.with_operation(failed)), _NEVER)
        return last_success > self.position_of[failed.idx]

    def has_recovered_for_anyone(self, failed: RequestSummary) -> bool:
        """Return whether any client's later call of the same endpoint and operation succeeded."""
        last_success = self._last_success_of_anyone.get(self.with_operation(failed).endpoint, _NEVER)
        return last_success > self.position_of[failed.idx]

    @cached_property
    def _last_success(self) -> dict[_ClientAt, int]:
        return {self._at_endpoint(row): self.position_of[row.idx] for row in self._successes_at_failing_paths}

    @cached_property
    def _last_success_of_anyone(self) -> dict[str, int]:
        return {row.endpoint: self.position_of[row.idx] for row in self._successes_at_failing_paths}

    @cached_property
    def _successes_at_failing_paths(self) -> list[RequestSummary]:
        """The successes at paths that also had a failure, each twice: with its operation, and without.

        A request that only fetches a challenge may have no body, and so no operation. Any success answers for it.
        """
        failing_paths = {row.template for row in self.rows if row.failed}
        successes = []
        for row in self.rows:
            if row.template in failing_paths and _has_succeeded(row):
                successes += [row, self.with_operation(row)]
        return successes

    @cached_property
    def failures(self) -> dict[int, Failure]:
        """The classification of each failed request, by its index and in time order."""
        failed = self.store.heads(row.idx for row in self.rows if row.failed)
        return {head.index: self._classify_failure(head) for head in failed}

    def _classify_failure(self, exchange: Exchange) -> Failure:
        row = self.by_index[exchange.index]
        # A client that leaves always abandons its last long poll.
        is_abandoned_poll = not exchange.status and exchange.index in self._long_polls
        if was_cancelled(exchange) or is_abandoned_poll:
            return Failure.CANCELLED
        if is_background(exchange) or self._was_not_needed(exchange):
            return Failure.BACKGROUND
        if row.idx in self._existence_checks:
            return Failure.EXISTENCE_CHECK
        if row.status in CHALLENGE_STATUSES and (self.has_recovered(row) or self._was_let_in_later(row)):
            return Failure.CHALLENGE
        # An app finds out that nobody is logged in by asking, and being refused.
        if row.status in (401, 403) and self._is_before_first_login(row):
            return Failure.CHALLENGE
        return Failure.REAL

    def _was_let_in_later(self, challenged: RequestSummary) -> bool:
        """Return whether the client's later call got past the challenge, and failed only by what its body says."""
        at_endpoint = self._at_endpoint(self.with_operation(challenged))
        return self._last_failure_in_body.get(at_endpoint, _NEVER) > self.position_of[challenged.idx]

    @cached_property
    def _last_failure_in_body(self) -> dict[_ClientAt, int]:
        rows = [row for row in self.rows if row.failed and 200 <= (row.status or 0) < 300]
        return {self._at_endpoint(self.with_operation(row)): self.position_of[row.idx] for row in rows}

    @cached_property
    def _existence_checks(self) -> set[int]:
        body_not_captured = lookups.lacking(self.store, Missing.REQUEST_BODY)
        with_body = body_not_captured.union(lookups.body_ids(self.store, "request"))
        found = set()
        for own_rows in self.by_client(self.rows):
            found |= existence_checks(own_rows, with_body)
        return found

    @cached_property
    def _long_polls(self) -> set[int]:
        """The indexes of the long polls. Only the paths at which a request got no answer are examined."""
        return self.long_polls_at({row.path for row in self.rows if not row.status})

    def long_polls_at(self, paths: Container[str]) -> set[int]:
        """Return the indexes of the long polls among the requests to these paths.

        The signs are sought in each client's requests alone, as a busy endpoint is always asked again at once by
        somebody. An endpoint that one client polls is a long poll for all.
        """
        rows = [row for row in self.rows if row.path in paths]
        polled_endpoints = set()
        for own_rows in self.by_client(rows):
            for index in long_poll_indexes(self.store.heads(row.idx for row in own_rows)):
                polled_endpoints.add(_without_query(self.by_index[index]))
        return {row.idx for row in rows if _without_query(row) in polled_endpoints}

    def _was_not_needed(self, exchange: Exchange) -> bool:
        """Return whether a page did without this failed GET to another site, such as for a banner.

        The sign is that the client later made a successful write to the page's own host.
        """
        if exchange.method != "GET" or exchange.request.header("authorization") or not is_third_party(exchange):
            return False
        at_pages_host = _ClientAt(self._history.clients.of(exchange.index), page_host(exchange))
        return self._last_write.get(at_pages_host, _NEVER) > self.position_of[exchange.index]

    @cached_property
    def _last_write(self) -> dict[_ClientAt, int]:
        writes = [row for row in self.rows if row.method not in SAFE_METHODS and _has_succeeded(row)]
        return {self._at_host(row): self.position_of[row.idx] for row in writes}

    def _is_before_first_login(self, row: RequestSummary) -> bool:
        return self.position_of[row.idx] < self._first_login.get(self._at_site(row), _NEVER)

    @cached_property
    def _first_login(self) -> dict[_ClientAt, int]:
        """The position of the first of `logins` for each client and site, whatever its outcome."""
        logins = [self.by_index[login.request] for login in self.logins]
        return {self._at_site(row): self.position_of[row.idx] for row in reversed(logins)}


def _without_query(row: RequestSummary) -> tuple[str, str]:
    """Return the method, and the URL without its query."""
    return row.method, row.url.partition("?")[0]


def _has_succeeded(row: RequestSummary) -> bool:
    return bool(row.status) and not row.failed


def _why_header_login_failed(exchange: Exchange) -> str:
    """Return why HTTP authentication failed, as a clause, or an empty string if this 401 or 403 is no failed login."""
    authorization = exchange.request.header("authorization")
    # A 403 to a password means that the user is known but not allowed. A bad signature gets either status.
    is_refused_password = exchange.status == 401 and _PASSWORD_SCHEME.match(authorization)
    if is_refused_password or _SIGNED.search(authorization):
        return "its Authorization header was refused"
    # Browsers leave what was typed into their own prompt out of a recording.
    is_visit = not authorization and exchange.request.header("accept").startswith("text/html")
    challenges = exchange.response.all_headers("www-authenticate")
    if is_visit and exchange.status == 401 and any(map(_PASSWORD_SCHEME.match, challenges)):
        return "the browser's prompt got a wrong password, or none"
    return ""
