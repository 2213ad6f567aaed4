"""Expressions for what a script reads from the form that a request submits: its fields, their names and its action.

The form is *live*: the script fetches its page again, and finds it there by a CSS selector.
"""

import re
from functools import cached_property
from typing import Any, NamedTuple

from capsift.model import Exchange
from capsift.provenance.form_submissions import Submission
from capsift.provenance.page_forms import BASE_SELECTOR
from capsift.provenance.request_chain import Link
from capsift.provenance.request_inputs import FIELD_NAME
from capsift.provenance.value_sources import Input, ValueSource

from . import page_selectors
from .evaluation import Scope, result_of
from .expressions import REPLY_TEXT, Expression, Item, ReplyPart, Variable, call, joined
from .helpers import values
from .input_expressions import Holes, with_line_breaks_of
from .reply_lookups import Extractor

# A field's name that is itself a token: 16 hex digits or more, or 20 characters or more with three digits.
_TOKEN_AS_NAME = re.compile(r"_?[0-9a-f]{16,}|(?=.*\d.*\d.*\d)\w{20,}")


class _FormLookup(NamedTuple):
    """Expressions for the HTML that has a form, and for the form's selector."""

    page: Expression
    selector: Expression


class _Addition(NamedTuple):
    text: str
    is_at_end: bool


class LiveForm:
    """The form that one request submits.

    `link` is that request with its inputs. `holes` has the script's variables and the other values' expressions.
    """

    def __init__(self, link: Link, submission: Submission, holes: Holes) -> None:
        self._link = link
        self._submission = submission
        self._form = submission.form
        self._holes = holes
        self._variables = holes.variables
        self.recorded_action = submission.form.target_url
        """The absolute URL to which the recorded form is sent."""

    @property
    def _is_fetched(self) -> bool:
        """Whether the script sends the request that gives the form."""
        return self._holes.is_sent(self._submission.source_index)

    @property
    def _page(self) -> Exchange:
        return self._holes.history.whole(self._submission.page.index)

    def _as_recorded(self, expression: Expression) -> Any:
        """Return the expression's value on the recorded page, or None if a script would fail on it."""
        return result_of(expression, Scope(self._variables.recorded, self._page))

    def expression(self, request_input: Input) -> Expression | None:
        """Return an expression for an input that the form holds or that the user added to, or else None."""
        source = request_input.source
        if not self._is_fetched:
            return None
        if source.basis == "typed":
            return self._edited_text(request_input)
        field = self._field(request_input.field.name) if source.basis == "form" else None
        return with_line_breaks_of(source.value, field) if field else None

    def _edited_text(self, typed: Input) -> Expression | None:
        """If the user added to the lines of a field, return the live lines and a parameter for the addition."""
        addition = _addition_to_lines(self._submission, typed)
        if addition is None:
            return None
        field = self._field(typed.field.name)
        if not field or self._variables.redactor.would_hide(addition.text):
            return None
        live_text = call("with_crlf", field)
        added = self._variables.optional(addition.text, typed.source.name)
        if addition.is_at_end:
            return joined([live_text, added])
        return joined([added, live_text])

    def _field(self, name: str) -> Expression | None:
        """Return what the live form has in this field.

        Returns None if a script cannot find the form, or would read another value from the recorded page.
        """
        if self._lookup is None:
            return None
        fields = call("form_fields", self._lookup.page, self._lookup.selector)
        recorded = self._as_recorded(fields)
        if not recorded or recorded.get(name) != self._form.controls[name].value:
            return None
        form = self._assign("login_form" if self._link.is_login else "form", fields, recorded)
        return Item(form, self.field_name(name))

    def field_name(self, name: str) -> Expression:
        """Return an expression for the name of a field.

        The expression is a literal, unless the name holds a new object's id, as `select_7` does, or the name is itself
        the form's CSRF token.
        """
        return self._name_with_id(name) or self._name_that_is_token(name) or self._variables.literal_name(name)

    def _name_with_id(self, name: str) -> Expression | None:
        """If a part of the name is an input, as the 7 of `select_7` may be, return the name with the live value."""
        for request_input in self._link.inputs:
            is_part_of_name = request_input.field.steps == ((FIELD_NAME, name),)
            if is_part_of_name:
                before, _, after = name.partition(request_input.field.value)
                return joined([before, self._holes.expression(request_input.source, self._link), after])
        return None

    def _name_that_is_token(self, name: str) -> Variable | None:
        hidden_names = self._form.hidden_names
        is_token = name in hidden_names and _TOKEN_AS_NAME.fullmatch(name)
        if not is_token or not self._is_fetched or self._lookup is None:
            return None
        live_name = call("hidden_name", self._lookup.page, self._lookup.selector, hidden_names.index(name))
        return self._assign("field_name", live_name, name)

    def action(self) -> Variable | None:
        """Return the URL to which the live form is sent, or None if a script cannot tell the form from others."""
        if not self._is_fetched:
            return None
        url: Expression = ReplyPart("url")
        if self._form.action:
            if self._lookup is None or not self._finds_only_this_action(self._lookup.selector):
                return None
            page, selector = self._lookup
            if self._form.has_base:
                url = call("urljoin", url, call("select", page, BASE_SELECTOR, "href"))
            url = call("urljoin", url, call("select", page, selector, "action"))
        return self._assign("form_url", url, self.recorded_action)

    def _finds_only_this_action(self, selector: Expression) -> bool:
        as_recorded = self._as_recorded(selector)
        forms = page_selectors.elements_matching(self._submission.html, as_recorded)
        return {form.attributes.get("action") for form in forms} == {self._form.action}

    def _assign(self, label: str, value: Expression, recorded: object) -> Variable:
        """Return a variable that is assigned `value` when the form's page has arrived."""
        index = self._submission.source_index
        variable = self._holes.assign_after(index, key=(index, value), label=label, value=value, recorded=recorded)
        # If the form came in the answer to a failed login, the script fetches the first attempt's page instead.
        # The rehearsal cannot compute the recorded value from that page.
        if self._submission.refetched_from:
            self._holes.taken_as_recorded.add(variable.name)
        return variable

    @cached_property
    def _lookup(self) -> _FormLookup | None:
        """How a script finds the form, or None if it cannot."""
        page = self._live_html()
        selector = self._pinned_selector() or self._plain_selector()
        return _FormLookup(page, selector) if page and selector else None

    def _live_html(self) -> Expression | None:
        """Return an expression for the live HTML with the form: the reply's text, or a field of its JSON."""
        if self._submission.holder is None:
            return REPLY_TEXT
        html_source = ValueSource("response", self._submission.html, name="")
        extractor = Extractor(self._holes.history, self._variables, self._page, html_source)
        lookup = extractor.lookup_of_field(self._submission.holder)
        return lookup.expression if lookup else None

    def _plain_selector(self) -> str | None:
        """Return the safe selector for the form that matches the fewest elements, ideally the form alone, or None."""
        match_counts = {}  # the most telling selector first, so that it wins a tie
        for selector in page_selectors.form_selectors(self._submission):
            if not self._variables.is_safe(selector):
                continue
            matches = page_selectors.elements_matching(self._submission.html, selector)
            if matches:
                match_counts[selector] = len(matches)
        return min(match_counts, key=lambda selector: match_counts[selector], default=None)

    def _pinned_selector(self) -> Expression | None:
        """In a list with a form for each object, return a selector for the form of the request's object."""
        is_one_of_a_list = bool(self._submission.siblings) or self._form.is_in_row
        if not is_one_of_a_list:
            return None
        for request_input in self._link.inputs:
            if not self._may_identify_row(request_input.source):
                continue
            selector = self._selector_by_input(request_input)
            as_recorded = self._as_recorded(selector)
            if as_recorded and page_selectors.elements_matching(self._submission.html, as_recorded):
                return selector
        return None

    def _may_identify_row(self, source: ValueSource) -> bool:
        """Return whether the source's value may be an object's id that the script knows before it finds the form."""
        if source.basis == "form":
            return False
        is_obtainable = source.producer is None or self._holes.is_sent(source.producer.index)
        is_new_objects_id = source.created_by is not None and is_obtainable
        # `doubt` says why the source may have been misjudged: what passes for a constant may be an old object's id.
        return is_new_objects_id or bool(source.doubt)

    def _selector_by_input(self, request_input: Input) -> Expression | None:
        """Return a selector for the form that has the input's live value in a hidden field or in its action."""
        value = self._holes.expression(request_input.source, self._link)
        control = self._submission.control_of(request_input.field)
        if control and control.role == "hidden":
            return page_selectors.pinned_by_field(request_input.field.name, value)
        return page_selectors.pinned_by_action(self._form.action, request_input.source.value, value)


def _addition_to_lines(submission: Submission, typed: Input) -> _Addition | None:
    """Return what the user typed after or before the text that the form held, if the result has several lines."""
    control = submission.control_of(typed.field)
    sent = typed.source.value
    if not control or not control.value.strip() or "\n" not in sent:
        return None
    old = values.with_crlf(control.value) if "\r\n" in sent else control.value
    if sent.startswith(old):
        return _Addition(sent.removeprefix(old), is_at_end=True)
    if sent.endswith(old):
        return _Addition(sent.removesuffix(old), is_at_end=False)
    return None
