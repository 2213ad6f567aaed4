"""Recognises the passwords and account names that a user gives to log in."""

import re

from capsift.content.field import Field
from capsift.model import Exchange
from capsift.redaction.evidence.login_words import names_account
from capsift.redaction.secret_names import Suspicion, suspicion_of

from .exchange_history import History
from .field_places import is_in_body
from .login_sessions import Sessions
from .producing_responses import ProducerFinder
from .request_context import RequestContext
from .secrecy import Secrecy
from .user_entered_values import first_sender
from .value_sources import ValueSource

# Such as `user_name`, `login[user]`, `e-mail` and `phone_number`.
_ACCOUNT_NAME = re.compile(r"(?i)user(?:.?name)?\]?$|e.?mail|login$|account$|phone")


class CredentialFinder:
    def __init__(self, history: History, sessions: Sessions, producers: ProducerFinder, secrecy: Secrecy) -> None:
        self._history = history
        self._sessions = sessions
        self._producers = producers
        self._secrecy = secrecy
        # A login is *evident* if its password was recognised by other evidence than the name of its field.
        logins = history.store.evident_logins()
        self._evident_passwords = {(login.request, login.password) for login in logins}
        self._evident_accounts = {(login.request, login.account) for login in logins}

    def source_of(self, field: Field, context: RequestContext) -> ValueSource | None:
        """Return the source of a password, or of the account name beside it. Return None for any other field."""
        is_basic = field.kind == "basic"
        may_hold_credential = is_in_body(field) or field.kind == "query" or is_basic
        if not field.value or not may_hold_credential:
            return None
        request = context.request
        evident = self._in_evident_login(field, request)
        if evident:
            return evident
        if self._sessions.is_login(request) or is_basic:
            return self._in_login_or_basic_header(field, context)
        return self._account_of_earlier_login(field, request)

    def _in_login_or_basic_header(self, field: Field, context: RequestContext) -> ValueSource | None:
        """Return the source of a field whose name says account or password, unless the server gave its value."""
        control = context.submission.control_of(field) if context.submission else None
        if control and control.role != "text" and control.value == field.value:
            return None  # the page's form gave the value, in a control that nobody types into
        if field.kind == "basic" and self._producers.offers(field, context.request, is_certain=False):
            return None  # an earlier response gave the value, so it is a key and not what the user typed
        is_account = names_account(field.name) or _ACCOUNT_NAME.search(field.name)
        is_password = suspicion_of(field.name) is Suspicion.PASSWORD and self._secrecy.is_secret(field.value)
        if is_account or is_password:
            return ValueSource("user", field.value, field.name)
        return None

    def _in_evident_login(self, field: Field, request: Exchange) -> ValueSource | None:
        """Return the source of a value that the store already knows as this request's account or password."""
        key = (request.index, field.value)
        is_password = key in self._evident_passwords
        is_account = key in self._evident_accounts
        if not is_account and not is_password:
            return None
        if is_account and is_password:  # the account equals its password, so the field's name decides
            is_account = names_account(field.name)
        role = "username" if is_account else "password"
        return ValueSource("user", field.value, _name_for_user(field, role))

    def _account_of_earlier_login(self, field: Field, request: Exchange) -> ValueSource | None:
        """Return the source of an account's name that a query repeats from a login, as some apps do in each URL."""
        if field.kind != "query" or not names_account(field.name):
            return None
        sender = first_sender(self._history, field.value, request)
        was_first_sent_in_login = sender is not None and self._sessions.is_login(sender.write)
        if was_first_sent_in_login:
            return ValueSource("user", field.value, field.name)
        return None


def _name_for_user(field: Field, role: str) -> str:
    """Return the field's name if it tells the user what to give, and otherwise its role in the login."""
    if suspicion_of(field.name) is Suspicion.PASSWORD or _ACCOUNT_NAME.search(field.name):
        return field.name
    return role
