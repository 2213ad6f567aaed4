"""Records which inputs a call has read, so that a result that is fetched later can be checked for staleness."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

from capsift.errors import CapsiftError

Probe = Callable[[], object]
"""Returns the present state of an input. The input has changed when the state compares unequal."""


class InputLog:
    """The inputs of one call, each with its state when the call first used it."""

    def __init__(self) -> None:
        self._inputs: dict[str, tuple[Probe, object]] = {}

    @contextmanager
    def active(self) -> Iterator[None]:
        """Make `watch` add to this log within the block."""
        token = _current.set(self)
        try:
            yield
        finally:
            _current.reset(token)

    def add(self, name: str, probe: Probe) -> None:
        if name not in self._inputs:
            self._inputs[name] = (probe, _state(probe))

    def changed(self) -> bool:
        """Return whether any input has changed since the call read it."""
        return any(_state(probe) != before for probe, before in self._inputs.values())


_current: ContextVar[InputLog | None] = ContextVar("input_log", default=None)


def _state(probe: Probe) -> object:
    try:
        return probe()
    except (OSError, CapsiftError):
        return None


def watch(name: str, probe: Probe) -> None:
    """Note that the current call depends on an input. Does nothing unless an InputLog is active."""
    log = _current.get()
    if log is not None:
        log.add(name, probe)


def watch_file(file: Path) -> None:
    watch(str(file), lambda: file_identity(file))


def file_identity(file: Path) -> tuple[int, ...]:
    """Return a value that changes whenever the file is written or replaced, even if its mtime is restored."""
    status = file.stat()
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino
