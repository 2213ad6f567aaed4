"""Judges where one value of a request came from, by the strongest evidence that the capture has."""

from collections.abc import Collection
from dataclasses import replace

from capsift.content.field import Field, Step
from capsift.content.walk import Node
from capsift.model import Exchange
from capsift.sources.source import Source

from . import digests
from .client_values import ClientValues
from .cookie_origins import CookieOrigins
from .exchange_history import History
from .form_submissions import SubmissionFinder
from .form_values import FormValues
from .generated_values import clock_recipe
from .id_mentions import Mention
from .login_credentials import CredentialFinder
from .login_sessions import Sessions
from .producing_responses import ProducerFinder
from .request_context import RequestContext
from .response_values import ResponseValues, from_occurrence
from .second_recording import SecondRecording
from .secrecy import Secrecy
from .value_sources import Input, ValueSource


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
        """`in_chain` holds the indexes of the requests that a script sends anyway."""
        self.secrecy = Secrecy(source)
        self._history = history
        self._cookies = CookieOrigins(sessions)
        self._in_chain = in_chain
        self.producers = ProducerFinder(history, sessions, in_chain)
        self._credentials = CredentialFinder(history, sessions, self.producers, self.secrecy)
        self._client_values = ClientValues(history, sessions, submissions, self.producers, self.secrecy, second)
        self.responses = ResponseValues(history, sessions, self.producers, self.secrecy, second)
        self._form_values = FormValues(history, self.responses, self._client_values, self.secrecy)

    def source_of(self, node: Node, context: RequestContext) -> ValueSource:
        """Return the source of a field. The kinds of evidence are tried from the strongest to the weakest."""
        field = node.field
        request = context.request
        if not field.value and not context.submission:
            return ValueSource("constant", "", field.name)
        return (
            self._credentials.source_of(field, context)
            or self._from_cookie_jar(field, request)
            or self._form_values.source_of(node, context)
            or self._from_document(field, context)
            or self.responses.distinctive_value(node, request)
            or self.responses.plain_identifier(node, request)
            or self._digest(field, request)
            or self._client_values.source_of(node, request)
            or self._client_values.constant(node, request)
        )

    def is_settled(self, field: Field, context: RequestContext) -> bool:
        """Return whether the field needs no tracing: it is a cookie that a response set, or is kept from a document."""
        if field.kind == "cookie":
            return self._cookies.origin_of(field, context.request, self._in_chain) is not None
        return bool(context.document and context.document.has_kept(field))

    def _from_cookie_jar(self, field: Field, request: Exchange) -> ValueSource | None:
        """Return the source of a cookie that a response set, or of a header that repeats such a cookie."""
        is_cookie = field.kind == "cookie"
        cookie = field if is_cookie else self._cookie_repeated_by(field, request)
        if cookie is None:
            return None
        origin = self._cookies.origin_of(cookie, request, self._in_chain)
        if origin is None:
            return None
        place = Field((Step("set-cookie", cookie.name),), cookie.name, cookie.value)
        source = self.responses.from_place(cookie, place, origin.setter, "cookie")
        # `needs` are the requests that a script must send first. `origin.needed` is the request that gets it such a
        # cookie, or None if the script can do without one.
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

    def _from_document(self, field: Field, context: RequestContext) -> ValueSource | None:
        """Return the source of a field that is unchanged from the document which the request writes back.

        A *document* is a JSON object or list that an earlier response gave, as when a client reads a record, edits it
        and saves it. The field has the same path within the document in the request and in the response.
        """
        document = context.document
        if document is None or not document.has_kept(field):
            return None
        path = field.steps[0].key
        inner_path = path[len(document.path_in_request) :] if isinstance(path, tuple) else ()
        place = Field((Step("json", (*document.path_in_response, *inner_path)),), field.name, field.value)
        return self.responses.from_place(field, place, document.read, "document")

    def source_of_number(self, node: Node, request: Exchange) -> ValueSource | None:
        """Return the source of a number that is a part of a field, if the number is the time or a new object's id."""
        recipe = clock_recipe(node.field.value, request)
        if recipe:
            return ValueSource("generated", node.field.value, "time", recipe=recipe)
        return self.responses.new_objects_id(node, request) if Mention(node, request).may_be_id else None

    def typed_names_in(self, field: Field, request: Exchange) -> list[Input]:
        """Return the parts of a value that name an object which the user named in an earlier write."""
        return self._client_values.typed_names_in(field, request)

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
            return from_occurrence(field, producer)
        node = Node(field, (), is_leaf=True)
        return self._client_values.source_of(node, request) or ValueSource("constant", field.value, "")
