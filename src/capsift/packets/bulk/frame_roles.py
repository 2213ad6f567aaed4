"""Gives each frame a role, and uses the roles to choose the frames that tshark must dissect."""

from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from capsift.framing.tcp_flags import ACK, FIN, RST, SYN
from capsift.packets.index.file_layout import Layout

from .ciphertext import Cipher
from .frames import Mask
from .headers import Headers


class Role(IntEnum):
    UNKNOWN = 0
    """Anything but plain TCP and UDP, such as ICMP, a fragment or a frame of Wi-Fi."""
    PAYLOAD = 1
    CIPHERTEXT = 2
    BARE_ACK = 3
    SYN = 4
    SYN_ACK = 5
    CLOSING = 6


def roles_of(headers: Headers, ciphers: NDArray[np.uint8]) -> NDArray[np.uint8]:
    flags = headers.transport.flags
    first_that_applies = {
        Role.UNKNOWN: ~headers.is_plain,
        Role.CIPHERTEXT: ciphers != Cipher.NONE,
        Role.PAYLOAD: headers.transport.is_udp | (headers.transport.payload_size > 0),
        Role.SYN: flags & (SYN | ACK) == SYN,
        Role.SYN_ACK: flags & SYN != 0,
        Role.CLOSING: flags & (FIN | RST) != 0,
    }
    return np.select(list(first_that_applies.values()), list(first_that_applies), Role.BARE_ACK).astype(np.uint8)


def frames_for_tshark(layout: Layout, has_keys: bool, with_all_openings: bool = False) -> Mask:
    """Return whether tshark must see each frame of the file.

    tshark gets:
    - each readable frame: one with a payload, one that is not plain TCP or UDP, and ciphertext if there are keys;
    - the SYN, FIN and RST packets of each flow that has a readable frame;
    - the first packet and the SYN, FIN and RST packets of each flow whose ports may have been used again, so that it
      can tell the connections apart.

    `with_all_openings` adds the SYN, FIN and RST packets of every flow, since a flow's data may be in the next file.
    """
    roles = np.frombuffer(layout.roles(), np.uint8)
    flows = _Flows(layout)
    is_readable = (roles == Role.UNKNOWN) | (roles == Role.PAYLOAD)
    if has_keys:
        is_readable |= roles == Role.CIPHERTEXT
    opens_or_closes = (roles == Role.SYN) | (roles == Role.SYN_ACK) | (roles == Role.CLOSING)
    may_be_reopened = _in_reopened_flow(roles, flows)
    flow_matters = (flows.count_in_same_flow(is_readable) > 0) | may_be_reopened | with_all_openings
    chosen: Mask = is_readable | (opens_or_closes & flow_matters) | (flows.is_first_frame & may_be_reopened)
    return chosen


class _Flows:
    """The frames of a file, grouped by flow."""

    def __init__(self, layout: Layout) -> None:
        flow_hashes = np.frombuffer(layout.flows(), np.uint64)
        _, first_frames, self._flow_of_frame = np.unique(flow_hashes, return_index=True, return_inverse=True)
        self._flow_count = len(first_frames)
        self.is_first_frame = np.zeros(len(flow_hashes), bool)
        """Whether each frame is the first of its flow."""
        self.is_first_frame[first_frames] = True

    def count_in_same_flow(self, marked: Mask) -> NDArray[np.intp]:
        """Return, for each frame, how many frames of its own flow are marked."""
        counts_by_flow = np.bincount(self._flow_of_frame[marked], minlength=self._flow_count)
        return counts_by_flow[self._flow_of_frame]


def _in_reopened_flow(roles: NDArray[np.uint8], flows: _Flows) -> Mask:
    """Return whether each frame's flow may have used its ports again.

    The signs are a SYN that is not the flow's first frame, and a second SYN-ACK.
    """
    is_late_syn = (roles == Role.SYN) & ~flows.is_first_frame
    return (flows.count_in_same_flow(is_late_syn) > 0) | (flows.count_in_same_flow(roles == Role.SYN_ACK) > 1)
