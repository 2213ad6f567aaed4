"""Reads the exchanges of a file, with whichever reader fits its content."""

import io
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any
from zipfile import ZipFile

from capsift.errors import UnsupportedFormat
from capsift.model import Exchange
from capsift.settings import MB
from capsift.wording import counted

from . import attached_files, containers, unsupported_files
from .detection import Candidate, candidates, captures_by_content, captures_in
from .read_context import ReadContext
from .readers import HEAD_BYTES, READERS, FileHead, supported_formats


def read(path: Path, context: ReadContext) -> Iterator[Exchange]:
    """Yield the exchanges of an HTTP capture, in the file's order.

    Raises UnsupportedFormat if no reader can read it, and LimitExceeded if it is too large.
    """
    if path.stat().st_size > context.settings.max_capture_mb * MB:
        raise context.too_large()
    context.path = path
    with path.open("rb") as file:
        if containers.is_zip(file.peek()):
            with containers.open_archive(file, context) as archive:
                yield from _read_zip(archive, file, context)
        else:
            context.attachment = partial(attached_files.read_file_beside, context)
            yield from _read_stream(partial(containers.open_stream, file, context), context)


def _read_zip(archive: ZipFile, file: io.BufferedReader, context: ReadContext) -> Iterator[Exchange]:
    """Read an archive that is itself a capture, such as a .saz, or else the one capture that the archive holds."""
    readers = candidates(archive)
    _refuse_locked(archive, readers, context)
    context.member_stream = partial(containers.open_member, archive, file, context)
    is_itself_a_capture = bool(readers)
    if is_itself_a_capture:
        context.attachment = partial(containers.read_member, archive, PurePosixPath(), context)
        return _read_with(readers, lambda: archive, context)
    captures = captures_in(archive) or captures_by_content(archive)
    if len(captures) != 1:
        raise _not_one_capture(archive, len(captures), context)
    (member,) = captures
    context.attachment = partial(containers.read_member, archive, PurePosixPath(member).parent, context)
    return _read_stream(partial(context.member_stream, member), context)


def _refuse_locked(archive: ZipFile, readers: list[Candidate], context: ReadContext) -> None:
    """Raise UnsupportedFormat if the members are encrypted, or compressed in an unusual way.

    `readers` only name the likely format in the message. They can be chosen even for a locked archive, since the choice
    rests on the members' names, which are not encrypted.
    """
    name = context.path.name
    if containers.is_encrypted(archive):
        kind = f", as {READERS[readers[0].name].title} may be" if readers else ""
        raise UnsupportedFormat(
            f"{name} is a password-protected zip archive{kind}. capsift takes no password: save it again without "
            "one, or unpack it with 7-Zip and zip its content again."
        )
    if containers.has_unusual_compression(archive):
        raise UnsupportedFormat(f"{name} is compressed in an unusual way. Unpack it, and zip its content again.")


def _not_one_capture(archive: ZipFile, count: int, context: ReadContext) -> UnsupportedFormat:
    refusal = unsupported_files.of_archive(archive, context.path.name)
    if refusal:
        return UnsupportedFormat(f"{context.path.name} is {refusal}")
    if containers.RECOVERED_NOTE in context.notes:
        return containers.damaged_archive(context)
    return UnsupportedFormat(f"The archive holds {count} captures. Unpack it and open one. {supported_formats()}")


def _read_stream(open_stream: Callable[[], io.BufferedReader], context: ReadContext) -> Iterator[Exchange]:
    with open_stream() as stream:
        head = FileHead(stream.read(HEAD_BYTES))
    refusal = unsupported_files.of_stream(head)
    if refusal:
        raise UnsupportedFormat(f"{context.path.name} is {refusal}")
    readers = candidates(head)
    if not readers:
        raise UnsupportedFormat(
            f"{context.path.name} holds no capture that can be read in place. Unpack it first. {supported_formats()}"
        )
    return _read_with(readers, open_stream, context)


def _read_with(readers: list[Candidate], open_input: Callable[[], Any], context: ReadContext) -> Iterator[Exchange]:
    """Read with the first of `readers`, which is the best fit.

    If a reader crashes after some exchanges, those are kept. If it crashes before any, the next reader is tried.
    """
    for name, _ in readers:
        context.format = name
        context.producer = ""
        count = context.already_read.exchange_count  # workers may have read the first parts of a large HAR
        with READERS.guarding(name):
            exchanges: Iterable[Exchange] = READERS[name].read(open_input(), context)
            for exchange in exchanges:
                count += 1
                yield exchange
            return
        # `guarding` has caught and logged an exception of the reader.
        if count:
            context.note(f"The file could be read for {counted(count, '[entry|entries]')} only. The rest is missing.")
            return
    raise UnsupportedFormat(
        f"The reader {readers[0].name} failed on {context.path.name}. Please report it with the log."
    )
