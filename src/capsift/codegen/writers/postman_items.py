"""Prints one step of a plan as an item of a Postman collection.

A request is a template with `{{variables}}`. Its pre-request script makes the values that are more than a variable, and
its test checks the reply and takes values from it. Both get their helpers from the collection's own script.
"""

from collections.abc import Iterable
from typing import Any

from capsift.codegen.expressions import (
    Call,
    Expression,
    Items,
    Join,
    Pairs,
    Recode,
    Spread,
    Table,
    Variable,
    call,
)
from capsift.codegen.identifiers import snake_case
from capsift.codegen.line_wrapping import Code, around, flat
from capsift.codegen.plan import Authentication, Body, Plan, Step, variables_assigned
from capsift.content.json_numbers import Number, write_json

from .javascript_expressions import Printer, braces, statement, string
from .javascript_steps import expectation, has_header, headers_of, title

Json = dict[str, Any]

_OWN_VARIABLES = ("origin", "helpers")
"""The variables that the collection itself uses. A plan's variable `origin` is therefore renamed `origin_value`."""
_SUFFIXES = {"quote": "encoded", "quote_plus": "encoded", "json_text": "json", "json_escaped": "escaped"}
"""By function, the suffix that names its result: `quote(title)` is held in the variable `title_encoded`."""


class ItemWriter:
    """Writes one step as an item of the collection: its request, its pre-request script and its test."""

    def __init__(self, plan: Plan, step: Step) -> None:
        self._plan = plan
        self._step = step
        self._postman_names = {name: f"{name}_value" for name in _OWN_VARIABLES}
        """Postman's name for each of the plan's variables that cannot keep its name."""
        self._postman_names |= {parameter.name: parameter.environment_name for parameter in plan.parameters}
        self._taken_names = {*self._postman_names, *self._postman_names.values(), *variables_assigned(plan.steps)}
        self._printer = Printer(self._read)
        self._preparation: list[Code] = []
        """The statements of the pre-request script."""
        self._variable_by_code: dict[str, str] = {}
        """By the text of a piece of code, the variable that the pre-request script sets to that code's value."""
        self._encoder = ""
        """The function that turns the table of a form's fields into its body, if the step has such a table."""
        self.helpers: set[str] = set()
        """The helper functions that the step's scripts import. It is complete once `item` has run."""

    def item(self) -> Json:
        # The order matters: the request adds to the preparation, and each script imports the helpers that the printer
        # has called since the script before it.
        self._prepare_variables_and_cookies()
        request = self._request()
        pre_request_script = self._pre_request_script()
        test_script = self._test_script()
        events = [event("prerequest", pre_request_script), event("test", test_script)]
        return {"name": f"{self._step.index} {title(self._step)}", "request": request, "event": events}

    def _prepare_variables_and_cookies(self) -> None:
        step = self._step
        printer = self._printer
        if step is self._plan.steps[0]:
            self._preparation.append(printer.call("saveCookies", "[]"))  # a run starts with no cookies
        self._preparation += [self._keep_statement(name, value) for name, value in step.before]
        for name, value in step.cookies:
            self._preparation.append(printer.call("setCookie", string(step.host), string(name), printer.code(value)))

    def _name(self, variable: str) -> str:
        return self._postman_names.get(variable, variable)

    def _read(self, variable: str) -> Code:
        return flat(self._printer.call("get", string(self._name(variable))))

    def _keep_statement(self, name: str, value: Expression) -> Code:
        """Return the statement that assigns a variable which later requests can read."""
        return self._printer.call("keep", string(self._name(name)), self._printer.code(value))

    def _pre_request_script(self) -> list[str]:
        """Return a call of `prepare`, with a function that runs the preparation, and with the encoder if any."""
        if not self._preparation and not self._encoder:
            return self._script("prepare", ["prepare();"])
        encoder_argument = f", {self._encoder}" if self._encoder else ""
        if self._preparation:
            body = [line for code in self._preparation for line in statement(code, 1)]
            lines = ["prepare(() => {", *body, "}" + encoder_argument + ");"]
        else:
            lines = ["prepare(() => {}" + encoder_argument + ");"]
        return self._script("prepare", lines)

    def _test_script(self) -> list[str]:
        lines = statement(around("const expected = ", expectation(self._step.expected)))
        body = []
        for name, value in self._step.after:
            body += statement(self._keep_statement(name, value), 1)
        if not body:
            return self._script("verify", [*lines, "verify(expected);"])
        return self._script("verify", [*lines, "verify(expected, (reply) => {", *body, "});"])

    def _script(self, entry_point: str, lines: list[str]) -> list[str]:
        """Return an import of `entry_point` and the helpers called since the last script, then `lines`."""
        used = {entry_point, *self._printer.helpers}
        self._printer.helpers.clear()
        self.helpers |= used
        return [*statement(around("const ", object_of(used), ' = eval(pm.variables.get("helpers"))')), *lines]

    def _request(self) -> Json:
        step = self._step
        method = step.method
        if not isinstance(method, str):
            self._preparation.append(around("pm.request.method = ", self._printer.code(method)))
            method = "POST"  # a stand-in, until the pre-request script sets it
        url = self._template(step.url, "url")
        request: Json = {"method": method, "url": "{{origin}}" + url if url.startswith("/") else url}
        request["header"] = self._rows(self._headers())
        if step.body:
            request["body"] = self._body(step.body)
        if step.authentication:
            request["auth"] = self._authentication(step.authentication)
        return request

    def _headers(self) -> list[tuple[Expression, Expression]]:
        of_step = headers_of(self._step, self._plan)
        common = [(name, value) for name, value in self._plan.headers if not has_header(of_step, name.lower())]
        headers = [*common, *of_step]
        if self._step.body and self._step.body.compression:
            return [header for header in headers if not has_header([header], "content-encoding")]
        return headers

    def _rows(self, pairs: Iterable[tuple[Expression, Expression]]) -> list[Json]:
        rows = []
        for name, value in pairs:
            label = name if isinstance(name, str) else "value"
            rows.append({"key": self._template(name, "name"), "value": self._template(value, label)})
        return rows

    def _body(self, body: Body) -> Json:
        if body.kind == "json":
            text = self._json_template(body.value, "body")
            return {"mode": "raw", "raw": text, "options": {"raw": {"language": "json"}}}
        if body.kind == "raw":
            return self._raw_body(body.value)
        if body.kind == "form":
            if not isinstance(body.value, Pairs):
                return self._raw_body(call("urlencode", body.value))
            self._printer.helpers.add("urlencode")
            self._encoder = "urlencode"
            return {"mode": "urlencoded", "urlencoded": self._rows(body.value.pairs)}
        return self._multipart_body(body)

    def _multipart_body(self, body: Body) -> Json:
        """Return Postman's form-data rows if the fields are known and all text, and otherwise a raw body.

        A form-data row can name a file on disk, but cannot hold a file's content.
        """
        if not isinstance(body.value, Pairs) or _has_file_part(body.value):
            return self._raw_body(call("multipart", body.boundary, body.value))
        # The encoder is a JavaScript function: `(fields) => bodyText(multipart(boundary, fields))`.
        parameter = "fields"
        encoded = self._printer.call("bodyText", self._printer.call("multipart", string(body.boundary), parameter))
        self._encoder = f"({parameter}) => {flat(encoded)}"
        return {"mode": "formdata", "formdata": [{**row, "type": "text"} for row in self._rows(body.value.pairs)]}

    def _raw_body(self, value: Expression) -> Json:
        if isinstance(value, str | Join):
            return {"mode": "raw", "raw": self._template(value, "body")}
        return {"mode": "raw", "raw": self._hole(self._printer.call("bodyText", self._printer.code(value)), "body")}

    def _authentication(self, authentication: Authentication) -> Json:
        user = self._template(authentication.user, "user")
        password = self._template(authentication.password, "password")
        if authentication.scheme == "aws":
            kind: str = "awsv4"
            settings = {"accessKey": user, "secretKey": password}
            settings |= {"region": authentication.region, "service": authentication.service}
        else:
            kind = authentication.scheme
            settings = {"username": user, "password": password}
        return {"type": kind, kind: [{"key": key, "value": value, "type": "string"} for key, value in settings.items()]}

    def _template(self, expression: Expression, label: str) -> str:
        """Return text with `{{variables}}`. `label` names a new variable if nothing in the expression does."""
        match expression:
            case str() if "{{" not in expression:
                return expression
            case Variable(name):
                return _reference(self._name(name))
            case Join(parts):
                return "".join(self._template(part, label) for part in parts)
        return self._hole(self._printer.code(expression), _label_of(expression) or label)

    def _json_template(self, value: Expression | Spread, label: str) -> str:
        """Return compact JSON with a variable for each part that is not constant."""
        if isinstance(value, Items) and not any(isinstance(item, Spread) for item in value.items):
            return "[" + ",".join(self._json_template(item, label) for item in value.items) + "]"
        if isinstance(value, Table) and value.pairs is not None:
            return "{" + ",".join(self._json_member(key, item) for key, item in value.pairs) + "}"
        if isinstance(value, str | int | Number | None) and "{{" not in write_json(value):
            return write_json(value)
        code = self._printer.call("jsonText", self._printer.code(value))
        return self._hole(code, f"{label}_json")

    def _json_member(self, key: Expression, value: Expression) -> str:
        label = key if isinstance(key, str) else "value"
        return f"{self._json_template(key, 'key')}:{self._json_template(value, label)}"

    def _hole(self, code: Code, label: str) -> str:
        """Return a reference to a variable that the pre-request script sets to the code's value."""
        code_text = flat(code)
        if code_text not in self._variable_by_code:
            name = self._reserve_name(snake_case(label) or "value")
            self._variable_by_code[code_text] = name
            self._preparation.append(self._printer.call("set", string(name), code))
        return _reference(self._variable_by_code[code_text])

    def _reserve_name(self, stem: str) -> str:
        """Return the first of `stem`, `stem_2` and so on that no variable has, and mark it as taken."""
        name = stem
        number = 1
        while name in self._taken_names:
            number += 1
            name = f"{stem}_{number}"
        self._taken_names.add(name)
        return name


def _reference(variable: str) -> str:
    return "{{" + variable + "}}"


def _label_of(expression: Expression) -> str:
    """Return a name for an expression that converts a variable, such as `title_encoded` for `quote(title)`.

    The name is empty for any other expression.
    """
    match expression:
        case Call(function, (Variable(name), *_)):
            return f"{name}_{_SUFFIXES.get(function, function)}"
        case Recode(direction, _, Variable(name)):
            return f"{name}_{direction}d"  # "encoded" or "decoded"
    return ""


def _has_file_part(fields: Pairs) -> bool:
    """Return whether a multipart body has a file. A plan gives a file as `Items`, with its name and content."""
    return any(isinstance(value, Items) for _, value in fields.pairs)


def object_of(names: set[str]) -> Code:
    """Return the names in braces, as in `{ get, keep }`."""
    return braces([*sorted(names)])


def event(kind: str, lines: list[str]) -> Json:
    """Return a script as Postman attaches it. `kind` is `prerequest` or `test`."""
    return {"listen": kind, "script": {"type": "text/javascript", "exec": lines}}
