"""A plan: what a script does, in no particular language. It holds no secret. Writers only print it."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

from .expressions import Expression, Spread, Variable, subexpressions


class Parameter(NamedTuple):
    """A text that the user gives."""

    name: str
    """The variable that holds it."""
    default: str | None
    """None if it is required."""
    purpose: str
    """What the parameter is for, in words for the user. The text starts with `required` or `optional`."""

    @property
    def environment_name(self) -> str:
        # The prefix keeps clear of variables that the system sets, such as USERNAME.
        return f"INPUT_{self.name.upper().rstrip('_')}"


class Assignment(NamedTuple):
    name: str
    value: Expression


class Body(NamedTuple):
    kind: Literal["form", "multipart", "json", "raw"]
    value: Expression
    """`Pairs` for a form or a multipart body, data for compact JSON, and text or bytes for `raw`.

    In a multipart body, a file is `Items` of its name, its content and its type.
    """
    boundary: str = ""
    compression: Literal["", "gzip", "deflate"] = ""
    """How a raw body is compressed before it is sent. The step's headers say so too."""


class Authentication(NamedTuple):
    """An Authorization header that the script computes. `aws` is Signature Version 4, which also sets X-Amz-Date."""

    scheme: Literal["basic", "digest", "aws"]
    user: Expression
    """For `aws`: the id of the access key."""
    password: Expression
    region: str = ""
    service: str = ""


class Expected(NamedTuple):
    """The signs by which a script knows that a reply is like the recorded one. An empty one is not checked."""

    status: int = 0
    location: str = ""
    """A pattern for the end of the Location header's URL, without its fragment. `*` stands for any text."""
    shows: str = ""
    """Text that the body must hold."""
    lacks: str = ""
    """Text that the body must not hold."""


@dataclass
class Step:
    """One request. Redirects are never followed by themselves: each is a step of its own."""

    index: int
    """The recorded request's index."""
    method: Expression
    url: Expression
    """It is percent-encoded. If it starts with a slash, it lies under the plan's `origin`."""
    headers: list[tuple[Expression, Expression]] = field(default_factory=list)
    """Names and values. A header here replaces the one of the same name in `Plan.headers`. A name may repeat."""
    body: Body | None = None
    cookies: list[tuple[str, Expression]] = field(default_factory=list)
    """Cookies that no response sets. They go into the jar for `host`, before the request is sent."""
    host: str = ""
    """The request's host, with an IPv6 address in brackets. Empty if the host's name holds a secret."""
    authentication: Authentication | None = None
    expected: Expected = field(default_factory=Expected)
    before: list[Assignment] = field(default_factory=list)
    """Values to make before the request is sent."""
    after: list[Assignment] = field(default_factory=list)
    """Values to take from the reply. Only these expressions have a `ReplyPart`."""

    def expressions(self) -> Iterator[Expression | Spread]:
        """Yield every expression of the step, at any depth."""
        outermost: list[Expression] = [self.method, self.url]
        for name, value in [*self.headers, *self.cookies]:
            outermost += [name, value]
        for assignment in self.before + self.after:
            outermost += [assignment.name, assignment.value]
        if self.body:
            outermost.append(self.body.value)
        if self.authentication:
            outermost += [self.authentication.user, self.authentication.password]
        for expression in outermost:
            yield from subexpressions(expression)


@dataclass
class Plan:
    origin: str
    """The scheme, host and port to which the last request goes."""
    headers: list[tuple[str, str]]
    """The headers that every request has."""
    parameters: list[Parameter]
    login: list[Step]
    """The steps that start a session. There may be none."""
    action: list[Step]
    action_name: str
    """An identifier for the action, in snake case. It is `login` if the action is the login itself."""
    target: int
    """The index of the request that the plan was made for."""
    caveats: list[str]
    left_out: list[int]
    """The indexes of the earlier writes that the plan does not send."""
    uses_tls: bool = False
    has_secure_cookies_over_http: bool = False
    """Whether a Secure cookie must be sent over plain HTTP, as a browser does on loopback."""

    @property
    def steps(self) -> list[Step]:
        return self.login + self.action

    @property
    def environment(self) -> dict[str, str]:
        """The purpose of each environment variable that the script reads, by its name."""
        return {parameter.environment_name: parameter.purpose for parameter in self.parameters}


def variables_used(steps: list[Step]) -> set[str]:
    """Return the names of the variables that the steps read."""
    names = set()
    for step in steps:
        for expression in step.expressions():
            if isinstance(expression, Variable):
                names.add(expression.name)
    return names


def variables_assigned(steps: list[Step]) -> list[str]:
    """Return the names of the variables that the steps assign, in order."""
    return [assignment.name for step in steps for assignment in step.before + step.after]


def variables_needed(steps: list[Step]) -> list[str]:
    """Return the names of the variables that the steps read before they assign them."""
    needed = []
    assigned = set()
    for step in steps:
        for part in _in_running_order(step):
            if isinstance(part, Assignment):
                assigned.add(part.name)
            if isinstance(part, Variable) and part.name not in assigned:
                needed.append(part.name)
    return list(dict.fromkeys(needed))


def _in_running_order(step: Step) -> Iterator[Expression | Spread | Assignment]:
    """Yield the step's expressions as a script evaluates them. Each assignment comes after the parts of its value."""
    for assignment in step.before:
        yield from subexpressions(assignment.value)
        yield assignment
    request_alone = replace(step, before=[], after=[])
    yield from request_alone.expressions()
    for assignment in step.after:
        yield from subexpressions(assignment.value)
        yield assignment
