"""JSONPath (RFC 9535) over a decoded body, in bounded time."""

from functools import cache
from itertools import islice
from typing import Any

import re2

from capsift.errors import InvalidParameter

from .json_content import parse_json
from .json_numbers import exact_value, is_number

MAX_MATCHES = 100_000
_MAX_DESCENTS = 3


@cache
def _environment() -> Any:
    from jsonpath import JSONPathEnvironment, JSONPathSyntaxError, Parser
    from jsonpath.filter import FloatLiteral
    from jsonpath.function_extensions import ExpressionType, FilterFunction

    class LinearRegex(FilterFunction):
        """The library's own `match` and `search` backtrack."""

        arg_types = (ExpressionType.VALUE, ExpressionType.VALUE)
        return_type = ExpressionType.LOGICAL

        def __init__(self, how: str) -> None:
            self._how = how

        def __call__(self, text: object, pattern: object) -> bool:
            options = re2.Options()
            options.log_errors = False
            both_text = isinstance(text, str) and isinstance(pattern, str)
            return both_text and bool(getattr(re2.compile(pattern, options), self._how)(text))

    class ExactParser(Parser):
        """The library reads every number in a filter as a float, which rounds long ids and amounts."""

        def parse_float_literal(self, stream: Any) -> Any:
            token = stream.next()
            try:
                return FloatLiteral(value=parse_json(token.value))
            except ValueError:
                raise JSONPathSyntaxError("invalid number", token=token) from None

        parse_integer_literal = parse_float_literal

    class ExactEnvironment(JSONPathEnvironment):
        parser_class = ExactParser

        def compare(self, left: object, operator: str, right: object) -> bool:
            if is_number(left) and is_number(right):
                left, right = exact_value(left), exact_value(right)
            return super().compare(left, operator, right)

    environment = ExactEnvironment(strict=True)
    environment.function_extensions.update(match=LinearRegex("fullmatch"), search=LinearRegex("search"))
    return environment


def select(document: Any, path: str) -> dict[str, Any]:
    """The matches by their normalised path. The leading `$.` may be left out."""
    from jsonpath import JSONPathError

    if path.count("..") > _MAX_DESCENTS:
        raise InvalidParameter(f"json_path may hold `..` at most {_MAX_DESCENTS} times. Name more of the way.")
    if not path.startswith("$"):
        path = f"${path}" if path.startswith(("[", ".")) else f"$.{path}"
    try:
        # The library would parse a string, and read from a file.
        matches = _environment().finditer(path, document if isinstance(document, dict | list) else [document])
        return {match.path: match.obj for match in islice(matches, MAX_MATCHES)}
    except (JSONPathError, re2.error, RecursionError) as error:
        reason = str(getattr(error, "message", "a regex in it is faulty"))[:200]
        raise InvalidParameter(f"json_path is not valid: {reason}. An example: $.items[0].id") from None
