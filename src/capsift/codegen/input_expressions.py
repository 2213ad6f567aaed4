"""Gives each input of a request the expression that a script computes it by, such as a lookup in an earlier reply.

A *hole* is the input's place in the recorded request. A *live* value is one of the script's own run.
"""

import re
from typing import NamedTuple

from capsift.content.cookies import response_cookies
from capsift.provenance.form_submissions import Submission
from capsift.provenance.page_forms import BASE_SELECTOR
from capsift.provenance.request_chain import Chain, Link
from capsift.provenance.request_inputs import FIELD_NAME
from capsift.provenance.value_sources import Input, ValueSource
from capsift.wording import quoted

from . import page_lookups
from .evaluation import Scope, result_of
from .expressions import REPLY_TEXT, Cookie, Expression, Item, ReplyPart, Variable, call, joined
from .helpers import values
from .plan import Assignment, Step
from .reply_lookups import CannotDerive, Extractor
from .variables import Variables

BODY = Variable("request_body")
"""Holds the body of the step's request, if a header is computed from that."""

_CHARACTER_CLASSES = ("0-9a-f", "0-9A-F", "0-9a-z", "0-9A-Z", "0-9A-Za-z")
# The fixed start of a random id: `req_` in `req_8f3a91c2`.
_PREFIX = re.compile(r"[a-z]{1,10}[_-](?=.{8})")
# A field's name that is itself a token: 16 hex digits or more, or 20 characters or more with three digits.
_TOKEN_AS_NAME = re.compile(r"_?[0-9a-f]{16,}|(?=.*\d.*\d.*\d)\w{20,}")


class _FormLookup(NamedTuple):
    """Expressions for the HTML that has a form, and for the form's selector."""

    page: Expression
    selector: Expression


class _Addition(NamedTuple):
    text: str
    is_at_end: bool


class Holes:
    """Finds the expression that fills each hole, and adds the assignments that it needs to the steps."""

    def __init__(self, chain: Chain, variables: Variables, steps: dict[int, Step], caveats: list[str]) -> None:
        """`steps` are those planned so far, by index. Caveats are appended to `caveats`."""
        self.history = chain.history
        self.variables = variables
        self._steps = steps
        self._caveats = caveats
        self._form_lookups: dict[int, _FormLookup | None] = {}
        self.taken_as_recorded: set[str] = set()
        """The variables that the rehearsal cannot compute, and takes as they were recorded."""

    def is_sent(self, index: int) -> bool:
        """Return whether that request is one of the steps so far."""
        return index in self._steps

    def expression(self, request_input: Input, link: Link) -> Expression:
        """Return an expression that gives the input's value as text."""
        source = request_input.source
        submission = link.context.submission
        if source.basis == "form" and submission and submission.source_index in self._steps:
            field = self.form_field(link, submission, request_input.field.name)
            if field:
                return _with_line_breaks_of(source.value, field)
        if source.basis == "typed" and submission:
            return self._edited_text(link, submission, request_input)
        return self._of_source(source, link)

    def _of_source(self, source: ValueSource, link: Link) -> Expression:
        if source.kind == "constant":
            return self.variables.literal(source.value)
        if source.kind == "response":
            return _with_line_breaks_of(source.value, self._from_response(source))
        if source.kind == "user" or source.kind == "unknown":
            return self._from_user(source)
        is_digest = source.hashed is not None or source.basis == "body"
        if is_digest:
            algorithm, encoding = source.recipe.split("-")
            hashed = self._of_source(source.hashed, link) if source.hashed else BODY
            return call("digest", hashed, algorithm, encoding)
        return self._generated(source, self._steps[link.exchange.index])

    def _from_user(self, source: ValueSource) -> Expression:
        """Return the parameter for a value that the user gives. It is required if the value is secret or unknown."""
        variables = self.variables
        if source.kind == "unknown":
            return variables.required(
                source.value, source.name, "required; the capture does not show where it came from"
            )
        if not variables.redactor.would_hide(source.value):
            variable = variables.optional(source.value, source.name)
            if source.basis == "typed":
                variables.typed[source.value] = variable
            return variable
        if variables.redactor.would_hide(source.value, name=source.name):
            return variables.required(source.value, source.name)
        # Under its own name the value is no secret: it only equals one, as the user `admin` equals the password
        # `admin`. The key keeps the two from sharing a parameter.
        return variables.required(source.value, source.name, key=(source.name, source.value))

    def _generated(self, source: ValueSource, step: Step) -> Variable:
        """Return the variable for a random value or a time, which is made before the first step that sends it."""
        is_time = source.recipe not in ("uuid", "random")
        if source.name == "time":  # also the name of a time that has no field of its own, such as one inside a value
            return self._assign_fresh(step, source, "now", is_reused=not is_time)
        is_unnamed_time = is_time and not source.name.strip("_")  # as in `?_=1767225600`
        return self._assign_fresh(step, source, "now" if is_unnamed_time else source.name, is_reused=True)

    def _assign_fresh(self, step: Step, source: ValueSource, label: str, *, is_reused: bool) -> Variable:
        """Return a variable with a new value of the source's form. With `is_reused`, later steps share it."""
        key = (source.value, None if is_reused else step.index)
        variable = self.variables.get(key)
        if variable is None:
            variable = self.variables.declare(key, label, source.value)
            step.before.append(Assignment(variable.name, _fresh_value(source)))
            self.taken_as_recorded.add(variable.name)
        return variable

    def _from_response(self, source: ValueSource) -> Expression:
        """Return the cookie or the variable that holds a value from a reply, or a parameter if none can."""
        assert source.producer
        place = source.producer.field
        if source.basis == "cookie" and all(index in self._steps for index in source.needs):
            return self._from_jar(place.name, source.value, source.producer.index)

        index = source.producer.index
        key = (source.value, index)
        known = self.variables.get(key) or self.variables.get(source.value)  # the latter is a parameter's key
        if known:
            return known
        where = f"{quoted(self.variables.redactor.text(source.producer.where))} of response {index}"
        try:
            if index not in self._steps:
                raise CannotDerive("that request is not sent")
            lookup = Extractor(self.history, self.variables, self.history.whole(index), source).lookup(place)
        except CannotDerive as reason:
            return self._underived(source, index, f"from {where}: {reason}")
        variable = self.assign_after(index, key, source.name, lookup.expression, source.value)
        if lookup.is_by_position:
            self._caveats.append(f"{variable.name} is taken from {where} by its position, which may change.")
        return variable

    def _from_jar(self, name: str, value: str, setter_index: int) -> Expression:
        """Return the cookie's live value, unescaped if the recorded one had escapes or a live one may have some."""
        headers = self.history.whole(setter_index).response.all_headers("set-cookie")
        is_escaped = not any(f"={value}" in header for header in headers)  # `value` itself is already unescaped
        # Other base64 may have a `+`, `/` or `=` that the server escapes. `eyJ` is how JSON starts in base64.
        is_base64 = value.endswith("=") or value.startswith("eyJ")
        cookie = Cookie(name, is_ambiguous=self._is_set_in_several_scopes(name))
        if is_escaped or is_base64:
            return call("unquote", cookie)
        return cookie

    def _is_set_in_several_scopes(self, cookie_name: str) -> bool:
        scopes = set()
        for index in self._steps:
            exchange = self.history.whole(index)
            cookies = [cookie for cookie in response_cookies(exchange.response) if cookie.name == cookie_name]
            scopes |= {cookie.scope(exchange.target) for cookie in cookies}
        return len(scopes) > 1

    def _underived(self, source: ValueSource, index: int, explanation: str) -> Variable:
        """Return a parameter for a value that a script cannot take from its response, and add a caveat."""
        if self.variables.redactor.would_hide(source.value) or index in self._steps:
            variable = self.variables.required(source.value, source.name, f"required; see response {index}")
        else:
            variable = self.variables.optional(source.value, source.name)
        self._caveats.append(f"Could not derive {variable.name} {explanation}.")
        return variable

    def assign_after(self, index: int, key: object, label: str, value: Expression, recorded: object = None) -> Variable:
        """Return a variable that is assigned `value` when the reply to that request has arrived.

        Calls with the same `key` share the variable. It is named after `label`, and was `recorded` in the capture.
        """
        variable = self.variables.get(key)
        if variable is None:
            variable = self.variables.declare(key, label, recorded)
            self._steps[index].after.append(Assignment(variable.name, value))
        return variable

    def _edited_text(self, link: Link, submission: Submission, typed: Input) -> Expression:
        """Return a typed text. If the user added to the lines that the form held, only the addition is a parameter."""
        addition = _addition_to_lines(submission, typed)
        if addition is None or not self.is_sent(submission.source_index):
            return self._from_user(typed.source)
        field = self.form_field(link, submission, typed.field.name)
        if not field or self.variables.redactor.would_hide(addition.text):
            return self._from_user(typed.source)
        live_text = call("with_crlf", field)
        added = self.variables.optional(addition.text, typed.source.name)
        if addition.is_at_end:
            return joined([live_text, added])
        return joined([added, live_text])

    def form_field(self, link: Link, submission: Submission, name: str) -> Expression | None:
        """Return what the live form has in this field.

        Returns None if a script cannot find the form, or would read another value from the recorded page.
        """
        form_lookup = self._form_lookup(link, submission)
        if form_lookup is None:
            return None
        fields = call("form_fields", form_lookup.page, form_lookup.selector)
        recorded = result_of(fields, self._scope_of(submission))
        if not recorded or recorded.get(name) != submission.form.controls[name].value:
            return None
        form = self._assign_from_form(submission, "login_form" if link.is_login else "form", fields, recorded)
        return Item(form, self.field_name(link, submission, name))

    def field_name(self, link: Link, submission: Submission, name: str) -> Expression:
        """Return an expression for the name of a form's field.

        It is a literal, unless it holds a new object's id, as `select_7` does, or is itself the form's CSRF token.
        """
        for request_input in link.inputs:
            if request_input.field.steps == ((FIELD_NAME, name),):
                before, _, after = name.partition(request_input.field.value)
                return joined([before, self._of_source(request_input.source, link), after])
        hidden_names = submission.form.hidden_names
        is_token = name in hidden_names and _TOKEN_AS_NAME.fullmatch(name)
        if is_token and self.is_sent(submission.source_index):
            form_lookup = self._form_lookup(link, submission)
            if form_lookup:
                live_name = call("hidden_name", form_lookup.page, form_lookup.selector, hidden_names.index(name))
                return self._assign_from_form(submission, "field_name", live_name, name)
        return self.variables.literal_name(name)

    def form_action(self, link: Link, submission: Submission) -> Variable | None:
        """Return the URL to which the live form is sent, or None if a script cannot tell the form from others."""
        if submission.source_index not in self._steps:
            return None
        url: Expression = ReplyPart("url")
        if submission.form.action:
            form_lookup = self._form_lookup(link, submission)
            if form_lookup is None:
                return None
            if not self._finds_only_this_action(form_lookup.selector, submission):
                return None
            if submission.form.has_base:
                url = call("urljoin", url, call("select", form_lookup.page, BASE_SELECTOR, "href"))
            url = call("urljoin", url, call("select", form_lookup.page, form_lookup.selector, "action"))
        return self._assign_from_form(submission, "form_url", url, submission.form.target_url)

    def _finds_only_this_action(self, selector: Expression, submission: Submission) -> bool:
        as_recorded = result_of(selector, self._scope_of(submission))
        forms = page_lookups.elements_matching(submission.html, as_recorded)
        return {form.attributes.get("action") for form in forms} == {submission.form.action}

    def _assign_from_form(self, submission: Submission, label: str, value: Expression, recorded: object) -> Variable:
        """Return a variable that is assigned `value` when the form's page has arrived."""
        index = submission.source_index
        variable = self.assign_after(index, (index, value), label, value, recorded)
        if submission.refetched_from:  # the script fetches another page than the one that gave the recorded value
            self.taken_as_recorded.add(variable.name)
        return variable

    def _scope_of(self, submission: Submission) -> Scope:
        return Scope(self.variables.recorded, self.history.whole(submission.page.index))

    def _form_lookup(self, link: Link, submission: Submission) -> _FormLookup | None:
        """Return how a script finds the submitted form, or None if it cannot."""
        index = link.exchange.index
        if index not in self._form_lookups:
            page = self._html_of(submission)
            selector = self._pinned_selector(link, submission) or self._plain_selector(submission)
            self._form_lookups[index] = _FormLookup(page, selector) if page and selector else None
        return self._form_lookups[index]

    def _html_of(self, submission: Submission) -> Expression | None:
        """Return an expression for the live HTML with the form: the reply's text, or a field of its JSON."""
        if submission.holder is None:
            return REPLY_TEXT
        holder = ValueSource("response", submission.html, "")
        extractor = Extractor(self.history, self.variables, self.history.whole(submission.page.index), holder)
        lookup = extractor.lookup_of_field(submission.holder)
        return lookup.expression if lookup else None

    def _plain_selector(self, submission: Submission) -> str | None:
        """Return the safe selector for the form that matches the fewest elements, ideally the form alone, or None."""
        match_counts = {}
        for selector in page_lookups.form_selectors(submission):
            if not self.variables.is_safe(selector):
                continue
            matches = page_lookups.elements_matching(submission.html, selector)
            if matches:
                match_counts[selector] = len(matches)
        return min(match_counts, key=lambda selector: match_counts[selector], default=None)

    def _pinned_selector(self, link: Link, submission: Submission) -> Expression | None:
        """In a list with a form for each object, return a selector for the form of the request's object."""
        if not submission.siblings and not submission.form.is_in_row:
            return None
        for request_input in link.inputs:
            if not self._may_identify_row(request_input.source):
                continue
            selector = self._selector_by_input(request_input, link, submission)
            as_recorded = result_of(selector, self._scope_of(submission))
            if as_recorded and page_lookups.elements_matching(submission.html, as_recorded):
                return selector
        return None

    def _may_identify_row(self, source: ValueSource) -> bool:
        """Return whether it may be an object's id that the script knows before it has found the form."""
        if source.basis == "form":
            return False
        is_obtainable = source.producer is None or self.is_sent(source.producer.index)
        is_new_objects_id = source.created_by is not None and is_obtainable
        return is_new_objects_id or bool(source.doubt)  # a constant with a doubt may be an old object's id

    def _selector_by_input(self, request_input: Input, link: Link, submission: Submission) -> Expression | None:
        """Return a selector for the form that has the input's live value in a hidden field or in its action."""
        value = self._of_source(request_input.source, link)
        control = submission.control_of(request_input.field)
        if control and control.role == "hidden":
            return page_lookups.pinned_by_field(request_input.field.name, value)
        return page_lookups.pinned_by_action(submission.form.action, request_input.source.value, value)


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


def _fresh_value(source: ValueSource) -> Expression:
    """Return an expression for a new value of the recorded one's form."""
    value = source.value
    match source.recipe:
        case "uuid":
            return call("new_uuid")
        case "epoch":
            return call("epoch", len(value))
        case "http-date":
            return call("http_date")
        case "random":
            prefix = _PREFIX.match(value)
            kept = prefix[0] if prefix else ""
            rest = value.removeprefix(kept)
            return joined([kept, call("random_text", len(rest), _character_class_of(rest))])
    return call("utc_time", source.recipe)


def _character_class_of(text: str) -> str:
    """Return the narrowest class that has all of the text's characters, or else the widest."""
    for letters in _CHARACTER_CLASSES:
        if re.fullmatch(f"[{letters}]+", text):
            return letters
    return _CHARACTER_CLASSES[-1]


def _with_line_breaks_of(recorded: str, value: Expression) -> Expression:
    """Return the value with CRLF for its line breaks, if the recorded one has those."""
    if "\r\n" in recorded:
        return call("with_crlf", value)
    return value
