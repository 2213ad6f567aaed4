"""Reads FTP and SMTP commands and replies from the bytes of a connection, and pairs them.

tshark's fields are not enough: they hold only the first FTP line of a packet, and older versions lose the SMTP commands
that follow a mail in its last packet.
"""

import re
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal, NamedTuple

from capsift import progress
from capsift.content.text import to_text, well_formed
from capsift.framing.half_stream import HalfStream, Piece

LineProtocol = Literal["ftp", "smtp"]

END_OF_MAIL = "."
"""A made-up verb for a mail's content, or for its last chunk. Its argument is the mail's subject."""
FIRST_ERROR_CODE = 400

# A line such as `RETR notes.txt`. FTP's ABOR may come after Telnet's interrupt bytes.
_COMMAND = re.compile(rb"(?i)[\xf0-\xff]*(?P<verb>[a-z]{3,4}|STARTTLS)(?: +(?P<argument>.*))?")
# The start of a line such as `250 ok`, or `250-ok` if more lines follow.
_REPLY = re.compile(rb"(?P<code>[1-6]\d\d)(?P<separator>[ -]|$)")
# BDAT's argument: the size of the chunk that follows, and whether it is the mail's last.
_CHUNK = re.compile(rb"(?i)(?P<size>\d{1,12})(?P<last> +LAST)? *")
_TLS_RECORD = re.compile(rb"[\x14-\x17]\x03[\x00-\x04]")
_MAIL_TERMINATOR = b"\r\n.\r\n"
_LONGEST_LINE = 4096
_LONGEST_MAIL_HEAD = 1 << 16
# No other verb's argument is kept, so no password reaches a table.
_SHOWN_ARGUMENTS = frozenset("USER RETR STOR STOU APPE DELE RNFR RNTO MKD RMD MAIL RCPT".split())
# The answers to NOOP and STAT, which a client may send while a transfer runs.
_STATUS_CODES = (200, 211, 212, 213)
_SERVICE_READY = 220
_START_MAIL_INPUT = 354
_FIRST_FINAL_CODE = 200


class _Line(NamedTuple):
    text: bytes
    start: int
    end: int
    """Where the next line starts."""


class _Reply(NamedTuple):
    frame: int
    code: int
    lost_until: int | None
    """If server bytes were lost since the reply before, the sequence offset at which the last loss ends."""


@dataclass
class _Command:
    piece: Piece
    """The packet in which it starts."""
    verb: str | None
    """None for a line that is not a command, such as a step of AUTH. The server answers it all the same."""
    argument: str | None = None
    code: int | None = None


def _has_line_at(stream: HalfStream, start: int) -> bool:
    """Return whether the text goes on here. It stops at the end of the stream, or where TLS begins."""
    return start < len(stream) and not _TLS_RECORD.match(stream.data, start)


def _line_at(stream: HalfStream, start: int) -> _Line:
    """Return the line, which ends early where bytes were lost."""
    unbroken_end = stream.unbroken_until(start)
    line_feed = stream.data.find(b"\n", start, unbroken_end)
    end = line_feed + 1 if line_feed >= 0 else unbroken_end
    text = stream.data[start : min(end, start + _LONGEST_LINE)]
    return _Line(text.rstrip(b"\r\n"), start, end)


def _lines(stream: HalfStream) -> Iterator[_Line]:
    position = 0
    while _has_line_at(stream, position):
        line = _line_at(stream, position)
        yield line
        position = line.end


def _replies(server: HalfStream) -> Iterator[_Reply]:
    """Yield the server's replies, each once, at its first line.

    A reply of several lines starts like `250-first line`, and lasts until the same code comes without the hyphen.
    """
    unfinished_code = None
    lost_until = None
    for line in _lines(server):
        if server.lost_at(line.start):
            unfinished_code = None  # its last line may be among the lost bytes
            lost_until = server.offset_of(line.start)
        match = _REPLY.match(line.text)
        if not match:
            continue
        code = int(match["code"])
        if unfinished_code is None:
            yield _Reply(server.piece_at(line.start).frame, code, lost_until)
            unfinished_code = code
            lost_until = None
        is_last_line = code == unfinished_code and match["separator"] != b"-"
        if is_last_line:
            unfinished_code = None


def _subject(head: bytes) -> str | None:
    from email import parser, policy

    with suppress(Exception):  # the parser raises all sorts of things on malformed headers
        subject = parser.BytesHeaderParser(policy=policy.default).parsebytes(head)["subject"]
        if subject:
            return well_formed(str(subject))
    return None


class Session:
    """Pairs commands with replies. A client may send several commands ahead, and the server answers in order."""

    def __init__(self, protocol: LineProtocol, client: HalfStream, server: HalfStream) -> None:
        self.commands: list[_Command] = []
        self.replies = list(_replies(server))
        self._protocol = protocol
        self._client = client
        self._unmatched_replies = deque(self.replies)
        self._waiting: deque[_Command] = deque()
        """The commands without a final reply, oldest first."""
        self._chunked_head = b""
        """The start of the mail that BDAT commands are sending, which holds its subject."""
        self._read()

    def _read(self) -> None:
        start = 0
        while _has_line_at(self._client, start):
            progress.checkpoint()
            piece = self._client.piece_at(start)
            # Earlier replies are matched first, since the reply to DATA decides whether a mail follows.
            self._match_replies_before(piece.frame)
            if self._expects_mail():
                command, end = self._read_mail(piece, start)
            else:
                command, end = self._read_command(piece, start)
            self.commands.append(command)
            self._waiting.append(command)
            start = end
        for reply in self._unmatched_replies:
            self._match_reply(reply)

    def _expects_mail(self) -> bool:
        if self._protocol != "smtp" or not self.commands:
            return False
        last = self.commands[-1]
        return last.verb == "DATA" and last.code in (None, _START_MAIL_INPUT)

    def _read_mail(self, piece: Piece, start: int) -> tuple[_Command, int]:
        """Return the content that follows DATA, and where it ends."""
        search_start = start - len(b"\r\n")  # the terminator of an empty mail begins with DATA's line end
        terminator_at = self._client.data.find(_MAIL_TERMINATOR, search_start)
        end = len(self._client) if terminator_at < 0 else terminator_at + len(_MAIL_TERMINATOR)
        head = self._client.read([(start, end)], _LONGEST_MAIL_HEAD)
        return _Command(piece, END_OF_MAIL, _subject(head)), end

    def _read_command(self, piece: Piece, start: int) -> tuple[_Command, int]:
        """Return the command on the line at `start`, and where the next one starts."""
        line = _line_at(self._client, start)
        match = _COMMAND.fullmatch(line.text)
        if not match:
            return _Command(piece, None), line.end
        verb = match["verb"].decode().upper()
        argument = match["argument"] or b""
        if verb == "BDAT" and (chunk := _CHUNK.fullmatch(argument)):
            return self._read_chunk(piece, line.end, int(chunk["size"]), is_last=bool(chunk["last"]))
        if verb == "MAIL":  # a new mail begins
            self._chunked_head = b""
        shown_argument = to_text(argument) if argument and verb in _SHOWN_ARGUMENTS else None
        return _Command(piece, verb, shown_argument), line.end

    def _read_chunk(self, piece: Piece, start: int, size: int, is_last: bool) -> tuple[_Command, int]:
        """Return the command for a BDAT chunk, and where the chunk ends. Its bytes fill up `_chunked_head`."""
        end, _ = self._client.advance(start, size)
        room = _LONGEST_MAIL_HEAD - len(self._chunked_head)
        self._chunked_head += self._client.read([(start, end)], room)
        if is_last:
            return _Command(piece, END_OF_MAIL, _subject(self._chunked_head)), end
        return _Command(piece, "BDAT"), end

    def _match_replies_before(self, frame: int) -> None:
        while self._unmatched_replies and self._unmatched_replies[0].frame < frame:
            self._match_reply(self._unmatched_replies.popleft())

    def _match_reply(self, reply: _Reply) -> None:
        """Give the reply's code to the waiting command that it answers."""
        if reply.lost_until is not None:
            self._give_up_before(reply.lost_until)
        if not self._waiting:
            self._note_unprompted(reply)
            return
        if self._is_greeting(reply):
            return
        turn = 1 if self._answers_command_sent_during_transfer(reply) else 0  # the transfer keeps its place in front
        self._waiting[turn].code = reply.code
        if reply.code >= _FIRST_FINAL_CODE:  # a lower code announces a further reply
            del self._waiting[turn]

    def _note_unprompted(self, reply: _Reply) -> None:
        """Keep an FTP error that answers no command, such as a time-out, as a command without a verb."""
        if self._protocol == "ftp" and reply.code >= FIRST_ERROR_CODE:
            empty_piece = Piece(start=0, end=0, frame=reply.frame, time=0, ack=None)
            self.commands.append(_Command(empty_piece, verb=None, code=reply.code))

    def _is_greeting(self, reply: _Reply) -> bool:
        """Return whether this is the server's opening 220. The answer to STARTTLS has the same code."""
        return reply is self.replies[0] and reply.code == _SERVICE_READY and self._waiting[0].verb != "STARTTLS"

    def _answers_command_sent_during_transfer(self, reply: _Reply) -> bool:
        """Return whether the reply is for a NOOP or STAT that was sent while the oldest command's transfer runs."""
        is_transferring = self._waiting[0].code is not None  # it has had a preliminary reply, such as 150
        return is_transferring and reply.code in _STATUS_CODES and len(self._waiting) > 1

    def _give_up_before(self, offset: int) -> None:
        """Drop the waiting commands whose replies may lie in lost bytes that end at this offset of the server's stream.

        A command's TCP acknowledgement shows how far the server's stream had come when the command was sent.
        """
        while self._waiting and (self._waiting[0].piece.ack or 0) < offset:
            self._waiting.popleft()


def opens_with_reply(stream: HalfStream) -> bool:
    return bool(_REPLY.match(stream.data[:4]))
