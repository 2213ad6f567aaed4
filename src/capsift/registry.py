"""Registries of components, such as body decoders and checks. One that throws is reported and skipped.

A component registers itself when its module is imported. A registry imports every module of its packages at first
use, so a new component is one new file.
"""

import importlib
import pkgutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Generic, TypeVar

from capsift import component_failures

T = TypeVar("T")
LAST = 1000
"""The default `order`, which puts a component after those that give their own."""


class Registry(Mapping[str, T], Generic[T]):
    """Components by name. They are listed by their `order`, lowest first, and then by name."""

    def __init__(self, noun: str, *packages: str, consequence: str = "") -> None:
        """`noun` names a component in messages, such as "body decoder". `consequence` is added to a failure's note."""
        self.noun = noun
        self._consequence = consequence
        self._packages = packages
        self._added: dict[str, tuple[float, T]] = {}
        self._ordered: dict[str, T] | None = None
        self.changes = 0
        """How often a component was added or removed, for caches that depend on them."""

    def add(self, name: str, component: T, order: float = LAST) -> None:
        if name in self._added:
            raise ValueError(f"There is already a {self.noun} named {name}.")
        self._added[name] = (order, component)
        self.changes += 1
        self._ordered = None

    def remove(self, name: str) -> None:
        del self._added[name]
        self.changes += 1
        self._ordered = None

    def components(self) -> dict[str, T]:
        """Return all components in order. Treat the dictionary as read-only."""
        if self._ordered is None:
            for package in self._packages:
                for module in pkgutil.iter_modules(importlib.import_module(package).__path__):
                    importlib.import_module(f"{package}.{module.name}")
            names = sorted(self._added, key=lambda name: (self._added[name][0], name))
            self._ordered = {name: self._added[name][1] for name in names}
        return self._ordered

    def __getitem__(self, name: str) -> T:
        return self.components()[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.components())

    def __len__(self) -> int:
        return len(self.components())

    # Registries are compared and hashed by identity. `Mapping` would compare their contents and make them unhashable.
    __eq__ = object.__eq__
    __hash__ = object.__hash__

    @contextmanager
    def guarding(self, name: str) -> Iterator[None]:
        """Run a component in the block. If a bug in it raises, that is reported and the caller goes on."""
        try:
            yield
        except Exception as error:
            self.report_failure(name, error)

    def report_failure(self, name: str, error: Exception) -> None:
        """Log the error and note it for the reply's `coverage`, or raise it if it is not the component's fault."""
        if not component_failures.is_component_fault(error):
            raise error
        note = f"The {self.noun} {name} failed with {type(error).__name__}, and was skipped where it failed."
        if self._consequence:
            note += f" {self._consequence}"
        component_failures.report_once(note, f"The {self.noun} {name}", error)
