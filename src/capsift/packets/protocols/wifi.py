"""Wi-Fi: networks, stations with their handshakes, probes and disconnections."""

from .framework.protocol import PROTOCOLS, Protocol

# A frame's `kind` is 16 times its type plus its subtype.
_IS_MANAGEMENT = "kind < 16"
_IS_CONTROL = "kind // 16 = 1"
_IS_DATA = "kind // 16 = 2"
_IS_JOINING = "kind IN (0, 2, 11)"  # association request, reassociation request, authentication
_IS_DISCONNECTION = "kind IN (10, 12)"  # disassociation, deauthentication
# The second hex digit of a unicast address is even. DuckDB counts characters from 1.
_STATION_IS_UNICAST = "station[2] NOT IN ('1', '3', '5', '7', '9', 'b', 'd', 'f')"
_PROBE_REQUEST = 4
_PROBE_RESPONSE = 5
_BEACON = 8
_FROM_DISTRIBUTION_SYSTEM = 2

_FRAMES = f"""
SELECT frame, src_mac, dst_mac, protocols,
    num("wlan.fc.type_subtype") AS kind,
    "wlan.bssid"[1] AS bssid,
    -- A frame that the access point passes on names its first sender as the source, such as a router on the wire.
    num("wlan.fc.ds") = {_FROM_DISTRIBUTION_SYSTEM} AS is_passed_on,
    if(is_passed_on OR src_mac = bssid, dst_mac, src_mac) AS station,
    -- Wireshark prints an SSID as text up to 3.6, and as hex since.
    TRY(decode(unhex("wlan.ssid"[1]))) AS ssid_from_hex,
    nullif(coalesce(ssid_from_hex, "wlan.ssid"[1]), '<MISSING>') AS ssid,
    num("wlan.ds.current_channel") AS channel,
    nums("wlan.rsn.akms.type") AS key_management,
    is_set("wlan.fixed.capabilities.privacy") AS is_private,
    num("wlan.fixed.reason_code") AS reason,
    num("wlan_radio.signal_dbm") AS signal,
    num("wlan_rsna_eapol.keydes.msgnr") AS handshake_step
FROM details JOIN packets USING (frame) WHERE kind NOT NULL
"""

_TOTALS = f"""
SELECT count(*) FILTER ({_IS_MANAGEMENT}) AS management_frames,
    count(*) FILTER ({_IS_CONTROL}) AS control_frames,
    count(*) FILTER ({_IS_DATA}) AS data_frames,
    count(*) FILTER ({_IS_DISCONNECTION}) AS disconnections
FROM wifi
"""

# Each access point, as it announces itself. The macros `each` and `each_of` list the distinct values of a plain column
# and of a column of lists.
_NETWORKS = f"""
SELECT mode(ssid) AS ssid,
    bssid,
    mode(channel) AS channel,
    CASE WHEN count(key_management) > 0 THEN 'WPA2/WPA3'
        WHEN bool_or(is_private) THEN 'WEP or WPA'
        ELSE 'open' END AS security,
    each_of(key_management) AS "key_management@wlan.rsn.akms.type",
    max(signal) AS signal_dbm,
    count(*) FILTER (kind = {_BEACON}) AS beacons,
    min(frame) AS frame
FROM wifi WHERE kind IN ({_PROBE_RESPONSE}, {_BEACON})
GROUP BY bssid ORDER BY beacons DESC, frame
"""

# Each station that joined or used an access point.
_STATIONS = f"""
SELECT station, bssid,
    count(*) FILTER ({_IS_DATA}) AS data_frames,
    each(handshake_step) AS handshake_steps,
    -- LLC is the first layer that Wi-Fi encrypts, so it shows only in an open or a decrypted frame.
    count(*) FILTER (protocols LIKE '%:llc%') AS readable,
    min(frame) AS frame
FROM wifi WHERE ({_IS_JOINING} OR {_IS_DATA}) AND station != bssid AND {_STATION_IS_UNICAST}
GROUP BY station, bssid ORDER BY data_frames DESC, frame
"""

# Each station that looked for networks, with the names that it asked for.
_PROBES = f"""
SELECT src_mac AS station,
    each(ssid) AS ssids,
    count(*) AS probes,
    min(frame) AS frame
FROM wifi WHERE kind = {_PROBE_REQUEST}
GROUP BY src_mac ORDER BY probes DESC, frame
"""

_DISCONNECTIONS = f"""
SELECT kind AS "kind@wlan.fc.type_subtype", src_mac AS sender, dst_mac AS target,
    reason AS "reason@wlan.fixed.reason_code",
    count(*) AS count,
    min(frame) AS frame
FROM wifi WHERE {_IS_DISCONNECTION}
GROUP BY ALL ORDER BY count DESC, frame
"""

SUMMARY = Protocol(
    layers=("wlan",),
    own_columns={"security"},
    setup=f"CREATE TABLE wifi AS {_FRAMES}",
    facts=_TOTALS,
    views={"networks": _NETWORKS, "stations": _STATIONS, "probes": _PROBES, "disconnections": _DISCONNECTIONS},
)
PROTOCOLS.add("wifi", SUMMARY, order=240)
