"""Frames and streams in which no secret of the capture can stand, so that showing them need not wait to learn any.

Only the index and the bytes themselves are asked, which makes the answer the same whatever was called before. The
names in a TLS handshake are masked as they are in the `tls` table.
"""

from collections.abc import Callable, Iterable
from mmap import mmap

from capsift.packets.index.packet_index import PacketIndex
from capsift.packets.index.tls import NO_HANDSHAKE, NO_KEYS, NOT_IN_KEYLOG

Bytes = Callable[[], Iterable[bytes | mmap]]
"""Gives what is to be shown. It is called only where the index cannot decide."""

_LACKS_KEYS = "SELECT 1 FROM tls WHERE transport = $transport AND stream = $stream AND NOT decrypted"
"""Asked first, since it takes a fraction of the time."""
# A session begins with its Client Hello or, where that was not captured, with a record that is long enough to be
# sealed. Only full segments of that record may come first. Anything else is a dialogue in the clear, such as STARTTLS,
# SOCKS or CONNECT.
_SESSION = f"""
WITH carried AS (
    FROM packets WHERE transport = $transport AND stream = $stream AND payload_bytes > 0
), session AS (
    SELECT not_decrypted != '{NO_HANDSHAKE}' AS has_hello, if(has_hello, tls.frame, (
        SELECT min(frame) FROM carried JOIN details USING (frame)
        WHERE payload_bytes > 21 AND coalesce("tls.record.opaque_type", "tls.record.content_type")[1] = '23'
    )) AS begins
    FROM tls JOIN connections c USING (transport, stream)
    WHERE transport = $transport AND stream = $stream AND c.protocol IN ('tls', 'quic') AND c.encrypted
        AND (not_decrypted = '{NO_HANDSHAKE}'
            OR not_decrypted IN ('{NO_KEYS}', '{NOT_IN_KEYLOG}') AND cipher NOT SIMILAR TO '0x.*|.*NULL.*')
)
SELECT has_hello FROM session WHERE begins NOT NULL AND NOT EXISTS (
    FROM carried WHERE outer_src NOT NULL
        OR frame < begins AND (payload_bytes <= 1000 OR has_hello AND NOT from_client))
"""
_FRAME = "SELECT protocols, transport, stream, payload_bytes FROM packets WHERE frame = ? AND outer_src IS NULL"
_AS_TEXT = bytes(32 <= byte < 127 or byte in b"\t\r\n" for byte in range(256))
_TEXT_RUN = b"\1" * 20
"""Ciphertext has such a run once in some 400 MB."""
_STEP = 1 << 20


def is_opaque_stream(index: PacketIndex, transport: str, stream: int, shown: Bytes) -> bool:
    """TLS or QUIC from its first captured byte, for which there are no keys."""
    named = {"transport": transport, "stream": stream}
    if not (index.rows(_LACKS_KEYS, named) and (found := index.rows(_SESSION, named))):
        return False
    # Without a handshake the cipher is not known, and some do not encrypt.
    has_hello = found[0][0]
    return has_hello or not any(map(_holds_text, shown()))


def is_opaque_frame(index: PacketIndex, frame: int, shown: Bytes) -> bool:
    if not (found := index.rows(_FRAME, [frame])):
        return False
    protocols, transport, stream, payload_bytes = found[0]
    # The stack of a bare FIN goes on above TCP where it ends a body.
    if protocols.endswith(":arp") or (transport == "tcp" and protocols.endswith(":tcp") and not payload_bytes):
        return True
    return stream is not None and is_opaque_stream(index, transport, stream, shown)


def _holds_text(data: bytes | mmap) -> bool:
    steps = (data[at : at + _STEP + len(_TEXT_RUN)] for at in range(0, len(data), _STEP))
    return any(_TEXT_RUN in step.translate(_AS_TEXT) for step in steps)
