"""Judges a form other than a login by the page that answers it."""

from collections import defaultdict

from capsift.content.form_syntax import unquote
from capsift.model import Exchange
from capsift.provenance.exchange_history import History
from capsift.provenance.form_submissions import Submission, SubmissionFinder
from capsift.provenance.page_forms import forms_of

from .page_text import MAX_MESSAGES, Page, new_errors
from .submission_verdict import Verdict

_FORM_TYPES = ("application/x-www-form-urlencoded", "multipart/form-data")


class FormJudge:
    """Decides whether forms were accepted.

    A form that is shown again counts as rejected only with a new error, since previews and settings pages return too.
    """

    def __init__(self, history: History, submissions: SubmissionFinder) -> None:
        self._history = history
        self._submissions = submissions
        self._permanent_errors: defaultdict[str, set[str]] = defaultdict(set)
        """The error texts that pages were seen to show before any submission too, by the pages' host."""
        self._first_pages: dict[int, Exchange] = {}
        """The page on which each submitted form first appeared, by the index of the submitting request."""

    def verdict(self, request: Exchange) -> Verdict:
        """Judge a submission by its landing: the response after any redirects.

        Call this in time order, since the judge remembers the pages and errors of earlier submissions.
        """
        unknown = Verdict(request.index, "unknown")
        if request.request.mime not in _FORM_TYPES:
            return unknown
        landing = self._history.store.get(self._history.redirects.hops_from(request)[-1].index)
        page = Page(landing)
        status = landing.status or 0
        if not page.html or status >= 500:
            return unknown
        if self._may_show_rejection(request, landing, page):
            submission = self._submissions.find(request)  # this is slow, so it is done only when needed
            if not submission:
                return unknown
            rejection = self._compare_with_form_page(request, submission, landing, page)
            if rejection:
                return rejection
        if status >= 400:
            return unknown
        return Verdict(request.index, "accepted")

    def _may_show_rejection(self, request: Exchange, landing: Exchange, page: Page) -> bool:
        has_unfamiliar_error = not self._permanent_errors[landing.target.host].issuperset(page.errors)
        return has_unfamiliar_error or _asks_to_log_in(request, landing, page)

    def _compare_with_form_page(
        self, request: Exchange, submission: Submission, landing: Exchange, page: Page
    ) -> Verdict | None:
        """Return a rejection if the landing's `page` shows one that the page with the form did not.

        Otherwise the errors that both pages show are remembered as permanent.
        """
        form_page = self._page_before_any_attempt(request, submission)
        errors = new_errors(page, form_page)
        message = "; ".join(errors[:MAX_MESSAGES])
        if errors and _has_same_form(page, landing, submission):
            return Verdict(request.index, "rejected", "it came back with an error", landing.index, message)
        if _asks_to_log_in(request, landing, page) and not form_page.password_names:
            return Verdict(request.index, "rejected", "it led to the login page", landing.index, message)
        self._permanent_errors[landing.target.host].update(error for error in page.errors if error in form_page.errors)
        return None

    def _page_before_any_attempt(self, request: Exchange, submission: Submission) -> Page:
        """Return the page on which the form first appeared, and remember it for a further attempt.

        A second attempt is made from the page that answered the first, which already shows the error. Compared with
        that page, the error would not be new.
        """
        # The request that led to the form's page, before any redirects. If it was an earlier attempt, it has an entry.
        led_to_page = self._history.redirects.first_hop(submission.page)
        first_page = self._first_pages.get(led_to_page.index, submission.page)
        self._first_pages[request.index] = first_page
        return Page(self._history.whole(first_page.index))


def _has_same_form(page: Page, landing: Exchange, submission: Submission) -> bool:
    """Return whether the page has a form with all the text and file fields of the submitted one."""
    names = _typed_names(submission)
    return bool(names) and any(names.issubset(form.controls) for form in forms_of(page.html, landing.url))


def _typed_names(submission: Submission) -> set[str]:
    return {name for name, control in submission.form.controls.items() if control.role in ("text", "file")}


def _asks_to_log_in(request: Exchange, landing: Exchange, page: Page) -> bool:
    """Return whether the landing page is a login that leads back to the form, such as `/login?next=/cart`.

    The login page that follows a logout has no such query.
    """
    path = request.target.path
    leads_back = path != "/" and path in unquote(landing.target.query)
    return len(page.password_names) == 1 and leads_back and landing.target.path != path
