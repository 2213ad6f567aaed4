"""One line of the doctor's report."""

from typing import Literal

import msgspec

Status = Literal["ok", "warning", "failed"]


class CheckResult(msgspec.Struct, omit_defaults=True):
    name: str
    status: Status
    """A warning is about a part that capsift can do without."""
    detail: str
    fix: str = ""

    @classmethod
    def from_error(cls, name: str, status: Status, error: Exception | str) -> "CheckResult":
        """Build a result from one of capsift's errors. Its first sentence is the cause, and the rest is the fix."""
        cause, _, fix = str(error).partition(". ")
        if fix:
            cause += "."
        return cls(name, status, cause, fix)


def one_line(error: Exception) -> str:
    return " ".join(str(error).split()) or type(error).__name__
