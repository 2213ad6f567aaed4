"""Judges where one value of a request came from, by the strongest evidence that the capture has."""

from collections.abc import Collection
from dataclasses import replace

from capsift.content.field import Field, Step, name_in
from capsift.content.walk import Node
from capsift.model import Exchange
from capsift.redaction.secret_names import suspicion_of
from capsift.sources.source import Source

from . import digests
from .client_values import ClientValues
from .coincidence import is_distinctive
from .exchange_history import History, is_write
from .form_submissions import Submission, SubmissionFinder, is_same_text
from .generated_values import clock_recipe, random_recipe
from .id_mentions import Mention
from .login_credentials import CredentialFinder
from .login_sessions import Sessions
from .occurrences import Occurrence
from .page_forms import Control
from .producing_responses import ProducerFinder
from .request_context import RequestContext
from .search_target import MIN_LENGTH
from .second_recording import SecondRecording
from .secrecy import Secrecy
from .short_id_origins import IdentifierFinder, IdOrigin
from .value_sources import VAGUE_NAMES, Basis, Input, ValueSource


class Judge:
    def __init__(
        self,
        source: Source,
        history: History,
        sessions: Sessions,
        submissions: SubmissionFinder,
        in_chain: Collection[int],
        second: SecondRecording | None,
    ) -> None:
        self.secrecy = Secrecy(source)
        self._history = history
        self._sessions = sessions
        self._in_chain = in_chain
        self._second = second
        self._identifiers = IdentifierFinder(history, sessions)
        self.producers = ProducerFinder(history, sessions, in_chain)
        self._credentials = CredentialFinder(history, sessions, self.producers, self.secrecy)
        self._client_values = ClientValues(history, sessions, submissions, self.producers, self.secrecy, second)

    def source_of(self, node: Node, context: RequestContext) -> ValueSource:
        """Return the source of a field. The kinds of evidence are tried from the strongest to the weakest."""
        field = node.field
        request = context.request
        if not field.value and not context.submission:
            return ValueSource("constant", "", field.name)
        return (
            self._credentials.source_of(field, context)
            or self._from_cookie_jar(field, request)
            or self._from_form(node, context)
            or self._from_document(field, context)
            or self.from_response(node, request)
            or self._plain_identifier(node, request)
            or self._digest(field, request)
            or self._client_values.source_of(node, request)
            or self._constant(node, request)
        )

    def is_settled(self, field: Field, context: RequestContext) -> bool:
        """Return whether the field needs no tracing: it is a cookie that a response set, or is kept from a document."""
        if field.kind == "cookie":
            return self._sessions.origin_of(field, context.request, self._in_chain) is not None
        return bool(context.document and context.document.has_kept(field))

    def _from_cookie_jar(self, field: Field, request: Exchange) -> ValueSource | None:
        """Return the source of a cookie that a response set, or of a header that repeats such a cookie."""
        is_cookie = field.kind == "cookie"
        cookie = field if is_cookie else self._cookie_repeated_by(field, request)
        if cookie is None:
            return None
        origin = self._sessions.origin_of(cookie, request, self._in_chain)
        if origin is None:
            return None
        place = Field((Step("set-cookie", cookie.name),), cookie.name, cookie.value)
        source = self._from_place(cookie, place, origin.setter, "cookie")
        if origin.needed is not None:
            return replace(source, needs=(origin.needed,))
        if is_cookie:
            return replace(source, needs=())
        return replace(source, needs=(origin.setter.index,))  # a header cannot be sent without the cookie's value

    def _cookie_repeated_by(self, field: Field, request: Exchange) -> Field | None:
        """Return the request's cookie whose value a header repeats, as X-XSRF-Token does."""
        if not self.secrecy.is_traceable(field) or field.steps[0].kind != "header":
            return None
        for node in self._history.holding(field.value, request.index, "request"):
            if node.field.kind == "cookie":
                return node.field
        return None

    def _from_form(self, node: Node, context: RequestContext) -> ValueSource | None:
        """Return the source of a field of the submitted form, by the role of its control.

        A text or hidden field is judged by whether it still has the page's value. None leaves it to weaker evidence.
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
        if control.role == "hidden" and not suspicion_of(field.name):
            reference = self._hidden_reference(node, submission, request)
            if reference:
                return reference
        tag = "input" if control.role == "hidden" else "*"
        place = Field((Step("html", f"{tag}[name={field.name}]"),), field.name, field.value)
        source = self._from_place(field, place, submission.page, "form")
        return replace(source, needs=(submission.source_index,))

    def _hidden_reference(self, node: Node, submission: Submission, request: Exchange) -> ValueSource | None:
        """Return the source of a hidden field that refers to an object, or None if it is to be read from the page.

        The id of an object that an earlier write created is traced to that write. Any other value that says which row
        of a list is meant is a constant, unless it looks like a token, which the page may issue anew each time.
        """
        field = node.field
        may_be_id = Mention(node, request).may_be_id
        is_per_row = submission.differs_among_siblings(field.name) or (submission.form.is_in_row and may_be_id)
        if may_be_id or is_per_row:
            created = self._created_object(node, request)
            if created:
                return created
        is_token = is_distinctive(field.value) and not may_be_id
        if is_per_row and not is_token:  # it picks an existing row, which stays the same
            return self._constant(node, request)
        return None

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
                return self._from_place(field, offers[0].field, exchange)
        return None

    def _choice(self, node: Node, request: Exchange) -> ValueSource:
        """Return the source of a value that the user chose from a list, a checkbox or a radio button.

        It is a constant, unless it names an object that the chain created, or is too random to stand in a script.
        """
        field = node.field
        source = self._created_object(node, request)
        if source is None and self.secrecy.looks_secret(field):
            source = self.from_response(node, request)
        return source or replace(self._constant(node, request), basis="choice")

    def _created_object(self, node: Node, request: Exchange) -> ValueSource | None:
        """Return the source of the id or the name of an object that an earlier write created."""
        if self.secrecy.is_traceable(node.field):
            source = self.from_response(node, request, is_id=True)
        else:
            origin = self._identifiers.origin_in_write(Mention(node, request))
            source = self._from_id_origin(node, request, origin) if origin else None
        if source and source.created_by is not None:
            return source
        return self._client_values.typed_earlier(node, request)

    def _typed_into(self, node: Node, request: Exchange) -> ValueSource:
        """Return the source of a changed text field: the user, unless it is a code copied from a response."""
        field = node.field
        copied = self.from_response(node, request) if random_recipe(field) else None
        if copied:
            return copied
        if not field.value:
            return ValueSource("constant", "", field.name)
        basis: Basis = "" if self.secrecy.is_secret_here(field) else "typed"
        return ValueSource("user", field.value, field.name, basis=basis)

    def _from_document(self, field: Field, context: RequestContext) -> ValueSource | None:
        """Return the source of a field that is kept from the document which the request writes back."""
        document = context.document
        if document is None or not document.has_kept(field):
            return None
        path = field.steps[0].key
        inner_path = path[len(document.path_in_request) :] if isinstance(path, tuple) else ()
        place = Field((Step("json", (*document.path_in_response, *inner_path)),), field.name, field.value)
        return self._from_place(field, place, document.read, "document")

    def from_location(self, field: Field, redirect: Exchange) -> ValueSource:
        """Return the source of a part of the URL that a redirect gave."""
        if not self.secrecy.is_traceable(field) and not field.value.isdecimal():
            return ValueSource("constant", field.value, field.name)
        place = Field((Step("header", "location"), *field.steps), field.name, field.value)
        return self._from_place(field, place, redirect, "location")

    def from_response(self, node: Node, request: Exchange, is_id: bool = False) -> ValueSource | None:
        """Return the source of a secret or distinctive value that an earlier response gave.

        `is_id` says that the value names an object, whatever its field is called.
        """
        field = node.field
        if not self.secrecy.is_traceable(field):
            return None
        offers = self._offers_of(field, request)
        producer = self.producers.best(offers, field.value)
        if producer is None:
            return None
        mention = Mention(node, request)
        if is_id or _may_name_object(mention):
            created = self._from_first_showing(mention, offers)
            if created:
                return created
        return _from_occurrence(field, producer)

    def _offers_of(self, field: Field, request: Exchange) -> list[Occurrence]:
        """Return the places in earlier responses that hold the field's value other than by chance, in time order."""
        offers = self.producers.offers(field, request, is_certain=self.secrecy.looks_secret(field))
        # A word-like secret can turn up by chance. If the first offer is such a match, test every offer for chance.
        if offers and self.secrecy.is_namesake(offers[0].field):
            return self.producers.offers(field, request, is_certain=False)
        return offers

    def _from_first_showing(self, sent: Mention, offers: list[Occurrence]) -> ValueSource | None:
        """If an earlier write created the object that the value names, return the first response with it as source."""
        field = sent.field
        first_index = offers[0].index
        creator = self._identifiers.creator_of(field.value, self._history.store.head(first_index))
        if creator is None:
            return None
        in_first_response = [offer for offer in offers if offer.index == first_index]
        producer = self.producers.best(in_first_response, field.value)
        assert producer
        return self._identifiers.of_created_object(_from_occurrence(field, producer), sent, creator)

    def _plain_identifier(self, node: Node, request: Exchange) -> ValueSource | None:
        """Return the source of a number or a plain word that an earlier response gave as an object's id.

        Such a value also turns up by chance. So it needs an origin as an id, in a write or else in a read, which the
        second recording does not refute. Failing that, the second recording must confirm a source.
        """
        field = node.field
        is_plain = not self.secrecy.is_traceable(field) or field.value.isdecimal() or self.secrecy.is_namesake(field)
        if not is_plain:
            return None
        mention = Mention(node, request)
        for find in (self._identifiers.origin_in_write, self._identifiers.origin_in_read):
            origin = find(mention)
            if origin and not self._is_refuted(field, request, origin.place):
                return self._from_id_origin(node, request, origin)
        return self._confirmed_by_second_recording(field, request)

    def source_of_number(self, node: Node, request: Exchange) -> ValueSource | None:
        """Return the source of a number that is a part of a field, if that is the time or a new object's id."""
        recipe = clock_recipe(node.field.value, request)
        if recipe:
            return ValueSource("generated", node.field.value, "time", recipe=recipe)
        mention = Mention(node, request)
        origin = self._identifiers.origin_in_write(mention) if mention.may_be_id else None
        return self._from_id_origin(node, request, origin) if origin else None

    def source_of_number_in_name(self, node: Node, page: Exchange, request: Exchange) -> ValueSource | None:
        """Return the source of the number in the name of a page's field, if that is a new object's id."""
        origin = self._identifiers.origin_of_row_id(node.field.value, page, request)
        return self._from_id_origin(node, request, origin) if origin else None

    def typed_names_in(self, field: Field, request: Exchange) -> list[Input]:
        """Return the parts of a value that name an object which the user named in an earlier write."""
        return self._client_values.typed_names_in(field, request)

    def whole_url(self, field: Field, parts: list[Input]) -> ValueSource | None:
        """Return the source of a URL or a path, if the JSON that gave one of its parts has all of it."""
        if not field.value.startswith(("/", "http://", "https://")) or field.kind == "header":
            return None
        for part in parts:
            producer = part.source.producer
            if producer is None:
                continue
            offers = self._history.holding(field.value, producer.index, "response")
            if offers and offers[0].field.kind == "json":
                source = self._from_place(field, offers[0].field, self._history.whole(producer.index))
                return replace(source, needs=part.source.needs, created_by=part.source.created_by)
        return None

    def _is_refuted(self, field: Field, request: Exchange, offer: Mention) -> bool:
        """Return whether the second recording sends another value than its response offers in this place."""
        if self._second is None:
            return False
        return self._second.confirms(field, request, offer.field, offer.exchange) is False  # None: it cannot tell

    def _confirmed_by_second_recording(self, field: Field, request: Exchange) -> ValueSource | None:
        """Return the source of a value that changes between the recordings just as one in a response does."""
        if self._second is None or not self._second.changes(field, request):
            return None
        for exchange in self._history.recent(request):
            if self._history.holding(field.value, exchange.index, "request") and is_write(exchange):
                continue  # its response would only echo the value
            for offer in self._history.holding(field.value, exchange.index, "response"):
                if self._second.confirms(field, request, offer.field, exchange):
                    return self._from_place(field, offer.field, exchange)
        return None

    def _from_id_origin(self, node: Node, request: Exchange, origin: IdOrigin) -> ValueSource:
        source = self._from_place(node.field, origin.place.field, origin.place.exchange)
        if origin.created_by is None:
            return source
        return self._identifiers.of_created_object(source, Mention(node, request), origin.created_by)

    def _from_place(self, sent: Field, place: Field, producer: Exchange, basis: Basis = "") -> ValueSource:
        """Return the source of a value that the producer's response gave in this place."""
        occurrence = Occurrence(self._history.answered_at(producer), "response", place, via=(), is_digest=False)
        return replace(_from_occurrence(sent, occurrence), basis=basis)

    def _digest(self, field: Field, request: Exchange) -> ValueSource | None:
        """Return the source of a value that is the digest of another value in the capture."""
        if field.kind == "cookie" or not self.secrecy.is_traceable(field):
            return None
        preimage = digests.preimage(self._history.store, field.value, request.index)
        if preimage is None:
            return None
        hashed = self._source_of_hashed(preimage.field, request)
        recipe = f"{preimage.algorithm}-{preimage.encoding}"
        return ValueSource("digest", field.value, field.name, recipe=recipe, hashed=hashed, needs=hashed.needs)

    def _source_of_hashed(self, field: Field, request: Exchange) -> ValueSource:
        """Return the source of the value whose digest the request sends."""
        self.producers.trace([field.value])
        # Hashing to the digest is proof enough, however plain the value.
        offers = self.producers.offers(field, request, is_certain=True)
        producer = self.producers.best(offers, field.value)
        if producer:
            return _from_occurrence(field, producer)
        node = Node(field, (), is_leaf=True)
        return self._client_values.source_of(node, request) or ValueSource("constant", field.value, "")

    def _constant(self, node: Node, request: Exchange) -> ValueSource:
        """Return the source of a value that is sent as recorded, with any reason to doubt that it can be."""
        field = node.field
        # None, unless a second recording sends the field too.
        changes = self._second.changes(field, request) if self._second else None
        doubt = ""
        if changes:
            doubt = "differs in the second recording, but its source was not found, so it is sent as recorded"
        elif changes is None and field.steps[0].kind != "cookie" and Mention(node, request).may_be_id:
            doubt = "may be an id, and is sent as recorded"
        return ValueSource("constant", field.value, field.name, doubt=doubt)


def _from_occurrence(sent: Field, producer: Occurrence) -> ValueSource:
    """Return the source of a value that a response gave at this occurrence.

    The value takes the name that the response gives it, unless that is vague and the request has one.
    """
    name = producer.field.name
    is_vague = name.lower() in VAGUE_NAMES or name.isdecimal()
    if is_vague and sent.name:
        name = sent.name
    return ValueSource("response", sent.value, name, producer, needs=(producer.index,))


def _may_name_object(mention: Mention) -> bool:
    """Return whether it looks like an id, or lies in a URL or a longer text under no secret's name."""
    if mention.may_be_id:
        return True
    is_unnamed = mention.is_in_url or mention.field.kind == "part"
    return is_unnamed and not suspicion_of(name_in(mention.field.where))
