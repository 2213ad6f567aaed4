"""Splits a request into its inputs, and gathers what else the browser did to make it."""

from collections.abc import Collection

from capsift.content.decoder_input import MAX_NESTING
from capsift.content.encoded_fields import possible_decodings
from capsift.content.field import Field, Step
from capsift.content.jwt import Jwt
from capsift.content.walk import Node, children, descend
from capsift.model import Exchange
from capsift.sources.source import Source

from . import digests
from .computed_authentication import AuthenticationFinder, ComputedAuthentication
from .exchange_history import History
from .form_submissions import SubmissionFinder
from .login_sessions import Sessions
from .request_context import RequestContext
from .request_inputs import CACHE_VALIDATORS, FIELD_NAME, embedded_tokens, input_roots, numbers_in
from .second_recording import SecondRecording
from .signatures import is_signature
from .source_judge import Judge
from .user_entered_values import LONGEST_TYPED
from .value_sources import Input, ValueSource
from .written_back_json import document_behind

MAX_TRACED = 300
"""How many values of one request are traced."""

_WRAPPED_KINDS = ("scheme", "quoted", "basic")
"""A field around one of these, such as `Bearer abc`, only wraps it and has no source of its own."""
_URL_PARTS = ("path", "query", "fragment", "url")


class InputFinder:
    def __init__(
        self, source: Source, in_chain: Collection[int], other: Source | None = None, sessions: Sessions | None = None
    ) -> None:
        """`in_chain` are the requests that will be sent anyway, by index. The caller may add more later.

        `other` is a second recording to compare values with. `sessions` are those of `source`, if the caller has them
        already.
        """
        self.sessions = sessions or Sessions(History(source.store))
        self.history = self.sessions.history
        self.submissions = SubmissionFinder(self.history, self.sessions)
        self.second = SecondRecording(self.history, History(other.store)) if other else None
        self._authentications = AuthenticationFinder(self.history, self.sessions)
        self._judge = Judge(source, self.history, self.sessions, self.submissions, in_chain, self.second)
        self.notes: list[str] = []

    def context_of(self, request: Exchange, continues: Exchange | None = None) -> RequestContext:
        """Return what the browser did to make the request. `continues` is the exchange whose redirect it follows."""
        submission = None if continues else self.submissions.find(request)
        document = None if submission else document_behind(self.history, request)
        authentication = self._authentications.find(request)
        return RequestContext(request, continues, submission, document, authentication)

    def inputs_of(self, context: RequestContext, with_validators: bool = True) -> list[Input]:
        """Return the request's inputs. Without `with_validators`, a GET's cache validators are left out."""
        request = context.request
        fields = list(input_roots(request))
        if not with_validators and request.method == "GET":
            fields = [field for field in fields if field.name not in CACHE_VALIDATORS]
        self._trace_values_in(fields, context)
        inputs = []
        for field in fields:
            inputs += self._inputs_of_root(field, context)
        return _with_typed_names_in_path(inputs) + self._ids_in_field_names(context)

    def _ids_in_field_names(self, context: RequestContext) -> list[Input]:
        """Return the ids of new objects in the names of a form's fields, as in `select_7` or `quantity[7]`."""
        submission = context.submission
        if submission is None:
            return []
        sent = [node.field for node in self.history.nodes(context.request.index, "request")]
        inputs = []
        for field in filter(submission.control_of, sent):
            for number in _numbers_in_name(field.name):
                source = self._judge.responses.new_objects_id_in_name(number, submission.page, context.request)
                if source:
                    inputs.append(Input(number.field, source))
        return inputs

    def _trace_values_in(self, fields: list[Field], context: RequestContext) -> None:
        """Trace all that a request holds at once, since that takes only one scan of the capture."""
        judge = self._judge
        untraced = judge.producers.untraced(self._traceable_values(fields, context))
        secrets_first = sorted(untraced, key=judge.secrecy.is_secret, reverse=True)
        if len(untraced) > MAX_TRACED:
            index = context.request.index
            self.notes.append(f"Request {index} has {len(untraced)} values; the {MAX_TRACED} likeliest were traced.")
        judge.producers.trace(secrets_first[:MAX_TRACED])

    def _traceable_values(self, fields: list[Field], context: RequestContext) -> list[str]:
        """Return the values, decodings and embedded tokens worth tracing, except those within a settled field.

        A field is *settled* if its source is known without tracing: it is a cookie that a response set, or it is kept
        from a JSON document that the request writes back.
        """
        judge = self._judge
        values = []
        for field, around, is_leaf in descend(fields):
            if any(judge.is_settled(outer, context) for outer in (*around, field)):
                continue
            for reading in (field, *possible_decodings(field)):
                if judge.secrecy.is_traceable(reading):
                    values.append(reading.value)
            if is_leaf:
                values += embedded_tokens(field)
        return values

    def _inputs_of_root(self, field: Field, context: RequestContext) -> list[Input]:
        """Return the inputs in one of the request's outermost fields."""
        request = context.request
        if field.kind == "header":
            computed = _computed_header(field, context)
            if computed:
                return [computed]
        if context.continues and field.kind in _URL_PARTS:
            return [Input(field, self._judge.responses.from_location(field, context.continues))]
        inputs = self._inputs_in(Node(field, (), is_leaf=False), context)
        is_all_constant = all(part.source.kind == "constant" for part in inputs)
        if field.content and is_all_constant and _is_plain_prose(request):
            text = Field((), "body", field.content.text)
            return [Input(text, ValueSource("user", text.value, text.name, basis="typed"))]
        return inputs

    def _inputs_in(self, node: Node, context: RequestContext) -> list[Input]:
        """Return the outermost parts of the field that have a source of their own. A body or a wrapper has none."""
        field = node.field
        inner = list(children(field)) if len(node.around) < MAX_NESTING else []
        if field.content:  # a body, or a part of one
            return self._inputs_in_children(node, inner, context) or self._inputs_in_body_text(node, context)
        is_wrapper = bool(inner) and inner[0].kind in _WRAPPED_KINDS and not self._judge.is_settled(field, context)
        if is_wrapper:
            return self._inputs_in_children(node, inner, context) or self._embedded_inputs(node, context)
        return self._inputs_in_value(node, inner, context)

    def _inputs_in_value(self, node: Node, inner: list[Field], context: RequestContext) -> list[Input]:
        """Return the field as one input, unless its decoding or its parts have a better source than the whole has."""
        whole = Input(node.field, self._judge.source_of(node, context))
        is_choice_in_form = whole.source.basis == "choice"
        is_certain = whole.source.kind in ("response", "digest") or is_choice_in_form
        if is_certain:
            return [whole]
        encoded = self._encoded_input(node.field, context)
        if encoded:
            return [encoded]
        if whole.source.kind == "constant" or whole.source.basis == "typed":
            return self._parts_or_whole(whole, node, inner, context)
        return [whole]

    def _parts_or_whole(self, whole: Input, node: Node, inner: list[Field], context: RequestContext) -> list[Input]:
        """Return the inputs of a field that is constant or typed as a whole, but whose parts may have other sources.

        If a script must work out any part, the result is the parts, unless a response gave the field as a whole URL.
        Otherwise typed text stays one input, and a constant is replaced by its parts if it has any.
        """
        field = node.field
        if inner and not Jwt.parse(field.value):
            parts = self._inputs_in_children(node, inner, context)
        else:
            parts = self._embedded_inputs(node, context)
        if any(_is_derived(part.source) for part in parts):
            source_of_url = self._judge.responses.whole_url(field, parts)
            return [Input(field, source_of_url)] if source_of_url else parts
        if whole.source.basis == "typed" or not parts:
            return [whole]
        return parts

    def _inputs_in_children(self, parent: Node, inner: list[Field], context: RequestContext) -> list[Input]:
        around = (*parent.around, parent.field)
        inputs = []
        for child in inner:
            inputs += self._inputs_in(Node(child, around, is_leaf=False), context)
        return inputs

    def _encoded_input(self, field: Field, context: RequestContext) -> Input | None:
        """Return the decoded field, if the field only encodes what a response gave.

        A decoding that is a whole field of the response wins over one that lies within a longer text.
        """
        within_longer_texts = []
        for decoded in filter(self._judge.secrecy.is_traceable, possible_decodings(field)):
            source = self._judge.responses.distinctive_value(Node(decoded, (), is_leaf=True), context.request)
            if source is None or source.producer is None:
                continue
            is_whole_field = source.producer.field.value == decoded.value
            if is_whole_field:
                return Input(decoded, source)
            within_longer_texts.append(Input(decoded, source))
        return within_longer_texts[0] if within_longer_texts else None

    def _inputs_in_body_text(self, node: Node, context: RequestContext) -> list[Input]:
        """Return the inputs embedded in a short text body, whatever its syntax."""
        content = node.field.content
        if not content or not content.is_text or len(content.data) > LONGEST_TYPED:
            return []
        text = Field(node.field.steps, node.field.name, content.text)
        self._judge.producers.trace(embedded_tokens(text))  # the request's one scan covered only parsed fields
        return self._embedded_inputs(node._replace(field=text), context)

    def _embedded_inputs(self, node: Node, context: RequestContext) -> list[Input]:
        """Return the inputs inside a text without syntax, such as an id in a GraphQL query or the 7 of `7.json`."""
        field = node.field
        inputs = []
        for token in embedded_tokens(field):
            part = Field((*field.steps, Step("part")), "", token)
            source = self._judge.source_of(Node(part, (*node.around, field), is_leaf=True), context)
            if source.kind != "constant":
                inputs.append(Input(part, source))
        if inputs:
            return inputs
        return self._judge.typed_names_in(field, context.request) or self._numbers_within(node, context)

    def _numbers_within(self, node: Node, context: RequestContext) -> list[Input]:
        """Return the number within a value such as `7.json`, if it is the time or a new object's id."""
        field = node.field
        inputs = []
        for number in numbers_in(field):
            as_whole_field = Node(Field(field.steps, field.name, number), node.around, is_leaf=True)
            source_of_number = self._judge.source_of_number(as_whole_field, context.request)
            if source_of_number:
                inputs.append(Input(Field((*field.steps, Step("part")), "", number), source_of_number))
        return inputs


def _numbers_in_name(name: str) -> list[Node]:
    """Return the 7 of a name such as `select_7`, as a field called `id`. The list has at most one item."""
    place = (Step(FIELD_NAME, name),)
    return [Node(Field(place, "id", number), (), is_leaf=True) for number in numbers_in(Field((), "", name))]


def _is_derived(source: ValueSource) -> bool:
    """Return whether a script must work the value out, and cannot take it as the user gives it."""
    if source.basis == "typed":
        return source.created_by is not None  # the text names an object that an earlier write created
    return source.kind != "constant"


def _with_typed_names_in_path(inputs: list[Input]) -> list[Input]:
    """Return the inputs, with the path's last segment marked as typed if it equals a typed value.

    A PUT may have the name that the user typed in its path as well as in its body.
    """
    segments = [part for part in inputs if part.field.where.startswith("path:")]
    if not segments:
        return inputs
    last_segment = segments[-1]
    typed_sources = {part.field.value: part.source for part in inputs if part.source.basis == "typed"}
    if last_segment.source.kind != "constant" or last_segment.field.value not in typed_sources:
        return inputs
    as_typed = Input(last_segment.field, typed_sources[last_segment.field.value])
    return [as_typed if part == last_segment else part for part in inputs]


def _computed_header(field: Field, context: RequestContext) -> Input | None:
    """Return the input for a header that the client computes from the rest of the request."""
    if context.authentication and _is_set_by(context.authentication, field):
        return Input(field, ValueSource("generated", field.value, field.name, basis="computed"))
    if field.name.endswith("authorization") and is_signature(field):
        return Input(field, ValueSource("unknown", field.value, field.name, basis="signature"))
    return _body_digest_in(field, context.request)


def _is_set_by(authentication: ComputedAuthentication, header: Field) -> bool:
    is_signed_date = authentication.scheme == "aws" and header.name == "x-amz-date"
    return header.name == "authorization" or is_signed_date


def _body_digest_in(field: Field, request: Exchange) -> Input | None:
    """Return the input for a digest of the body, which may be a header's whole value or a part of it."""
    digest_and_recipe = digests.body_digest(field.value, request.request.body.data)
    if digest_and_recipe is None:
        return None
    digest, recipe = digest_and_recipe
    part = field if digest == field.value else Field((*field.steps, Step("part")), "", digest)
    return Input(part, ValueSource("generated", digest, field.name, recipe=recipe, basis="body"))


def _is_plain_prose(request: Exchange) -> bool:
    """Return whether the body is a few plain words, as in a file that the user wrote."""
    data = request.request.body.data
    if request.request.mime not in ("", "text/plain", "text/markdown") or len(data) > LONGEST_TYPED:
        return False
    has_words = data[:1].isalnum() and b" " in data
    return has_words and data.isascii() and data.decode().isprintable()
