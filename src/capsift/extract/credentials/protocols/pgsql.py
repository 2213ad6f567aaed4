"""PostgreSQL logins: a password in clear text or hashed with MD5, SCRAM, and OAuth."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from capsift.content.text import to_text
from capsift.extract.credentials import sasl
from capsift.extract.credentials.dialogue import OPENING_BYTES, Dialogue
from capsift.extract.credentials.extractors import stream_extractor
from capsift.extract.credentials.login import Attempt
from capsift.framing.half_stream import HalfStream, Range

# The startup message has a length, the protocol's version 3, and pairs of names and values.
_STARTUP = re.compile(rb"\0\0..\0\x03\0.(?P<parameters>(?:[\w.]+\0[^\0]*\0)+)\0", re.DOTALL)
# A connection opens with a length, or with what a proxy wants first: SOCKS, CONNECT or either version of PROXY.
_OPENINGS = (b"\0\0", b"\x04\x01", b"\x05", b"CONNECT ", b"PROXY ", b"\r\n\r\n")
# A capture that begins after the startup message may open with the client's response.
_OPENING_WITHOUT_STARTUP = b"p\0\0"
# A response is what the client sends when the server asks it to authenticate. Each has the type `p`, and then a length
# that includes the length's own four bytes.
_RESPONSE_HEADER = re.compile(rb"p(?P<length>\0\0..)", re.DOTALL)
_PASSWORD = re.compile(rb"(?P<secret>[^\0]+)\0\Z")
_MD5_RESPONSE = re.compile(r"md5[0-9a-f]{32}")
# SCRAM's last message: `c=biws,r=NONCE,p=PROOF`.
_SCRAM_PROOF = re.compile(rb"c=[^,]+,r=[^,]+,p=(?P<proof>[^,]+)\Z")
# The mechanism's name, four bytes of length, and a SASL response whose token is not empty.
_OAUTH_RESPONSE = re.compile(rb"OAUTHBEARER\0.{4}(?P<response>.*Bearer [^\x01].*)", re.DOTALL)
# AuthenticationOk, or an error of class 28: invalid authorisation.
_REPLY = re.compile(rb"(?P<success>R\0\0\0\x08\0\0\0\0)|\0C28[0-9A-Z]{3}\0")


class _Startup(NamedTuple):
    user: str
    end: int


@stream_extractor("pgsql", order=115, starts_with=(*_OPENINGS, _OPENING_WITHOUT_STARTUP))
def attempts(dialogue: Dialogue) -> Iterator[Attempt]:
    startup = _startup(dialogue.client)
    for response in _responses(dialogue.client, startup.end):
        attempt = _attempt(dialogue.client, response)
        if attempt:
            attempt.user = startup.user
            _, response_end = response
            attempt.outcome = dialogue.outcome_after(response_end, _REPLY)
            yield attempt


def _startup(client: HalfStream) -> _Startup:
    """Return the user that the startup message names and the message's end.

    If the capture lacks the message, the user is empty. The end is then the position of the first gap in the client's
    data, if that gap is near the start, or else 0.
    """
    startup = _STARTUP.search(client.data, 0, OPENING_BYTES)
    if startup:
        words = startup["parameters"].split(b"\0")
        parameters = dict(zip(words[::2], words[1::2], strict=False))
        return _Startup(user=to_text(parameters.get(b"user", b"")), end=startup.end())
    if client.gaps and client.gaps[0].position < OPENING_BYTES:  # the message was lost in that gap
        return _Startup(user="", end=client.gaps[0].position)
    return _Startup(user="", end=0)


def _responses(client: HalfStream, position: int) -> Iterator[Range]:
    """Yield the range of each of the client's responses, without its header. The first one begins at `position`."""
    while True:
        header = _RESPONSE_HEADER.match(client.data, position)
        if not header:
            return
        end = header.start("length") + int.from_bytes(header["length"])  # the length includes its own bytes
        if not header.end() <= end <= len(client):
            return
        yield header.end(), end
        position = end


def _attempt(client: HalfStream, response: Range) -> Attempt | None:
    """Return the login in a message, or None if it only prepares for one, as the choice of a mechanism does."""
    if password := _PASSWORD.match(client.data, *response):
        secret = to_text(password["secret"])
        kind = "md5" if _MD5_RESPONSE.fullmatch(secret) else "password"
        return Attempt("pgsql", kind, response, secret=secret, secret_ranges=[password.span("secret")])
    if scram := _SCRAM_PROOF.match(client.data, *response):
        # The proof is hidden, because the password can be guessed from it.
        return Attempt("pgsql", "scram", response, secret_ranges=[scram.span("proof")])
    if oauth := _OAUTH_RESPONSE.match(client.data, *response):
        token = sasl.read_oauth(oauth["response"]).secret
        return Attempt("pgsql", "bearer", response, secret=token, secret_ranges=[oauth.span("response")])
    return None
