"""Mails and their attachments, from SMTP, POP3 and IMAP."""

import re
from collections.abc import Container, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

from msgspec.structs import replace

from capsift.content.text import well_formed
from capsift.extract.credentials.dialogue import Dialogue
from capsift.extract.files.extractors import FILE_EXTRACTORS, ConnectionExtractor, FileSearch
from capsift.extract.files.transfer import Transfer, TransferredFile, stream_transfer
from capsift.framing.half_stream import HalfStream, Range
from capsift.packets.reassembly.connections import Connection

if TYPE_CHECKING:
    from email.message import Message

# If another command follows a DATA, the server refused the mail. That is how greylisting looks with pipelining.
_SMTP_COMMAND = re.compile(
    rb"(?:DATA\r\n(?!RSET\r\n|QUIT\r\n|MAIL FROM:)|BDAT (?P<chunk_size>\d{1,12})(?P<last> LAST)?\r\n)", re.IGNORECASE
)
_SMTP_COMMAND_LINE = re.compile(b"^" + _SMTP_COMMAND.pattern, re.IGNORECASE | re.MULTILINE)
# With this a client gives up a mail, as it must once the server has refused a chunk.
_RESET = re.compile(rb"(?i)RSET\r\n")
# A reply whose next line is a mail header.
_POP3_REPLY = re.compile(rb"(?m)^\+OK[^\r\n]*\r\n(?=[!-9;-~]{1,76}:)")
# A client's request for a mail's headers and the first lines of its body: `TOP 1 20`.
_POP3_TOP = re.compile(rb"(?im)^TOP \d+ (\d{1,12})\r$")
# What precedes a mail that is fetched or appended, such as `BODY[] {2048}`. The number is how many bytes follow.
_IMAP_LITERAL = re.compile(
    rb"(?i)(?:(?:BODY|BINARY)\[\](?:<0>)? |RFC822 | APPEND [^\r\n{]*)~?\{(?P<size>\d{1,12})\+?\}\r\n"
)
# A client's request for only the start of a mail: `BODY[]<0.2048>`.
_IMAP_PARTIAL_FETCH = re.compile(rb"(?i)\[\]<0\.(\d{1,12})>")
# The size of a whole mail, as the server states it.
_IMAP_MAIL_SIZE = re.compile(rb"(?i)RFC822\.SIZE (\d{1,12})")
_LINE_END = b"\r\n"
_TERMINATOR = b"\r\n.\r\n"
_STUFFED_DOT = re.compile(rb"(?m)^\.")


class _Mail(NamedTuple):
    stream: HalfStream
    ranges: list[Range]
    data: bytes
    complete: bool

    @property
    def end(self) -> int:
        _, end = self.ranges[-1]
        return end


def files(search: FileSearch, connection: Connection, dialogue: Dialogue) -> Iterator[TransferredFile]:
    for mail in _mails(dialogue):
        if not mail.data:
            continue
        transfer = stream_transfer("mail.eml", dialogue.line_protocol, connection, mail.stream, mail.ranges)
        transfer.complete = mail.complete
        transfer.claimed_type = "message/rfc822"
        search.handled_connections.add(connection.label)
        yield from _mail_and_attachments(transfer, mail.data)


def _mails(dialogue: Dialogue) -> Iterator[_Mail]:
    if dialogue.line_protocol == "smtp":
        yield from _smtp_mails(dialogue.client)
    elif dialogue.line_protocol == "pop3":
        yield from _pop3_mails(dialogue)
    elif dialogue.line_protocol == "imap":
        yield from _imap_mails(dialogue.server, _sizes_of_cut_mails(dialogue))
        yield from _imap_mails(dialogue.client)


def _smtp_mails(stream: HalfStream) -> Iterator[_Mail]:
    """Yield the mails that are sent whole after DATA, and those sent in chunks by BDAT commands."""
    command = _next_smtp_command(stream, 0)
    while command:
        is_bdat = bool(command["chunk_size"])
        mail = _chunked_mail(stream, command) if is_bdat else _dot_terminated_mail(stream, command.end())
        yield mail
        command = _next_smtp_command(stream, mail.end)


def _next_smtp_command(stream: HalfStream, position: int) -> re.Match[bytes] | None:
    """Find the next DATA or BDAT. One right at the position need not start a line, as a chunk may end in mid-line."""
    return _SMTP_COMMAND.match(stream.data, position) or _SMTP_COMMAND_LINE.search(stream.data, position)


def _chunked_mail(stream: HalfStream, bdat: re.Match[bytes]) -> _Mail:
    """Return the mail that begins with this BDAT command. It ends with `BDAT n LAST`, or where the client gives up."""
    ranges = []
    has_lost_bytes = False
    while True:
        chunk_end, lost_bytes = stream.advance(bdat.end(), int(bdat["chunk_size"]))
        ranges.append((bdat.end(), chunk_end))
        has_lost_bytes = has_lost_bytes or lost_bytes > 0
        if bdat["last"]:
            return _Mail(stream, ranges, stream.read(ranges), complete=not has_lost_bytes)
        following = _next_smtp_command(stream, chunk_end)
        if not following or not following["chunk_size"] or _RESET.match(stream.data, chunk_end):
            return _Mail(stream, ranges, stream.read(ranges), complete=False)
        bdat = following


def _pop3_mails(dialogue: Dialogue) -> Iterator[_Mail]:
    """Yield the fetched mails. One whose body has just as many lines as a TOP command asked for was cut short."""
    line_limits = {int(limit) for limit in _POP3_TOP.findall(dialogue.client.data)}
    stream = dialogue.server
    reply = _POP3_REPLY.search(stream.data)
    while reply:
        mail = _dot_terminated_mail(stream, reply.end())
        _, _, body = mail.data.partition(_LINE_END * 2)
        was_cut = body.count(_LINE_END) in line_limits
        yield mail._replace(complete=False) if was_cut else mail
        reply = _POP3_REPLY.search(stream.data, mail.end)


def _sizes_of_cut_mails(dialogue: Dialogue) -> set[bytes]:
    """Return the sizes that mark a fetched mail as cut short.

    A client that fetches `BODY[]<0.2048>` gets at most 2048 bytes. So a mail of just that size was cut, unless the
    server gave it as the size of a whole mail.
    """
    limits = set(_IMAP_PARTIAL_FETCH.findall(dialogue.client.data))
    return limits.difference(_IMAP_MAIL_SIZE.findall(dialogue.server.data))


def _imap_mails(stream: HalfStream, cut_sizes: Container[bytes] = ()) -> Iterator[_Mail]:
    literal = _IMAP_LITERAL.search(stream.data)
    while literal:
        start = literal.end()
        end, lost_bytes = stream.advance(start, int(literal["size"]))
        complete = not lost_bytes and literal["size"] not in cut_sizes
        yield _Mail(stream, [(start, end)], stream.data[start:end], complete)
        literal = _IMAP_LITERAL.search(stream.data, end)


def _dot_terminated_mail(stream: HalfStream, start: int) -> _Mail:
    """Read a mail up to the line that is a single dot, and undo the sender's doubling of dots that start a line."""
    # For an empty mail, the terminator begins with the end of the line before.
    terminator = stream.data.find(_TERMINATOR, start - len(_LINE_END))
    if terminator < 0:
        end = len(stream)
        complete = False
    else:
        end = terminator + len(_LINE_END)
        complete = not stream.lost_within(start, end)
    return _Mail(stream, [(start, end)], _STUFFED_DOT.sub(b"", stream.data[start:end]), complete)


def _mail_and_attachments(transfer: Transfer, data: bytes) -> list[TransferredFile]:
    """Return the mail and its attachments. `transfer`, which describes the mail, is renamed after its subject."""
    from email import message_from_bytes, policy

    mail_files = [TransferredFile(transfer, data)]
    # The parser raises all sorts of things on hostile headers; the mail itself is still given.
    with suppress(Exception):
        mail = message_from_bytes(data, policy=policy.default)
        subject = mail["subject"] or "mail"
        transfer.name = well_formed(f"{subject}.eml".replace("/", "_"))
        for part in mail.walk():
            attachment = _as_attachment(part, transfer)
            if attachment:
                mail_files.append(attachment)
    return mail_files


def _as_attachment(part: "Message", mail_transfer: Transfer) -> TransferredFile | None:
    """Return the part as a file, or None if it is empty, only holds other parts, or is text without a file name."""
    name = part.get_filename()
    content = part.get_payload(decode=True)
    is_attachment = name or part.get_content_maintype() != "text"
    if not is_attachment or not isinstance(content, bytes) or not content:
        return None
    transfer = replace(mail_transfer, name=well_formed(name or "attachment"), claimed_type=part.get_content_type())
    return TransferredFile(transfer, content)


FILE_EXTRACTORS.add("mail", ConnectionExtractor(files), order=20)
