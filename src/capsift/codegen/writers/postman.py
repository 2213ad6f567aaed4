"""Prints a plan as a Postman collection, version 2.1.

`postman_items` writes each request. The requests' scripts get their helper functions from the collection's own script.
"""

import json
import re
import textwrap
from collections.abc import Iterator

from capsift.codegen.expressions import (
    Expression,
    Variable,
    subexpressions,
)
from capsift.codegen.line_wrapping import Group, around
from capsift.codegen.plan import Plan, Step
from capsift.codegen.unprintable_escapes import needs_escape

from .javascript_expressions import INDENT, escaped, statement, string
from .javascript_helper_selection import helpers_for
from .javascript_steps import common_limits
from .postman_items import ItemWriter, Json, event, object_of

_SCHEMA = "https://schema.getpostman.com/json/collection/v2.1.0/collection.json"
_BEHAVIOUR = {
    "followRedirects": False,
    "disableCookies": True,  # the helpers keep the cookies, by the recorded host
    "disableUrlEncoding": True,
    "disableBodyPruning": True,
    "disabledSystemHeaders": {"content-type": True, "cache-control": True, "postman-token": True},
}
_HOSTS_PURPOSE = "optional. shop.test=http://127.0.0.1:8000 sends a host's requests elsewhere; * is any host."
_BEYOND_LATIN_1 = re.compile(r"[^\x00-\xff]")
_NOT_PRINTABLE_ASCII = re.compile(r"[^ -~]")
_NOT_PRINTABLE_ASCII_OR_LINE_FEED = re.compile(r"[^\n -~]")


def limits(plan: Plan) -> list[str]:
    """Return a caveat for each part of the plan that Postman cannot do."""
    caveats = []
    binary_variables: set[str] = set()
    for step in plan.steps:
        binary_variables |= {name for name, value in step.before if _is_binary(value, binary_variables)}
        step_limits = [*common_limits(step, "Postman"), *_body_limits(step, binary_variables)]
        caveats += [f"Request {step.index}: {limit}" for limit in step_limits]
    return caveats


def _body_limits(step: Step, binary_variables: set[str]) -> Iterator[str]:
    """Yield what Postman cannot do with a request that has a body."""
    if not step.body:
        return
    if _is_binary(step.body.value, binary_variables):
        yield "Postman cannot send a binary body that is not in a file, so the run stops here."
    # A header beyond Latin-1 is a limit only beside a body. In other requests, the helpers send it byte by byte.
    if any(isinstance(value, str) and _BEYOND_LATIN_1.search(value) for _, value in step.headers):
        yield "Postman refuses a header with characters beyond Latin-1, so the run stops here."
    if step.body.compression:
        yield "Postman cannot compress a body, so it is sent uncompressed."


def _is_binary(expression: Expression, binary_variables: set[str]) -> bool:
    """Return whether the expression holds bytes that are not UTF-8, or one of the variables that do."""
    for operand in subexpressions(expression):
        if isinstance(operand, bytes) and not _is_utf8(operand):
            return True
        if isinstance(operand, Variable) and operand.name in binary_variables:
            return True
    return False


def _is_utf8(data: bytes) -> bool:
    return data.decode(errors="ignore").encode() == data


def postman_collection(plan: Plan) -> str:
    """Return the collection as JSON text."""
    writers = [ItemWriter(plan, step) for step in plan.steps]
    items = [writer.item() for writer in writers]
    helpers = {name for writer in writers for name in writer.helpers}
    collection = {
        "info": {"name": _title(plan), "description": _description(plan), "schema": _SCHEMA},
        "variable": _variables(plan),
        "item": _folders(plan, items),
        "event": [event("prerequest", _helpers_script(plan, helpers))],
        "protocolProfileBehavior": _BEHAVIOUR,
    }
    text = json.dumps(collection, indent=2, ensure_ascii=False)
    return _NOT_PRINTABLE_ASCII_OR_LINE_FEED.sub(_json_character, text) + "\n"


def _title(plan: Plan) -> str:
    return plan.action_name.replace("_", " ").capitalize()


def _folders(plan: Plan, items: list[Json]) -> list[Json]:
    """Return a folder with the login's items and one with the action's. An empty folder is left out.

    If the action is itself the login, all items go into the login's folder.
    """
    login_count = len(items) if plan.action_name == "login" else len(plan.login)
    folders = [{"name": "Login", "item": items[:login_count]}, {"name": _title(plan), "item": items[login_count:]}]
    return [folder for folder in folders if folder["item"]]


def _json_character(match: re.Match[str]) -> str:
    """Return a character of the JSON text, escaped if it cannot be seen."""
    character = match[0]
    if character == "\x7f":  # DEL, which JSON allows unescaped
        return "\\u007f"
    if needs_escape(character) or not character.isprintable():
        return json.dumps(character).strip('"')
    return character


def _description(plan: Plan) -> str:
    """Return the collection's description in Markdown. Lines that may hold captured text are indented as code."""
    variables = {**plan.environment, "HOSTS": _HOSTS_PURPOSE}
    paragraphs = [
        f"Request {plan.target} and those that it depends on, written by capsift. Run the requests in order, "
        "or run `newman run collection.json --env-var NAME=value`.",
        "Variables:",
        _code_block([f"{name}: {purpose}" for name, purpose in variables.items()]),
    ]
    if plan.caveats:
        paragraphs += ["Caveats:", _code_block(plan.caveats)]
    return "\n\n".join(paragraphs)


def _code_block(lines: list[str]) -> str:
    return "\n".join("    " + _NOT_PRINTABLE_ASCII.sub(lambda match: escaped(match[0]), line) for line in lines)


def _variables(plan: Plan) -> list[Json]:
    variables = [{"key": "origin", "value": plan.origin}]
    for parameter in plan.parameters:
        variables.append({"key": parameter.environment_name, "value": parameter.default or ""})
    return [*variables, {"key": "HOSTS", "value": ""}]


def _helpers_script(plan: Plan, used: set[str]) -> list[str]:
    """Return the lines of the collection's own script, which defines the used helpers."""
    required = [string(parameter.environment_name) for parameter in plan.parameters if parameter.default is None]
    settings = [
        *statement(Group("const REQUIRED = [", required, "]"), 1),
        f"{INDENT}const SECURE_COOKIES_OVER_HTTP = {json.dumps(plan.has_secure_cookies_over_http)};",
    ]
    definitions = textwrap.indent("\n\n".join(helpers_for(used, "postman")), INDENT)
    return [
        "// Scripts cannot import one another, so each request's scripts read this function from a variable.",
        'pm.variables.set("helpers", `(${helpers})()`);',
        "",
        "function helpers() {",
        *settings,
        "",
        *definitions.split("\n"),
        "",
        *statement(around("return ", object_of(used)), 1),
        "}",
    ]
