"""Finds the form that a request was submitted from."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple
from urllib.parse import unquote

from capsift.content.field import Field
from capsift.content.walk import Node
from capsift.model import Exchange, Url

from .exchange_history import History
from .login_sessions import Sessions
from .page_forms import Control, PageForm, forms_of
from .request_kinds import is_write
from .sliced_bodies import SlicedBody
from .url_comparison import is_same_url

_HAS_CONTROL = re.compile(r"(?i)<(?:form|input|textarea)\b")
_MAX_PAGES = 30


@dataclass(frozen=True)
class Submission:
    """A form that a request submits."""

    page: Exchange
    """The exchange whose response has the form."""
    holder: Node | None
    """The field that holds the HTML, if that is not the whole body."""
    html: str
    form: PageForm
    siblings: list[PageForm]
    """The page's other forms with the same controls, as each row of a list has one."""
    refetched_from: Exchange | None = None
    """If `page` is the answer to a failed login, the earlier page that had the form of the first attempt.

    A script fetches that page, and so need not repeat the failed login.
    """

    @property
    def source_index(self) -> int:
        """The index of the request that a script sends to get the form."""
        return (self.refetched_from or self.page).index

    def control_of(self, field: Field) -> Control | None:
        """Return the form's control that gave this field of the request, if any."""
        if not is_form_field(field, with_query=self.form.method == "GET"):
            return None
        return self.form.controls.get(field.name)

    def differs_among_siblings(self, name: str) -> bool:
        return any(sibling.controls[name] != self.form.controls[name] for sibling in self.siblings)


class _Page(NamedTuple):
    """HTML with controls. `holder` is the JSON field that holds it, if it is not the whole body."""

    exchange: Exchange
    holder: Node | None
    html: str
    forms: list[PageForm]


class _Fit(NamedTuple):
    """How well a form fits a request. A greater one fits better: each field only breaks a tie of those above it."""

    hidden_agreement: int
    """How many hidden fields were sent as the form has them, less those that were not."""
    has_same_url: bool
    has_same_path: bool
    common_names: int
    is_real_form: bool
    """Whether it is a `<form>` element, and not the stand-in form that holds all the controls of a page."""


class _Candidate(NamedTuple):
    """A form that the request may have come from."""

    fit: _Fit
    page: _Page
    form: PageForm


def is_form_field(field: Field, with_query: bool) -> bool:
    """Return whether a form's control may have given the field. A query parameter counts only if `with_query`.

    A top-level key of a JSON body counts too, since a script may send a form as a flat JSON object.
    """
    if len(field.steps) != 1:
        return False
    kind, key = field.steps[0]
    if kind == "json":
        return isinstance(key, tuple) and len(key) == 1
    return kind in ("form", "multipart") or (kind == "query" and with_query)


def is_same_text(sent: str, in_page: str) -> bool:
    """Return whether a sent value is the page's, given that a browser submits line breaks as CRLF.

    The page's value has CRLF too if the page escapes its line breaks, as ASP.NET Core does with `&#xD;&#xA;`.
    """
    return sent.replace("\r\n", "\n") == in_page.replace("\r\n", "\n")


class SubmissionFinder:
    def __init__(self, history: History, sessions: Sessions) -> None:
        self._history = history
        self._sessions = sessions
        self._pages: dict[int, list[_Page]] = {}

    def find(self, request: Exchange) -> Submission | None:
        """Return the form that fits best. Of equal ones, the latest wins.

        If that form came in the answer to a failed login, `refetched_from` is the page of the first attempt's form.
        """
        best = self._best_fitting(request)
        if best and self._sessions.is_failed_login(best.page):
            failed_login = best.page  # its response has the form, and its request submitted an earlier form
            earlier_submission = self.find(failed_login)
            if earlier_submission:
                return replace(best, refetched_from=earlier_submission.refetched_from or earlier_submission.page)
        return best

    def _best_fitting(self, request: Exchange) -> Submission | None:
        nodes = self._history.nodes(request.index, "request")
        fields = [node.field for node in nodes if is_form_field(node.field, with_query=not is_write(request))]
        if not fields and not is_write(request):
            return None
        sent = {field.name: field.value for field in reversed(fields)}  # of two with one name, the first counts
        best = max(self._fitting_forms(request, sent), key=lambda candidate: candidate.fit, default=None)
        if best is None:
            return None
        page = best.page
        return Submission(page.exchange, page.holder, page.html, best.form, _siblings(best.form, page.forms))

    def control_names(self, exchange: Exchange) -> set[frozenset[str]]:
        """Return the names of the controls, for each `<form>` element in the response."""
        forms = [form for page in self._pages_in(exchange) for form in page.forms]
        return {frozenset(form.controls) for form in forms if form.is_real}

    def _fitting_forms(self, request: Exchange, sent: dict[str, str]) -> Iterator[_Candidate]:
        """Yield the forms of the recent pages that could have sent these fields, the latest first."""
        may_have_sent = _may_have_sent_write if is_write(request) else _may_have_sent_read
        for page in self._recent_pages(request):
            for form in page.forms:
                if may_have_sent(form, request, sent):
                    yield _Candidate(_fit(form, request, sent), page, form)

    def _recent_pages(self, request: Exchange) -> list[_Page]:
        """Return the last pages with controls before the request, the latest first."""
        pages: list[_Page] = []
        for exchange in reversed(self._history.recent(request)):
            pages += self._pages_in(exchange)
            if len(pages) >= _MAX_PAGES:
                break
        return pages

    def _pages_in(self, exchange: Exchange) -> list[_Page]:
        """Return the HTML with controls in a response: its body, or strings of its JSON."""
        if exchange.index not in self._pages:
            self._pages[exchange.index] = [
                _Page(exchange, holder, html, forms_of(html, exchange.url)) for holder, html in self._html_in(exchange)
            ]
        return self._pages[exchange.index]

    def _html_in(self, exchange: Exchange) -> Iterator[tuple[Node | None, str]]:
        """Yield `(holder, html)` for each piece of HTML with controls, as `_Page` has them."""
        sliced = self._history.sliced_response(exchange.index)
        if sliced:
            yield from _html_among(_nodes_with_markup(sliced))
            return
        text = self._history.response_text(exchange.index)
        is_json = text.lstrip().startswith(("{", "["))
        if is_json and "input" in text:
            yield from _html_among(self._history.nodes(exchange.index, "response"))
        if not is_json and "html" in exchange.response.mime and _HAS_CONTROL.search(text):
            yield None, text


def _html_among(nodes: Iterable[Node]) -> Iterator[tuple[Node, str]]:
    """Yield the strings of a JSON body that are HTML with controls."""
    for node in nodes:
        is_directly_in_body = len(node.around) == 1
        if is_directly_in_body and _HAS_CONTROL.search(node.field.value):
            yield node, node.field.value


def _nodes_with_markup(body: SlicedBody) -> Iterator[Node]:
    """Yield the fields of those slices that have a tag, if the body has an input at all."""
    if any(b"input" in piece.data for piece in body.slices):
        for number, piece in enumerate(body.slices):
            if b"<" in piece.data:
                yield from body.nodes(number)


def _may_have_sent_read(form: PageForm, request: Exchange, sent: dict[str, str]) -> bool:
    """Return whether a read can have come from the form, as a search does. `sent` are the request's values by name.

    It must go to the form's path with nothing but the form's fields, of which the user types at least one.
    """
    if not _has_same_path(form, request) or form.method != "GET":
        return False
    if not all(name in form.controls for name in sent):
        return False
    return any(form.controls[name].role == "text" for name in sent)


def _may_have_sent_write(form: PageForm, request: Exchange, sent: dict[str, str]) -> bool:
    """Return whether a write can have come from the form. `sent` are the request's values by name.

    It may have other fields or another path, since a script may send it.
    """
    common_count = len(sent.keys() & form.controls.keys())
    if common_count == 0:  # then only a form that is just a button can fit
        return form.method == "POST" and not form.controls and is_same_url(form.target_url, request.url)
    has_half_of_names = common_count >= len(sent) / 2
    is_beyond_chance = common_count >= 2 or _has_same_path(form, request) or any(_hidden_agreements(form, sent))
    return has_half_of_names and is_beyond_chance


def _fit(form: PageForm, request: Exchange, sent: dict[str, str]) -> _Fit:
    agreements = _hidden_agreements(form, sent)
    return _Fit(
        hidden_agreement=agreements.count(True) - agreements.count(False),
        has_same_url=is_same_url(form.target_url, request.url),
        has_same_path=_has_same_path(form, request),
        common_names=len(sent.keys() & form.controls.keys()),
        is_real_form=form.is_real,
    )


def _has_same_path(form: PageForm, request: Exchange) -> bool:
    return bool(form.target_url) and unquote(Url.parse(form.target_url).path) == unquote(request.target.path)


def _hidden_agreements(form: PageForm, sent: dict[str, str]) -> list[bool]:
    """Return, for each of the form's hidden fields that was sent, whether it was sent with the form's value."""
    hidden = {name: control.value for name, control in form.controls.items() if control.role == "hidden"}
    return [is_same_text(sent[name], value) for name, value in hidden.items() if name in sent]


def _siblings(form: PageForm, forms: list[PageForm]) -> list[PageForm]:
    """Return the page's other forms that have the same controls."""
    if not form.is_real:
        return []
    others = [other for other in forms if other is not form and other.is_real]
    return [other for other in others if other.controls.keys() == form.controls.keys()]
