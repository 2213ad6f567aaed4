"""Compiles the regexes and search texts that a caller gives."""

from typing import Any

import re2

from capsift.errors import InvalidParameter


def compile_regex(pattern: str, *, literal: bool = False) -> Any:
    """Compile a caller's pattern for UTF-8 bytes. RE2 runs in linear time, whatever the pattern.

    With `literal`, the pattern is plain text, which is matched in any case.

    Raises InvalidParameter if the pattern is not valid.
    """
    options = re2.Options()
    options.log_errors = False
    options.never_capture = True
    options.literal = literal
    options.case_sensitive = not literal
    try:
        return re2.compile(pattern.encode(), options)
    except re2.error as error:
        reason = error.args[0]
        if isinstance(reason, bytes):
            reason = reason.decode(errors="replace")
        raise InvalidParameter(
            f"The regex is not valid: {reason[:200]}. Use RE2 syntax, which has no look-around or back-references."
        ) from None
