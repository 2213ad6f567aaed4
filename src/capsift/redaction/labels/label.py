"""A value with the name that stands beside it, and the text in which such labels are sought."""

from enum import Enum, auto
from typing import NamedTuple


class Standing(Enum):
    """How surely what stands beside a name is its value."""

    CREDENTIAL = auto()
    """The syntax allows nothing else there, as in a URL's login or in SQL's `IDENTIFIED BY`."""
    SETTING = auto()
    """It is written as a value, as in a configuration file. It could still be a caption or a message."""
    LITERAL = auto()
    """It is a string in a program, where names such as `token` have other meanings too."""
    MENTION = auto()
    """It only follows the name, as the next word of a sentence does."""


class Label(NamedTuple):
    """A value and the name that stands beside it."""

    name: str
    value: str
    standing: Standing


class Text(NamedTuple):
    """A text to be read for labels."""

    data: bytes
    """UTF-8, perhaps amid binary data."""
    is_script: bool = False
