"""Charles' own session formats, less the rows for its Web Interface, which hold its password and earlier exports."""

import csv
import io
import json
import mmap
import re
import shutil
import tempfile
import zipfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import IO

from capsift import paths, progress
from capsift.errors import InvalidParameter, NetworkError
from capsift.formats.charles import transaction_members
from capsift.formats.spreadsheet import spreadsheet_cell
from capsift.model import Url
from capsift.proxy.interface import NATIVE_FORMATS
from capsift.settings import Settings

from .session_reader import is_own_host
from .web_interface import WebInterface

IsOwn = Callable[[str], bool]
Span = tuple[int, int]

# Both patterns pass over bodies, in which an earlier export may be nested.
_XML_PARTS = re.compile(rb'(?s)<!\[CDATA\[.*?\]\]>|(?P<open><transaction\b(?:"[^"]*"|[^">])*>)|</transaction>')
_TRACE_PARTS = re.compile(
    rb"(?ms):<<(--EOF-[^\r\n]*)\r?\n.*?\1|^(?P<start>Method: )|^Host: (?P<host>[^\r\n:]*)",
)
_NUMBER = re.compile(r"-[\d.]*")


def export(web: WebInterface, settings: Settings, format: str, target: Path) -> list[str]:
    if format not in NATIVE_FORMATS:
        raise InvalidParameter(f"Charles' own formats are {', '.join(NATIVE_FORMATS)}.")
    with tempfile.TemporaryFile(dir=paths.cache_dir(settings)) as whole:
        with web.export("download" if format in ("chlz", "chls") else f"export-{format}") as (body, download):
            shutil.copyfileobj(body, whole)
        if download.fault or not download.size:
            raise NetworkError(f"Charles' export failed: {download.fault or 'it is empty'}. Nothing was written.")
        whole.seek(0)
        with target.open("w+b") as cleaned:
            notes = _clean(format, whole, cleaned, lambda host: is_own_host(host, settings))
            if format in ("chls", "chlz", "trace") and not zipfile.is_zipfile(whole) and web.credentials:
                _blot(cleaned, web.credentials.encode())
    return notes


def _clean(format: str, whole: IO[bytes], cleaned: IO[bytes], is_own: IsOwn) -> list[str]:
    if format == "csv":
        _copy_table(whole, cleaned, is_own)
    elif format in ("xml", "trace"):
        with mmap.mmap(whole.fileno(), 0, access=mmap.ACCESS_READ) as data:
            own_rows = _own_transactions if format == "xml" else _own_records
            _copy_without(whole, list(own_rows(data, is_own)), cleaned)
    elif whole.read(2) == b"PK":
        _copy_archive(whole, cleaned, is_own)
        if format == "chls":
            return ["This Charles saves sessions as .chlz. Give the file that suffix before opening it in Charles."]
    else:
        _copy_without(whole, [], cleaned)
        return [
            "This Charles saves sessions as .chls, from which capsift's own calls cannot be removed. "
            "Their Web Interface password is overwritten."
        ]
    return []


def _own_transactions(data: mmap.mmap, is_own: IsOwn) -> Iterator[Span]:
    start = None
    for part in _XML_PARTS.finditer(data):
        if tag := part["open"]:
            host = re.search(rb'\shost="([^"]*)"', tag)
            start = part.start() if host and is_own(host[1].decode("latin-1")) else None
        if start is not None and (tag.endswith(b"/>") if tag else data[part.start() + 1] == ord("/")):
            yield start, part.end()
            start = None
    if data.rfind(b"charles-session", max(len(data) - 64, 0)) < 0:
        raise NetworkError("Charles' export broke off. Nothing was written.")


def _own_records(data: mmap.mmap, is_own: IsOwn) -> Iterator[Span]:
    start, is_ours = 0, False
    for part in _TRACE_PARTS.finditer(data):
        if part["start"]:
            if is_ours:
                yield start, part.start()
            start, is_ours = part.start(), False
        elif part["host"]:
            is_ours = is_own(part["host"].decode("latin-1"))
    if is_ours:
        yield start, len(data)


def _copy_without(whole: IO[bytes], spans: Iterable[Span], cleaned: IO[bytes]) -> None:
    whole.seek(0)
    for start, end in spans:
        while chunk := whole.read(min(start - whole.tell(), 1 << 20)):
            progress.checkpoint()
            cleaned.write(chunk)
        whole.seek(end)
    shutil.copyfileobj(whole, cleaned)


def _copy_table(whole: IO[bytes], cleaned: IO[bytes], is_own: IsOwn) -> None:
    """The URL is the first column. Latin-1 carries every byte through as it is."""
    source, target = (io.TextIOWrapper(file, "latin-1", newline="") for file in (whole, cleaned))
    rows = (row for row in csv.reader(source) if not (row and is_own(Url.parse(row[0]).host)))
    csv.writer(target).writerows(
        [cell if _NUMBER.fullmatch(cell) else spreadsheet_cell(cell) for cell in row] for row in rows
    )
    source.detach()
    target.detach()


def _copy_archive(whole: IO[bytes], cleaned: IO[bytes], is_own: IsOwn) -> None:
    """Transactions are numbered again, since Charles may not expect gaps."""
    try:
        with zipfile.ZipFile(whole) as source, zipfile.ZipFile(cleaned, "w", zipfile.ZIP_DEFLATED) as target:
            numbers: dict[str, int] = {}
            for name in transaction_members(source):
                if not is_own(str(json.loads(source.read(name), strict=False).get("host"))):
                    numbers[name.partition("-")[0]] = len(numbers)
            for name in source.namelist():
                progress.checkpoint()
                old, _, rest = name.partition("-")
                if old in numbers or not old.isdecimal():
                    data = source.read(name)
                    if rest == "meta.json":
                        data = re.sub(rb'("bodyFile"\s*:\s*")\d+-', rb"\g<1>%d-" % numbers[old], data)
                    target.writestr(f"{numbers[old]}-{rest}" if old in numbers else name, data)
    except (zipfile.BadZipFile, ValueError):
        raise NetworkError("Charles' export is damaged or broke off. Nothing was written.") from None


def _blot(file: IO[bytes], secret: bytes) -> None:
    """In place and at the same length, which a Java stream needs."""
    file.flush()
    with mmap.mmap(file.fileno(), 0) as data:
        at = 0
        while (at := data.find(b"Basic " + secret, at)) >= 0:
            at += len(b"Basic ")
            data[at : at + len(secret)] = b"*" * len(secret)
