"""Bluetooth Low Energy: advertising devices with their names and services, and GATT operations."""

from .framework.protocol import PROTOCOLS, Protocol

# The types of advertising packet, by their number from 0. DuckDB counts a list's items from 1.
_ADVERTS = "ADV_IND ADV_DIRECT_IND ADV_NONCONN_IND SCAN_REQ SCAN_RSP CONNECT_IND ADV_SCAN_IND ADV_EXT_IND".split()

# Each device that advertised, as captured from the air (`btle`) or as reported by a controller (`bthci_evt`).
_DEVICES = f"""
SELECT coalesce(src_mac, "bthci_evt.bd_addr"[1]) AS address,
    each_of("btcommon.eir_ad.entry.device_name") AS names,
    each_of(nums("btcommon.eir_ad.entry.company_id")) AS "makers@btcommon.eir_ad.entry.company_id",
    each_of(nums("btcommon.eir_ad.entry.uuid_16")) AS "services@btcommon.eir_ad.entry.uuid_16",
    each({_ADVERTS}[num("btle.advertising_header.pdu_type") + 1]) AS adverts,
    count(*) AS packets,
    min(frame) AS frame
FROM packet_details WHERE "btle.advertising_header.pdu_type" NOT NULL OR "bthci_evt.bd_addr" NOT NULL
GROUP BY address ORDER BY count(*) DESC, frame
"""

_GATT_OPERATIONS = """
SELECT num("btatt.opcode") AS "operation@btatt.opcode",
    each_of("btatt.handle") AS handles,
    count(*) AS count,
    min(frame) AS frame
FROM packet_details WHERE "btatt.opcode" NOT NULL
GROUP BY ALL ORDER BY count DESC, frame
"""

SUMMARY = Protocol(
    layers=("btle", "btatt", "bthci_evt"),
    suggested_by=("btle", "btatt"),
    own_columns={"adverts"},
    views={"devices": _DEVICES, "gatt": _GATT_OPERATIONS},
)
PROTOCOLS.add("ble", SUMMARY, order=260)
