"""The JSONPath library's evaluator, with exact numbers and regexes in linear time. It is slow to import."""

from typing import Any

import re2
from jsonpath import JSONPathEnvironment, JSONPathSyntaxError, Parser
from jsonpath.filter import FloatLiteral
from jsonpath.function_extensions import ExpressionType, FilterFunction

from .json_content import parse_json
from .json_numbers import exact_value, is_number


class _LinearRegex(FilterFunction):
    """`match` or `search` with RE2. The library's own versions backtrack, and so can take exponential time."""

    arg_types = (ExpressionType.VALUE, ExpressionType.VALUE)
    return_type = ExpressionType.LOGICAL

    def __init__(self, method_name: str) -> None:
        self._method_name = method_name

    def __call__(self, text: object, pattern: object) -> bool:
        if not isinstance(text, str) or not isinstance(pattern, str):
            return False
        options = re2.Options()
        options.log_errors = False
        find = getattr(re2.compile(pattern, options), self._method_name)
        return bool(find(text))


class _ExactParser(Parser):
    """Keeps a filter's numbers exact. The library reads them as floats, which rounds long ids and amounts."""

    def parse_float_literal(self, stream: Any) -> Any:
        token = stream.next()
        try:
            return FloatLiteral(value=parse_json(token.value))
        except ValueError:
            raise JSONPathSyntaxError("invalid number", token=token) from None

    parse_integer_literal = parse_float_literal


class _ExactEnvironment(JSONPathEnvironment):
    parser_class = _ExactParser

    def compare(self, left: object, operator: str, right: object) -> bool:
        if is_number(left) and is_number(right):
            return super().compare(exact_value(left), operator, exact_value(right))
        return super().compare(left, operator, right)


ENVIRONMENT = _ExactEnvironment(strict=True)
ENVIRONMENT.function_extensions.update(match=_LinearRegex("fullmatch"), search=_LinearRegex("search"))
