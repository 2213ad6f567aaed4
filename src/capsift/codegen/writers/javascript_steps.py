"""What k6 and Postman both say about a step: its title, its headers, its expected reply, and what they cannot do."""

import re
from collections.abc import Iterable

from capsift.codegen.expressions import Call, Cookie, Expression, Item, Join, Recode, Variable
from capsift.codegen.line_wrapping import Code
from capsift.codegen.plan import Expected, Plan, Step

from .javascript_expressions import braces, escaped, member, string

_CONTENT_TYPES = {"form": "application/x-www-form-urlencoded", "json": "application/json"}
# The control characters, except the tab.
_NOT_IN_HEADER = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")
_LONGEST_TITLE = 60


def expectation(expected: Expected) -> Code:
    """Return the object literal that a script checks a reply against."""
    members = [member("status", str(expected.status))] if expected.status else []
    for name, text in [("location", expected.location), ("shows", expected.shows), ("lacks", expected.lacks)]:
        if text:
            members.append(member(name, string(text)))
    return braces(members)


def headers_of(step: Step, plan: Plan) -> list[tuple[Expression, Expression]]:
    """Return the step's own headers, with the type that its body implies if nothing names one."""
    headers = list(step.headers)
    if step.body is None or step.body.kind == "raw" or has_header([*plan.headers, *headers], "content-type"):
        return headers
    multipart = f"multipart/form-data; boundary={step.body.boundary}"
    return [*headers, ("Content-Type", _CONTENT_TYPES.get(step.body.kind, multipart))]


def has_header(headers: Iterable[tuple[Expression, Expression]], name: str) -> bool:
    return any(isinstance(key, str) and key.lower() == name for key, _ in headers)


def outline(expression: Expression) -> str:
    """Return a URL or a method for a reader, with `{name}` for each value that is known only at run time."""
    match expression:
        case str():
            return "".join(map(escaped, expression))
        case Join(parts):
            return "".join(map(outline, parts))
        case Variable(name) | Cookie(name):
            return f"{{{outline(name)}}}"
        case Call(arguments=(first, *_)) | Recode(of=first) if not isinstance(first, str):
            return outline(first)  # a computed value is shown as its input, unless that is literal text
        case Item(key=str(key)):
            return f"{{{outline(key)}}}"
    return "{value}"


def title(step: Step) -> str:
    """Return the step's method and path, short enough for a name."""
    text = f"{outline(step.method)} {outline(step.url).partition('?')[0]}"
    return text if len(text) <= _LONGEST_TITLE else text[: _LONGEST_TITLE - 1] + "…"


def common_limits(step: Step, tool: str) -> list[str]:
    """Return a warning for each part of the step that neither k6 nor Postman can run. The warnings name `tool`."""
    limits = []
    for expression in step.expressions():
        if isinstance(expression, Recode) and "javascript" not in expression.codec.scripts():
            limits.append(f"{tool} cannot {expression.direction} {expression.codec.name}, so the run stops here.")
    if any(isinstance(value, str) and _NOT_IN_HEADER.search(value) for _, value in step.headers):
        limits.append(f"{tool} refuses a control character in a header, so the run stops here.")
    return list(dict.fromkeys(limits))
