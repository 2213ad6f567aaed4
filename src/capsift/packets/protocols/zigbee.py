"""Zigbee: the links between devices with their clusters, and the steps of joining a network.

Each quoted Wireshark field is a list of texts, so `[1]` is its first value in the packet. `framework/protocol.py`
describes the macros, and the columns that are named `label@field`.
"""

from .framework.protocol import PROTOCOLS, Protocol

_BROADCAST_PAN = "0xffff"

_TOTALS = f"""
SELECT each(nullif("wpan.dst_pan"[1], '{_BROADCAST_PAN}')) AS pans,
    count(*) FILTER (is_set("zbee_nwk.security")) AS secured_frames,
    count(*) FILTER (NOT is_set("zbee_nwk.security")) AS unsecured_frames
FROM packet_details
"""

# What one device sent another, by their network addresses.
_LINKS = """
SELECT "zbee_nwk.src"[1] AS src,
    "zbee_nwk.dst"[1] AS dst,
    count(*) AS frames,
    count(*) FILTER (is_set("zbee_nwk.security")) AS secured,
    each_of(nums("zbee_aps.cluster")) AS "clusters@zbee_aps.cluster",
    each_of(nums("zbee_aps.cmd.id")) AS "commands@zbee_aps.cmd.id",
    min(frame) AS frame
FROM packet_details WHERE "zbee_nwk.src" NOT NULL
GROUP BY "zbee_nwk.src"[1], "zbee_nwk.dst"[1] ORDER BY frames DESC, frame
"""

# Each IEEE 802.15.4 command, such as an association request, that one device sent another.
_JOINING = """
SELECT num("wpan.cmd") AS "command@wpan.cmd",
    src_mac AS src, dst_mac AS dst,
    count(*) AS count,
    min(frame) AS frame
FROM packet_details WHERE "wpan.cmd" NOT NULL
GROUP BY ALL ORDER BY frame
"""

SUMMARY = Protocol(layers=("zbee_nwk", "wpan"), facts=_TOTALS, views={"links": _LINKS, "joining": _JOINING})
PROTOCOLS.add("zigbee", SUMMARY, order=250)
