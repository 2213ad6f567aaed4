"""Tunes the garbage collector for speed: it is paused during imports, and runs rarely afterwards."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_ALLOCATIONS_BETWEEN_COLLECTIONS = 50_000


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


def collect_garbage_rarely() -> None:
    """Raise the collector's threshold.

    Indexing makes millions of objects without cycles, and at Python's usual threshold loses a tenth of its time.
    """
    gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS)
