"""The commands USER, PASS, APOP and AUTH, which FTP and POP3 share."""

import re
from collections.abc import Collection, Iterator

from capsift.content.text import to_text
from capsift.framing.half_stream import HalfStream

from . import sasl
from .login import Attempt

_COMMAND = re.compile(rb"(?im)^(?P<command>USER|PASS|APOP|AUTH) (?P<argument>[^\r\n]*)")


def command_attempts(protocol: str, client: HalfStream, anonymous_users: Collection[str] = ()) -> Iterator[Attempt]:
    """Yield the logins without their outcomes. The password of one of the `anonymous_users` is no secret."""
    user_line = None
    for line in _COMMAND.finditer(client.data):
        command = line["command"].upper()
        if command == b"USER":
            user_line = line
        elif command == b"PASS":
            yield _password_attempt(protocol, user_line, line, anonymous_users)
        elif command == b"APOP":
            yield _apop_attempt(protocol, line)
        else:
            yield from sasl.line_attempts(protocol, client, line.start(), line.span("argument"))


def _password_attempt(
    protocol: str, user_line: re.Match[bytes] | None, pass_line: re.Match[bytes], anonymous_users: Collection[str]
) -> Attempt:
    user = ""
    extent = pass_line.span()
    if user_line:
        user = to_text(user_line["argument"])
        extent = (user_line.start(), pass_line.end())
    if user.lower() in anonymous_users:
        return Attempt(protocol, "anonymous", extent, user)
    password = to_text(pass_line["argument"])
    return Attempt(protocol, "password", extent, user, password, secret_ranges=[pass_line.span("argument")])


def _apop_attempt(protocol: str, line: re.Match[bytes]) -> Attempt:
    """Parse `APOP user digest`. The digest is hidden, because the password can be guessed from it."""
    user, _, digest = line["argument"].partition(b" ")
    digest_start = line.end() - len(digest)
    return Attempt(protocol, "apop", line.span(), to_text(user), secret_ranges=[(digest_start, line.end())])
