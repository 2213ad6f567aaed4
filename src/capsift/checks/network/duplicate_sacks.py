"""Tells needless retransmissions from loss by the receiver's own report, a duplicate SACK (RFC 2883).

A sender that gets no acknowledgement for a short while sends its last segment again, as a tail loss probe. If the
receiver was only delaying its acknowledgement, the sequence numbers look just as they would after a loss.
"""

import struct
from typing import NamedTuple

from capsift.packets.index.query_steps import with_tables
from capsift.packets.tcp_header import tcp_content
from capsift.packets.wrapping_counters import TCP_SEQUENCE_SPACE

from .context import NetworkContext, PairRow

_SAMPLE_SIZE = 30
_ACKS_READ = 3
"""How many acknowledgements of a resent segment are searched for a duplicate SACK.

One is not enough: the acknowledgement of the first copy may come before the one that reports the second copy.
"""
_SACK_OPTION = 5
_SACK_BLOCK = struct.Struct("!II")

# A sample of the retransmissions between two hosts. The table `time_split` gives a stream's client and server, and
# has only the connections that are long enough to be slow.
_SAMPLED = f"""
SELECT stream,
    frame AS resent_frame,
    from_client AS resent_by_client,
    (seq + payload_bytes) % {TCP_SEQUENCE_SPACE} AS resent_end
FROM retransmitted JOIN time_split USING (stream) WHERE client = $client AND server = $server
ORDER BY hash(frame) LIMIT {_SAMPLE_SIZE}
"""

# Each sampled retransmission, with every later acknowledgement that covers it.
_ACKS = f"""
SELECT resent_frame, resent_end, frame, src_port, dst_port, seq
FROM sampled JOIN packets USING (stream)
WHERE transport = 'tcp' AND from_client != resent_by_client AND frame > resent_frame
    -- The acknowledgement number is at or past the segment's end. The numbers wrap, so 5 is past 4,294,967,290.
    AND (ack - resent_end) & {TCP_SEQUENCE_SPACE - 1} < {TCP_SEQUENCE_SPACE // 2}
"""

_FIRST_ACKS = f"FROM acks QUALIFY row_number() OVER (PARTITION BY resent_frame ORDER BY frame) <= {_ACKS_READ}"

_COVERING_ACKS = with_tables(sampled=_SAMPLED, acks=_ACKS, select=_FIRST_ACKS)


class _CoveringAck(NamedTuple):
    resent_frame: int
    resent_end: int
    """The sequence number after the retransmitted segment."""
    frame: int
    src_port: int
    dst_port: int
    seq: int


def are_most_reported_as_duplicates(packets: NetworkContext, pair: PairRow, resent: int) -> bool:
    """Return whether the receivers said that they already had most of the pair's retransmitted segments.

    `resent` is the number of those segments. The tables `retransmitted` and `time_split` must have been created.
    """
    acks = packets.select(_CoveringAck, _COVERING_ACKS, client=pair.client, server=pair.server)
    if not acks:
        return False
    frames = dict(packets.index.frame_bytes({ack.frame for ack in acks}))
    duplicates = {ack.resent_frame for ack in acks if _reports_duplicate(ack, frames[ack.frame])}
    return len(duplicates) > min(resent, _SAMPLE_SIZE) / 2


def _reports_duplicate(ack: _CoveringAck, frame: bytes) -> bool:
    """Return whether the first SACK block ends where the resent segment does.

    Those bytes are already acknowledged, so only a duplicate SACK would list them.
    """
    blocks = tcp_content(frame, ack.src_port, ack.dst_port, ack.seq).options.get(_SACK_OPTION, b"")
    if len(blocks) < _SACK_BLOCK.size:
        return False
    _, block_end = _SACK_BLOCK.unpack_from(blocks)
    return bool(block_end == ack.resent_end)
