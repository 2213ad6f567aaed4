"""A secret, with what the capture tells of it."""

from typing import NamedTuple


class Secret(NamedTuple):
    value: str
    name: str = ""
    """The name of a field that carried it, such as `password` or `p`. Empty if it travelled without one.

    A short or word-like secret is hidden under this name, but not under the names of other data.
    """
    is_declared: bool = False
    """The user named this value as a secret. It is hidden wherever it occurs, however short or word-like."""
