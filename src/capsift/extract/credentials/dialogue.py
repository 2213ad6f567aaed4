"""The two directions of a connection as client and server, with helpers that find the reply to a request."""

import re
from bisect import bisect_right

from capsift.framing.half_stream import HalfStream

from . import line_protocol_recognition
from .login import Attempt, Outcome, outcome_of

OPENING_BYTES = 4096
"""How far into a connection to look for a login that its protocol puts first."""
_LONGEST_REPLY = 256
_LONGEST_BANNER = 1 << 16
"""How much a server of a text protocol may send before the line that decides a login."""


class Dialogue:
    __slots__ = ("_line_protocol", "client", "server", "server_port")

    def __init__(self, client: HalfStream, server: HalfStream, server_port: int) -> None:
        self.client = client
        self.server = server
        self.server_port = server_port
        self._line_protocol: str | None = None

    @property
    def line_protocol(self) -> str:
        """The client's text protocol: `ftp`, `pop3`, `imap`, `smtp` or `irc`. Empty if it is none of them."""
        if self._line_protocol is None:
            self._line_protocol = line_protocol_recognition.recognise(
                self.client.data[:OPENING_BYTES], self.server.data[:3]
            )
        return self._line_protocol

    def reply_start(self, end: int) -> int:
        """Return the position of the first byte that the server sent after the client's bytes up to `end`."""
        return _position_after(self.client, end, self.server)

    def next_request_start(self, end: int) -> int:
        """Return the position of the first byte that the client sent after the server's bytes up to `end`."""
        return _position_after(self.server, end, self.client)

    def outcome_after(self, end: int, reply_pattern: re.Pattern[bytes]) -> Outcome:
        """Return the outcome of the login that ends at `end`, from the server's reply. See `outcome_of_reply`."""
        start = self.reply_start(end)
        reply = reply_pattern.search(self.server.data[start : start + _LONGEST_REPLY])
        return outcome_of_reply(reply)


def reply_outcome(dialogue: Dialogue, attempt: Attempt, reply_pattern: re.Pattern[bytes], skip: int = 0) -> Outcome:
    """Return the outcome shown by the first reply that follows the attempt and matches `reply_pattern`.

    The first `skip` such replies are ignored. They answer earlier commands, as when USER and PASS are sent together.
    """
    _, attempt_end = attempt.extent
    start = dialogue.reply_start(attempt_end)
    replies = reply_pattern.finditer(dialogue.server.data, start, start + _LONGEST_BANNER)
    for number, reply in enumerate(replies):
        if number == skip:
            return outcome_of_reply(reply)
    return "unknown"


def outcome_of_reply(reply: re.Match[bytes] | None) -> Outcome:
    """Return "unknown" without a match, "succeeded" if the match's group `success` is set, and otherwise "failed"."""
    if reply is None:
        return "unknown"
    return outcome_of(bool(reply["success"]))


def _position_after(sender: HalfStream, end: int, receiver: HalfStream) -> int:
    """Return the position in the receiver's stream at which its answer to the sender's bytes up to `end` starts."""
    # A piece is the part of a stream that one frame carried.
    last_frame = sender.piece_at(end - 1).frame
    earlier_count = bisect_right(receiver.pieces, last_frame, key=lambda piece: piece.frame)
    if not earlier_count:
        return 0
    last_piece_before_answer = receiver.pieces[earlier_count - 1]
    return last_piece_before_answer.end
