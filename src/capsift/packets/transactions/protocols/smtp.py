"""SMTP. Commands that a client sends together share one answer, which has the first of their errors."""

from collections.abc import Iterator

from capsift.packets.transactions.protocol_reader import TRANSACTION_PROTOCOLS, Answer, Frame, Protocol, Request

# Wireshark takes the first four letters of any line for a command, and an unknown line may be part of a login.
_COMMANDS = {name[:4]: name for name in "HELO EHLO STARTTLS AUTH MAIL RCPT DATA BDAT RSET VRFY NOOP QUIT".split()}
# A client that gets one of these for EHLO goes on with HELO.
_UNKNOWN_COMMAND = ("500", "502")
_SYNTAX_ERROR_PREFIX = "50"  # of the codes 500 to 509
_CLOSING = "421"
_AWAITED = "awaited"
"""The key in `frame.session` for the operation that awaits its answer.

It is missing until the client first speaks, and empty while the connection is idle after an answer. So a 421 in place
of the greeting is an error, and one that closes an idle connection is not.
"""


def read(frame: Frame) -> Iterator[Request | Answer]:
    return _request(frame) if frame.from_client else _answer(frame)


def _answer(frame: Frame) -> Iterator[Answer]:
    """Yield one answer for the frame's replies, if it has any."""
    lines = frame.all("smtp.response")
    if not lines:
        return
    awaited = frame.session.get(_AWAITED)
    errors = [line for line in lines if _is_error(line, awaited)]
    if awaited is not None:  # the greeting does not make the connection idle
        frame.session[_AWAITED] = ""
    yield Answer(_error_text(errors[0]) if errors else "")


def _request(frame: Frame) -> Iterator[Request]:
    """Yield one request for the frame's commands, such as `MAIL RCPT DATA`. The end of a mail's text is `message`."""
    sent = [command[:4].upper() for command in frame.all("smtp.req.command")]
    names = [_COMMANDS[command] for command in sent if command in _COMMANDS]
    if frame.all("smtp.eom"):
        names.insert(0, "message")
    if not names:
        return
    operation = " ".join(dict.fromkeys(names))
    frame.session[_AWAITED] = operation
    # BDAT is answered only after the text that follows it, however long that takes to send.
    yield Request(operation, may_block=names[-1] == "BDAT")


def _is_error(line: str, awaited: str | None) -> bool:
    """Return whether the line is a 4xx or 5xx reply, other than the two that are part of a normal session."""
    has_error_code = line.startswith(("4", "5")) and line[:3].isdigit()
    is_old_server = awaited == "EHLO" and line.startswith(_UNKNOWN_COMMAND)
    closes_idle_connection = awaited == "" and line.startswith(_CLOSING)
    return has_error_code and not (is_old_server or closes_idle_connection)


def _error_text(line: str) -> str:
    """Return the reply's line without its CR and LF, each of which tshark prints as a backslash and a letter."""
    if line.startswith(_SYNTAX_ERROR_PREFIX):
        # A server may quote the line that it did not understand, which may be part of a login.
        line = line.partition('"')[0]
    return line.removesuffix("\\n").removesuffix("\\r").rstrip()


TRANSACTION_PROTOCOLS.add("smtp", Protocol("smtp", ("smtp.req.command", "smtp.eom", "smtp.response"), read))
