"""The dialogue that a SOCKS or HTTP proxy passes on, once its own handshake is over."""

import re
from dataclasses import replace
from typing import NamedTuple

from capsift.framing.half_stream import HalfStream, Range, Segment

from .dialogue import Dialogue
from .login import Attempt

HANDSHAKE_OPENINGS = (b"\x04\x01", b"\x05", b"CONNECT ")
"""How a client of SOCKS 4, of SOCKS 5 and of an HTTP proxy begins."""

# All that the proxy says until the tunnel is open.
_GRANTED = re.compile(
    rb"\0\x5a.{6}"  # SOCKS 4: granted, a port and an address
    rb"|\x05(?:\0|\x02\x01\0)"  # SOCKS 5: no login or an accepted one,
    rb"\x05\0\0(?:\x01.{4}|\x04.{16}).."  # and then granted, an IPv4 or IPv6 address and a port
    rb"|(?:HTTP/1\.[01] 407.*?)?HTTP/1\.[01] 200.*?\r\n\r\n",  # HTTP, which may first ask for a login
    re.DOTALL,
)
_LONGEST_HANDSHAKE = 1 << 14
# Most tunnels carry TLS, SSH or HTTP. No stream extractor reads these, so they are not worth a copy.
_SKIPPED_OPENINGS = (b"\x16\x03", b"SSH-", b"GET /", b"POST /")


class Tunnel(NamedTuple):
    dialogue: Dialogue
    """Its positions count from the end of the handshake."""
    client_start: int
    """The position in the whole connection at which the client's part of `dialogue` begins."""

    def in_connection(self, attempt: Attempt) -> Attempt:
        """Return an attempt that was found in `dialogue`, with its positions in the whole connection."""
        secret_ranges = [self._shifted(secret_range) for secret_range in attempt.secret_ranges]
        return replace(attempt, extent=self._shifted(attempt.extent), secret_ranges=secret_ranges)

    def _shifted(self, positions: Range) -> Range:
        start, end = positions
        return self.client_start + start, self.client_start + end


def tunnel_in(dialogue: Dialogue) -> Tunnel | None:
    """Return what follows the handshake, or None if no tunnel was opened or it cannot hold a login."""
    granted = _GRANTED.match(dialogue.server.data, 0, _LONGEST_HANDSHAKE)
    if not granted:
        return None
    client_start = dialogue.next_request_start(granted.end())
    opening = dialogue.client.data[client_start : client_start + 8]
    if not opening or opening.startswith(_SKIPPED_OPENINGS):
        return None
    client = _rest_of(dialogue.client, client_start)
    server = _rest_of(dialogue.server, granted.end())
    return Tunnel(Dialogue(client, server, dialogue.server_port), client_start)


def _rest_of(stream: HalfStream, start: int) -> HalfStream:
    """Return the stream from this position on, with the same frames and gaps."""
    segments = (
        Segment(piece.frame, piece.time, stream.offset_of(piece.start), stream.data[piece.start : piece.end])
        for piece in stream.parts([(start, len(stream))])
    )
    return HalfStream(segments, origin=stream.offset_of(start))
