"""Turns a chain of requests into a plan, and checks that against the recording."""

import re
from collections import defaultdict

from capsift.content import rpc_calls
from capsift.content.cookies import request_cookies, response_cookies
from capsift.content.form_syntax import form_pairs
from capsift.model import Exchange
from capsift.provenance.exchange_history import is_write
from capsift.provenance.request_chain import Chain, Link
from capsift.redaction.redactor import Redactor
from capsift.redaction.secret_names import Suspicion, suspicion_of
from capsift.wording import visible

from .expressions import Expression
from .input_expressions import Holes
from .plan import Plan, Step, variables_assigned, variables_used
from .rehearsal import refuse_unassigned_variables, rehearse
from .reply_expectations import expected_of
from .reserved_names import reserved_names
from .script import Encryption, http_scheme, snake_case
from .step_planner import StepPlanner
from .variables import Variables

# Segments of a path that say nothing about what a request does.
_NAMELESS_SEGMENTS = re.compile(r"api|rest|v\d*|index|php|json|html?")


def make_plan(chain: Chain, redactor: Redactor, encryption: Encryption) -> Plan:
    """Return the plan for a script that sends the chain, with a caveat for each check that fails.

    Raises ExecutionError if the script could not run at all.
    """
    return _Planner(chain, redactor, encryption).plan()


class _Planner:
    def __init__(self, chain: Chain, redactor: Redactor, encryption: Encryption) -> None:
        self._chain = chain
        self._variables = Variables(redactor, encryption)
        self._caveats = list(chain.notes)
        self._requests_by_note: dict[str, list[int]] = defaultdict(list)
        self._steps: dict[int, Step] = {}
        self._holes = Holes(chain, self._variables, self._steps, self._caveats)
        self._incomplete: set[int] = set()
        """The indexes of the requests whose steps are already known not to reproduce the recording."""
        url = chain.last.exchange.target
        origin = f"{http_scheme(url)}://{url.address}"
        self._origin = "" if redactor.would_hide(origin) else origin
        """The scheme and address of the target request. Empty if they hold a secret."""

    def plan(self) -> Plan:
        chain = self._chain
        steps = self._rehearsed_steps()
        # The rehearsal needed whole steps. Now remove from each step what the script's HTTP client sends by itself:
        # the cookies that are already in its jar, and the shared headers.
        _drop_repeated_cookies(steps)
        shared_headers = _shared_headers(steps)
        for step in steps:
            step.headers = [header for header in step.headers if header not in shared_headers]

        login_length = self._login_length()
        used = variables_used(steps)
        return Plan(
            origin=self._origin,
            headers=shared_headers,
            parameters=[parameter for parameter in self._variables.parameters if parameter.name in used],
            login=steps[:login_length],
            action=steps[login_length:],
            action_name=self._action_name(steps),
            target=chain.last.exchange.index,
            caveats=[visible(caveat) for caveat in dict.fromkeys(self._caveats)],
            left_out=chain.left_out,
            uses_tls=any(link.exchange.target.secure for link in chain.links),
            has_secure_cookies_over_http=_sends_secure_cookie_over_http(chain.links),
        )

    def _rehearsed_steps(self) -> list[Step]:
        """Return a step for each link. What may be wrong with any of them is added to the caveats."""
        links = self._chain.links
        for position, link in enumerate(links):
            self._plan_step(link, links[:position])
        self._set_expectations()
        self._add_notes_to_caveats()

        steps = list(self._steps.values())
        refuse_unassigned_variables(steps, self._variables.parameters)
        self._rehearse(steps)
        return steps

    def _plan_step(self, link: Link, earlier: list[Link]) -> None:
        index = link.exchange.index
        self._steps[index] = Step(index, "", "")
        planner = StepPlanner(link, self._steps[index], self._holes, earlier, self._origin)
        planner.plan(is_target=link is self._chain.last)
        for note in dict.fromkeys(planner.notes):
            self._requests_by_note[note].append(index)
        if planner.is_incomplete:
            self._incomplete.add(index)

    def _set_expectations(self) -> None:
        """Set what each step expects of its reply.

        An expectation must not contain the value of any variable, so all steps must have been planned first.
        """
        chain = self._chain
        for link in chain.links:
            is_target = link is chain.last
            expected = expected_of(link, chain.history, self._variables, self._answers_login(link), is_target)
            self._steps[link.exchange.index].expected = expected

    def _add_notes_to_caveats(self) -> None:
        for note, indexes in self._requests_by_note.items():
            subject = "Request" if len(indexes) == 1 else "Requests"
            self._caveats.append(f"{subject} {', '.join(map(str, indexes))}: {note}.")

    def _rehearse(self, steps: list[Step]) -> None:
        """Add a caveat for each request that comes out otherwise than recorded, unless a caveat already says why."""
        names = self._holes.taken_as_recorded | {parameter.name for parameter in self._variables.parameters}
        given = {name: self._variables.recorded[name] for name in names}
        for index, part in rehearse(self._chain, steps, self._origin, given):
            if index not in self._incomplete:
                shown = self._variables.redactor.text(part)
                self._caveats.append(f"Request {index}: run against the recording, its {shown} comes out otherwise.")

    def _answers_login(self, link: Link) -> bool:
        """Return whether the link is a login, or a page that a login's redirects led to."""
        start = self._chain.history.first_hop(link.exchange).index
        return any(other.is_login and other.exchange.index == start for other in self._chain.links)

    def _login_length(self) -> int:
        """Return how many of the first steps make up the script's login. It is 0 if the target is itself a login.

        The login ends at the last step before the target that logs in, that trades one credential for another,
        or that the redirects of such a step lead to.
        """
        links = self._chain.links
        if self._chain.last.is_login:
            return 0
        credential_givers = _credential_givers(links)
        before_target = links[: links.index(self._chain.last)]
        length = 0
        previous_ends_login = False
        for count, link in enumerate(before_target, start=1):
            trades_credential = link.exchange.index in credential_givers and _may_exchange_credentials(link)
            follows_login_redirect = previous_ends_login and link.context.continues is not None
            ends_login = link.is_login or trades_credential or follows_login_redirect
            if ends_login:
                length = count
            previous_ends_login = ends_login
        return length

    def _action_name(self, steps: list[Step]) -> str:
        """Return a name for the script's function, such as `post_issues_new`."""
        if self._chain.last.is_login:
            return "login"
        exchange = self._chain.last.exchange
        name = snake_case(" ".join([exchange.method.lower(), *self._words_for(exchange)]))
        taken = reserved_names() | set(variables_assigned(steps)) | set(self._variables.recorded)
        has_more_than_method = "_" in name
        is_usable = has_more_than_method and name not in taken and self._variables.is_safe(name)
        return name if is_usable else "send_request"

    def _words_for(self, exchange: Exchange) -> list[str]:
        """Return the last two words of the request's route or, if that has none, the last word in its query."""
        query_values = [value for _, value in form_pairs(exchange.target.query)]
        route_words = self._telling_words(self._constants_among(_route_segments(exchange, query_values)))
        if route_words:
            return route_words[-2:]
        query_words = [value for value in self._constants_among(query_values) if value.isalpha() and value.islower()]
        return query_words[-1:]

    def _constants_among(self, texts: list[str]) -> list[str]:
        """Return the texts without the values of the target's inputs that may differ between runs."""
        varying = {sent.field.value for sent in self._chain.last.inputs if sent.source.kind != "constant"}
        return [text for text in texts if text not in varying]

    def _telling_words(self, segments: list[str]) -> list[str]:
        """Return the words of a route that say what a request does and are no secret: `edit` for `/api/edit.php`."""
        words = []
        for segment in segments:
            word, _, _ = segment.partition(".")
            is_telling = re.fullmatch(r"[A-Za-z_-]+", word) and not _NAMELESS_SEGMENTS.fullmatch(word)
            if is_telling and not self._variables.redactor.would_hide(word):
                words.append(word)
        return words


def _route_segments(exchange: Exchange, query_values: list[str]) -> list[str]:
    """Return the segments of the path and of any route in the query, as in `?r=post/edit`, and an RPC call's name."""
    segments = exchange.target.path.split("/")
    for value in query_values:
        if "/" in value:
            segments += value.split("/")
    return segments + rpc_calls.operation(exchange).split()[-1:]


def _credential_givers(links: list[Link]) -> set[int]:
    """Return the indexes of the requests whose replies give a cookie or an Authorization header that is sent.

    A cookie with a password's name does not count.
    """
    indexes: set[int] = set()
    for link in links:
        for request_input in link.inputs:
            source = request_input.source
            is_authorization = request_input.field.where.endswith("authorization")
            is_session_cookie = source.basis == "cookie" and suspicion_of(source.name) is not Suspicion.PASSWORD
            if is_authorization or is_session_cookie:
                indexes.update(source.needs)
    return indexes


def _may_exchange_credentials(link: Link) -> bool:
    """Return whether the request may trade one credential for another.

    A write may, and so may a request with computed authentication, unless it sends text that the user typed.
    """
    if any(sent.source.basis == "typed" for sent in link.inputs):
        return False
    return is_write(link.exchange) or link.context.authentication is not None


def _shared_headers(steps: list[Step]) -> list[tuple[str, str]]:
    """Return the usual values of the headers that describe the client."""
    shared_names = ["user-agent", "accept-language"]
    if len(steps) > 1:
        shared_names.append("accept")
    shared = []
    for name, _ in steps[0].headers:
        if isinstance(name, str) and name in shared_names:
            commonest = _commonest_value(name, steps)
            if isinstance(commonest, str):
                shared.append((name, commonest))
    return shared


def _commonest_value(header_name: str, steps: list[Step]) -> Expression:
    """Return the header's most common value, or None unless every step has the header exactly once."""
    values = []
    for step in steps:
        in_step = [value for name, value in step.headers if name == header_name]
        if len(in_step) != 1:
            return None
        values += in_step
    return max(values, key=values.count)


def _drop_repeated_cookies(steps: list[Step]) -> None:
    """Remove from each step the cookies that an earlier one has put into the jar with the same value."""
    in_jar: dict[tuple[str, str], Expression] = {}
    for step in steps:
        step.cookies = [(name, value) for name, value in step.cookies if in_jar.get((step.host, name)) != value]
        in_jar.update({(step.host, name): value for name, value in step.cookies})


def _sends_secure_cookie_over_http(links: list[Link]) -> bool:
    secure_names: set[str] = set()
    for link in links:
        sent_names = {name for name, _ in request_cookies(link.exchange.request)}
        if sent_names & secure_names and not link.exchange.target.secure:
            return True
        set_cookies = response_cookies(link.exchange.response)
        secure_names |= {cookie.name for cookie in set_cookies if "secure" in cookie.attributes}
    return False
