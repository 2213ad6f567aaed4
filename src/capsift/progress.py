"""Progress reports and cancellation for long-running work.

The current job is kept in a context variable, so code deep in a reader needs no extra argument. A thread that works for
a job must be started in a copy of the context (`contextvars.copy_context().run`).
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar


class Cancelled(BaseException):
    """The job was cancelled. This is not an Exception, so that no handler of bad input can swallow it."""


class Job:
    def __init__(self) -> None:
        self.stage = ""
        self.fraction = 0.0
        self.cancelled = False
        self._lock = threading.Lock()
        self._stoppers: list[Callable[[], object]] = []

    def cancel(self) -> None:
        with self._lock:
            self.cancelled = True
            stoppers = list(self._stoppers)
        for stop in stoppers:
            stop()

    @contextmanager
    def active(self) -> Iterator[None]:
        """Make this the current job within the block."""
        token = _current.set(self)
        try:
            yield
        finally:
            _current.reset(token)

    @contextmanager
    def stopping(self, stop: Callable[[], object]) -> Iterator[None]:
        """Register `stop` to be called if the job is cancelled while the block runs.

        Raises Cancelled on entering or leaving the block if the job has been cancelled.
        """
        with self._lock:
            self._stoppers.append(stop)
        try:
            checkpoint()
            yield
        finally:
            with self._lock:
                self._stoppers.remove(stop)
            checkpoint()


_current: ContextVar[Job | None] = ContextVar("job", default=None)


def checkpoint() -> None:
    """Raise Cancelled if the job was cancelled."""
    job = _current.get()
    if job and job.cancelled:
        raise Cancelled


def report(stage: str, fraction: float) -> None:
    """Record the current job's progress. Raises Cancelled if it was cancelled."""
    checkpoint()
    job = _current.get()
    if job:
        job.stage = stage
        job.fraction = min(fraction, 1.0)


@contextmanager
def on_cancel(stop: Callable[[], object]) -> Iterator[None]:
    """Within the block, cancelling calls `stop` from another thread, for example to kill a child process."""
    job = _current.get() or Job()
    with job.stopping(stop):
        yield
