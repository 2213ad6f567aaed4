"""Gives each frame a role, and chooses by those the frames that tshark must dissect."""

from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from capsift.packets.index.file_layout import Layout
from capsift.packets.tcp_flags import ACK, FIN, RST, SYN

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

    `with_all_openings` adds the SYN, FIN and RST packets of every flow, since its data may be in the next file.
    """
    roles = np.frombuffer(layout.roles(), np.uint8)
    flow_hashes = np.frombuffer(layout.flows(), np.uint64)
    _, first_frames, flow_of_frame = np.unique(flow_hashes, return_index=True, return_inverse=True)
    is_first_of_flow = np.zeros(len(roles), bool)
    is_first_of_flow[first_frames] = True

    def count_in_own_flow(marked: Mask) -> NDArray[np.intp]:
        """Return, for each frame, how many frames of its flow are marked."""
        counts_by_flow = np.bincount(flow_of_frame[marked], minlength=len(first_frames))
        return counts_by_flow[flow_of_frame]

    is_readable = (roles == Role.UNKNOWN) | (roles == Role.PAYLOAD)
    if has_keys:
        is_readable |= roles == Role.CIPHERTEXT
    has_late_syn = count_in_own_flow((roles == Role.SYN) & ~is_first_of_flow) > 0
    may_be_reopened = has_late_syn | (count_in_own_flow(roles == Role.SYN_ACK) > 1)

    opens_or_closes = (roles == Role.SYN) | (roles == Role.SYN_ACK) | (roles == Role.CLOSING)
    flow_matters = (count_in_own_flow(is_readable) > 0) | may_be_reopened | with_all_openings
    chosen: Mask = is_readable | (opens_or_closes & flow_matters) | (is_first_of_flow & may_be_reopened)
    return chosen
