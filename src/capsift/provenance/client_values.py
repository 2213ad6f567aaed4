"""Judges a value that no response gave: it is the time, a random value, a signature, the user's, or a constant.

A field's `steps` lead to it from the outside in, and its `kind` is that of the last step. So for a value inside a JSON
cookie, `field.steps[0].kind` is "cookie" while `field.kind` is not.
"""

import re
from dataclasses import replace

from capsift.content.cookies import request_cookies
from capsift.content.field import Field, Step
from capsift.content.walk import Node
from capsift.model import Exchange
from capsift.redaction.secret_names import Suspicion, is_csrf, is_session_cookie, suspicion_of
from capsift.redaction.value_shapes import KNOWN_FORMAT

from .created_objects import CreatedObjects
from .exchange_history import History
from .form_submissions import SubmissionFinder
from .generated_values import GENERATED_NAME, clock_recipe, random_recipe
from .id_mentions import Mention
from .login_sessions import Sessions
from .producing_responses import ProducerFinder
from .request_kinds import has_succeeded, is_write
from .second_recording import SecondRecording
from .secrecy import Secrecy
from .signatures import is_signature
from .user_entered_values import first_sender, is_typed, may_be_typed
from .value_sources import Input, ValueSource

_MIN_NAME_LENGTH = 3


class ClientValues:
    def __init__(
        self,
        history: History,
        sessions: Sessions,
        submissions: SubmissionFinder,
        producers: ProducerFinder,
        secrecy: Secrecy,
        second: SecondRecording | None,
    ) -> None:
        self._history = history
        self._sessions = sessions
        self._submissions = submissions
        self._producers = producers
        self._secrecy = secrecy
        self._second = second
        self._objects = CreatedObjects(history, sessions)
        self._new_texts_by_write: dict[int, list[str]] = {}

    def source_of(self, node: Node, request: Exchange) -> ValueSource | None:
        """Return the source of a value that no response gave, or None if it seems to be a constant."""
        field = node.field
        recipe = clock_recipe(field.value, request)
        if recipe:
            return ValueSource("generated", field.value, field.name or "time", recipe=recipe)

        changes = self._changes_in_second_recording(field, request)
        is_known_to_change = changes is True
        is_known_to_stay = changes is False
        if not is_known_to_stay:
            if is_signature(field):
                return ValueSource("unknown", field.value, field.name, basis="signature")
            if self._is_drawn_at_random(node, request, is_known_to_change):
                return self._random(node, request)
        if self._secrecy.is_secret_here(field):
            return self._secret(field, request)
        return self._typed(node, request, is_known_to_change)

    def constant(self, node: Node, request: Exchange) -> ValueSource:
        """Return the source of a value that is sent as recorded, with any reason to doubt that it can be."""
        field = node.field
        changes = self._changes_in_second_recording(field, request)
        source = ValueSource("constant", field.value, field.name)
        if changes:
            doubt = "differs in the second recording, but its source was not found, so it is sent as recorded"
            return replace(source, doubt=doubt)
        is_known_to_stay = changes is False
        if not is_known_to_stay and field.steps[0].kind != "cookie" and Mention(node, request).may_be_id:
            return replace(source, doubt="may be an id, and is sent as recorded")
        return source

    def _changes_in_second_recording(self, field: Field, request: Exchange) -> bool | None:
        """Return whether the second recording has another value in this field, or None if there is none to compare."""
        return self._second.changes(field, request) if self._second else None

    def _typed(self, node: Node, request: Exchange, is_known_to_change: bool) -> ValueSource | None:
        """Return the source of a text that the user typed, for this request or for an earlier one."""
        field = node.field
        earlier_source = self.typed_earlier(node, request)
        if earlier_source:
            return earlier_source
        if self._sessions.is_login(request):
            return None  # what the user types there is a credential
        if is_typed(self._history, field, request) or (is_known_to_change and may_be_typed(field, request)):
            return ValueSource("user", field.value, field.name or "text", basis="typed")
        return None

    def _secret(self, field: Field, request: Exchange) -> ValueSource:
        """Return the source of a secret: a response that was not captured, the page's script, or else the user."""
        is_password = suspicion_of(field.name) is Suspicion.PASSWORD
        if self._producers.may_be_from_lost_response(field.value) and not is_password:
            return ValueSource("unknown", field.value, field.name)
        if self._is_new_cookie(field, request):
            return ValueSource("generated", field.value, field.name, basis="script")
        return ValueSource("user", field.value, field.name)

    def _is_new_cookie(self, field: Field, request: Exchange) -> bool:
        """Return whether it is a cookie that the client did not yet have when it fetched a page of that host."""
        if field.kind != "cookie" or is_session_cookie(field.name, field.value):
            return False  # a session's cookie may be older than the capture, and only have another path
        for earlier in self._history.recent(request):
            is_page = "html" in earlier.response.mime and earlier.target.host == request.target.host
            if is_page and field.name not in dict(request_cookies(earlier.request)):
                return True
        return False

    def _is_drawn_at_random(self, node: Node, request: Exchange, is_known_to_change: bool) -> bool:
        """Return whether the client drew the value at random, so that a script may draw another.

        The value must look random, and not have appeared first in a response. Then the first rule that applies decides.
        """
        field = node.field
        if not random_recipe(field) or self._was_first_in_response(field, request):
            return False
        if GENERATED_NAME.search(field.name):  # such as `nonce`
            return True
        if is_csrf(field.name):
            return self._is_double_submit_token(field, request)
        is_issued_token = field.steps[0].kind == "cookie" or KNOWN_FORMAT.fullmatch(field.value.encode())
        if is_issued_token:
            return False
        if is_known_to_change and not self._producers.may_be_from_lost_response(field.value):
            return True
        is_named_as_secret = suspicion_of(field.name) and not self._is_clients_own_session(field, request)
        if is_named_as_secret:
            return False
        return self._is_new_value(self._first_mention(node, request))

    def _was_first_in_response(self, field: Field, request: Exchange) -> bool:
        earlier = self._producers.earlier(field.value, request)
        if not earlier:
            return False
        first_place = earlier[0]
        return first_place.side == "response"

    def _is_double_submit_token(self, field: Field, request: Exchange) -> bool:
        """Return whether the page's script made this CSRF token itself. It then sends a copy, as in a cookie."""
        is_sent_twice = len(self._history.holding(field.value, request.index, "request")) > 1
        return is_sent_twice and not self._producers.may_be_from_lost_response(field.value)

    def _first_mention(self, node: Node, request: Exchange) -> Mention:
        """Return the first place in the capture that has the field's value. That may be the field itself."""
        earlier = self._producers.earlier(node.field.value, request)
        if not earlier:
            return Mention(node, request)
        first_place = earlier[0]
        return Mention(Node(first_place.field, (), is_leaf=True), self._history.whole(first_place.index))

    def _is_clients_own_session(self, field: Field, request: Exchange) -> bool:
        """Return whether a field such as `sessionId` only names a tab or a connection, and grants no access.

        That is assumed if the field is not in a header, and an earlier login explains the request's access.
        """
        is_about_session = "session" in field.name.lower() or suspicion_of(field.name) is Suspicion.AMBIGUOUS
        return is_about_session and field.steps[0].kind != "header" and bool(self._sessions.logins_behind(request))

    def _is_new_value(self, first: Mention) -> bool:
        """Return whether the client made a random value for the request that first has it.

        The alternative is that the client had it before the capture began, as it has an API key or an old object's id.
        The field's place decides what counts as evidence that the value is new. In most places it is enough that the
        capture is complete, since a complete capture would show where an older value came from.
        """
        field = first.field
        request = first.exchange
        is_uuid = random_recipe(field) == "uuid"
        has_created_object = request.status == 201
        if field.steps[0].kind == "header":  # such as a request's id
            return is_uuid and not self._secrecy.is_secret_here(field)
        if field.kind == "part":  # within a longer text
            return is_uuid and is_write(request)
        if field.kind == "path":  # as in a PUT to a new address
            return is_write(request) and (has_created_object or self._is_capture_complete_before(first))
        if field.name.lower() in ("id", "_id", "uuid") and is_write(request):  # the id of the object that is written
            return request.method == "POST" or has_created_object or self._is_capture_complete_before(first)
        if first.is_named_as_id:  # a reference to another object
            return self._is_capture_complete_before(first)
        is_logged_in = bool(self._sessions.logins_behind(request))
        may_be_api_key = not is_logged_in and self._secrecy.is_secret_here(field)
        if may_be_api_key:
            return self._is_capture_complete_before(first)
        return True

    def _is_capture_complete_before(self, first: Mention) -> bool:
        """Return whether the capture has all that the client was told before: a page of the app, and every reply."""
        request = first.exchange
        pages = [earlier for earlier in self._history.recent(request) if "html" in earlier.response.mime]
        has_page = any(page.target.host == request.target.host for page in pages)
        return has_page and not self._producers.may_be_from_lost_response(first.field.value)

    def _random(self, node: Node, request: Exchange) -> ValueSource:
        """Return the source of a random value.

        If the value refers to an object that an earlier write created with it as id, the source depends on that write.
        """
        field = node.field
        source = ValueSource("generated", field.value, field.name or "new_id", recipe=random_recipe(field))
        if self._producers.may_be_from_lost_response(field.value) and not GENERATED_NAME.search(field.name):
            source = replace(source, doubt="is made afresh, but a response that was not captured may have given it")
        mention = Mention(node, request)
        sender = first_sender(self._history, field.value, request)
        is_reference = field.steps[0].kind != "header" and (field.kind == "path" or mention.is_named_as_id)
        if sender and is_reference and has_succeeded(sender.write):
            return self._objects.of_created_object(source, mention, sender.write)
        return source

    def typed_names_in(self, field: Field, request: Exchange) -> list[Input]:
        """Return the parts of a value that are names from earlier writes, as `sales` is in `ou=sales,dc=test`.

        A text that was typed into a field of the same name is left out: it is an earlier draft of this value.
        """
        inputs = []
        for name in self._new_texts_before(request):
            has_name_as_word = re.search(rf"(?<!\w){re.escape(name)}(?!\w)", field.value)
            if not has_name_as_word or name == field.value:
                continue
            part = Field((*field.steps, Step("part")), "", name)
            source = self.typed_earlier(Node(part, (field,), is_leaf=True), request)
            if source is None:
                continue
            is_draft_of_this_text = source.name == field.name
            if not is_draft_of_this_text:
                inputs.append(Input(part, source))
        return inputs

    def _new_texts_before(self, request: Exchange) -> list[str]:
        """Return the texts that recent successful writes sent in their bodies, and no response before them had."""
        texts = []
        for write in self._history.recent(request):
            if self._sessions.is_successful_write(write):
                if write.index not in self._new_texts_by_write:
                    self._new_texts_by_write[write.index] = self._objects.new_texts_in(write)
                texts += self._new_texts_by_write[write.index]
        return list(dict.fromkeys(texts))

    def typed_earlier(self, node: Node, request: Exchange) -> ValueSource | None:
        """Return the source of a name that the user gave an object in an earlier write, and that now refers to it."""
        field = node.field
        if len(field.value) < _MIN_NAME_LENGTH or field.value.isdecimal():
            return None
        sender = first_sender(self._history, field.value, request)
        if sender is None:
            return None
        write, original_field = sender
        if not self._sessions.is_successful_write(write):
            return None
        if not self._was_typed(original_field, write):
            return None
        source = ValueSource("user", field.value, original_field.name or "name", basis="typed")
        mention = Mention(node, request)
        is_reference = mention.is_in_url or mention.names_an_object or field.name != original_field.name
        if is_reference:
            return self._objects.of_created_object(source, mention, write)
        return source

    def _was_typed(self, field: Field, write: Exchange) -> bool:
        """Return whether the user typed the field. Its form tells, if it has one; otherwise it is a guess."""
        submission = self._submissions.find(write)
        control = submission.control_of(field) if submission else None
        if control:
            return control.role == "text"
        return is_typed(self._history, field, write)
