"""Builds the store of a capture in one pass, or in two where decryption needs that."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

from capsift import sqlite_files
from capsift.component_failures import FailureLog
from capsift.errors import LimitExceeded
from capsift.formats.proto_schema import Schema
from capsift.formats.read_context import AlreadyRead, ReadContext
from capsift.model import Exchange
from capsift.open_options import DecryptRule
from capsift.settings import MB, Settings
from capsift.threads import background_thread

from .schema import StoreFacts
from .writer import StoreWriter

if TYPE_CHECKING:
    from capsift.decryption.decryptor import Decryptor

_MAX_MISSING_FILES = 20
# Large pages save a tenth of the time to write and scan a store, but would make the smallest one 700 kB.
_LARGE_FILE = 16 * MB
_LARGE_PAGE = 1 << 16
_SMALL_PAGE = 1 << 14

Read = Callable[[ReadContext], Iterable[Exchange]]


def build_store(
    file: Path,
    read: Read,
    settings: Settings,
    schema: Schema | None,
    rules: Sequence[DecryptRule] = (),
    capture_file: Path | None = None,
) -> None:
    """Write what `read` yields to a new file. Raises LimitExceeded if the capture is larger than the settings allow.

    `capture_file` is the file that `read` reads, if it is one. A large HAR is then read on all cores.
    """
    if not rules:
        # A schema's classes cannot be sent to another process, so with one the file is not read in parts.
        file_in_parts = None if schema else capture_file
        _write(file, read, settings, schema, decryptor=None, file_in_parts=file_in_parts)
        return
    from capsift.decryption.decryptor import Decryptor

    decryptor = Decryptor(rules, settings.max_body_bytes)
    _write(file, read, settings, schema, decryptor)
    # A late exchange may prove a key right that was not trusted for earlier ones. A second pass then decrypts those.
    if decryptor.evidence.take_late_confirmations():
        file.unlink()
        _write(file, read, settings, schema, decryptor)


def _write(
    file: Path,
    read: Read,
    settings: Settings,
    schema: Schema | None,
    decryptor: "Decryptor | None",
    file_in_parts: Path | None = None,
) -> None:
    """Write the store in one pass. `file_in_parts` is the capture's file, if workers may read it in parts."""
    context = ReadContext(settings)
    is_large = file_in_parts is not None and file_in_parts.stat().st_size >= _LARGE_FILE
    page_size = _LARGE_PAGE if is_large else _SMALL_PAGE
    # A cached statement would keep its batch of bodies in memory.
    db = sqlite_files.open_draft(file, page_size=page_size, check_same_thread=False, cached_statements=0)
    with closing(db), background_thread() as background, FailureLog() as failures:
        writer = StoreWriter(db, settings, schema, background, decryptor)
        if file_in_parts:
            _put_parts(writer, file_in_parts, file.parent, context)
        _put_remaining(writer, read, context)
        writer.finish(_facts_of(context, failures))
        db.commit()


def _put_parts(writer: StoreWriter, capture_file: Path, scratch: Path, context: ReadContext) -> None:
    """Write as much of the file as can be read in parts, and note in the context how much that is."""
    from .parallel_read import results_of_parts

    with closing(results_of_parts(capture_file, scratch, context.settings)) as results:
        for part, result in results:
            so_far = context.already_read
            writer.put_rows(so_far.exchange_count, result.rows, result.evidence, result.content_bytes)
            context.already_read = AlreadyRead(
                start=so_far.start or part.start,  # keep the first part's start, once it is set
                end=part.end,
                exchange_count=so_far.exchange_count + len(result.rows.heads),
            )
            for note in result.notes:
                context.note(note)
            context.missing_files += result.missing_files
            _check_limits(context.already_read.exchange_count, writer, context)


def _put_remaining(writer: StoreWriter, read: Read, context: ReadContext) -> None:
    """Write the exchanges that were not read in parts. `read` leaves out the entries of `context.already_read`."""
    entry_count = context.already_read.exchange_count
    for exchange in read(context):
        writer.put(entry_count, exchange)
        entry_count += 1
        _check_limits(entry_count, writer, context)
    writer.flush()
    _check_limits(entry_count, writer, context)  # again, since the last bodies have only now been unpacked


def _facts_of(context: ReadContext, failures: FailureLog) -> StoreFacts:
    return StoreFacts(
        format=context.format,
        producer=context.producer,
        notes=context.notes,
        missing_files=context.missing_files[:_MAX_MISSING_FILES],
        failures=failures.notes,
        has_stripped_headers=context.has_stripped_headers,
    )


def _check_limits(entry_count: int, writer: StoreWriter, context: ReadContext) -> None:
    settings = context.settings
    if entry_count > settings.max_entries:
        raise LimitExceeded(
            f"The capture has more than {settings.max_entries} entries (max_entries). "
            "Export a part of it, or raise the limit."
        )
    if writer.bytes_seen > settings.max_capture_mb * MB:
        raise context.too_large()
