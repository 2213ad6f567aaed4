"""The command line: a thin adapter over `tools`, plus the commands in `commands`."""

from .program import main

__all__ = ["main"]
