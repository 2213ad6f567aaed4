"""Finds the frames that show a Wi-Fi station failing to join an access point. There are four signs:

- `status`: the access point refuses an authentication or an association.
- `reason`: a disconnection gives one of `FAILURE_REASONS`.
- `eap`: 802.1X rejects the station.
- `handshake`: the station keeps repeating message 2 of the four-way handshake. Only the right key gets message 3.

These frames are readable without the key, and so without any IP traffic.
"""

from dataclasses import dataclass

from capsift.packets.index.packet_index import PacketIndex
from capsift.packets.index.query_steps import with_tables
from capsift.packets.protocols.framework.extra_fields import extra_fields_table

from .context import EvidenceRow

FAILURE_REASONS = {
    14: "message integrity check failed",
    15: "the four-way handshake timed out, as with a wrong passphrase",
    16: "the group key handshake timed out",
    17: "the security parameters changed during the handshake",
    23: "802.1X authentication failed",
    24: "the cipher was rejected",
}
_EAP_SUCCESS, EAP_FAILURE = 3, 4
# A frame's `kind` is 16 times its type plus its subtype.
_ASSOCIATION_RESPONSES = (1, 3)
_AUTHENTICATION = 11
_DISCONNECTIONS = (10, 12)
_SUCCESS = 0
_ROUTINE_STATUSES = (_SUCCESS, 30, 76, 77, 126, 127)
"""Success, "try again shortly", and the steps in which WPA3 negotiates its method."""
_MIN_RETRY_S = 0.5
"""A message that is repeated sooner is only the radio's retransmission, and no new attempt at the handshake."""

_EXTRA_FIELDS = ("wlan.fixed.status_code", "eap.code")

# The frames of joining or leaving a network, with their codes as numbers.
_JOINING_FRAMES = """
SELECT frame, time, protocols,
    "wlan.bssid"[1] AS access_point,
    if(src_mac = access_point, dst_mac, src_mac) AS station,
    TRY_CAST("wlan.fc.type_subtype"[1] AS INTEGER) AS kind,
    TRY_CAST(extra_fields."wlan.fixed.status_code"[1] AS INTEGER) AS status,
    TRY_CAST("wlan.fixed.reason_code"[1] AS INTEGER) AS reason,
    TRY_CAST("wlan_rsna_eapol.keydes.msgnr"[1] AS INTEGER) AS handshake_message,
    TRY_CAST(extra_fields."eap.code"[1] AS INTEGER) AS eap
FROM details JOIN packets USING (frame) LEFT JOIN extra_fields USING (frame)
-- Frames that were damaged in the air hold arbitrary codes.
ANTI JOIN expert_errors USING (frame)
WHERE access_point NOT NULL AND station NOT NULL AND coalesce(status, reason, handshake_message, eap) NOT NULL
"""

# How far each station got with each access point.
_PROGRESS = f"""
SELECT station, access_point,
    bool_or(contains(protocols, ':wps')) AS used_wps,
    coalesce(bool_or(handshake_message >= 3), false) AS key_was_accepted,
    max(time) FILTER (handshake_message = 2) - min(time) FILTER (handshake_message = 2) AS repeating_s,
    coalesce(bool_or(reason IN {tuple(FAILURE_REASONS)}), false) AS has_failure_reason
FROM joining_frames GROUP BY station, access_point
"""

# Each frame, with the signs of a failure.
_SIGNS = f"""
SELECT *,
    kind IN {(*_ASSOCIATION_RESPONSES, _AUTHENTICATION)} AND status NOT IN {_ROUTINE_STATUSES} AS is_refusal,
    kind IN {_DISCONNECTIONS} AND reason IN {tuple(FAILURE_REASONS)} AS gives_failure_reason,
    -- WPS ends with an EAP failure even when it works.
    eap = {EAP_FAILURE} AND NOT used_wps AS is_eap_rejection,
    handshake_message = 2 AND NOT key_was_accepted AND repeating_s >= {_MIN_RETRY_S} AS is_stuck_handshake
FROM joining_frames JOIN progress USING (station, access_point)
"""

# The frames that show a failure.
_FAILED_FRAMES = """
SELECT *,
    coalesce(status, reason) AS code,
    CASE WHEN is_refusal THEN 'status'
        WHEN gives_failure_reason THEN 'reason'
        -- A disconnection has given the reason, so the two signs below would only repeat it.
        WHEN has_failure_reason THEN NULL
        WHEN is_eap_rejection THEN 'eap'
        WHEN is_stuck_handshake THEN 'handshake' END AS sign
FROM signs WHERE sign NOT NULL
"""

# The last time that each station authenticated and associated, with any access point.
_SUCCESSES = f"""
SELECT station,
    max(frame) FILTER (handshake_message >= 3 OR eap = {_EAP_SUCCESS}) AS authenticated_frame,
    max(frame) FILTER (kind IN {_ASSOCIATION_RESPONSES} AND status = {_SUCCESS}) AS associated_frame
FROM joining_frames GROUP BY station
"""

# Each way in which a station failed with an access point.
_FAILURES = """
SELECT station, access_point, sign, code,
    count(*) AS count,
    -- A later association makes up for a refusal. Any other failure takes a later authentication.
    max(if(sign = 'status', associated_frame, authenticated_frame)) AS success_frame,
    coalesce(success_frame > max(frame), false) AS joined_later,
    earliest(frame) AS frames,
    min(time) AS time
FROM failed_frames JOIN successes USING (station) GROUP BY station, access_point, sign, code
ORDER BY time
"""


@dataclass(frozen=True, kw_only=True)
class Failures(EvidenceRow):
    station: str
    access_point: str
    sign: str
    """What shows the failure: `status`, `reason`, `eap` or `handshake`."""
    code: int | None
    """The status code for the sign `status`, or the reason code for the sign `reason`."""
    count: int
    joined_later: bool
    """Whether the station then joined any access point. Some refuse a station only to steer it to another."""


def find_failures(index: PacketIndex) -> list[Failures]:
    sql = with_tables(
        extra_fields=f"FROM {extra_fields_table(index, _EXTRA_FIELDS)}",
        joining_frames=_JOINING_FRAMES,
        progress=_PROGRESS,
        signs=_SIGNS,
        failed_frames=_FAILED_FRAMES,
        successes=_SUCCESSES,
        select=_FAILURES,
    )
    return index.select(Failures, sql)
