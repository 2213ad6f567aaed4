"""Tells needless retransmissions from loss by the receiver's own report, a duplicate SACK (RFC 2883).

A sender that gets no acknowledgement for a short while sends its last segment again, as a tail loss probe. If the
receiver was only delaying its acknowledgement, the sequence numbers look just as they would after a loss.
"""

import struct
from typing import NamedTuple

from capsift.packets.tcp_header import tcp_content

from .context import NetworkContext, PairRow

_SAMPLE_SIZE = 30
_ACKS_READ = 3
"""The acknowledgement of the first copy may come before the one that reports the second."""
_SACK_OPTION = 5
_SACK_BLOCK = struct.Struct("!II")
_SEQUENCE_SPACE = 1 << 32

# For a sample of the retransmissions between two hosts, the first acknowledgements that cover each.
_COVERING_ACKS = f"""
WITH sampled AS (
    SELECT stream, frame, from_client, (seq + payload_bytes) % {_SEQUENCE_SPACE} AS end_seq
    FROM retransmitted JOIN time_split USING (stream) WHERE client = $client AND server = $server
    ORDER BY hash(frame) LIMIT {_SAMPLE_SIZE}
)
SELECT s.frame AS resent_frame, end_seq AS resent_end, p.frame, src_port, dst_port, p.seq
FROM sampled s JOIN packets p USING (stream)
WHERE transport = 'tcp' AND p.from_client != s.from_client AND p.frame > s.frame
    -- The acknowledgement number is at or past the segment's end, allowing for the wrap at 32 bits.
    AND (p.ack - end_seq) & {_SEQUENCE_SPACE - 1} < {_SEQUENCE_SPACE // 2}
QUALIFY row_number() OVER (PARTITION BY s.frame ORDER BY p.frame) <= {_ACKS_READ}
"""


class _CoveringAck(NamedTuple):
    resent_frame: int
    resent_end: int
    """The sequence number after the retransmitted segment."""
    frame: int
    src_port: int
    dst_port: int
    seq: int


def are_most_reported_as_duplicates(packets: NetworkContext, pair: PairRow, resent: int) -> bool:
    """Return whether the receivers said that they already had most of the pair's `resent` retransmissions."""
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
