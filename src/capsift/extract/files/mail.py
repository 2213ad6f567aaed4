"""Mails and their attachments, from SMTP, POP3 and IMAP."""

import re
from collections.abc import Iterator
from contextlib import suppress

from msgspec.structs import replace

from capsift.content.text import well_formed
from capsift.packets.reassembly.connections import Connection
from capsift.packets.reassembly.half_stream import HalfStream, Range

from .transfer import Transfer, transfer

_HEADER = rb"(?=[!-9;-~]{1,76}:)"
_SMTP = re.compile(rb"(?im)^(?:DATA\r\n|BDAT (\d{1,12})( LAST)?\r\n)")
_POP3 = re.compile(rb"(?m)^\+OK[^\r\n]*\r\n" + _HEADER)
_IMAP = re.compile(rb"(?i)(?:(?:BODY|BINARY)\[\](?:<0>)? |RFC822 | APPEND [^\r\n{]*)~?\{(\d{1,12})\+?\}\r\n")
_LAST_LINE = b"\r\n.\r\n"

_Mail = tuple[list[Range], bytes, bool]
"""Its place, its bytes, and whether they are all there."""


def _dotted(flow: HalfStream, start: int) -> _Mail:
    stop = flow.data.find(_LAST_LINE, start - 2)
    end = stop + 2 if stop >= 0 else len(flow)
    data = re.sub(rb"(?m)^\.", b"", flow.data[start:end])
    return [(start, end)], data, stop >= 0 and not flow.lost_within(start, end)


def _smtp(flow: HalfStream) -> Iterator[_Mail]:
    at, lost = 0, 0
    chunks: list[Range] = []
    while command := _SMTP.search(flow.data, at):
        if command[1]:
            at, missing = flow.advance(command.end(), int(command[1]))
            chunks, lost = [*chunks, (command.end(), at)], lost + missing
            if command[2]:
                yield chunks, flow.read(chunks), not lost
                chunks, lost = [], 0
        else:
            yield (mail := _dotted(flow, command.end()))
            at = mail[0][0][1]


def _pop3(flow: HalfStream) -> Iterator[_Mail]:
    at = 0
    while reply := _POP3.search(flow.data, at):
        yield (mail := _dotted(flow, reply.end()))
        at = mail[0][0][1]


def _imap(flow: HalfStream) -> Iterator[_Mail]:
    at = 0
    while literal := _IMAP.search(flow.data, at):
        at, missing = flow.advance(literal.end(), int(literal[1]))
        yield [(literal.end(), at)], flow.data[literal.end() : at], not missing


def transfers(
    protocol: str, connection: Connection, client: HalfStream, server: HalfStream
) -> Iterator[tuple[Transfer, bytes]]:
    reader, flows = {"smtp": (_smtp, [client]), "pop3": (_pop3, [server]), "imap": (_imap, [server, client])}[protocol]
    for flow in flows:
        for ranges, data, complete in reader(flow):
            if data:
                whole = replace(transfer("mail.eml", protocol, connection, flow, ranges), complete=complete)
                yield from _with_attachments(whole, data)


def _with_attachments(whole: Transfer, data: bytes) -> list[tuple[Transfer, bytes]]:
    from email import message_from_bytes, policy

    whole.claimed_type = "message/rfc822"
    found = [(whole, data)]
    # The parser raises all sorts of things on hostile headers; the mail itself is still given.
    with suppress(Exception):
        mail = message_from_bytes(data, policy=policy.default)
        whole.name = well_formed(f"{mail['subject'] or 'mail'}.eml".replace("/", "_"))
        for part in mail.walk():
            name, content = part.get_filename(), part.get_payload(decode=True)
            if isinstance(content, bytes) and content and (name or part.get_content_maintype() != "text"):
                attachment = replace(
                    whole, name=well_formed(name or "attachment"), claimed_type=part.get_content_type()
                )
                found.append((attachment, content))
    return found
