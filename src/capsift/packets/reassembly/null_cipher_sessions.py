"""Finds the TLS connections that have a NULL cipher: by their handshake, or else by their first records."""

from capsift.packets.index.packet_index import PacketIndex
from capsift.packets.index.query_steps import with_tables

from .null_cipher import APPLICATION_DATA, UNKNOWN_TRAILER, shows_plaintext, trailer_of

_PACKETS_PER_DIRECTION = 3
_CIPHERS = "SELECT cipher, list(stream) FROM tls WHERE protocol = 'tls' GROUP BY cipher"

# The packets with application data of the sessions whose cipher is unknown.
_DATA_PACKETS = f"""
SELECT frame, stream, from_client
FROM packets JOIN details USING (frame) SEMI JOIN unknown_ciphers USING (transport, stream)
WHERE list_contains(coalesce("tls.record.opaque_type", "tls.record.content_type"), '{APPLICATION_DATA}')
"""

_FIRST_IN_EACH_DIRECTION = f"""
SELECT frame, stream FROM data_packets
QUALIFY row_number() OVER (PARTITION BY stream, from_client ORDER BY frame) <= {_PACKETS_PER_DIRECTION}
"""

_FIRST_FRAMES = with_tables(
    unknown_ciphers="FROM tls WHERE protocol = 'tls' AND cipher IS NULL",
    data_packets=_DATA_PACKETS,
    select=_FIRST_IN_EACH_DIRECTION,
)


def null_cipher_streams(index: PacketIndex) -> dict[int, int]:
    """Return the TCP streams with a NULL cipher, each with its trailer.

    A trailer is the number of bytes that follow a record's plaintext, such as 20 for a SHA-1 MAC. It is
    `UNKNOWN_TRAILER` (-1) if the handshake does not tell.
    """
    trailers: dict[int, int] = {}
    if not index.summary.sessions:  # no TLS sessions
        return trailers
    for cipher, streams in index.rows(_CIPHERS):
        if cipher is None:  # the Server Hello is not in the capture
            trailers.update(dict.fromkeys(_with_readable_records(index), UNKNOWN_TRAILER))
            continue
        trailer = trailer_of(cipher)
        if trailer is not None:  # None means that the cipher encrypts
            trailers.update(dict.fromkeys(streams, trailer))
    return trailers


def _with_readable_records(index: PacketIndex) -> set[int]:
    """Return the streams with an unknown cipher whose first records look like plaintext."""
    stream_of_frame = dict(index.rows(_FIRST_FRAMES))
    return {stream_of_frame[frame] for frame, data in index.frame_bytes(stream_of_frame) if shows_plaintext(data)}
