"""Judges a login by what follows it. A status or a new cookie alone says little: many servers give both either way."""

import re
from collections.abc import Container
from functools import cached_property
from itertools import islice

from capsift.content.cookies import request_cookies, response_cookies
from capsift.content.field import Field
from capsift.content.host_names import site_of
from capsift.extract.credentials import exchange_logins
from capsift.extract.credentials.http_form_outcome import REFUSAL_STATUSES
from capsift.model import REDIRECTS, Exchange, Url
from capsift.provenance.coincidence import is_distinctive
from capsift.provenance.exchange_history import History
from capsift.provenance.form_submissions import SubmissionFinder
from capsift.provenance.request_kinds import is_asset, is_write
from capsift.redaction.evidence.login_words import says_login, says_logout
from capsift.redaction.secret_names import is_csrf

from .background_requests import is_background
from .cancelled_requests import was_cancelled
from .cookie_rules import is_deletion
from .error_message_extraction import server_message
from .page_text import Destination, Page, new_errors, new_message
from .submission_verdict import Verdict

_REQUESTS_LOOKED_AT = 300
_RELOAD_S = 3
_MAX_LINKS_OF_DEAD_END = 2
# A word of failure, as in `?error=1` or `/login/failed`. `error=0`, `error=false` and an empty `error=` do not count.
# It must be a whole word, unlike in `http_form_outcome`, since here it outweighs later reads that succeed.
_FAILURE_IN_URL = re.compile(r"(?i)(?:error|fail(?:ed|ure)?|invalid|denied|incorrect)(?![a-z]|=(?:0|false|&|#|$))")


class LoginJudge:
    """Decides whether one login was accepted.

    The hops are the login request and its redirects. The landing is the last hop, whose page the user then sees.
    A new success is a later request that works and had not worked before the login, which shows that the user is in.

    Exchanges from the history come without their bodies. `History.whole` loads an exchange with them.
    """

    def __init__(
        self,
        history: History,
        submissions: SubmissionFinder,
        failed: Container[int],
        login: Exchange,
        next_login: Exchange | None,
    ) -> None:
        """`failed` has the indexes of the requests with an error status, an error in the body, or one below HTTP."""
        self._history = history
        self._submissions = submissions
        self._failed = failed
        self._login = login
        self._next_login = next_login
        self._hops = history.redirects.hops_from(login)
        self._landing = history.whole(self._hops[-1].index)
        self._page = Page(self._landing)

    def verdict(self) -> Verdict:
        status = self._login.status or 0
        if not status or (status >= 400 and status not in REFUSAL_STATUSES):
            return Verdict(self._login.index, "unknown")
        # From the plainest sign of a rejection to the most indirect.
        rejection = self._refusal() or self._return_to_form() or self._unusable_session()
        if rejection:
            return rejection
        if self._new_successes:
            return Verdict(self._login.index, "accepted")
        return self._verdict_from_answer_alone()

    def _rejected(self, reason: str, shown_by: Exchange) -> Verdict:
        whole = self._history.whole(shown_by.index)
        return Verdict(self._login.index, "rejected", reason, shown_by.index, self._message_of(whole))

    def _message_of(self, exchange: Exchange) -> str:
        """Return the server's own words on the failure, or an empty string."""
        page = Page(exchange)
        if page.html:
            message = new_message(page, self._form_page)
            if message:
                return message
            if (exchange.status or 0) < 400:  # the title of an ordinary page is no error message
                return ""
        return server_message(self._history.store, exchange.index)

    def _refusal(self) -> Verdict | None:
        """Return a rejection if a status or an error in the response says so outright."""
        if self._login.status in REFUSAL_STATUSES or self._reports_error(self._login):
            return self._rejected("the server refused it", self._login)
        if self._landing.status == 401:
            return self._rejected("the page that it led to answered 401", self._landing)
        return None

    def _reports_error(self, exchange: Exchange) -> bool:
        """Return whether the response itself reports a failure, as opposed to an error below HTTP."""
        return exchange.index in self._failed and not exchange.error

    def _return_to_form(self) -> Verdict | None:
        """Return a rejection if the login form came back: on the landing, on a reloaded page, or by a redirect."""
        landing_has_form = self._has_same_form(self._page)
        if landing_has_form and new_errors(self._page, self._form_page):
            return self._rejected("the form came back", self._landing)
        # Some sites show the form on every page. So a write that newly succeeds outweighs the remaining signs.
        if any(map(is_write, self._new_successes)):
            return None
        if landing_has_form:
            return self._rejected("the form came back", self._landing)
        reloaded = self._reloaded_page()
        if reloaded and self._has_same_form(Page(self._history.whole(reloaded.index))):
            return self._rejected("the next page asked for the password again", reloaded)
        if self._is_sent_back():
            return self._rejected("it was sent back to the login page", self._landing)
        return None

    def _has_same_form(self, page: Page) -> bool:
        """Return whether the page asks for the same password again, rather than for a code or a new password."""
        if not page.password_names:
            return False
        # If the page with the form was not captured, the names of the submitted fields stand in for its boxes.
        earlier_names = self._form_page.password_names or [field.name for field in self._sent_fields]
        if not set(page.password_names).issubset(earlier_names):
            return False
        # A form that has the password typed twice makes an account, and may well come back empty for the next one.
        is_sign_up = self._passwords_typed >= 2
        if is_sign_up:
            return bool(new_errors(page, self._form_page))
        return True

    @cached_property
    def _sent_fields(self) -> list[Field]:
        return [node.field for node in self._history.nodes(self._login.index, "request")]

    @cached_property
    def _passwords_typed(self) -> int:
        """How many of the form's password boxes were filled in."""
        filled = {field.name for field in self._sent_fields if field.value}
        return len(filled.intersection(self._form_page.password_names))

    def _reloaded_page(self) -> Exchange | None:
        """Return the page that a script or a refresh loaded straight after the landing, or None."""
        if not self._later_requests:
            return None
        following = self._later_requests[0]
        waited_s = self._history.sent_at(following).time - self._history.answered_at(self._landing).time
        is_logout = says_logout(following.target.target)
        may_be_click_on_link = self._has_many_new_links
        may_be_users_action = is_write(following) or is_logout or waited_s > _RELOAD_S or may_be_click_on_link
        if may_be_users_action:
            return None
        return self._history.redirects.hops_from(following)[-1]

    def _is_sent_back(self) -> bool:
        """Return whether the last redirect's URL shows a return to the login page.

        This covers a login page whose form cannot be seen, because a script draws it or the page was not captured.
        """
        redirects = [hop for hop in self._hops if hop.status in REDIRECTS]
        if not redirects:
            return False
        has_new_form = any(destination.tag == "form" for destination in self._new_destinations)
        if has_new_form:  # it may be the login's next step
            return False
        location = Url.parse(redirects[-1].response.header("location"))
        if _FAILURE_IN_URL.search(f"{location.target}#{location.fragment}"):
            return True
        came_from = Url.parse(self._login.request.header("referer")).path or self._login.target.path
        return location.path == came_from and says_login(location.path) and not self._new_successes

    def _unusable_session(self) -> Verdict | None:
        """Return a rejection if nothing new succeeded after the login, and a later call got 401."""
        if self._new_successes:
            return None
        for later in self._later_requests:
            if later.status != 401:
                continue
            # The 401 counts if the call sent the login's cookie, or the login gave no session to send. Otherwise the
            # client may have left the session out, which other checks explain.
            carries_new_cookie = not self._new_cookies.isdisjoint(request_cookies(later.request))
            if carries_new_cookie or not self._has_earned_session:
                return self._rejected("the calls after it were refused", later)
        return None

    def _verdict_from_answer_alone(self) -> Verdict:
        """Judge a login after which the client did nothing new, by whether the answer would have let it go on.

        A session together with new links outweighs any sign of failure. A session alone does not.
        """
        if self._has_many_new_links and self._has_earned_session:
            return Verdict(self._login.index, "accepted")
        if self._page.errors and new_errors(self._page, self._form_page):
            return self._rejected("it led to an error message and no further", self._landing)
        # What the credential extractor concludes from the login's own response.
        extracted_logins = exchange_logins.logins(self._history.whole(self._login.index))
        extracted_outcomes = {login.outcome for login in extracted_logins}
        if "failed" in extracted_outcomes:
            return self._rejected("the server refused it", self._login)
        if self._has_earned_session or "succeeded" in extracted_outcomes:
            return Verdict(self._login.index, "accepted")
        if not self._is_dead_end():
            return Verdict(self._login.index, "unknown")
        return self._rejected("it earned no session and led nowhere", self._landing)._replace(outcome="doubtful")

    def _is_dead_end(self) -> bool:
        """Return whether a login led to a page with no new form or frame, and hardly a new link."""
        is_surely_login = self._passwords_typed == 1 or says_login(self._login.target.path)
        is_page_captured = bool(self._landing.response.body.data) and not self._history.store.looks_stripped()
        has_new_form_or_frame = any(destination.tag != "a" for destination in self._new_destinations)
        has_way_on = self._has_many_new_links or has_new_form_or_frame
        return is_surely_login and is_page_captured and self._landing.status == 200 and not has_way_on

    @cached_property
    def _form_page(self) -> Page:
        """The page with the login form, or an empty page if none was found.

        After failed attempts, this is still the page from before the first. An error that each attempt brings back
        therefore counts as new each time.
        """
        submission = self._submissions.find(self._login)
        if not submission:
            return Page(None)
        return Page(self._history.whole(submission.source_index))

    @property
    def _has_many_new_links(self) -> bool:
        return len(self._new_destinations) > _MAX_LINKS_OF_DEAD_END

    @cached_property
    def _new_destinations(self) -> set[Destination]:
        """The links, forms and frames of the page after the login that the page with the form did not have."""
        if not self._page.html:
            return set()
        return self._page.destinations - self._form_page.destinations

    @cached_property
    def _new_cookies(self) -> set[tuple[str, str]]:
        """The name and value of each cookie that the login earned. Deletions and CSRF tokens do not count."""
        received = set()
        for hop in self._hops:
            for cookie in response_cookies(hop.response):
                if cookie.value and not is_deletion(cookie, hop) and not is_csrf(cookie.name):
                    received.add((cookie.name, cookie.value))
        return received - set(request_cookies(self._login.request))

    @cached_property
    def _has_earned_session(self) -> bool:
        """Whether the answer has a new cookie, or is data with something like a token."""
        if self._new_cookies:
            return True
        if self._page.html:
            return False
        fields = [node.field for node in self._history.nodes(self._landing.index, "response") if node.is_leaf]
        tokens = {field.value for field in fields if _may_be_token(field)}
        return bool(tokens - _deleted_cookie_values(self._landing))

    @cached_property
    def _later_requests(self) -> list[Exchange]:
        """The browser's pages and calls of the same site between the answer and the next login."""
        history = self._history
        following = islice(history.own_after(self._landing), _REQUESTS_LOOKED_AT)
        sites = {site_of(hop.target.host) for hop in self._hops}
        requests = []
        for later in following:
            if self._next_login and history.sent_at(later) >= history.sent_at(self._next_login):
                break
            is_to_same_site = site_of(later.target.host) in sites
            if is_to_same_site and _is_page_or_call(later) and not history.jars.are_apart(self._landing, later):
                requests.append(later)
        return requests

    @cached_property
    def _new_successes(self) -> list[Exchange]:
        """The later requests that succeeded, and had not done so before the login. They show that the user is in."""
        earlier_requests = islice(self._history.own_before(self._login), _REQUESTS_LOOKED_AT)
        done_before = {_action(earlier) for earlier in earlier_requests if self._has_worked(earlier)}
        successes = [later for later in self._later_requests if self._has_worked(later)]
        return [success for success in successes if _action(success) not in done_before]

    def _has_worked(self, exchange: Exchange) -> bool:
        # A redirect is the usual answer to a successful write. After a read, it may well lead to the login page.
        if exchange.status in REDIRECTS:
            return is_write(exchange)
        has_failed = exchange.index in self._failed and not was_cancelled(exchange)
        return bool(exchange.status) and not has_failed


def _may_be_token(field: Field) -> bool:
    # Headers hold random values that are no session, such as request ids, so one must be named as a token.
    if field.kind == "header" and "token" not in field.name.lower():
        return False
    return is_distinctive(field.value) and " " not in field.value


def _deleted_cookie_values(exchange: Exchange) -> set[str]:
    """Return the fillers of the cookies that the response deletes, such as `deleteMe`, which may pass for a token."""
    return {cookie.value for cookie in response_cookies(exchange.response) if is_deletion(cookie, exchange)}


def _is_page_or_call(exchange: Exchange) -> bool:
    return exchange.method != "OPTIONS" and not is_asset(exchange) and not is_background(exchange)


def _action(exchange: Exchange) -> tuple[str, str]:
    """Return the method and the URL, without long numbers such as the time stamps that defeat a cache."""
    return exchange.method, re.sub(r"\d{6,}", "", exchange.url)
