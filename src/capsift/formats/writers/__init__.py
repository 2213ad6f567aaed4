"""The formats that exchanges can be written in. Each module registers one."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

from capsift.model import Exchange
from capsift.registry import Registry


@dataclass(frozen=True)
class Writer:
    write: Callable[[Iterable[Exchange], TextIO], None]
    """Writes the exchanges to an open file, one at a time."""
    encoding: str = "utf-8"

    def write_file(self, exchanges: Iterable[Exchange], path: Path) -> None:
        with path.open("w", encoding=self.encoding, newline="") as file:
            self.write(exchanges, file)


WRITERS: Registry[Writer] = Registry("writer", __name__)
"""The writers by format name, which is also the file extension."""
