"""Judges a form other than a login by the page that answers it."""

from capsift.content.forms import unquote
from capsift.model import Exchange
from capsift.provenance.history import History
from capsift.provenance.page_forms import forms_of
from capsift.provenance.submissions import Submission, SubmissionFinder

from .pages import Page, new_errors
from .verdict import Verdict

_FORM_TYPES = ("application/x-www-form-urlencoded", "multipart/form-data")


def judge_form(history: History, submissions: SubmissionFinder, request: Exchange) -> Verdict:
    """A form that merely comes back is no rejection: a preview and a page of settings do that too."""
    unknown = Verdict(request.index, "unknown")
    if request.request.mime not in _FORM_TYPES:
        return unknown
    landing = history.store.get(history.with_redirects(request)[-1].index)
    page = Page(landing)
    if not page.html or (landing.status or 0) >= 500:
        return unknown
    if not page.errors and not page.password_names:  # spares the search for the form
        return Verdict(request.index, "accepted") if (landing.status or 0) < 400 else unknown
    submission = submissions.find(request)
    if not submission:
        return unknown
    form_page = _page_before_any_attempt(history, submissions, submission, request)
    errors = new_errors(page, form_page)
    if errors and _has_same_form(page, landing, submission):
        return Verdict(request.index, "rejected", "it came back with an error", landing.index, "; ".join(errors[:2]))
    if _asks_to_log_in(request, landing, page) and not form_page.password_names:
        return Verdict(request.index, "rejected", "it led to the login page", landing.index, "; ".join(errors[:2]))
    return Verdict(request.index, "accepted")


def _page_before_any_attempt(
    history: History, submissions: SubmissionFinder, submission: Submission, request: Exchange
) -> Page:
    """Return the page with the form. If that answers an earlier attempt, it may have the same error already."""
    attempt = history.first_hop(submission.page)
    while (attempt.method, attempt.url) == (request.method, request.url):
        earlier = submissions.find(attempt)
        if not earlier:
            break
        submission = earlier
        attempt = history.first_hop(submission.page)
    return Page(history.whole(submission.page.index))


def _has_same_form(page: Page, landing: Exchange, submission: Submission) -> bool:
    asked = _typed_names(submission)
    return bool(asked) and any(asked <= form.controls.keys() for form in forms_of(page.html, landing.url))


def _typed_names(submission: Submission) -> set[str]:
    return {name for name, control in submission.form.controls.items() if control.role in ("text", "file")}


def _asks_to_log_in(request: Exchange, landing: Exchange, page: Page) -> bool:
    """Return whether the answer is a login page that will lead back to the form. One after a logout does not."""
    path = request.target.path
    leads_back = path != "/" and path in unquote(landing.target.query)
    return len(page.password_names) == 1 and leads_back and landing.target.path != path
