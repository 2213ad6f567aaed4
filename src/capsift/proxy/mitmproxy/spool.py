"""The folder in which the addon leaves a flow file for each state of an exchange.

A file is named `ORDER.ID.VERSION.open` while its exchange is in flight, and `ORDER.ID.VERSION.done` at the end. The
addon removes a file once it has written a later state of that exchange.
"""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO

from capsift import file_replacement
from capsift.formats.read_context import ReadContext
from capsift.formats.readers import mitmproxy
from capsift.model import Exchange
from capsift.proxy.interface import LARGE_BODY_BYTES, LargeBody, SessionRow

from . import large_flows

_IN_FLIGHT = ".open"
_DONE = ".done"


def flow_files(folder: Path) -> list[Path]:
    """Return the files in the order of their requests, and an exchange's states from oldest to newest.

    Sorting by name does that, since the addon pads ORDER and VERSION with zeros.
    """
    return sorted(file for file in folder.iterdir() if file.suffix in (_IN_FLIGHT, _DONE))


def exchange_id(file: Path) -> str:
    _order, flow_id, *_ = file.name.split(".")
    return flow_id


def read_rows(files: Iterable[Path], context: ReadContext) -> Iterator[SessionRow]:
    """Read the rows in the spool files. A file that has been removed meanwhile is skipped."""
    for file in files:
        with suppress(FileNotFoundError), _open(file) as stream:
            for exchange, download in _exchanges_in(stream, context):
                exchange.in_flight = file.suffix == _IN_FLIGHT
                yield SessionRow(exchange_id(file), exchange, download)


def _exchanges_in(stream: IO[bytes], context: ReadContext) -> Iterator[tuple[Exchange, LargeBody | None]]:
    """Yield the file's exchanges, each with a `LargeBody` or None.

    Only the start of a large download is read. Its `LargeBody` says where in the file the whole body lies.
    """
    if os.fstat(stream.fileno()).st_size > LARGE_BODY_BYTES:
        with_download = large_flows.read_download(stream, context)
        if with_download:
            yield with_download
            return
        stream.seek(0)
    for exchange in mitmproxy.read(stream, context):
        yield exchange, None


def _open(file: Path) -> IO[bytes]:
    return file_replacement.retry_while_in_use(lambda: file.open("rb"))


def discard(files: Iterable[Path]) -> int:
    """Delete the files. Returns how many were gone already."""
    gone = 0
    for file in files:
        try:
            file_replacement.retry_while_in_use(file.unlink)
        except FileNotFoundError:
            gone += 1
    return gone
