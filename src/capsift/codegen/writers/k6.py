"""Prints a plan as a load test for k6."""

import textwrap
from collections import Counter
from collections.abc import Sequence

from capsift.codegen.expressions import Expression, ReplyPart, Table, joined
from capsift.codegen.line_wrapping import WIDTH, Code, around, flat, lines_of
from capsift.codegen.plan import Assignment, Authentication, Body, Plan, Step, variables_assigned, variables_needed

from .javascript_expressions import INDENT, Printer, braces, camel_case, escaped, member, statement, string
from .javascript_helper_selection import helpers_for, helpers_of
from .javascript_steps import common_limits, expectation, headers_of, outline, title

_RESERVED = """
    arguments await break case catch class const continue debugger default delete do else enum escape eval export
    extends false finally for function if implements import in inputs instanceof interface let login new null options
    package private protected public reply return session static super switch this throw true try typeof undefined
    unescape var void while with yield
    """.split()
_OPTIONS = """\
export const options = {
  vus: 1,
  iterations: 1,
  thresholds: { checks: ["rate==1"] },
};"""


_REPLY = "<reply>"
"""The reply's key in a scope. No variable has this name."""


def limits(plan: Plan) -> list[str]:
    """Return a caveat for each part of the plan that k6 cannot do."""
    caveats = []
    for step in plan.steps:
        of_step = common_limits(step, "k6")
        if len(_merged(step.headers)) < len(step.headers):
            of_step.append("k6 sends a repeated header once, with commas between its values.")
        caveats += [f"Request {step.index}: {limit}" for limit in of_step]
    return caveats


def k6_script(plan: Plan) -> str:
    return _K6Writer(plan).script()


class _K6Writer:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._taken_names = {*_RESERVED, *helpers_of("k6")}
        self._action_is_login = plan.action_name == "login"
        self._action_name = "login" if self._action_is_login else self._reserve_name(plan.action_name)
        self._names_by_variable: dict[str, str] = {}
        self._printer = Printer(self._name)

    def script(self) -> str:
        # The sections come first, since printing them notes the helpers that they call.
        sections = [_OPTIONS, self._settings(), *self._functions()]
        helpers = helpers_for(self._printer.helpers, "k6")
        imports = [helper for helper in helpers if helper.startswith("import ")]
        definitions = [helper for helper in helpers if helper not in imports]
        return "\n\n".join([self._heading(), "\n".join(imports), *sections, "// Helpers", *definitions]) + "\n"

    def _reserve_name(self, wanted: str) -> str:
        """Return an unused name in camel case, and reserve it."""
        name = camel_case(wanted.rstrip("_"))
        while name in self._taken_names:
            name += "Value"
        self._taken_names.add(name)
        return name

    def _name(self, variable: str) -> str:
        """Return the JavaScript name of one of the plan's variables. The name is chosen at the first use."""
        if variable not in self._names_by_variable:
            self._names_by_variable[variable] = self._reserve_name(variable)
        return self._names_by_variable[variable]

    def _heading(self) -> str:
        plan = self._plan
        paragraphs = [
            f"A load test of request {plan.target} and those that it depends on, written by capsift.",
            "Run it with `k6 run script.js`, and add `--vus 10 --duration 1m` for load.",
            "",
            "Environment variables:",
            *(f"- {name}: {purpose}" for name, purpose in plan.environment.items()),
            "- HOSTS: optional. `shop.test=http://127.0.0.1:8000` sends a host's requests elsewhere; `*` is any host.",
        ]
        if plan.caveats:
            paragraphs += ["", "Caveats:", *(f"- {caveat}" for caveat in plan.caveats)]
        return "\n".join(map(_comment, paragraphs))

    def _settings(self) -> str:
        """Return the constants at the top of the script."""
        plan = self._plan
        inputs = []
        for parameter in plan.parameters:
            arguments = [string(parameter.environment_name)]
            if parameter.default is not None:
                arguments.append(string(parameter.default))
            inputs.append(member(self._name(parameter.name), self._printer.call("input", *arguments)))
        constants = {
            "ORIGIN": string(plan.origin),
            "HEADERS": self._printer.code(Table(tuple(_merged(plan.headers)))),
            "SECURE_COOKIES_OVER_HTTP": self._printer.code(plan.has_secure_cookies_over_http),
        }
        if inputs:
            constants["inputs"] = braces(inputs)
        lines = []
        for name, value in constants.items():
            lines += statement(around(f"const {name} = ", value))
        return "\n".join(lines)

    def _functions(self) -> list[str]:
        """Return the functions for the login and the action, and the default one that calls them."""
        if self._action_is_login:  # all the steps go into one function
            login, action = self._plan.steps, []
        else:
            login, action = self._plan.login, self._plan.action
        handed_on = [name for name in variables_needed(action) if name in variables_assigned(login)]
        functions = []
        calls = []
        if login:
            functions.append(self._function("login", login, handed_on))
            calls.append(_call_of_login(login, handed_on))
        if action:
            functions.append(self._function(self._action_name, action, []))
            calls.append(f"{self._action_name}({_argument_of_action(action, handed_on)});")
        return [*functions, self._default_function(calls)]

    def _default_function(self, calls: list[str]) -> str:
        """Return the function that k6 runs for each iteration."""
        self._printer.helpers.add("iteration")
        body = [f"{INDENT}iteration(() => {{", *(INDENT * 2 + call for call in calls), f"{INDENT}}});"]
        return "\n".join(["export default function () {", *body, "}"])

    def _function(self, name: str, steps: list[Step], returned: list[str]) -> str:
        """Return a function that sends the steps. It returns the variables `returned`, if there are any."""
        needed = variables_needed(steps)
        lines = self._signature(name, needed)
        scope = _Scope(needed, steps)
        for step in steps:
            if step is not steps[0]:
                lines.append("")
            for code in self._statements(step, scope):
                lines += statement(code, 1)
        if returned:
            lines += statement(around("return ", self._object_of(returned)), 1)
        return "\n".join([*lines, "}"])

    def _signature(self, name: str, parameters: list[str]) -> list[str]:
        if not parameters:
            return [f"export function {name}() {{"]
        return lines_of(around(f"export function {name}(", self._object_of(parameters), ") {"), step=INDENT)

    def _object_of(self, variables: list[str]) -> Code:
        """Return the variables in braces, as in `{ title, token }`."""
        return braces([self._name(variable) for variable in variables])

    def _statements(self, step: Step, scope: "_Scope") -> list[Code]:
        printer = self._printer
        codes = [self._assignment(assignment, scope) for assignment in step.before]
        for name, value in step.cookies:
            codes.append(printer.call("setCookie", string(step.host), string(name), printer.code(value)))
        codes.append(around(f"{scope.declaration(_REPLY)}reply = ", self._request(step)))
        name = f"{step.index} {title(step)}"
        codes.append(printer.call("verify", "reply", flat(string(name)), expectation(step.expected)))
        return codes + [self._assignment(assignment, scope) for assignment in step.after]

    def _assignment(self, assignment: Assignment, scope: "_Scope") -> Code:
        start = f"{scope.declaration(assignment.name)}{self._name(assignment.name)} = "
        return around(start, self._printer.code(assignment.value))

    def _request(self, step: Step) -> Code:
        printer = self._printer
        reads_bytes = ReplyPart("bytes") in step.expressions()
        options = self._request_options(step, reads_bytes)
        arguments = [printer.code(step.method), printer.code(step.url)]
        if options:
            arguments.append(braces(options))
        request = printer.call("send", *arguments)
        return printer.call("withBytes", request) if reads_bytes else request

    def _request_options(self, step: Step, reads_bytes: bool) -> list[Code]:
        """Return the members of the object that `send` takes after the method and the URL."""
        options = []
        if not isinstance(step.url, str):  # without a name, each URL would have metrics of its own
            options.append(member("tags", braces([member("name", string(outline(step.url)))])))
        headers = _merged(headers_of(step, self._plan))
        if headers:
            options.append(member("headers", self._printer.code(Table(tuple(headers)))))
        if step.body:
            options.append(member("body", self._body(step.body)))
        if step.body and step.body.compression:
            options.append(member("compression", string(step.body.compression)))
        if step.authentication:
            options.append(member("authenticate", self._authentication(step.authentication)))
        if reads_bytes:
            options.append(member("responseType", string("binary")))
        return options

    def _body(self, body: Body) -> Code:
        printer = self._printer
        if body.kind == "form":
            return printer.call("urlencode", printer.fields(body.value))
        if body.kind == "multipart":
            return printer.call("multipart", string(body.boundary), printer.fields(body.value))
        if body.kind == "json":
            return printer.call("jsonText", printer.code(body.value))
        return printer.code(body.value)

    def _authentication(self, authentication: Authentication) -> Code:
        arguments = [authentication.user, authentication.password]
        if authentication.scheme == "aws":
            arguments += [authentication.region, authentication.service]
        return self._printer.call(f"{authentication.scheme}Auth", *map(self._printer.code, arguments))


class _Scope:
    """The variables of one function."""

    def __init__(self, parameters: list[str], steps: list[Step]) -> None:
        self._declared = set(parameters)
        self._assignment_counts = Counter(variables_assigned(steps) + [_REPLY] * len(steps))

    def declaration(self, name: str) -> str:
        """Return the keyword with which the next assignment to the variable starts, if any."""
        if name in self._declared:
            return ""
        self._declared.add(name)
        return "const " if self._assignment_counts[name] == 1 else "let "


def _comment(paragraph: str) -> str:
    # Captured text must not break out of the comment. A backslash cannot, so it needs no escape.
    text = "".join(character if character == "\\" else escaped(character) for character in paragraph)
    return textwrap.fill(text, WIDTH, initial_indent="// ", subsequent_indent="//   ") or "//"


def _call_of_login(login: list[Step], handed_on: list[str]) -> str:
    call = "login(inputs);" if variables_needed(login) else "login();"
    return f"const session = {call}" if handed_on else call


def _argument_of_action(action: list[Step], handed_on: list[str]) -> str:
    """Return the object from which the action takes its variables. `handed_on` are those that the login returns."""
    needs_inputs = any(name not in handed_on for name in variables_needed(action))
    if needs_inputs and handed_on:
        return "{ ...inputs, ...session }"
    if needs_inputs:
        return "inputs"
    if handed_on:
        return "session"
    return ""


def _merged(headers: Sequence[tuple[Expression, Expression]]) -> list[tuple[Expression, Expression]]:
    """Return the headers with each name once, and in lower case. k6 cannot repeat a header."""
    merged: dict[Expression, Expression] = {}
    for name, value in headers:
        key = name.lower() if isinstance(name, str) else name
        separator = "; " if key == "cookie" else ", "
        merged[key] = joined([merged[key], separator, value]) if key in merged else value
    return list(merged.items())
