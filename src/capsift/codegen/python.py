"""Writes a chain of requests as a Python program that needs only the standard library."""

import ast
import inspect
import textwrap
from typing import NamedTuple

from capsift.model import BodyState
from capsift.provenance.dependencies import Chain, Link, ValueSource
from capsift.redaction.redactor import Redactor
from capsift.wording import quoted

from . import runtime
from .extractors import CannotDerive, extraction
from .request_expressions import Builder
from .variables import Variables

_WIDTH = 110
_LOST_BODY = {
    BodyState.CUT: "the capture damaged its body",
    BodyState.NOT_CAPTURED: "its body was not captured, and is left out",
}
_USAGE = """\
Sends the requests that lead to request {index} of a capture, taking fresh values from each response.

To send elsewhere and keep the Host header:  HOSTS=api.example.com=http://127.0.0.1:8080,*=http://127.0.0.1:9090
To trust another certificate authority:      SSL_CERT_FILE=ca.pem"""


class Script(NamedTuple):
    text: str
    environment: dict[str, str]
    caveats: list[str]
    """What could not be derived, and which bodies the capture damaged."""


def python_script(chain: Chain, redactor: Redactor) -> Script:
    variables, caveats = Variables(redactor), list(chain.notes)
    agent = chain.last.exchange.request.header("user-agent")
    shared = {"accept": repr("*/*")}
    if agent:
        shared["user-agent"] = variables.literal(agent)
    steps = ["HEADERS.update({", *(f"    {name!r}: {value}," for name, value in shared.items()), "})"]
    for link in chain.links:
        steps += ["", f"# Request {link.exchange.index}", *_request(link, variables, shared, caveats)]
        steps += _extractions(link, chain, variables, caveats)
    lines = [*variables.setup, *steps, "print_utf8(reply.text)"]
    main = "def main() -> None:\n" + textwrap.indent("\n".join(lines).strip(), "    ")
    usage = _USAGE.format(index=chain.last.exchange.index)
    if variables.environment:
        usage += "\n\nEnvironment:"
        usage += "".join(f"\n  {name}: {purpose}" for name, purpose in variables.environment.items())
    imports, helpers = _runtime_for(main)
    # ascii() keeps a captured line break from ending the comment.
    header = "\n".join([f'#!/usr/bin/env python3\n"""{usage}\n"""', *(f"# Caveat: {ascii(c)[1:-1]}" for c in caveats)])
    sections = [f"{header}\n\n{imports}", main, *helpers, 'if __name__ == "__main__":\n    main()\n']
    return Script("\n\n\n".join(sections), variables.environment, caveats)


def _request(link: Link, variables: Variables, shared: dict[str, str], caveats: list[str]) -> list[str]:
    exchange, builder = link.exchange, Builder(link, variables)
    headers, body = builder.headers(), builder.body()
    headers = {name: value for name, value in headers.items() if shared.get(name) != value}
    # A conditional request may fairly get either answer, and a failure is what the user wants to change.
    expected = exchange.status if exchange.status and exchange.status < 400 and exchange.status != 304 else 0
    arguments = [f"{exchange.method!r}, {builder.url()}, {expected}"]
    if headers:
        arguments.append(f"headers={_dict_display(headers)}")
    if body:
        arguments.append(f"body={body}")
    if lost := _LOST_BODY.get(exchange.request.body.state):
        builder.notes.append(lost)
    if exchange.status == 101:
        builder.notes.append("it opens a WebSocket, which this program does not speak")
    caveats += [f"Request {exchange.index}: {note}." for note in dict.fromkeys(builder.notes)]
    if len(call := f"reply = send({', '.join(arguments)})") < _WIDTH and "\n" not in call:
        return [call]
    return ["reply = send(", *(textwrap.indent(f"{argument},", "    ") for argument in arguments), ")"]


def _dict_display(expressions: dict[str, str]) -> str:
    items = [f"{name!r}: {value}" for name, value in expressions.items()]
    one_line = "{" + ", ".join(items) + "}"
    return one_line if len(one_line) < _WIDTH - 20 else "{\n" + "".join(f"    {item},\n" for item in items) + "}"


def _extractions(link: Link, chain: Chain, variables: Variables, caveats: list[str]) -> list[str]:
    lines = []
    for source in _taken_from(link, chain):
        if variables.known(source.value) or not source.producer:
            continue
        try:
            expression, is_number = extraction(link.exchange, source.producer.field, source.value, variables.redactor)
        except CannotDerive as why:
            name = variables.from_user(source.value, source.name, f"required; see response {link.exchange.index}")
            place = quoted(variables.redactor.text(source.producer.field.where))
            caveats.append(f"Could not derive {name} from {place} of response {link.exchange.index}: {why}.")
        else:
            lines.append(f"{variables.new(source.value, source.name, is_number=is_number)} = {expression}")
    return lines


def _taken_from(producer: Link, chain: Chain) -> list[ValueSource]:
    """What later requests need from this response, apart from the cookies that the jar carries."""
    sources = []
    for given in (given for link in chain.links for given in link.inputs):
        source = given.source.of or given.source
        if (made := source.producer) and made.index == producer.exchange.index:
            in_jar = given.field.kind == "cookie" and made.field.where == f"set-cookie:{given.field.name}"
            if not in_jar:
                sources.append(source)
    return sources


def _runtime_for(main: str) -> tuple[str, list[str]]:
    """The imports and the definitions of `runtime` that `main` needs."""
    source = inspect.getsource(runtime)
    statements = ast.parse(source).body
    definitions = {_defined_name(statement): statement for statement in statements}
    used = list(_names_in(ast.parse(main)))
    for name in used:  # the list grows by what each definition uses in turn
        if name in definitions:
            used += _names_in(definitions[name]) - set(used)
    imports = []
    for statement in statements:
        if isinstance(statement, ast.Import | ast.ImportFrom):
            statement.names = [alias for alias in statement.names if alias.name.partition(".")[0] in used]
            if statement.names:
                imports.append(ast.unparse(statement))
    helpers = [
        ast.get_source_segment(source, statement) or "" for name, statement in definitions.items() if name in used
    ]
    return "\n".join(imports), helpers


def _defined_name(statement: ast.stmt) -> str:
    return ast.unparse(statement.targets[0]) if isinstance(statement, ast.Assign) else getattr(statement, "name", "")


def _names_in(tree: ast.AST) -> set[str]:
    return {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
