"""Turns a chain of requests into a plan, and checks that against the recording."""

from collections import defaultdict

from capsift.content.cookies import request_cookies, response_cookies
from capsift.provenance.request_chain import Chain, Link
from capsift.redaction.redactor import Redactor
from capsift.wording import visible

from .action_name import action_name
from .app_encryption import Encryption
from .expressions import Expression
from .input_expressions import Holes
from .login_steps import count_login_steps
from .plan import Plan, Step, variables_used
from .rehearsal import refuse_unassigned_variables, rehearse
from .reply_expectations import expected_of
from .step_planner import StepPlanner
from .url_schemes import http_scheme
from .variables import Variables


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

        login_length = count_login_steps(chain)
        used = variables_used(steps)
        return Plan(
            origin=self._origin,
            headers=shared_headers,
            parameters=[parameter for parameter in self._variables.parameters if parameter.name in used],
            login=steps[:login_length],
            action=steps[login_length:],
            action_name=action_name(chain.last, steps, self._variables),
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
        start = self._chain.history.redirects.first_hop(link.exchange).index
        return any(other.is_login and other.exchange.index == start for other in self._chain.links)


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
