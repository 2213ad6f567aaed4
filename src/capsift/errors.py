"""Failures that a caller can act on. The class name is the reply's `error_type`.

A message gives the cause, then what to do. It never quotes a file that is not a capture.
"""

from collections.abc import Iterable
from difflib import get_close_matches

DISK_FULL = "The disk is full. Free some space (reset_store drops the indexes), then try again."


class CapsiftError(Exception):
    pass


class InvalidParameter(CapsiftError):
    """An argument is not valid."""


class ConfirmationRequired(CapsiftError):
    """The call would send, delete or stop something, and the caller did not confirm it."""


class NotFound(CapsiftError):
    """The capture has no such request, frame or stream."""


class FileNotFound(CapsiftError):
    pass


class FileExists(CapsiftError):
    pass


class PermissionDenied(CapsiftError):
    """The operating system or the operator's settings forbid it."""


class UnsupportedFormat(CapsiftError):
    """The file is not a capture, or not the kind that this tool needs."""


class LimitExceeded(CapsiftError):
    pass


class ConfigurationError(CapsiftError):
    pass


class DependencyMissing(CapsiftError):
    """A program or an extra is not installed."""


class NetworkError(CapsiftError):
    pass


class ExecutionError(CapsiftError):
    """A program that we ran, or the disk, failed."""


def suggestion(wrong: str, known: Iterable[str]) -> str:
    """Return " Did you mean X?" for the nearest known word, or an empty string if none is near."""
    nearest = get_close_matches(wrong, list(known), n=1)
    return f" Did you mean {nearest[0]}?" if nearest else ""
