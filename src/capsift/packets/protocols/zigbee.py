"""Zigbee: the links between devices with their clusters, and the steps of joining a network."""

from .framework.protocol import PROTOCOLS, Protocol

SUMMARY = Protocol(
    layers=("zbee_nwk", "wpan"),
    facts="""
        SELECT each(nullif("wpan.dst_pan"[1], '0xffff')) AS pans,
            count(*) FILTER (is_set("zbee_nwk.security")) AS secured_frames,
            count(*) FILTER (NOT is_set("zbee_nwk.security")) AS unsecured_frames FROM packet_details""",
    views={
        "links": """
            SELECT "zbee_nwk.src"[1] AS src, "zbee_nwk.dst"[1] AS dst, count(*) AS frames,
                count(*) FILTER (is_set("zbee_nwk.security")) AS secured,
                each_of(nums("zbee_aps.cluster")) AS "clusters@zbee_aps.cluster",
                each_of(nums("zbee_aps.cmd.id")) AS "commands@zbee_aps.cmd.id", min(frame) AS frame
            FROM packet_details WHERE "zbee_nwk.src" NOT NULL GROUP BY 1, 2 ORDER BY frames DESC, frame""",
        "joining": """
            SELECT num("wpan.cmd") AS "command@wpan.cmd", src_mac AS src, dst_mac AS dst, count(*) AS count,
                min(frame) AS frame
            FROM packet_details WHERE "wpan.cmd" NOT NULL GROUP BY 1, 2, 3 ORDER BY frame""",
    },
)
PROTOCOLS.add("zigbee", SUMMARY, order=250)
