"""Finds *echoes*: the members of a streamed event that repeat its text, in log probabilities or as token ids.

A secret that is masked in the text could still be read from them.
"""

import re
from collections.abc import Iterator
from typing import Any

_ECHO_KEYS = ("logprobs", "logprobsResult", "completion_probabilities", "tokens", "token_ids", "context")
# A quick test of raw JSON for a possible echo: one of those keys before an object, or before a list that is not `[]`.
ECHO_SIGN = re.compile(rb'"(?:%b)": ?[\[{](?!\])' % "|".join(_ECHO_KEYS).encode())
# The keys that hold a tool's arguments. These are not searched, since an argument may have the name of an echo.
_TOOL_ARGUMENT_KEYS = ("args", "arguments", "input")


def echoes_in(value: Any) -> Iterator[tuple[dict[str, Any], str, Any]]:
    """Yield each echo in an event's data: the object that has it, its key and its value."""
    if isinstance(value, list):
        for item in value:
            yield from echoes_in(item)
    elif isinstance(value, dict):
        for key, member in value.items():
            if key in _TOOL_ARGUMENT_KEYS:
                continue
            if key in _ECHO_KEYS and _is_echo(key, member):
                yield value, key, member
            else:
                yield from echoes_in(member)


def _is_echo(key: str, value: Any) -> bool:
    """Return whether the value holds probabilities or token ids. A name such as `context` has other uses too."""
    if not value:
        return False
    if "prob" in key:
        return isinstance(value, dict | list)
    return isinstance(value, list) and all(isinstance(item, int) for item in value)
