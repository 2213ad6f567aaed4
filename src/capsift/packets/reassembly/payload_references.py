"""Records plain TCP and UDP connections as references into the capture file, without reading a payload.

The index says which connection each packet belongs to, and the bulk reader has noted where its payload lies. A
connection with any packet on which the two disagree, such as one in a tunnel, is left to tshark.

A *half stream* is one direction of a connection.
"""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from capsift.framing.tcp_flags import ACK, RST, SYN
from capsift.packets.bulk.frames import Mask, Numbers
from capsift.packets.bulk.payload_places import payload_places
from capsift.packets.index.packet_index import PacketIndex

from .connections import Endpoint
from .segment_format import SEGMENT_REFERENCE
from .segment_writer import ConnectionKey, SegmentWriter

PACKET_COLUMNS = """
frame, time,
2 * position_in_batch + if(from_client, 0, 1) AS half_stream,
transport = 'udp' AS is_udp,
coalesce(seq, 0) AS seq,
coalesce(ack, 0) AS ack,
coalesce(tcp_flags, 0) AS flags,
coalesce(payload_bytes, 0) AS size,
outer_src NOT NULL AS is_tunnelled,
captured_length < length AS is_cut
"""
"""What is needed of each packet, in SQL. Connection `n` of a batch has the half streams `2 * n` and `2 * n + 1`."""

Packets = dict[str, NDArray[Any]]
"""Columns by their name, each with an item for each packet."""

_REFERENCE_TYPE = np.dtype(list(SEGMENT_REFERENCE.items()))


class _ConnectionRun(NamedTuple):
    """One connection's slice of the sorted packets.

    The client's packets are `[start:server_start]`, and the server's are `[server_start:stop]`.
    """

    position_in_batch: int
    first_frame: int
    payload_bytes: int
    start: int
    server_start: int
    stop: int


def record_plain(
    index: PacketIndex,
    writer: SegmentWriter,
    ends: Mapping[ConnectionKey, tuple[Endpoint, Endpoint]],
    packets: Packets,
) -> set[ConnectionKey]:
    """Record a batch of connections, and return those that are left to tshark.

    `ends` has the connections in the batch's order. `packets` has the `PACKET_COLUMNS`, sorted by half stream and then
    by frame.
    """
    places = payload_places(index, packets["frame"])
    packets = {**packets, "file": places.file, "position": places.position, "captured": places.captured}
    is_plain = places.is_known & _agrees_with_index(packets)

    # Connections are given by their positions in the batch. One with any packet that is not plain is for tshark.
    connection_of_packet = packets["half_stream"] // 2
    connections_for_tshark = np.unique(connection_of_packet[~is_plain])
    is_for_tshark = np.isin(connection_of_packet, connections_for_tshark)
    is_empty_datagram = packets["is_udp"] & (places.captured == 0)
    is_recorded = ~is_for_tshark & ~is_empty_datagram
    if is_recorded.any():
        _write(writer, ends, {name: column[is_recorded] for name, column in packets.items()})

    keys = list(ends)
    return {keys[position] for position in connections_for_tshark.tolist()}


def _agrees_with_index(packets: Packets) -> Mask:
    """Return, for each packet, whether the payload that the bulk reader found is the one that the index describes.

    `captured` is how many bytes of payload the bulk reader found, and `size` is how many the index says were sent.
    """
    is_whole = packets["captured"] == packets["size"]
    is_cut_by_snap_length = packets["is_cut"] & (packets["captured"] < packets["size"])
    agrees: Mask = (is_whole | is_cut_by_snap_length) & ~packets["is_tunnelled"]
    return agrees


def _write(writer: SegmentWriter, ends: Mapping[ConnectionKey, tuple[Endpoint, Endpoint]], packets: Packets) -> None:
    """Give each connection the references to its packets, and note each frame's connection in the writer."""
    references = _sorted_references(packets)
    keys = list(ends)
    id_by_position = np.zeros(len(keys), np.uint32)
    for run in _connection_runs(packets):
        key = keys[run.position_in_batch]
        connection = writer.open_connection(key, run.first_frame, ends[key])
        connection.refer_to_capture(
            of_client=references[run.start : run.server_start].tobytes(),
            of_server=references[run.server_start : run.stop].tobytes(),
            payload_bytes=run.payload_bytes,
        )
        id_by_position[run.position_in_batch] = connection.id
    id_by_frame = np.frombuffer(writer.connection_id_by_frame, np.uint32)  # a view, which writes through
    id_by_frame[packets["frame"]] = id_by_position[packets["half_stream"] // 2]


def _connection_runs(packets: Packets) -> Iterator[_ConnectionRun]:
    """Yield the run of packets of each connection that has any."""
    half_streams = packets["half_stream"]
    positions, starts, packet_counts = np.unique(half_streams // 2, return_index=True, return_counts=True)
    server_starts = np.searchsorted(half_streams, 2 * positions + 1)
    # `reduceat` gives one minimum or sum for each run.
    first_frames = np.minimum.reduceat(packets["frame"], starts)
    payload_totals = np.add.reduceat(packets["captured"], starts)
    stops = starts + packet_counts
    rows = np.column_stack([positions, first_frames, payload_totals, starts, server_starts, stops])
    return map(_ConnectionRun._make, rows.tolist())


def _sorted_references(packets: Packets) -> NDArray[np.void]:
    """Return the packets' references, sorted by half stream, then by offset and then by frame."""
    references = _references(packets)
    order = np.lexsort((packets["frame"], references["offset"], packets["half_stream"]))  # the main key comes last
    return references[order]


def _references(packets: Packets) -> NDArray[np.void]:
    """Return a reference for each packet. It describes the same segment as `OpenConnection.add_tcp` or `append`."""
    flags = packets["flags"]
    offsets = _offsets(packets)
    references = np.zeros(len(flags), _REFERENCE_TYPE)
    for name in ("frame", "time", "flags", "file", "position"):
        references[name] = packets[name]
    references["offset"] = offsets + ((flags & SYN) != 0)  # the SYN itself takes a sequence number
    references["has_ack"] = (flags & ACK) != 0
    references["ack"] = _acknowledged_offsets(packets, offsets)
    references["size"] = np.where(packets["is_udp"], 0, packets["size"])
    references["captured"] = np.where(flags & RST, 0, packets["captured"])  # a reset's text is not part of the stream
    return references


def _offsets(packets: Packets) -> Numbers:
    """Return each packet's offset in its half stream.

    For TCP that is its sequence number, which here does not wrap. Datagrams follow one another from 0 on.
    """
    seq = packets["seq"]
    is_first = packets["half_stream"] != _previous(packets["half_stream"])
    # A step is the distance from the previous packet's offset.
    tcp_steps = _ahead(seq, _previous(seq))
    udp_steps = _previous(packets["captured"])
    steps = np.where(packets["is_udp"], udp_steps, tcp_steps)
    steps[is_first] = seq[is_first]  # a half stream starts at its first `seq`, which is 0 for UDP
    return _running_sums(steps, restart_at=is_first)


def _acknowledged_offsets(packets: Packets, offsets: Numbers) -> Numbers:
    """Return each acknowledgement number as an offset in the other side's half stream.

    The number wraps at 32 bits, so the offset nearest to that of the other side's latest packet is chosen.
    """
    latest, other_has_sent = _latest_of_other_side(packets)
    unwrapped = offsets[latest] + _ahead(packets["ack"], offsets[latest])
    return np.where(other_has_sent, unwrapped, packets["ack"])


def _latest_of_other_side(packets: Packets) -> tuple[Numbers, Mask]:
    """Return, for each packet, the index of the last earlier packet in the other direction, and whether one exists."""
    half_streams = packets["half_stream"]
    frames = packets["frame"]
    other_half_streams = half_streams ^ 1  # swaps 2n and 2n + 1
    # The packets are sorted by half stream and then by frame, which these keys express as one number.
    frame_limit = frames.max() + 1
    sort_keys = half_streams * frame_limit + frames
    # Give each packet the key that it would have in the other half stream. The packet that sorts just before that key
    # is the other side's latest, unless it belongs to yet another half stream.
    keys_on_other_side = other_half_streams * frame_limit + frames
    latest = np.searchsorted(sort_keys, keys_on_other_side) - 1
    exists = (latest >= 0) & (half_streams[latest] == other_half_streams)
    return latest, exists


def _previous(column: Numbers) -> Numbers:
    """Return the item before each item. The first gets -1."""
    return np.concatenate([[-1], column[:-1]])


def _ahead(later: Numbers, earlier: Numbers) -> Numbers:
    """Return how far each sequence number lies ahead of another, negative if behind. They wrap at 32 bits."""
    distances: Numbers = (later - earlier + 2**31) % 2**32 - 2**31
    return distances


def _running_sums(steps: Numbers, restart_at: Mask) -> Numbers:
    """Return the cumulative sums of the steps, starting afresh at each restart.

    The steps 5, 1, 7, 2 with restarts at the first and the third give 5, 6, 7, 9.
    """
    sums = np.cumsum(steps)
    sum_before_each_run = (sums - steps)[restart_at]
    run_of_step = np.cumsum(restart_at) - 1
    running_sums: Numbers = sums - sum_before_each_run[run_of_step]
    return running_sums
