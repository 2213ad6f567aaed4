"""Judges a field of a submitted form: the page filled it in, or the user typed or chose its value."""

from dataclasses import replace

from capsift.content.field import Field, Step
from capsift.content.walk import Node
from capsift.model import Exchange
from capsift.redaction.secret_names import suspicion_of

from .client_values import ClientValues
from .coincidence import is_distinctive
from .exchange_history import History
from .form_submissions import Submission, is_same_text
from .generated_values import random_recipe
from .id_mentions import Mention
from .page_forms import Control
from .request_context import RequestContext
from .response_values import ResponseValues
from .search_target import MIN_LENGTH
from .secrecy import Secrecy
from .value_sources import Basis, ValueSource


class FormValues:
    def __init__(
        self, history: History, responses: ResponseValues, client_values: ClientValues, secrecy: Secrecy
    ) -> None:
        self._history = history
        self._responses = responses
        self._client_values = client_values
        self._secrecy = secrecy

    def source_of(self, node: Node, context: RequestContext) -> ValueSource | None:
        """Return the source of a field of the submitted form, by the role of its control.

        A text or hidden field is judged by whether it still has the page's value. Return None if the form does not
        explain the field, which is then left to weaker evidence.
        """
        field = node.field
        submission = context.submission
        control = submission.control_of(field) if submission else None
        if submission is None or control is None:
            return None
        request = context.request
        if control.role == "button":
            return ValueSource("constant", field.value, field.name, basis="choice")
        if control.role == "choice":
            return self._choice(node, request)
        if is_same_text(field.value, control.value):
            return self._from_unchanged_control(node, control, submission, request)
        if field.value.replace(" ", "+") == control.value:
            return None  # the client failed to escape the page's value, so its `+` was read as a space
        if control.role == "text":
            return self._typed_into(node, request)
        return self._from_partial_update(field, submission, request)

    def _from_unchanged_control(
        self, node: Node, control: Control, submission: Submission, request: Exchange
    ) -> ValueSource:
        """Return the source of a field that is sent as the page filled it in. Mostly that is the page."""
        field = node.field
        if control.role == "text" and not field.value:
            return ValueSource("constant", "", field.name)
        if control.role == "hidden" and not suspicion_of(field.name):  # its name does not suggest a secret
            reference = self._hidden_reference(node, submission, request)
            if reference:
                return reference
        tag = "input" if control.role == "hidden" else "*"
        place = Field((Step("html", f"{tag}[name={field.name}]"),), field.name, field.value)
        source = self._responses.from_place(field, place, submission.page, "form")
        return replace(source, needs=(submission.source_index,))

    def _hidden_reference(self, node: Node, submission: Submission, request: Exchange) -> ValueSource | None:
        """Return the source of a hidden field that refers to an object, or None if it is to be read from the page.

        The id of an object that an earlier write created is traced to that write. Any other value that says which row
        of a list is meant is a constant, unless it looks like a token, which the page may issue anew each time.
        """
        field = node.field
        may_be_id = Mention(node, request).may_be_id
        # A form's siblings are the page's other forms with the same controls, as each row of a list has one.
        differs_by_row = submission.differs_among_siblings(field.name)
        if not may_be_id and not differs_by_row:
            return None
        created = self._created_object(node, request)
        if created:
            return created
        if may_be_id:
            picks_row = differs_by_row or submission.form.is_in_row
        else:
            picks_row = not is_distinctive(field.value)  # a distinctive value that is no id is taken for a token
        return self._client_values.constant(node, request) if picks_row else None

    def _from_partial_update(self, field: Field, submission: Submission, request: Exchange) -> ValueSource | None:
        """Return the source of a hidden field that changed after its page was loaded, as a view state does by Ajax.

        The source is the latest reply since then that has both the field's value and its name.
        """
        if len(field.value) < MIN_LENGTH:
            return None
        for exchange in reversed(self._history.recent(request)):
            if exchange.index == submission.page.index:
                break
            if self._history.holding(field.value, exchange.index, "request"):
                continue  # its response would only echo the value
            offers = self._history.holding(field.value, exchange.index, "response")
            if offers and field.name in self._history.response_text(exchange.index):
                return self._responses.from_place(field, offers[0].field, exchange)
        return None

    def _choice(self, node: Node, request: Exchange) -> ValueSource:
        """Return the source of a value that the user chose from a list, a checkbox or a radio button.

        It is a constant, unless it names an object that an earlier write created, or it looks like a secret that a
        response gave, which must not stand in a script.
        """
        field = node.field
        source = self._created_object(node, request)
        if source is None and self._secrecy.looks_secret(field):
            source = self._responses.distinctive_value(node, request)
        return source or replace(self._client_values.constant(node, request), basis="choice")

    def _created_object(self, node: Node, request: Exchange) -> ValueSource | None:
        """Return the source of the id or the name of an object that an earlier write created."""
        if self._secrecy.is_traceable(node.field):
            source = self._responses.distinctive_value(node, request, is_id=True)
        else:
            source = self._responses.new_objects_id(node, request)
        if source and source.created_by is not None:
            return source
        return self._client_values.typed_earlier(node, request)

    def _typed_into(self, node: Node, request: Exchange) -> ValueSource:
        """Return the source of a changed text field: the user, unless it is a code copied from a response."""
        field = node.field
        looks_random = bool(random_recipe(field))
        copied = self._responses.distinctive_value(node, request) if looks_random else None
        if copied:
            return copied
        if not field.value:
            return ValueSource("constant", "", field.name)
        # The basis `typed` is only for text that is no credential.
        basis: Basis = "" if self._secrecy.is_secret_here(field) else "typed"
        return ValueSource("user", field.value, field.name, basis=basis)
