"""The files that a capture holds."""

import hashlib
import mimetypes
from collections.abc import Iterator
from email.message import Message as MailHeaders
from pathlib import Path

import msgspec
from msgspec import Struct

from capsift.content.decoders.multipart import Multipart
from capsift.content.field import Content
from capsift.content.forms import unquote
from capsift.content.text import looks_like_text, well_formed
from capsift.model import Exchange, Message, Side, mime_of
from capsift.packets.capture import PacketCapture
from capsift.store.reader import ExchangeStore

from .carver import carve
from .transfer import Transfer
from .transfers import transfers

_NO_FILES = ("json", "urlencoded", "grpc", "protobuf", "graphql", "text/plain", "text/xml")
"""In a request, these are a call's arguments."""
_TYPES = mimetypes.MimeTypes()  # without the system's own tables, so that names are the same everywhere


class ExtractedFile(Struct):
    name: str
    """As the traffic gave it, so not safe as a path."""
    mime: str
    """By its content where that tells, otherwise as claimed."""
    size: int
    sha256: str
    source: str
    origin: str
    index: int | None = None
    frames: list[int] = []
    time: float | None = None
    complete: bool = True
    claimed: str = ""
    """The type that it was sent as, where its content is of another."""


def all_files(
    store: ExchangeStore, packets: PacketCapture | None, largest: int
) -> Iterator[tuple[ExtractedFile, bytes]]:
    """One at a time: those of other protocols first, then HTTP's in the order of the requests."""
    if packets:
        for transfer, data in _cached_transfers(packets):
            yield _described(transfer, data), data
    for exchange in store.exchanges():
        for transfer, data in _in_exchange(exchange, largest):
            yield _described(transfer, data, exchange.index), data


def _cached_transfers(packets: PacketCapture) -> Iterator[tuple[Transfer, bytes]]:
    """The files outside HTTP, in the order of their frames."""

    def build(draft: Path) -> None:
        listed = []
        for transfer, data in transfers(packets.index, packets.payloads, draft):
            file = draft / hashlib.sha256(data).hexdigest()
            if transfer.source != "carved" or not file.exists():
                file.write_bytes(data)
                listed.append((transfer, file.name))
        listed.sort(key=lambda entry: entry[0].frames[:1])
        (draft / "listing").write_bytes(msgspec.msgpack.encode(listed))

    folder = packets.part("transfers", build, packets.index.settings.max_body_mb)
    listed = msgspec.msgpack.decode((folder / "listing").read_bytes(), type=list[tuple[Transfer, str]])
    for transfer, digest in listed:
        yield transfer, (folder / digest).read_bytes()


def _described(transfer: Transfer, data: bytes, index: int | None = None) -> ExtractedFile:
    import filetype

    claimed, name = mime_of(transfer.claimed_type), transfer.name
    is_text = looks_like_text(data) and not data.startswith(b"%PDF")
    seen = None if is_text else filetype.guess_mime(data[:8192])
    by_name = _TYPES.guess_type("file" + name[name.rfind(".") :])[0] if is_text else None
    mime = seen or claimed or by_name or ("text/plain" if is_text else "application/octet-stream")
    if "." not in name[-12:] and mime != "application/octet-stream":
        name += _TYPES.guess_extension(mime) or ""
    file = ExtractedFile(
        name, mime, len(data), hashlib.sha256(data).hexdigest(), transfer.source, transfer.origin, index
    )
    file.frames, file.time, file.complete = transfer.frames, transfer.time, transfer.complete
    file.claimed = claimed if claimed not in (mime, "application/octet-stream") else ""
    return file


def _in_exchange(exchange: Exchange, largest: int) -> Iterator[tuple[Transfer, bytes]]:
    for side, message in exchange.sides():
        for name, claimed, data in _in_message(exchange, side, message):
            yield _transfer(exchange, side, name, "http", claimed), data
            for start, end, extension in carve(data, 0, len(data), largest) if not looks_like_text(data) else ():
                if start:
                    yield _transfer(exchange, side, f"{name}-at-{start}.{extension}", "carved"), data[start:end]
    for number, said in enumerate(exchange.messages):
        for start, end, extension in carve(said.data, 0, len(said.data), largest) if said.kind == "binary" else ():
            yield _transfer(exchange, said.side, f"message-{number}.{extension}", "carved"), said.data[start:end]


def _in_message(exchange: Exchange, side: Side, message: Message) -> Iterator[tuple[str, str, bytes]]:
    """Name, claimed type and content."""
    data = message.body.data
    if not data:
        return
    if side == "request" and (form := Multipart.read(Content.of(message))):
        uploads = (part for part in form.parts if part.filename is not None and part.content.data)
        yield from ((part.filename or part.name, part.content.content_type, part.content.data) for part in uploads)
    elif side == "response" or exchange.method == "PUT" or not any(word in message.mime for word in _NO_FILES):
        yield _name(exchange, message), message.content_type, data


def _name(exchange: Exchange, message: Message) -> str:
    if disposition := message.header("content-disposition"):
        headers = MailHeaders()
        headers["content-disposition"] = disposition
        if name := headers.get_filename():
            return well_formed(name)
    url = exchange.target
    return (unquote(url.path.rpartition("/")[2]) if url.authority else "") or "index"


def _transfer(exchange: Exchange, side: Side, name: str, source: str, claimed: str = "") -> Transfer:
    frames = exchange.request_frames if side == "request" else exchange.response_frames
    complete = source == "carved" or (exchange.side(side).body.complete and (side == "request" or _is_whole(exchange)))
    origin = exchange.url if side == "response" else f"upload to {exchange.url}"
    return Transfer(name, source, origin, sorted({*frames[:1], *frames[-1:]}), exchange.started, complete, claimed)


def _is_whole(exchange: Exchange) -> bool:
    size = len(exchange.response.body.data)
    return exchange.status != 206 or exchange.response.header("content-range") == f"bytes 0-{size - 1}/{size}"
