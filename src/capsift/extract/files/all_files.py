"""Collects the files of a capture's packets and exchanges, and works out the type of each."""

import hashlib
import mimetypes
from collections.abc import Iterator

from msgspec import Struct

from capsift.content.text import looks_like_text
from capsift.model import mime_of
from capsift.packets.capture import PacketCapture
from capsift.store.reader import ExchangeStore

from .file_names import has_extension
from .transfer import Transfer

_TYPES = mimetypes.MimeTypes()  # without the system's own tables, so that names are the same everywhere
_UNKNOWN_TYPE = "application/octet-stream"
_SIGNATURE_BYTES = 8192


class ExtractedFile(Struct):
    name: str
    """The name as the traffic gave it, so not safe as a path."""
    mime: str
    """The type that its content shows, or else the type that it was sent as."""
    size: int
    sha256: str
    source: str
    """The protocol that carried the file, or `carved` if it was recognised by its bytes within other data."""
    origin: str
    """The URL or the connection."""
    index: int | None = None
    """The index of its request, for a file in HTTP."""
    frames: list[int] = []
    """The first and the last frame that carried it."""
    time: float | None = None
    complete: bool = True
    claimed: str = ""
    """The type that it was sent as, if its content is of another type."""


def all_files(
    store: ExchangeStore, packets: PacketCapture | None, largest: int
) -> Iterator[tuple[ExtractedFile, bytes]]:
    """Yield each file with its content: those of other protocols first, then HTTP's in the order of the requests.

    `largest` limits the bytes of a file that is carved out of an HTTP body or a WebSocket message.
    """
    from . import http_files, packet_files

    if packets:
        for transfer, data in packet_files.files(packets):
            yield _describe(transfer, data), data
    for exchange in store.exchanges():
        for transfer, data in http_files.files(exchange, largest):
            yield _describe(transfer, data, exchange.index), data


def _describe(transfer: Transfer, data: bytes, index: int | None = None) -> ExtractedFile:
    claimed = mime_of(transfer.claimed_type)
    mime = _media_type(data, claimed, transfer.name)
    if claimed in (mime, _UNKNOWN_TYPE):
        claimed = ""  # only a claim that the content contradicts is reported
    name = transfer.name
    if not has_extension(name) and mime != _UNKNOWN_TYPE:
        name += _TYPES.guess_extension(mime) or ""
    return ExtractedFile(
        name=name,
        mime=mime,
        size=len(data),
        sha256=hashlib.sha256(data).hexdigest(),
        source=transfer.source,
        origin=transfer.origin,
        index=index,
        frames=transfer.frames,
        time=transfer.time,
        complete=transfer.complete,
        claimed=claimed,
    )


def _media_type(data: bytes, claimed: str, name: str) -> str:
    """Return the file's media type.

    Binary data is known by its signature. Text has none, so its claimed type or its name decides.
    """
    import filetype

    if not looks_like_text(data) or data.startswith(b"%PDF"):
        return filetype.guess_mime(data[:_SIGNATURE_BYTES]) or claimed or _UNKNOWN_TYPE
    if claimed:
        return claimed
    # Only the extension is passed, since a whole name would be parsed as a URL.
    extension = name.rpartition(".")[2] if "." in name else ""
    by_name, _encoding = _TYPES.guess_type(f"file.{extension}")
    return by_name or "text/plain"
