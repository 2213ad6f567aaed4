"""JSONPath (RFC 9535) over a decoded body, in bounded time."""

from functools import cache
from itertools import islice
from typing import Any

import re2

from capsift.errors import InvalidParameter, LimitExceeded

from .json_content import parse_json
from .json_numbers import exact_value, is_number

MAX_MATCHES = 100_000
_MAX_DESCENTS = 3
_LONGEST_REASON = 200


@cache
def _environment() -> Any:
    """Return the library's evaluator, adapted. The library is slow to import, so its subclasses are made here."""
    from jsonpath import JSONPathEnvironment, JSONPathSyntaxError, Parser
    from jsonpath.filter import FloatLiteral
    from jsonpath.function_extensions import ExpressionType, FilterFunction

    class LinearRegex(FilterFunction):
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

    class ExactParser(Parser):
        """Keeps a filter's numbers exact. The library reads them as floats, which rounds long ids and amounts."""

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
                return super().compare(exact_value(left), operator, exact_value(right))
            return super().compare(left, operator, right)

    environment = ExactEnvironment(strict=True)
    environment.function_extensions.update(match=LinearRegex("fullmatch"), search=LinearRegex("search"))
    return environment


def select(document: Any, path: str) -> dict[str, Any]:
    """Return the matches by their normalised path, such as `$['items'][0]`.

    The leading `$.` of `path` may be left out. Raises InvalidParameter if the path is faulty, and LimitExceeded if it
    has too many matches.
    """
    from jsonpath import JSONPathError

    if path.count("..") > _MAX_DESCENTS:
        raise InvalidParameter(f"json_path may hold `..` at most {_MAX_DESCENTS} times. Spell out more of the path.")
    if path.startswith(("[", ".")):
        path = "$" + path
    elif not path.startswith("$"):
        path = "$." + path
    if not isinstance(document, dict | list):
        document = [document]  # the library would take a bare string for JSON text, and parse it
    try:
        matches = list(islice(_environment().finditer(path, document), MAX_MATCHES + 1))
    except (JSONPathError, re2.error, RecursionError) as error:
        reason = str(getattr(error, "message", "a regex in it is faulty"))[:_LONGEST_REASON]
        raise InvalidParameter(f"json_path is not valid: {reason}. An example: $.items[0].id") from None
    if len(matches) > MAX_MATCHES:
        raise LimitExceeded(f"json_path has more than {MAX_MATCHES:,} matches. Narrow it, as in $.items[:1000].id")
    return {match.path: match.obj for match in matches}
