"""Question network traffic without reading it raw.

`capsift.open` gives a `Capture`, whose methods are named as the tools are. docs/library.md describes them.
"""

import importlib
from typing import TYPE_CHECKING

from capsift.errors import CapsiftError
from capsift.model import Exchange
from capsift.settings import Settings
from capsift.version import __version__

if TYPE_CHECKING:
    from capsift.library.capture import Capture, open

__all__ = ["CapsiftError", "Capture", "Exchange", "Settings", "__version__", "open"]


def __getattr__(name: str) -> object:
    # The library is loaded at first use, so that a helper process which needs one module starts quickly.
    if name in ("Capture", "open"):
        return getattr(importlib.import_module("capsift.library.capture"), name)
    raise AttributeError(f"module 'capsift' has no attribute {name!r}")
