"""The files in an HTTP exchange: downloads, uploads, and those carved from bodies and WebSocket messages."""

import email.message
import re
from collections.abc import Iterator
from typing import NamedTuple

from capsift.content.decoder_input import Content
from capsift.content.decoders.multipart import Multipart
from capsift.content.form_syntax import unquote
from capsift.content.text import looks_like_text, well_formed
from capsift.model import Exchange, Message, Side

from .carver import Carved, carve
from .extractors import FILE_EXTRACTORS
from .transfer import CARVED, Transfer, TransferredFile

_ARGUMENT_TYPES = ("json", "urlencoded", "grpc", "protobuf", "graphql", "text/plain", "text/xml")
"""A request body whose media type has one of these words holds the arguments of a call. Only in a PUT is it a file."""
_PARTIAL_CONTENT = 206
# A Content-Disposition's `; filename="a.pdf"`, but not its `filename*=`.
_PLAIN_FILE_NAME = re.compile(r';\s*filename=(?:"(?:[^"\\]|\\.)*"|[^;]*)')


class _BodyFile(NamedTuple):
    name: str
    claimed_type: str
    data: bytes


def files(exchange: Exchange, largest: int) -> Iterator[TransferredFile]:
    """Yield the files that the exchange transferred. No file of more than `largest` bytes is carved."""
    for side, message in exchange.sides():
        with FILE_EXTRACTORS.guarding("http"):
            for file in _files_in_body(exchange, side, message):
                yield TransferredFile(_transfer(exchange, side, file.name, "http", file.claimed_type), file.data)
                yield from _embedded_files(exchange, side, file, largest)
    yield from _websocket_files(exchange, largest)


def _files_in_body(exchange: Exchange, side: Side, message: Message) -> Iterator[_BodyFile]:
    """Yield the body as one file. But a form gives its uploads instead, and the arguments of a call give nothing."""
    if not message.body.data:
        return
    if side == "request":
        form = Multipart.read(Content.of(message))
        if form:
            yield from _uploads(form)
            return
        has_argument_type = any(word in message.mime for word in _ARGUMENT_TYPES)
        if has_argument_type and exchange.method != "PUT":
            return
    yield _BodyFile(_file_name(exchange, message), message.content_type, message.body.data)


def _uploads(form: Multipart) -> Iterator[_BodyFile]:
    for part in form.parts:
        if part.filename is not None and part.content.data:
            yield _BodyFile(part.filename or part.name, part.content.content_type, part.content.data)


def _file_name(exchange: Exchange, message: Message) -> str:
    disposition = message.header("content-disposition")
    if disposition:
        if "filename*=" in disposition:  # the real name, beside which `filename` is a stand-in in ASCII
            disposition = _PLAIN_FILE_NAME.sub("", disposition)
        headers = email.message.Message()
        headers["content-disposition"] = disposition
        name = headers.get_filename()
        if name:
            return well_formed(name)
    url = exchange.target
    last_segment = url.path.rpartition("/")[2]
    if url.authority and last_segment:
        return unquote(last_segment)
    return "index"


def _embedded_files(exchange: Exchange, side: Side, outer: _BodyFile, largest: int) -> Iterator[TransferredFile]:
    """Yield the files that are carved from inside a binary body: found by their signatures and structure."""
    if looks_like_text(outer.data):
        return
    for start, end, extension in _carve_guarded(outer.data, largest):
        is_body_itself = start == 0
        if not is_body_itself:
            name = f"{outer.name}-at-{start}.{extension}"
            yield TransferredFile(_transfer(exchange, side, name, CARVED), outer.data[start:end])


def _websocket_files(exchange: Exchange, largest: int) -> Iterator[TransferredFile]:
    for number, message in enumerate(exchange.messages):
        if message.kind != "binary":
            continue
        for start, end, extension in _carve_guarded(message.data, largest):
            name = f"message-{number}.{extension}"
            yield TransferredFile(_transfer(exchange, message.side, name, CARVED), message.data[start:end])


def _carve_guarded(data: bytes, largest: int) -> Iterator[Carved]:
    with FILE_EXTRACTORS.guarding(CARVED):
        yield from carve(data, 0, len(data), largest)


def _transfer(exchange: Exchange, side: Side, name: str, source: str, claimed_type: str = "") -> Transfer:
    if side == "request":
        origin = f"upload to {exchange.url}"
        frames = exchange.request_frames
        complete = exchange.request.body.complete
    else:
        origin = exchange.url
        frames = exchange.response_frames
        complete = exchange.response.body.complete and not _is_part_of_a_download(exchange)
    if source == CARVED:
        complete = True  # only whole files are carved
    first_and_last = sorted(set(frames[:1] + frames[-1:]))
    return Transfer(name, source, origin, first_and_last, exchange.started, complete, claimed_type)


def _is_part_of_a_download(exchange: Exchange) -> bool:
    if exchange.status != _PARTIAL_CONTENT:
        return False
    size = len(exchange.response.body.data)
    return exchange.response.header("content-range") != f"bytes 0-{size - 1}/{size}"
