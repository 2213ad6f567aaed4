"""Speeds up the program's start by pausing the garbage collector during imports."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def importing_without_gc() -> Iterator[None]:
    """Disable garbage collection during the block, and exempt the objects it created from later collections.

    Imported modules live until the process ends, so scanning them is wasted time.
    """
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
