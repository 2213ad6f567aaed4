"""Copies some frames into a small capture file (an excerpt), with the others that tshark needs to dissect them."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from capsift.packets.index.packet_index import Excerpt, PacketIndex

# The protocol stacks in which a packet can depend on those of other connections. They start with an unusual link
# layer, as `radiotap:wlan_radio:wlan` does, or pass through a layer with state, as `eth:ethertype:ip:udp:wg:ip` does.
_UNUSUAL_LINK_LAYER = r"(?!(?:eth|sll|null|raw|loop|ipv?6?)(?::|$))"
_LAYER_WITH_HANDSHAKE = r".*:(?:wg|esp|wlan|ppp|6lowpan):"
_STATEFUL_STACK = re.compile(f"{_UNUSUAL_LINK_LAYER}|{_LAYER_WITH_HANDSHAKE}")
# IP packets without a transport layer. They include a datagram's earlier fragments, since the index gives that layer
# only to the last.
_FRAGMENTS = "SELECT frame FROM packets WHERE ip_version NOT NULL AND transport IS NULL AND frame BETWEEN ? AND ?"
_FRAGMENT_LOOKBACK_FRAMES = 64


def protocol_stacks(index: PacketIndex) -> list[str]:
    """Return the distinct values of `frame.protocols` among the packets of connections."""
    return [stack for (stack,) in index.rows("SELECT DISTINCT protocols FROM packets WHERE stream NOT NULL")]


def needs_whole_capture(index: PacketIndex) -> bool:
    """Return whether some connections can be read only after other packets, such as a Wi-Fi or WireGuard handshake."""
    if index.tshark_options.keys_span_hosts:
        return True
    return any(_STATEFUL_STACK.match(stack) for stack in protocol_stacks(index))


def whole_capture(index: PacketIndex) -> Excerpt:
    return Excerpt(index.whole(), range(1, index.summary.packets + 1))


@contextmanager
def with_context(index: PacketIndex, frames: Sequence[int]) -> Iterator[Excerpt]:
    """Yield an excerpt of these frames, and of whichever others tshark needs to make sense of them."""
    if needs_whole_capture(index):
        yield whole_capture(index)
        return
    rows = index.rows(_FRAGMENTS, [min(frames) - _FRAGMENT_LOOKBACK_FRAMES, max(frames)])
    fragments = [frame for (frame,) in rows]
    with index.excerpt([*frames, *fragments]) as excerpt:
        yield excerpt
