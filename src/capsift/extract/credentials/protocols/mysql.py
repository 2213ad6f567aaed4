"""MySQL and MariaDB logins. The password is usually hashed, but is sent as it is for PAM and LDAP, and inside TLS."""

import re
from collections.abc import Iterator

from capsift.content.text import to_text
from capsift.extract.credentials.dialogue import OPENING_BYTES, Dialogue
from capsift.extract.credentials.extractors import stream_extractor
from capsift.extract.credentials.login import Attempt, Outcome, outcome_of
from capsift.framing.half_stream import HalfStream, Range

# A packet has three bytes of length and a sequence number.
_HEADER_BYTES = 4
# The client's login packet. Its sequence number is 1, or 2 inside TLS, where the request for TLS was number 1.
# After the header come 9 bytes of capabilities, size limit and character set; a filler of 23 zeros, of which MariaDB
# uses the last 4; the user; and the length of the first *response*, which is a password or a hash of it.
_HANDSHAKE = re.compile(
    rb"(?P<length>..\0)(?P<number>[\x01\x02]).{9}\0{19}.{4}(?P<user>[^\0-\x1f]+)\0(?P<response_length>.)", re.DOTALL
)
# The server's first packet has the protocol's version, 10, and then the server's version, such as `8.0.36`.
_GREETING = re.compile(rb"..\0\0\x0a\d", re.DOTALL)
_CLEAR_PASSWORD = re.compile(rb"(?P<password>[^\0-\x1f]+)\0\Z")
# The sizes in bytes of the hashes that the usual authentication plugins send, and of an ed25519 signature.
_HASH_SIZES = (20, 32, 64)
_CLEAR_TEXT_PLUGINS = (b"mysql_clear_password\0", b"dialog\0")
_SHORTEST_HASH = 8
# The first byte of the server's packets that end a login.
_OK = b"\x00"
_ERROR = b"\xff"
_ACCESS_DENIED_STATE = b"#28000"


@stream_extractor("mysql", order=116)
def attempts(dialogue: Dialogue) -> Iterator[Attempt]:
    client = dialogue.client
    handshake = _HANDSHAKE.match(client.data, 0, OPENING_BYTES)
    if not handshake or not _is_mysql(dialogue, handshake):
        return
    handshake_packet, *later_responses = _login_packets(client)
    _, login_end = later_responses[-1] if later_responses else handshake_packet
    user = to_text(handshake["user"])
    attempt = Attempt("mysql", "challenge", (0, login_end), user, outcome=_outcome(dialogue.server))
    # The first response is part of the handshake. Each later one is a packet of its own.
    first_response = (handshake.end(), min(handshake.end() + ord(handshake["response_length"]), len(client)))
    _add_secrets(attempt, dialogue, [first_response, *later_responses])
    yield attempt


def _add_secrets(attempt: Attempt, dialogue: Dialogue, responses: list[Range]) -> None:
    """Make the first clear password the attempt's secret, and mark each response that must be hidden."""
    for response in responses:
        response_start, response_end = response
        password = _clear_password(dialogue, response)
        if password and not attempt.secret:
            attempt.kind = "password"
            attempt.secret = to_text(password["password"])
            attempt.secret_ranges.append(password.span("password"))
        elif password or response_end - response_start >= _SHORTEST_HASH:
            # A second factor, or a hash from which the password can be guessed.
            attempt.secret_ranges.append(response)


def _is_mysql(dialogue: Dialogue, handshake: re.Match[bytes]) -> bool:
    """Return whether the match is a login. A request for TLS begins in the same way, but ends before the user."""
    packet_end = _HEADER_BYTES + int.from_bytes(handshake["length"], "little")
    if packet_end < handshake.end():
        return False
    is_inside_tls = handshake["number"] == b"\x02"
    # The server greets before TLS starts, so the decrypted stream has no greeting.
    may_lack_greeting = is_inside_tls or not dialogue.server.has_first_bytes
    return may_lack_greeting or bool(_GREETING.match(dialogue.server.data))


def _login_packets(stream: HalfStream) -> Iterator[Range]:
    """Yield the range of each packet of the login, without its header.

    The login has ended when the sequence number stops rising, since the number restarts with each command.
    """
    position = 0
    last_number = -1
    while position + _HEADER_BYTES <= min(len(stream), OPENING_BYTES):
        number = stream.data[position + 3]
        if number <= last_number:
            return
        start = position + _HEADER_BYTES
        end = start + int.from_bytes(stream.data[position : position + 3], "little")
        yield start, min(end, len(stream))
        position = end
        last_number = number


def _clear_password(dialogue: Dialogue, response: Range) -> re.Match[bytes] | None:
    """Return the password if the response is text that ends with a NUL, and not a hash that happens to look so."""
    password = _CLEAR_PASSWORD.match(dialogue.client.data, *response)
    if not password:
        return None
    may_be_hash = len(password[0]) in _HASH_SIZES and not password[0].isascii()
    if not may_be_hash:
        return password
    # Only a plugin's name can tell such a password from a hash.
    openings = dialogue.client.data[:OPENING_BYTES] + dialogue.server.data[:OPENING_BYTES]
    return password if any(plugin in openings for plugin in _CLEAR_TEXT_PLUGINS) else None


def _outcome(server: HalfStream) -> Outcome:
    """Return the outcome from the server's packet that ends the login. Other errors say nothing of the password."""
    for packet in _login_packets(server):
        content = server.read([packet], max_bytes=16)
        if content.startswith(_OK):
            return outcome_of(True)
        if content.startswith(_ERROR):
            return outcome_of(False) if _ACCESS_DENIED_STATE in content else "unknown"
    return "unknown"
