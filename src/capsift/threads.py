"""The number of usable cores, and a background thread for work that mostly runs outside the interpreter."""

import os
import sys
from collections.abc import Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager

_SWITCH_INTERVAL_S = 0.0002


def usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


@contextmanager
def background_thread() -> Iterator[Executor]:
    """Give an executor with one thread, and let threads switch more often until its work is done.

    The thread needs the interpreter lock after each search or insert, and would otherwise wait 5 ms for it.
    """
    usual_interval = sys.getswitchinterval()
    sys.setswitchinterval(_SWITCH_INTERVAL_S)
    try:
        with ThreadPoolExecutor(1) as executor:
            yield executor
    finally:
        # If the interval was short already, an overlapping call shortened it, and that call will restore it.
        if usual_interval > _SWITCH_INTERVAL_S:
            sys.setswitchinterval(usual_interval)
