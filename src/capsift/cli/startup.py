"""Makes the program start faster."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def importing_without_gc() -> Iterator[None]:
    """Keep the garbage collector from scanning what the block imports, now and later. None of it becomes garbage."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
