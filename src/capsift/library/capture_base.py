"""The base class of the mixins that make up `Capture`. It holds the source and the workspace."""

import functools
import inspect
import os
from collections.abc import Callable
from typing import Any

from capsift.packets.index.query_runner import ResultSet
from capsift.settings import Settings
from capsift.sources import resolver
from capsift.sources.source import Source

from .lazy_results import Table, TablePage
from .system_errors import explained
from .workspace import Workspace

StrPath = str | os.PathLike[str]


def _raising_capsift_errors(method: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(method)
    def guarded(capture: "CaptureBase", *arguments: Any, **options: Any) -> Any:
        with explained(capture.settings, [capture.source]):
            return method(capture, *arguments, **options)

    return guarded


class CaptureBase:
    def __init_subclass__(cls) -> None:
        """Make every public method raise capsift's errors in place of the system's and SQLite's."""
        for name, member in list(vars(cls).items()):
            if inspect.isfunction(member) and not name.startswith("_"):
                setattr(cls, name, _raising_capsift_errors(member))

    def __init__(self, source: Source, workspace: Workspace) -> None:
        """The source must have been added to the workspace."""
        self.source = source
        self.workspace = workspace

    @property
    def name(self) -> str:
        """The name by which the tools and the command line know this capture."""
        return self.source.entry.name

    @property
    def settings(self) -> Settings:
        return self.workspace.settings

    def coverage(self) -> list[str]:
        """Return notes on what the answers so far could not examine."""
        return self.workspace.coverage()

    def redact(self, text: str) -> str:
        """Return the text with placeholders for this capture's secrets, and for whatever looks like a secret."""
        return self.workspace.redactor.text(str(text))

    def _refresh(self, *, force: bool = False) -> None:
        """Take in what a live source has recorded up to now, and mask its secrets too."""
        self.workspace.redactor.add_secrets_lazily(self.source.known_secrets)
        self.source.refresh(force=force)

    def _note(self, note: str) -> None:
        """Add a sentence to `coverage`."""
        self.workspace.notes.append(note)

    def _source_of(self, other: "CaptureBase | str | os.PathLike[str]") -> Source:
        """Return the source of another capture, which is opened if it is given by its name or path."""
        if isinstance(other, CaptureBase):
            return other.source
        return self.workspace.add(resolver.open_capture(self.settings, os.fspath(other)))

    def _table(self, rows: ResultSet) -> Table:
        """Return the rows as a table that raises capsift's errors in place of the system's.

        The rows are fetched after the public method has returned, when that method's guard no longer applies.
        """

        def fetch(offset: int, count: int) -> TablePage:
            with explained(self.settings, [self.source]):
                return TablePage(rows.columns, rows.fetch(offset, count), rows.total)

        return Table(fetch)
