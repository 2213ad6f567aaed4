"""Rewrites a multipart body part by part, and leaves its framing as it was sent."""

import base64
import binascii
import quopri
import re
from collections.abc import Callable
from email.parser import BytesHeaderParser
from email.utils import collapse_rfc2231_value
from typing import NamedTuple

from capsift.codecs.encodings.base64 import from_base64
from capsift.content.decoder_input import Content
from capsift.content.form_syntax import boundary_of
from capsift.redaction.pseudonyms import CannotClean

# A part's headers up to the empty line, and what follows it.
_PART = re.compile(rb"(?P<head>(?:[^\r\n]+\r?\n)*+\r?\n)(?P<payload>.*)", re.DOTALL)
_CONTENT_LENGTH = re.compile(rb"(?im)^(?P<name>content-length:[ \t]*)[0-9]+")
_PLAIN_ENCODINGS = ("", "7bit", "8bit", "binary")

Rewrite = Callable[[Content, str], bytes]
"""Takes content and the name of its field, and returns its new bytes."""


class _PartHeaders(NamedTuple):
    field_name: str
    content_type: str
    transfer_encoding: str
    is_email: bool


def rewrite_parts(content: Content, new_boundary: bytes, rewrite: Rewrite) -> bytes:
    """Return the body with each part passed through `rewrite`, and with the new boundary.

    Raises CannotClean if the body has no boundary, or a part's transfer encoding is unknown or damaged.
    """
    boundary = boundary_of(content.content_type).encode()
    if not boundary or not new_boundary:
        raise CannotClean
    preamble, lines_and_parts = _split(content.data, boundary)
    rewritten = [rewrite(Content(preamble), "")]
    for line, part in lines_and_parts:
        rewritten.append(line.replace(b"--" + boundary, b"--" + new_boundary, 1))
        is_closing_line = line.strip() == b"--%s--" % boundary
        if is_closing_line or not part:  # what follows has no headers
            rewritten.append(rewrite(Content(part), ""))
        else:
            rewritten.append(_rewritten_part(part, content.charset, rewrite))
    return b"".join(rewritten)


def _split(data: bytes, boundary: bytes) -> tuple[bytes, list[tuple[bytes, bytes]]]:
    """Return what precedes the first `--boundary` or `--boundary--` line, and each such line with what follows it."""
    # The line is a group, so `split` gives lines and parts in turn.
    delimiter = re.compile(rb"((?:\A|\r?\n)--%s(?:--)?[ \t]*(?:\r?\n|\Z))" % re.escape(boundary))
    preamble, *pieces = delimiter.split(data)
    return preamble, list(zip(pieces[::2], pieces[1::2], strict=True))


def _rewritten_part(part: bytes, charset: str, rewrite: Rewrite) -> bytes:
    """Return one part with its headers and its payload rewritten, in the same transfer encoding."""
    match = _PART.fullmatch(part)
    if not match:
        return rewrite(Content(part, "text/plain"), "")  # headers alone
    headers = _parse_headers(match["head"])
    data = _decoded(match["payload"], headers.transfer_encoding)
    if headers.is_email and headers.transfer_encoding in _PLAIN_ENCODINGS:
        new_data = _rewritten_part(data, charset, rewrite)  # an attached e-mail has headers and an encoding of its own
    else:
        new_data = rewrite(Content(data, headers.content_type, charset), headers.field_name)
    new_head = rewrite(Content(match["head"], "text/plain"), "")
    if new_data == data:
        return new_head + match["payload"]
    new_payload = _encoded(new_data, headers.transfer_encoding)
    return _with_content_length(new_head, len(new_payload)) + new_payload


def _parse_headers(head: bytes) -> _PartHeaders:
    headers = BytesHeaderParser().parsebytes(head)
    content_type = str(headers.get("content-type", ""))
    if not content_type and headers.get_filename() is None:
        content_type = "text/plain"
    return _PartHeaders(
        field_name=collapse_rfc2231_value(headers.get_param("name", "", "content-disposition")),
        content_type=content_type,
        transfer_encoding=str(headers.get("content-transfer-encoding", "")).strip().lower(),
        is_email=headers.get_content_type() == "message/rfc822",
    )


def _with_content_length(head: bytes, length: int) -> bytes:
    """Return the headers with this number in their Content-Length, if they have one."""
    return _CONTENT_LENGTH.sub(rb"\g<name>%d" % length, head)


def _decoded(payload: bytes, encoding: str) -> bytes:
    if encoding in _PLAIN_ENCODINGS:
        return payload
    if encoding == "quoted-printable":
        return quopri.decodestring(payload)
    if encoding == "base64" and (data := from_base64(payload)) is not None:
        return data
    raise CannotClean


def _encoded(data: bytes, encoding: str) -> bytes:
    if encoding == "quoted-printable":
        return b"\r\n".join(map(_quoted_printable_line, data.split(b"\r\n")))
    if encoding == "base64":
        return base64.encodebytes(data).rstrip().replace(b"\n", b"\r\n")
    return data


def _quoted_printable_line(line: bytes) -> bytes:
    """Return one line encoded, with CRLF for its soft breaks, and with any lone CR or LF in it escaped."""
    return binascii.b2a_qp(line, istext=False).replace(b"=\n", b"=\r\n")
