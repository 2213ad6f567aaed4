"""Evaluates a plan's expressions on a recorded exchange, with the functions that a script would use."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from capsift.content.cookies import request_cookies, response_cookies
from capsift.content.decoder_input import Content
from capsift.content.json_numbers import Number
from capsift.model import Exchange
from capsift.provenance.url_comparison import resolved

from .expressions import Call, Cookie, Expression, Item, Items, Join, Pairs, Recode, ReplyPart, Spread, Table, Variable
from .helpers import values


class Scope(NamedTuple):
    """What an expression is evaluated on: the variables' values, and a recorded exchange."""

    variables: Mapping[str, Any]
    exchange: Exchange
    is_answered: bool = True
    """Whether the cookies that the response sets are known yet. False while the request is being built."""


def result_of(expression: Expression, scope: Scope) -> Any:
    """Return the expression's value, or None if a script would fail on it."""
    try:
        return evaluate(expression, scope)
    except Exception:  # whatever the script would fail with
        return None


def evaluate(expression: Expression, scope: Scope) -> Any:
    """Return the expression's value. Raises whatever a script would raise on it."""
    match expression:
        case Variable(name):
            return scope.variables[name]
        case Call(function, arguments):
            implementation = int if function == "int" else getattr(values, function)
            return implementation(*[evaluate(argument, scope) for argument in arguments])
        case Join(parts):
            return "".join(str(evaluate(part, scope)) for part in parts)
        case Item(of, key):
            return evaluate(of, scope)[evaluate(key, scope)]
        case Recode(direction, codec, of):
            recode = codec.encode if direction == "encode" else codec.decode
            return recode(evaluate(of, scope).encode()).decode()
        case ReplyPart() | Cookie():
            return _part_of_exchange(expression, scope)
        case Table():
            return _dict_of(expression, scope)
        case Items():
            return _list_of(expression, scope)
        case Pairs(pairs):
            return [(evaluate(name, scope), evaluate(value, scope)) for name, value in pairs]
        case Number():
            return values.Number(expression.text)
    return expression  # a literal, such as a string


def _list_of(expression: Items, scope: Scope) -> list[Any]:
    items: list[Any] = []
    for item in expression.items:
        if isinstance(item, Spread):
            items += evaluate(item.of, scope)
        else:
            items.append(evaluate(item, scope))
    return items


def _dict_of(expression: Table, scope: Scope) -> dict[Any, Any]:
    table = {}
    for member in expression.members:
        if isinstance(member, Spread):
            table.update(evaluate(member.of, scope))
        else:
            key, value = member
            table[evaluate(key, scope)] = evaluate(value, scope)
    return table


def _part_of_exchange(part: ReplyPart | Cookie, scope: Scope) -> str | bytes:
    exchange = scope.exchange
    response = exchange.response
    if isinstance(part, Cookie):
        jar = dict(request_cookies(exchange.request))
        if scope.is_answered:
            jar.update((cookie.name, cookie.value) for cookie in response_cookies(response))
        return jar[part.name]
    match part.kind:
        case "text":
            return Content.of(response).text
        case "bytes":
            return response.body.data
        case "header":
            return response.all_headers(part.name)[0]
        case "location":
            return resolved(exchange.url, response.header("location"))
    return exchange.url  # the remaining kind, "url"
