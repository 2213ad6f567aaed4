"""Reads the two options of a SYN that matter afterwards: the largest segment, and the scale of the window."""

import numpy as np

from capsift.packets.tcp_header import FIXED_HEADER_SIZE, parse_options

from .frames import Mask, Numbers
from .headers import Headers

ABSENT = -1

_MSS = 2
_WINDOW_SCALE = 3


def read_syn_options(headers: Headers, is_syn: Mask) -> tuple[Numbers, Numbers]:
    """Return each frame's MSS and window shift, or `ABSENT` if it is not a SYN with that option."""
    mss = np.full(len(is_syn), ABSENT)
    window_shift = np.full(len(is_syn), ABSENT)
    options_start = headers.ip.end + FIXED_HEADER_SIZE
    options_end = headers.transport.end
    data = headers.frames.batch.data
    for position in np.flatnonzero(is_syn & (options_end > options_start)).tolist():
        options = parse_options(data[options_start[position] : options_end[position]])
        if len(options.get(_MSS, b"")) == 2:
            mss[position] = int.from_bytes(options[_MSS])
        if len(options.get(_WINDOW_SCALE, b"")) == 1:
            window_shift[position] = options[_WINDOW_SCALE][0]
    return mss, window_shift
