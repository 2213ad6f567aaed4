"""The result of one check by `capsift doctor`."""

from typing import Literal

import msgspec

Status = Literal["ok", "warning", "failed"]


class CheckResult(msgspec.Struct, omit_defaults=True):
    name: str
    status: Status
    """"warning" means that an optional part is missing or broken."""
    detail: str
    fix: str = ""

    @classmethod
    def from_error(cls, name: str, status: Status, error: Exception | str) -> "CheckResult":
        """Build a result from an error message, taking its first sentence as the detail and the rest as the fix."""
        cause, _, fix = str(error).partition(". ")
        if fix:
            cause += "."
        return cls(name, status, cause, fix)


def one_line(error: Exception) -> str:
    """Return the error's message on a single line, or the name of its type if it has no message."""
    return " ".join(str(error).split()) or type(error).__name__
