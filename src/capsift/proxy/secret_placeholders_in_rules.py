"""Finds masked ids in the JSON of a rule, and replaces them by their secrets.

A masked id is the placeholder that a reply shows in place of a secret, such as `<REDACTED len=185 id=0f19e59b53b6>`.
A caller copies it into a rule to use the secret without seeing it. `resolve` does the replacing in one text.
"""

import math
from collections.abc import Callable
from typing import Any

from capsift.content.json_numbers import write_json
from capsift.content.text import well_formed
from capsift.redaction.redactor import HANDLE

from .input_validation import invalid


def holds_masked_id(value: Any) -> bool:
    """Return whether any key or string in the JSON value has a masked id.

    Pass a parsed value, not JSON text, where an id could be spelled with escapes and go unnoticed.
    """
    pending = [value]
    while pending:
        item = pending.pop()
        if isinstance(item, dict):
            pending += [*item.keys(), *item.values()]
        elif isinstance(item, list | tuple):
            pending += item
        elif isinstance(item, str) and HANDLE.search(item):
            return True
    return False


def json_text(value: Any, where: str, resolve: Callable[[str], str]) -> str:
    """Return a value as JSON, with its masked ids resolved. Raises InvalidParameter if JSON cannot hold it."""
    try:
        return well_formed(write_json(_resolved(value, resolve), (", ", ": ")))
    except (TypeError, ValueError, RecursionError):
        raise invalid(where, "is not a JSON value") from None


def _resolved(value: Any, resolve: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {_resolved(key, resolve): _resolved(item, resolve) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_resolved(item, resolve) for item in value]
    if isinstance(value, str):
        return resolve(value)
    if isinstance(value, float) and not math.isfinite(value):
        raise ValueError("JSON has no NaN or infinity")
    return value
