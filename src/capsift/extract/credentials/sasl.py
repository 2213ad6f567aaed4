"""SASL (RFC 4422), the authentication framework of the mail protocols, LDAP, XMPP and AMQP."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from capsift.codecs.encodings.base64 import from_base64
from capsift.content.text import to_text
from capsift.framing.half_stream import HalfStream, Range

from . import ntlm_message
from .login import Attempt

RESPONSE_COUNTS = {"PLAIN": 1, "LOGIN": 2, "XOAUTH2": 1, "OAUTHBEARER": 1, "CRAM-MD5": 1, "NTLM": 2}
"""How many responses the client sends in each mechanism. Only the last holds a secret."""

# The next line, if it is all base64.
_RESPONSE_LINE = re.compile(rb"\r?\n([A-Za-z0-9+/]+={0,2})(?=\r?\n|\Z)")
# XOAUTH2 names the user as `user=ann`, and OAUTHBEARER as `n,a=ann,`. The byte 0x01 ends a field.
_OAUTH_USER = re.compile(rb"(?:user|a)=([^\x01,]*)")
_OAUTH_TOKEN = re.compile(rb"Bearer ([^\x01]*)")


class SaslLogin(NamedTuple):
    kind: str
    user: str
    secret: str


def read_plain(response: bytes) -> SaslLogin:
    """Parse a PLAIN response: an optional identity to act as, the user and the password, separated by NULs."""
    *names, password = response.split(b"\0", 2)
    user = names[-1] if names else b""
    return SaslLogin("password", to_text(user), to_text(password))


def read_oauth(response: bytes) -> SaslLogin:
    """Parse an OAUTHBEARER or XOAUTH2 response."""
    return SaslLogin("bearer", _first_group(_OAUTH_USER, response), _first_group(_OAUTH_TOKEN, response))


def line_attempts(protocol: str, client: HalfStream, start: int, arguments: Range) -> Iterator[Attempt]:
    """Yield the login of the AUTH or AUTHENTICATE command at `start`, if its mechanism is known and was answered.

    The `arguments` are the mechanism and perhaps a first response. Further responses follow as lines of base64.
    """
    arguments_start, line_end = arguments
    name, _, initial_response = client.data[arguments_start:line_end].partition(b" ")
    mechanism = name.decode("latin-1").upper()
    if mechanism not in RESPONSE_COUNTS:
        return
    expected_count = RESPONSE_COUNTS[mechanism]

    response_ranges = []
    is_empty = not initial_response.strip(b"= ")  # a lone "=" stands for an empty response
    if not is_empty:
        response_ranges.append((line_end - len(initial_response), line_end))
    response_ranges += _response_lines(client, line_end, most=expected_count - len(response_ranges))
    if response_ranges:
        yield attempt_of_responses(protocol, client, start, mechanism, response_ranges)


def attempt_of_responses(
    protocol: str, client: HalfStream, start: int, mechanism: str, response_ranges: list[Range]
) -> Attempt:
    """Return the login that begins at `start`, from the base64 of its one or more responses."""
    responses = [from_base64(client.read([response_range])) or b"" for response_range in response_ranges]
    login = _read_responses(mechanism, responses)
    _, end = response_ranges[-1]
    attempt = Attempt(protocol, login.kind, (start, end), login.user, login.secret)
    if len(response_ranges) == RESPONSE_COUNTS[mechanism]:  # only the mechanism's last response holds a secret
        attempt.secret_ranges = [response_ranges[-1]]
    return attempt


def _response_lines(client: HalfStream, position: int, most: int) -> Iterator[Range]:
    """Yield the ranges of the lines of base64 that follow the line which ends at `position`."""
    for _ in range(most):
        line = _RESPONSE_LINE.match(client.data, position)
        if not line:
            return
        yield line.span(1)
        position = line.end()


def _read_responses(mechanism: str, responses: list[bytes]) -> SaslLogin:
    if mechanism == "PLAIN":
        return read_plain(responses[0])
    if mechanism == "LOGIN":
        user = responses[0]
        password = b"".join(responses[1:])  # empty if the client stopped after the user's name
        return SaslLogin("password", to_text(user), to_text(password))
    if mechanism == "NTLM":
        message = ntlm_message.parse(responses[-1])
        return SaslLogin("ntlm", message.account if message else "", "")
    if mechanism == "CRAM-MD5":
        user, _, _digest = responses[0].rpartition(b" ")
        return SaslLogin("cram-md5", to_text(user), "")
    return read_oauth(responses[0])


def _first_group(pattern: re.Pattern[bytes], data: bytes) -> str:
    match = pattern.search(data)
    return to_text(match[1]) if match else ""
