"""JSONPath (RFC 9535) over a decoded body, in bounded time."""

from itertools import islice
from typing import Any

import re2

from capsift.errors import InvalidParameter, LimitExceeded

MAX_MATCHES = 100_000
_MAX_DESCENTS = 3
_LONGEST_REASON = 200


def select(document: Any, path: str) -> dict[str, Any]:
    """Return the matches by their normalised path, such as `$['items'][0]`.

    The leading `$.` of `path` may be left out. Raises InvalidParameter if the path is faulty, and LimitExceeded if it
    has too many matches.
    """
    from jsonpath import JSONPathError

    from .jsonpath_environment import ENVIRONMENT

    if path.count("..") > _MAX_DESCENTS:
        raise InvalidParameter(f"json_path may hold `..` at most {_MAX_DESCENTS} times. Spell out more of the path.")
    if path.startswith(("[", ".")):
        path = "$" + path
    elif not path.startswith("$"):
        path = "$." + path
    if not isinstance(document, dict | list):
        document = [document]  # the library would take a bare string for JSON text, and parse it
    try:
        matches = list(islice(ENVIRONMENT.finditer(path, document), MAX_MATCHES + 1))
    except (JSONPathError, re2.error, RecursionError) as error:
        reason = str(getattr(error, "message", "a regex in it is faulty"))[:_LONGEST_REASON]
        raise InvalidParameter(f"json_path is not valid: {reason}. An example: $.items[0].id") from None
    if len(matches) > MAX_MATCHES:
        raise LimitExceeded(f"json_path has more than {MAX_MATCHES:,} matches. Narrow it, as in $.items[:1000].id")
    return {match.path: match.obj for match in matches}
