"""Prints a plan as a Python script that uses httpx."""

import textwrap
from dataclasses import replace

from capsift.codegen.expressions import Expression, Items, Join, Pairs, ReplyPart, Variable, call
from capsift.codegen.line_wrapping import WIDTH, Code, Group, around, flat, lines_of
from capsift.codegen.plan import (
    Assignment,
    Authentication,
    Body,
    Parameter,
    Plan,
    Step,
    variables_assigned,
    variables_used,
)
from capsift.codegen.unprintable_escapes import with_python_escapes

from .python_expressions import code_of, mapping, quoted
from .python_helper_selection import helpers_for

_INDENT = "    "
_DOCSTRING = (
    '"""Sends request {} of a capture, after those that it needs. HOSTS=name=URL,*=URL sends them elsewhere."""'
)
_METHODS_WITH_BODY = ("POST", "PUT", "PATCH")
_METHODS_WITHOUT_BODY = ("GET", "HEAD", "OPTIONS", "DELETE")
_TYPES_THAT_HTTPX_SETS = {"form": "application/x-www-form-urlencoded", "json": "application/json"}


def python_script(plan: Plan) -> str:
    writer = _PythonWriter(plan)
    functions = [writer.login_function(), writer.action_function()]
    defaults = writer.defaults()
    entry_point = writer.entry_point()
    helpers = helpers_for("\n".join([*defaults, *functions, entry_point]))

    top = [*_header(plan, helpers.requirements), "", *helpers.imports]
    if defaults:
        top += ["", *defaults]
    text = "\n\n\n".join(["\n".join(top), *functions, *helpers.definitions, entry_point])
    # Outside the comments, which are ASCII, captured text stands only in string literals.
    return with_python_escapes(text + "\n")


def _header(plan: Plan, requirements: list[str]) -> list[str]:
    lines = ["# /// script", f"# dependencies = [{', '.join(map(quoted, requirements))}]", "# ///"]
    lines.append(_DOCSTRING.format(plan.target))
    for caveat in plan.caveats:
        on_one_line = ascii(caveat)[1:-1]  # a captured line break must not end the comment
        lines += textwrap.wrap(on_one_line, WIDTH, initial_indent="# Caveat: ", subsequent_indent="#   ")
    return lines


class _PythonWriter:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._login_name = "connect" if plan.action_name == "login" else "login"
        authentications = {step.authentication for step in plan.steps}
        self._shared_authentication = authentications.pop() if len(authentications) == 1 else None
        """The authentication that every step has, if they all have the same."""

        if self._shared_authentication:
            # The login function gives it to the client, so its variables count as the login's, not the action's.
            only_authentication = Step(index=0, method="", url="", authentication=self._shared_authentication)
            used_in_login = variables_used([only_authentication, *plan.login])
            used_in_action = variables_used([replace(step, authentication=None) for step in plan.action])
        else:
            used_in_login = variables_used(plan.login)
            used_in_action = variables_used(plan.action)
        self._login_parameters = _parameters_named(used_in_login, plan)
        self._action_parameters = _parameters_named(used_in_action, plan)
        self._session = ["client", *[name for name in variables_assigned(plan.login) if name in used_in_action]]
        """The names of the script's variables that the login function returns and the action function takes."""

    def defaults(self) -> list[str]:
        """Return the lines that read the optional parameters from the environment."""
        lines = []
        for parameter in self._plan.parameters:
            if parameter.default is not None:
                arguments = [quoted(parameter.environment_name), code_of(parameter.default)]
                lines += lines_of(Group(f"{parameter.name.upper()} = os.environ.get(", arguments, ")"))
        return lines

    def login_function(self) -> str:
        signature = Group(f"def {self._login_name}(", _declarations(self._login_parameters), "):")
        statements = [*self._client(), *self._statements(self._plan.login), f"return {', '.join(self._session)}"]
        return _block(signature, statements)

    def action_function(self) -> str:
        arguments = [*self._session, *_declarations(self._action_parameters)]
        signature = Group(f"def {self._plan.action_name}(", arguments, "):")
        return _block(signature, [*self._statements(self._plan.action), "return reply"])

    def entry_point(self) -> str:
        """Return the main block, which reads the required parameters, logs in, acts and prints the reply."""
        statements: list[Code] = []
        for parameter in self._plan.parameters:
            if parameter.default is None:
                name = parameter.environment_name
                getter = f"{parameter.name} = os.environ.get({quoted(name)}) or sys.exit("
                statements.append(Group(getter, [quoted(f"Set {name} in the environment.")], ")"))
        session = ", ".join(self._session)
        statements.append(Group(f"{session} = {self._login_name}(", _required(self._login_parameters), ")"))
        arguments = [*self._session, *_required(self._action_parameters)]
        action = Group(f"{self._plan.action_name}(", arguments, ")")
        # Unlike print, this depends on no code page and leaves line ends as they are.
        statements.append(around("sys.stdout.buffer.write(", action, '.text.encode() + b"\\n")'))
        return _block('if __name__ == "__main__":', statements)

    def _client(self) -> list[Code]:
        """Return the statements that make the httpx client and give it the shared headers."""
        plan = self._plan
        options: list[Code] = [f"base_url={quoted(plan.origin)}"] if plan.origin else []
        options.append("transport=Rerouting(verify=system_trust())" if plan.uses_tls else "transport=Rerouting()")
        options.append("timeout=60")
        if self._shared_authentication:
            options.append(around("auth=", _authentication(self._shared_authentication)))
        return [Group("client = httpx.Client(", options, ")"), *_shared_header_settings(plan.headers)]

    def _statements(self, steps: list[Step]) -> list[Code]:
        """Return the statements that send the steps and check their replies."""
        statements: list[Code] = []
        for position, step in enumerate(steps):
            previous = steps[position - 1] if position > 0 else None
            following = steps[position + 1] if position + 1 < len(steps) else None
            statements += map(_assignment, step.before)
            statements += [_cookie_setting(name, value, step.host) for name, value in step.cookies]
            statements += _checked(self._request(step, _url_of(step, previous)), step)
            if self._plan.has_secure_cookies_over_http:
                statements.append("allow_secure_cookies(client)")
            statements += _assignments_after(step, following)
        return statements

    def _request(self, step: Step, url: Code) -> Code:
        if _has_shortcut(step):
            function = str(step.method).lower()
            arguments = [url]
        else:
            function = "request"
            arguments = [code_of(step.method), url]

        body = _body_argument(step.body) if step.body else None
        headers = _headers_to_pass(step, body)
        if headers:
            pairs = [(code_of(name), _header_value(value)) for name, value in headers]
            arguments.append(around("headers=", mapping(pairs)))
        if body:
            arguments.append(body)
        if step.authentication and not self._shared_authentication:
            arguments.append(around("auth=", _authentication(step.authentication)))
        return Group(f"client.{function}(", arguments, ")", is_filled=True)


def _shared_header_settings(headers: list[tuple[str, str]]) -> list[Code]:
    """Return the statements that give the client these headers. The user agent is long, and gets one of its own."""
    statements = []
    others = [(quoted(name), _header_value(value)) for name, value in headers if name != "user-agent"]
    if others:
        statements.append(around("client.headers.update(", mapping([*others]), ")"))
    for name, value in headers:
        if name == "user-agent":
            statements.append(around(f"client.headers[{quoted(name)}] = ", _header_value(value)))
    return statements


def _cookie_setting(name: str, value: Expression, host: str) -> Code:
    domain = host
    if host and "." not in host:
        domain += ".local"  # that is where Python's jar files a host without a dot
    return Group("client.cookies.set(", [quoted(name), code_of(value), quoted(domain)], ")")


def _has_shortcut(step: Step) -> bool:
    """Return whether httpx has a function for the step's method. Its `get` and the like take no body."""
    return step.method in _METHODS_WITH_BODY or (step.method in _METHODS_WITHOUT_BODY and not step.body)


def _url_of(step: Step, previous: Step | None) -> Code:
    """Return the step's URL. If the previous step was redirected there, the script takes it from httpx's reply."""
    follows_redirect = previous and any(_is_url_of(assignment, step) for assignment in previous.after)
    return "reply.next_request.url" if follows_redirect else code_of(step.url)


def _assignments_after(step: Step, following: Step | None) -> list[Code]:
    """Return the statements that take values from the reply, except the URL that `_url_of` takes from it directly."""
    assignments = step.after
    if following:
        assignments = [assignment for assignment in assignments if not _is_url_of(assignment, following)]
    return [_assignment(assignment) for assignment in assignments]


def _is_url_of(assignment: Assignment, step: Step) -> bool:
    """Return whether the assignment takes the URL of a redirect, and the step is sent to that."""
    return assignment.value == ReplyPart("location") and step.url == Variable(assignment.name)


def _parameters_named(names: set[str], plan: Plan) -> list[Parameter]:
    """Return the plan's parameters with these names, the required ones first."""
    parameters = [parameter for parameter in plan.parameters if parameter.name in names]
    return sorted(parameters, key=lambda parameter: parameter.default is not None)


def _declarations(parameters: list[Parameter]) -> list[Code]:
    """Return the parameters as a signature has them: `password`, or `title=TITLE` for an optional one."""
    declarations: list[Code] = []
    for parameter in parameters:
        name = parameter.name
        declarations.append(name if parameter.default is None else f"{name}={name.upper()}")
    return declarations


def _required(parameters: list[Parameter]) -> list[Code]:
    return [parameter.name for parameter in parameters if parameter.default is None]


def _block(head: Code, statements: list[Code]) -> str:
    lines = lines_of(head)
    for statement in statements:
        lines += lines_of(statement, _INDENT, may_align=True)
    return "\n".join(lines)


def _assignment(assignment: Assignment) -> Code:
    return around(f"{assignment.name} = ", code_of(assignment.value))


def _checked(request: Code, step: Step) -> list[Code]:
    """Return the statements that send a request and check its reply: one, if that fits on a line."""
    expected = step.expected._asdict()
    expectations: list[Code] = [str(expected.pop("status"))]
    expectations += [around(f"{name}=", code_of(text)) for name, text in expected.items() if text]
    closing = f")  # request {step.index}"
    in_one = Group("reply = check(", [request, *expectations], closing)
    if len(_INDENT + flat(in_one)) <= WIDTH:
        return [in_one]
    return [around("reply = ", request), Group("check(", ["reply", *expectations], closing)]


def _header_value(value: Expression) -> Code:
    """Return the code for a header's value, as bytes if it is not ASCII, since httpx takes no other text."""
    parts = value.parts if isinstance(value, Join) else (value,)
    is_ascii = all(part.isascii() for part in parts if isinstance(part, str))
    return code_of(value if is_ascii else call("as_bytes", value))


def _authentication(authentication: Authentication) -> Code:
    credentials = [code_of(authentication.user), code_of(authentication.password)]
    if authentication.scheme == "aws":
        return Group("aws_v4(", [*credentials, quoted(authentication.region), quoted(authentication.service)], ")")
    return Group(f"httpx.{authentication.scheme.title()}Auth(", credentials, ")")


def _headers_to_pass(step: Step, body_argument: Code | None) -> list[tuple[Expression, Expression]]:
    """Return the step's headers, without a Content-Type that httpx sets itself when it encodes the body."""
    if step.body is None or body_argument is None or flat(body_argument).startswith("content="):
        return step.headers
    set_by_httpx = ("content-type", _TYPES_THAT_HTTPX_SETS.get(step.body.kind))
    return [header for header in step.headers if header != set_by_httpx]


def _body_argument(body: Body) -> Code:
    """Return the keyword argument with which httpx sends the body."""
    if body.compression:
        module = "gzip" if body.compression == "gzip" else "zlib"
        return Group(f"content={module}.compress(", [code_of(call("as_bytes", body.value))], ")")
    if body.kind == "json":
        return around("json=", code_of(body.value))
    if not isinstance(body.value, Pairs):
        return around("content=", code_of(body.value))
    if body.kind == "multipart":
        return _multipart_argument(body, body.value)
    return _form_argument(body.value)


def _form_argument(fields: Pairs) -> Code:
    has_repeated_name = len({name for name, _ in fields.pairs}) < len(fields.pairs)
    if has_repeated_name:
        return around("content=", code_of(call("urlencode", fields)))
    return around("data=", mapping([(code_of(name), code_of(value)) for name, value in fields.pairs]))


def _multipart_argument(body: Body, fields: Pairs) -> Code:
    """Return the argument for a multipart form, in which a file is `Items` of its name, content and content type."""
    files = [value for _, value in fields.pairs if isinstance(value, Items)]
    file_names = [file.items[0] for file in files]
    if "" in file_names:  # httpx would leave out the empty name of a file that was not chosen
        return around("content=", code_of(call("multipart", body.boundary, fields)))
    pairs: list[tuple[Code, Code]] = []
    for name, value in fields.pairs:
        parts = value.items if isinstance(value, Items) else (None, value)  # without a file name, it is a plain field
        pairs.append((code_of(name), Group("(", [code_of(part) for part in parts], ")")))
    return around("files=", mapping(pairs))
