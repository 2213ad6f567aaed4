"""Finds a capture's logins, and which of them a request's session rests on.

A capture may hold several users. A request's *own* exchanges are those that the same user sent, as far as their
clients and cookie jars tell.
"""

from functools import cached_property

from capsift.content.cookies import domain_matches, request_cookies, response_cookies
from capsift.model import Exchange
from capsift.redaction.evidence.login_words import says_login, says_logout
from capsift.redaction.secret_names import Suspicion, suspicion_of
from capsift.store import lookups
from capsift.store.clients import Client

from .exchange_history import History
from .field_places import is_in_body
from .generated_values import random_recipe
from .request_inputs import is_automatic
from .request_kinds import has_succeeded, is_write

_WRITES_ALWAYS_READ = 200
_LONGEST_PAUSE_BEFORE_RETRY_S = 600
"""A login that comes later than this is taken to follow a session that expired, and not a failure."""


class Sessions:
    """Tells which requests are logins, which of those failed, and which ones a later request depends on."""

    def __init__(self, history: History) -> None:
        self.history = history
        self._evident_logins = {login.request for login in history.store.evident_logins()}
        """The indexes of the requests whose password is known by evidence, and not by the name of its field."""

    @cached_property
    def _with_password(self) -> dict[int, Exchange]:
        """The requests that send a password or a one-time code, by index, in time order."""
        likely = self._likely_to_send_password()
        senders = {}
        for exchange in self.history.exchanges:
            url = exchange.url.lower()
            is_worth_parsing = exchange.index in likely or "pass" in url or "pwd" in url
            if exchange.index in self._evident_logins or (is_worth_parsing and self._password_names(exchange)):
                senders[exchange.index] = exchange
        return senders

    def _likely_to_send_password(self) -> set[int]:
        """Return the indexes of the requests to search for a password. Parsing every write would be too slow."""
        writes = [exchange for exchange in self.history.exchanges if is_write(exchange)]
        first_writes = {write.index for write in writes[:_WRITES_ALWAYS_READ]}
        to_login_paths = {write.index for write in writes if says_login(write.target.path)}
        return lookups.mentioning_passwords(self.history.store) | first_writes | to_login_paths

    def _password_names(self, exchange: Exchange) -> set[str]:
        """Return the names of the password fields that the request fills in."""
        fields = [node.field for node in self.history.nodes(exchange.index, "request")]
        filled_in = [field for field in fields if field.value and (is_in_body(field) or field.kind == "query")]
        return {field.name for field in filled_in if suspicion_of(field.name) is Suspicion.PASSWORD}

    @cached_property
    def _logins(self) -> dict[int, Exchange]:
        """The logins by index, in time order.

        A client's first request with a password for a host is a login, and so is each that resumes the latest login.
        Any other request with a password is taken to set a password, as for a new user.
        """
        logins: dict[int, Exchange] = {}
        last_logins: dict[tuple[Client, str], Exchange] = {}
        for index, exchange in self._with_password.items():
            client_and_host = self.history.clients.of(index), exchange.target.host
            last = last_logins.get(client_and_host)
            if last is None or self._resumes_login(exchange, last):
                logins[index] = exchange
                last_logins[client_and_host] = exchange
        return logins

    def _resumes_login(self, exchange: Exchange, last_login: Exchange) -> bool:
        """Return whether the request is another attempt at the last login, or its second factor.

        That is so if the request's path says login, if it repeats the last login's form, or if it sends one new
        password field from the page where that login landed.
        """
        if says_login(exchange.target.path) or self._is_same_form(exchange, last_login):
            return True
        landing_page = self.history.redirects.hops_from(last_login)[-1]
        is_from_landing_page = exchange.request.header("referer") == landing_page.url
        if not is_from_landing_page:
            return False
        # A second factor has a field of its own, such as `otp` after `password`. A change of password has several.
        names = self._password_names(exchange)
        return len(names) <= 1 and names.isdisjoint(self._password_names(last_login))

    def _is_same_form(self, one: Exchange, other: Exchange) -> bool:
        return _action_of(one) == _action_of(other) and self._field_names(one) == self._field_names(other)

    def _field_names(self, exchange: Exchange) -> set[str]:
        """Return the names of the outermost fields of the request's body."""
        nodes = self.history.nodes(exchange.index, "request")
        # `around` lists the fields that enclose a node. For an outermost field, that is only the body itself.
        return {node.field.name for node in nodes if len(node.around) == 1 and is_in_body(node.field)}

    @property
    def has_logins(self) -> bool:
        return bool(self._logins)

    def is_login(self, exchange: Exchange) -> bool:
        return exchange.index in self._logins

    def is_failed_login(self, exchange: Exchange) -> bool:
        """Return whether it is a login that the user tried again at once, with the same form."""
        if not self.is_login(exchange):
            return False
        next_action = self._next_action_after(exchange)
        return next_action is not None and self.is_login(next_action) and self._is_same_form(exchange, next_action)

    def _next_action_after(self, login: Exchange) -> Exchange | None:
        """Return the user's next login, successful write or logout at the same host, if it comes soon after."""
        deadline = self.history.sent_at(login).time + _LONGEST_PAUSE_BEFORE_RETRY_S
        for later in self.history.own_after(login):
            if self.history.sent_at(later).time > deadline:
                return None
            is_other_browser = self.history.jars.are_apart(login, later)
            if later.target.host == login.target.host and not is_other_browser and self._is_action(later):
                return later
        return None

    def _is_action(self, exchange: Exchange) -> bool:
        is_write_or_logout = is_write(exchange) or says_logout(exchange.target.target)
        return self.is_login(exchange) or (is_write_or_logout and has_succeeded(exchange))

    def is_ordinary_write(self, exchange: Exchange) -> bool:
        """Return whether it is a write other than a login."""
        return is_write(exchange) and not self.is_login(exchange)

    def is_successful_write(self, exchange: Exchange) -> bool:
        """Return whether it is a write other than a login, and has succeeded."""
        return self.is_ordinary_write(exchange) and has_succeeded(exchange)

    def answers_ordinary_write(self, exchange: Exchange) -> bool:
        """Return whether it is a write other than a login, or a page that such a write redirected to."""
        return self.is_ordinary_write(self.history.redirects.first_hop(exchange))

    def is_unwanted(self, exchange: Exchange) -> bool:
        """Return whether a script should avoid it as a mere source of a value: it writes, or is a failed login."""
        return self.answers_ordinary_write(exchange) or self.is_failed_login(exchange)

    def logins_behind(self, request: Exchange) -> list[int]:
        """Return the indexes of the logins that made the request's session valid.

        Logins with an error status are ignored. Of the others, only the latest to each host and path counts, and not
        even that one if the user had to try it again.

        A login may be needed even if it sets no cookie: many servers keep the cookie or the session id of the login
        page, and only mark its session as logged in.
        """
        latest_by_action = {_action_of(login): login for login in self._earlier_logins_of_session(request)}
        usable = [login for login in latest_by_action.values() if not self.is_failed_login(login)]
        if self.is_login(request):  # a second factor needs the password before it, but a repeated login does not
            usable = [login for login in usable if not self._is_same_form(login, request)]
        return [login.index for login in usable]

    def _earlier_logins_of_session(self, request: Exchange) -> list[Exchange]:
        """Return the earlier logins, in time order, that share the request's session and got no error status."""
        sent_at = self.history.sent_at(request)
        earlier = [login for login in self._logins.values() if self.history.sent_at(login) < sent_at]
        return [login for login in earlier if has_succeeded(login) and self._shares_session(login, request)]

    def _shares_session(self, login: Exchange, request: Exchange) -> bool:
        """Return whether the request has a cookie or a token that the login sent, or a cookie that the login set.

        The login and the request must come from one sender, since all users' cookies have the same names. If the
        recorder has stripped the cookies, the same host is enough.
        """
        if not self.history.is_own(login, request):
            return False
        is_same_host = login.target.host == request.target.host
        if self._are_cookies_stripped:
            return is_same_host
        sent_cookies = set(request_cookies(request.request))
        if is_same_host and sent_cookies & set(request_cookies(login.request)):
            return True
        if is_same_host and not sent_cookies and self._tokens_in(login) & self._tokens_in(request):
            return True
        return self._sets_a_cookie_for(login, request.target.host, {name for name, _ in sent_cookies})

    def _sets_a_cookie_for(self, login: Exchange, host: str, names: set[str]) -> bool:
        """Return whether the login, or a redirect after it, sets a cookie with one of these names for the host."""
        for hop in self.history.redirects.hops_from(login):
            for cookie in response_cookies(hop.response):
                if cookie.name in names and domain_matches(host, cookie.domain(hop.target)):
                    return True
        return False

    def _tokens_in(self, exchange: Exchange) -> set[str]:
        """Return the random values of a request. Without cookies, a session's id is among them."""
        fields = [node.field for node in self.history.nodes(exchange.index, "request")]
        # A field's first step holds its outermost name, such as a header's. A browser's own headers are left out.
        chosen_by_app = [field for field in fields if field.steps and not is_automatic(str(field.steps[0].key))]
        return {field.value for field in chosen_by_app if random_recipe(field)}

    @cached_property
    def _are_cookies_stripped(self) -> bool:
        return self.history.store.looks_stripped()


def _action_of(login: Exchange) -> tuple[str, str]:
    """Return the host and the path to which the login was sent."""
    return login.target.host, login.target.path
