"""Weighs the evidence of a whole capture, whatever the order of its entries."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from capsift.content.field import Field
from capsift.model import Exchange
from capsift.redaction.secret import Secret

from .csrf_tokens import GuardTokens, tokens_in_link
from .html_forms import Form, FoundForm
from .known_forms import KnownForms, names_of
from .login_certainty import Certainty, certainty_of, certainty_of_read, is_positional
from .session_ids import ids_in_body, ids_in_head, issued_ids
from .submissions import Submission, is_plain_read, submissions_of
from .typed_logins import account_name_in, typed_login

History = Callable[[], Iterable[Exchange]]
"""Reads all exchanges of the capture again, with their content."""


class EvidentLogin(NamedTuple):
    """A login whose password is known by evidence, and not by its name."""

    request: int
    """The index of the exchange, or -1 if it has none."""
    account: str
    password: str


class Findings(NamedTuple):
    secrets: list[Secret]
    logins: list[EvidentLogin]


class Judge:
    """Collects evidence from responses and requests in any order, and finds the secrets that it shows.

    A *submission* is a set of values that a client sent, in a request or a WebSocket message. A *write* is a request
    with a method such as POST, and a *guard token* is a value that protects a write, such as a CSRF token.

    A form's secret field is *oddly named* if its name does not show that it is one, as `p` or `f3` do not. Only the
    form can tell what such a field holds.

    Evidence comes in *rounds*, each of which `conclude` ends: one for a file, and one for each read of a live session.
    `conclude` reads the capture again only for a new form with such a field, a possible guard token, or a word-like
    session id.
    """

    def __init__(self, forms: Iterable[FoundForm] = ()) -> None:
        self.forms = KnownForms(forms)
        self._guards = GuardTokens()
        self._sent_session_ids: set[Secret] = set()
        self._began_round_with_odd_form = self.forms.has_oddly_named_secret
        """True if a form with an oddly named secret was already known when this round began."""
        self._must_reread_requests = False
        """True once this round has found another such form, which any earlier request may have filled in."""
        self._possible_logins: list[Submission] = []
        self._secrets: set[Secret] = set()
        self._logins: set[EvidentLogin] = set()

    def add_forms(self, forms: Iterable[FoundForm]) -> None:
        for form in forms:
            has_new_oddly_named_secret = self.forms.add(form)
            if has_new_oddly_named_secret:
                self._must_reread_requests = True

    def may_need(self, exchange: Exchange) -> bool:
        """Return False if `add_request` would learn nothing from the exchange, as for most GET requests."""
        if not is_plain_read(exchange) or tokens_in_link(exchange.url) or ids_in_head(exchange):
            return True
        return self.forms.has_oddly_named_secret or certainty_of_read(exchange.url) is not Certainty.NONE

    def add_request(self, exchange: Exchange, known: set[str]) -> None:
        """Note the request's tokens and possible logins. `known` are the values that are secrets already.

        The request is also judged by the forms, if one with an oddly named secret was known when this round began.
        If such a form turns up during the round, `conclude` judges all requests again.
        """
        self._secrets.update(tokens_in_link(exchange.url))
        self._sent_session_ids.update(ids_in_head(exchange))
        for submission in submissions_of(exchange):
            self._note_tokens(submission, known)
            if self._began_round_with_odd_form:
                self._judge_by_forms(submission)
            self._note_if_possible_login(submission)

    def _note_tokens(self, submission: Submission, known: set[str]) -> None:
        """Note the guard tokens and session ids that an HTTP request such as a POST may hold."""
        if submission.is_write and not submission.is_message:
            self._secrets.update(self._guards.add(submission, known))
            self._sent_session_ids.update(ids_in_body(submission))

    def _note_if_possible_login(self, submission: Submission) -> None:
        """Keep a submission that looks like a login for `conclude` to judge.

        A form that comes later may show that a value was *preset*: given by the page, and not typed by the user.
        """
        certainty = certainty_of(submission)
        if certainty is not Certainty.NONE and typed_login(submission, certainty, presets=()):
            self._possible_logins.append(submission)

    def conclude(self, history: History, known: set[str]) -> Findings:
        """Return the findings from the evidence since the last call, and clear that evidence. The forms are kept."""
        if self._must_reread_requests:
            for exchange in history():
                for submission in submissions_of(exchange):
                    self._judge_by_forms(submission)
        for submission in self._possible_logins:
            self._judge_as_login(submission, certainty_of(submission))
        self._confirm_guard_tokens(history, known)  # after the forms and logins, since it skips their secrets
        self._confirm_session_ids(history, known)
        # Sorted only so that every run gives the same order: secrets by value, and logins by request.
        findings = Findings(sorted(self._secrets), sorted(self._logins))
        self._clear_evidence()
        return findings

    def _confirm_guard_tokens(self, history: History, known: set[str]) -> None:
        # A value that is already a secret needs no confirmation.
        for value in known.union(secret.value for secret in self._secrets):
            self._guards.candidates.pop(value, None)
        if self._guards.candidates:
            self._secrets.update(self._guards.confirmed(history()))

    def _confirm_session_ids(self, history: History, known: set[str]) -> None:
        undecided_ids = {secret for secret in self._sent_session_ids if secret.value not in known}
        if undecided_ids:
            self._secrets.update(issued_ids(undecided_ids, history()))

    def _clear_evidence(self) -> None:
        self._began_round_with_odd_form = self.forms.has_oddly_named_secret
        self._must_reread_requests = False
        self._guards.candidates.clear()
        self._sent_session_ids.clear()
        self._possible_logins.clear()
        self._secrets.clear()
        self._logins.clear()

    def _forms_of(self, submission: Submission) -> list[tuple[Form, list[Field]]]:
        """Return each form that the submission fills in, with the fields that do so."""
        filled = []
        for fields in (submission.query_fields, submission.body_fields):
            filled += [(form, fields) for form in self.forms.submitted_by(submission, fields)]
        return filled

    def _judge_by_forms(self, submission: Submission) -> None:
        """Judge the submission by each known form that it fills in.

        A submission that fills in none is judged as a sure login if it goes to the action of a *scripted* form. The
        password field of such a form has no name, so a script sends the password under a name of its own.
        """
        filled = self._forms_of(submission)
        for form, fields in filled:
            self._judge_by_form(submission, form, fields)
        if not filled and self.forms.is_scripted_login(submission):
            self._judge_as_login(submission, Certainty.SURE)

    def _judge_by_form(self, submission: Submission, form: Form, fields: list[Field]) -> None:
        """Note as secret each value in one of the form's password or card fields. A password also makes a login."""
        declared = [field for field in fields if field.value and names_of(field) & form.secret_names]
        self._secrets.update(Secret(field.value, field.name) for field in declared)
        passwords = [field for field in declared if names_of(field) & form.passwords]
        if passwords:
            self._add_login(submission, account_name_in(fields, form.typed), passwords[0])

    def _judge_as_login(self, submission: Submission, certainty: Certainty) -> None:
        """Note the secrets that the user typed beside the account name, if the submission's values fit a login.

        With a known form, the password and the login are recorded elsewhere, so this adds only the values that are
        secret by their look. Without one, it adds all that was typed, and the login too unless its password is named.
        """
        forms = [form for form, _ in self._forms_of(submission)]
        presets = {name for form in forms for name in form.presets}
        login = typed_login(submission, certainty, presets)
        if login is None:
            return
        if forms:
            self._add_secrets(login.secrets_by_their_look)
        else:
            self._add_secrets(login.secrets)
            if not login.has_named_password:
                self._add_login(submission, login.account, login.likeliest_password)

    def _add_secrets(self, fields: list[Field]) -> None:
        for field in fields:
            name = "" if is_positional(field) else field.name
            self._secrets.add(Secret(field.value, name))

    def _add_login(self, submission: Submission, account: str, password: Field) -> None:
        self._secrets.add(Secret(password.value, "password"))
        self._logins.add(EvidentLogin(submission.exchange.index, account, password.value))
