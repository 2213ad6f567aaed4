"""Reads a sanitised file back and searches it for the known secrets, before it is kept."""

import csv
import io
import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import msgspec

from capsift.content.csv_cell_limit import allow_long_cells
from capsift.errors import ExecutionError
from capsift.formats import capture_files
from capsift.formats.read_context import ReadContext
from capsift.formats.writers import WRITERS
from capsift.model import Exchange
from capsift.redaction.value_shapes import is_opaque
from capsift.settings import MB, Settings

from .sanitizer import DroppedPart, Sanitizer


def write_checked(
    cleaned_exchanges: Callable[[], Iterable[Exchange]],
    indexes: list[int],
    draft: Path,
    format: str,
    sanitizer: Sanitizer,
    settings: Settings,
) -> None:
    """Write the exchanges to `draft`, read them back, and search them for secrets.

    If any are found, the file is written once more without the bodies and messages that held them. Raises
    ExecutionError if a secret is still there. `indexes` are the exchanges' indexes in the capture, in the order of
    writing.
    """

    def write_and_search() -> list[DroppedPart]:
        WRITERS[format].write_file(cleaned_exchanges(), draft)
        if format == "csv":
            return list(_leaks_in_table(draft, indexes, sanitizer))
        return list(_leaks_in_capture(draft, indexes, sanitizer, settings))

    leaks = write_and_search()
    if not leaks:
        return
    for leak in leaks:
        sanitizer.drop(leak.index, leak.part)  # the next call of `cleaned_exchanges` leaves out a body or a message
    leaks = write_and_search()
    if leaks:
        raise _refusal(f"the {leaks[0].part} of request {leaks[0].index}")


def check_description(draft: Path, sanitizer: Sanitizer) -> None:
    """Raise ExecutionError if an OpenAPI description holds a secret, other than a mere word or status code."""
    for number, line in enumerate(draft.read_text(encoding="utf-8").splitlines(), 1):
        for secret in sanitizer.secrets_in_text(line):
            if not _is_word(secret) and not _is_status(secret):
                raise _refusal(f"line {number} of the description")


def _is_word(text: str) -> bool:
    return text.isalpha() and not is_opaque(text)


def _is_status(text: str) -> bool:
    return text.isdecimal() and len(text) == len("200")


def _refusal(place: str) -> ExecutionError:
    return ExecutionError(
        f"Nothing was written, since a secret could not be removed from {place}. "
        "Use the filters to leave out the request that has it, and please report it."
    )


def _leaks_in_capture(
    draft: Path, indexes: list[int], sanitizer: Sanitizer, settings: Settings
) -> Iterator[DroppedPart]:
    """Yield each part of the written capture that holds a secret. Raises ExecutionError if entries are missing."""
    if not indexes:
        return
    # The reader must not skip anything that was written.
    settings = msgspec.structs.replace(settings, max_capture_mb=sys.maxsize // MB, include_control_traffic=True)
    unread_indexes = iter(indexes)
    # The exchanges come first in `zip`, so that it takes no index once they have run out.
    for exchange, index in zip(capture_files.read(draft, ReadContext(settings)), unread_indexes, strict=False):
        for part in sanitizer.parts_with_secrets(exchange):
            yield DroppedPart(index, part)
    has_unread_entries = next(unread_indexes, None) is not None
    if has_unread_entries:
        raise ExecutionError(
            "Nothing was written, since the file could not be read back whole for its check. Try another format."
        )


def _leaks_in_table(draft: Path, indexes: list[int], sanitizer: Sanitizer) -> Iterator[DroppedPart]:
    """Search the columns of a CSV file that hold captured text. The others hold numbers and times."""
    text = draft.read_bytes().decode(WRITERS["csv"].encoding)
    allow_long_cells()
    for index, row in zip(indexes, csv.DictReader(io.StringIO(text, newline="")), strict=True):
        # The search takes an exchange, so one is made of the four columns.
        # The MIME type goes in as the comment only because a comment is searched as plain text.
        exchange = Exchange(row["method"], row["url"], error=row["error"], comment=row["mime"])
        for part in sanitizer.parts_with_secrets(exchange):
            yield DroppedPart(index, part)
