"""Saves the session in Charles' own formats.

capsift's own requests to the Web Interface are left out, since they hold its password and earlier exports.
"""

import csv
import io
import json
import mmap
import re
import shutil
import tempfile
import zipfile
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import IO, NamedTuple

from capsift import paths, progress
from capsift.content.csv_cell_limit import allow_long_cells
from capsift.errors import InvalidParameter, NetworkError
from capsift.formats.chlz_members import transaction_members
from capsift.formats.csv_formula_guard import spreadsheet_cell
from capsift.model import Url
from capsift.proxy.interface import NATIVE_FORMATS
from capsift.settings import MB, Settings

from .session_reader import is_own_host
from .web_interface import WebInterface

IsOwnHost = Callable[[str], bool]

# The tags around each transaction of an XML export. The first alternative skips a body, in which an earlier export may
# be nested.
_XML_TOKEN = re.compile(
    rb"""
      <!\[CDATA\[ .*? \]\]>
    | (?P<start_tag> <transaction\b (?: "[^"]*" | [^">] )* > )
    | (?P<end_tag> </transaction> )
    """,
    re.DOTALL | re.VERBOSE,
)
# The `Method:` and `Host:` lines of a trace's records. Here too the first alternative skips a body, which runs from
# a line such as `Response-Body:<<--EOF-17-` to the next `--EOF-17-`.
_TRACE_TOKEN = re.compile(
    rb"""
      :<< (?P<delimiter> --EOF-[^\r\n]* ) \r?\n .*? (?P=delimiter)
    | ^(?P<record_start> Method:[ ] )
    | ^Host:[ ] (?P<host> [^\r\n:]* )
    """,
    re.DOTALL | re.MULTILINE | re.VERBOSE,
)
_HOST_ATTRIBUTE = re.compile(rb'\shost="(?P<host>[^"]*)"')
# As in `"bodyFile": "7-res.json"`, by which a transaction's meta.json names the member that holds a body.
_BODY_FILE_NUMBER = re.compile(rb'("bodyFile"\s*:\s*")\d+-')
_DASH_OR_NEGATIVE_NUMBER = re.compile(r"-[\d.]*")
_XML_TAIL_BYTES = 64
_ZIP_MAGIC = b"PK"
# Whichever of these is asked for, Charles sends the format that its version uses: .chlz, a zip, or .chls, a Java
# object stream.
_SESSION_FORMATS = ("chlz", "chls")


class _Span(NamedTuple):
    start: int
    end: int


def export(web: WebInterface, settings: Settings, format: str, target: Path) -> list[str]:
    """Write the session to `target`, and return notes for `coverage`. Raises NetworkError if the export breaks off."""
    if format not in NATIVE_FORMATS:
        raise InvalidParameter(f"Charles' own formats are {', '.join(NATIVE_FORMATS)}.")
    with tempfile.TemporaryFile(dir=paths.cache_dir(settings)) as original:
        _download(web, format, original)
        original.seek(0)
        with target.open("w+b") as cleaned:
            notes = _copy_user_traffic(format, original, cleaned, partial(is_own_host, settings=settings))
            if web.credentials and _may_still_hold_password(format, original):
                _overwrite_credentials(cleaned, web.credentials.encode())
    return notes


def _download(web: WebInterface, format: str, file: IO[bytes]) -> None:
    command = "download" if format in _SESSION_FORMATS else f"export-{format}"
    with web.export(command) as download:
        shutil.copyfileobj(download, file)
    if download.failure or not download.size:
        raise NetworkError(f"Charles' export failed: {download.failure or 'it is empty'}. Nothing was written.")


def _may_still_hold_password(format: str, original: IO[bytes]) -> bool:
    """Return whether the export is a trace or a Java stream, whose copy may keep the Web Interface's password."""
    if zipfile.is_zipfile(original):
        return False
    return format == "trace" or format in _SESSION_FORMATS


def _copy_user_traffic(format: str, original: IO[bytes], cleaned: IO[bytes], is_own: IsOwnHost) -> list[str]:
    """Copy the export without capsift's own requests, and return notes for `coverage`."""
    if format in _SESSION_FORMATS:
        return _copy_session(format, original, cleaned, is_own)
    if format == "csv":
        _copy_csv(original, cleaned, is_own)
        return []
    find_own_spans = _own_xml_transactions if format == "xml" else _own_trace_records
    with mmap.mmap(original.fileno(), 0, access=mmap.ACCESS_READ) as data:
        own_spans = list(find_own_spans(data, is_own))
    _copy_without_spans(original, own_spans, cleaned)
    return []


def _copy_session(asked_format: str, original: IO[bytes], cleaned: IO[bytes], is_own: IsOwnHost) -> list[str]:
    """Copy a .chlz or .chls, whichever Charles has sent, and return notes for `coverage`."""
    is_chlz = original.read(len(_ZIP_MAGIC)) == _ZIP_MAGIC
    if not is_chlz:
        original.seek(0)
        shutil.copyfileobj(original, cleaned)
        return [
            "This Charles saves sessions as .chls, from which capsift's own calls cannot be removed. "
            "Their Web Interface password is overwritten."
        ]
    _copy_archive(original, cleaned, is_own)
    if asked_format == "chls":
        return ["This Charles saves sessions as .chlz. Give the file that suffix before opening it in Charles."]
    return []


def _own_xml_transactions(data: mmap.mmap, is_own: IsOwnHost) -> Iterator[_Span]:
    """Yield the spans of capsift's own transactions. Raises NetworkError if the document lacks its end."""
    for start_tag, span in _xml_transactions(data):
        attribute = _HOST_ATTRIBUTE.search(start_tag)
        if attribute and is_own(attribute["host"].decode("latin-1")):
            yield span
    if b"charles-session" not in data[-_XML_TAIL_BYTES:]:  # the root's end tag
        raise NetworkError("Charles' export broke off. Nothing was written.")


def _xml_transactions(data: mmap.mmap) -> Iterator[tuple[bytes, _Span]]:
    """Yield the start tag of each `<transaction>` element, and the span of the whole element."""
    unclosed = None
    for token in _XML_TOKEN.finditer(data):
        start_tag = token["start_tag"]
        if start_tag:
            unclosed = token
        is_self_closing = start_tag and start_tag.endswith(b"/>")
        if unclosed and (is_self_closing or token["end_tag"]):
            yield unclosed["start_tag"], _Span(unclosed.start(), token.end())
            unclosed = None


def _own_trace_records(data: mmap.mmap, is_own: IsOwnHost) -> Iterator[_Span]:
    """Yield the spans of capsift's own records. A record runs from one `Method:` line to the next."""
    record_start = 0
    is_own_record = False
    for token in _TRACE_TOKEN.finditer(data):
        if token["record_start"]:
            if is_own_record:
                yield _Span(record_start, token.start())
            record_start = token.start()
            is_own_record = False
        elif token["host"]:
            is_own_record = is_own(token["host"].decode("latin-1"))
    if is_own_record:
        yield _Span(record_start, len(data))


def _copy_without_spans(original: IO[bytes], spans: Iterable[_Span], cleaned: IO[bytes]) -> None:
    original.seek(0)
    for span in spans:
        _copy_up_to(span.start, original, cleaned)
        original.seek(span.end)
    shutil.copyfileobj(original, cleaned)


def _copy_up_to(offset: int, original: IO[bytes], cleaned: IO[bytes]) -> None:
    for position in range(original.tell(), offset, MB):
        progress.checkpoint()
        cleaned.write(original.read(min(MB, offset - position)))


def _copy_csv(original: IO[bytes], cleaned: IO[bytes], is_own: IsOwnHost) -> None:
    """Copy a CSV export without capsift's own requests, and with its cells guarded against running as formulas.

    The URL is the first column. Latin-1 carries every byte through as it is.
    """
    allow_long_cells()
    source = io.TextIOWrapper(original, "latin-1", newline="")
    target = io.TextIOWrapper(cleaned, "latin-1", newline="")
    writer = csv.writer(target)
    for row in csv.reader(source):
        is_own_row = row and is_own(Url.parse(row[0]).host)
        if not is_own_row:
            writer.writerow([_safe_cell(cell) for cell in row])
    source.detach()  # or the wrappers would close the caller's files
    target.detach()


def _safe_cell(cell: str) -> str:
    """Return the cell so that a spreadsheet does not take it for a formula."""
    if _DASH_OR_NEGATIVE_NUMBER.fullmatch(cell):
        return cell
    return str(spreadsheet_cell(cell))


def _copy_archive(original: IO[bytes], cleaned: IO[bytes], is_own: IsOwnHost) -> None:
    """Copy a .chlz without capsift's own requests.

    A transaction's members are named like `7-meta.json`. They are renumbered, since Charles may not expect gaps.
    """
    try:
        with zipfile.ZipFile(original) as source, zipfile.ZipFile(cleaned, "w", zipfile.ZIP_DEFLATED) as target:
            new_numbers = _renumber_user_transactions(source, is_own)
            for name in source.namelist():
                progress.checkpoint()
                old_number, _, part = name.partition("-")
                if old_number in new_numbers:
                    _write_member(target, new_numbers[old_number], part, source.read(name))
                elif not old_number.isdecimal():  # it belongs to no transaction
                    target.writestr(name, source.read(name))
    except (zipfile.BadZipFile, ValueError):
        raise NetworkError("Charles' export is damaged or broke off. Nothing was written.") from None


def _renumber_user_transactions(archive: zipfile.ZipFile, is_own: IsOwnHost) -> dict[str, int]:
    """Return the new number of each transaction that stays, by its old number."""
    new_numbers: dict[str, int] = {}
    for name in transaction_members(archive):
        transaction = json.loads(archive.read(name), strict=False)
        if not is_own(str(transaction.get("host"))):
            old_number = name.partition("-")[0]
            new_numbers[old_number] = len(new_numbers)
    return new_numbers


def _write_member(archive: zipfile.ZipFile, number: int, part: str, data: bytes) -> None:
    """Write one member of a transaction under its new number, and in its meta.json renumber the bodies' names."""
    if part == "meta.json":
        data = _BODY_FILE_NUMBER.sub(rb"\g<1>%d-" % number, data)
    archive.writestr(f"{number}-{part}", data)


def _overwrite_credentials(file: IO[bytes], credentials: bytes) -> None:
    """Overwrite the base64 `credentials` with asterisks, wherever they follow `Basic `.

    Their length stays the same, since a serialized Java stream stores each string's length.
    """
    header_value = b"Basic " + credentials
    masked = b"Basic " + b"*" * len(credentials)
    file.flush()
    with mmap.mmap(file.fileno(), 0) as data:
        position = data.find(header_value, 0)
        while position >= 0:
            end = position + len(header_value)
            data[position:end] = masked
            position = data.find(header_value, end)
