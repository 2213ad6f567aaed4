"""Wi-Fi stations that failed to authenticate or to associate."""

from collections.abc import Iterator
from dataclasses import dataclass

from capsift.checks.evidence import frames_as_evidence
from capsift.checks.findings import Confidence, Finding, Severity
from capsift.checks.registry import NETWORK_CHECKS, check
from capsift.packets.protocols.framework.extra_fields import extra_fields_table
from capsift.wording import times

from .context import EvidenceRow, NetworkContext

# A frame's `kind` is 16 times its type plus its subtype.
_ASSOCIATION_RESPONSES = (1, 3)
_AUTHENTICATION = 11
_DISCONNECTIONS = (10, 12)
_EAP_SUCCESS, _EAP_FAILURE = 3, 4
_ROUTINE_STATUSES = (0, 30, 76, 77, 126, 127)
"""Success, "try again shortly", and the steps in which WPA3 negotiates its method."""
_MIN_RETRY_S = 0.5
"""A repeat that comes sooner is the radio's own."""

_FAILURES_BY_CODE: dict[str, dict[int, str]] = {
    "status": {
        1: "unspecified failure",
        12: "denied by policy",
        13: "unsupported authentication algorithm",
        15: "challenge failed, as with a wrong key",
        16: "authentication timed out",
        17: "the access point is full",
        18: "unsupported data rates",
        31: "management frame protection does not match",
        41: "invalid group cipher",
        42: "invalid pairwise cipher",
        43: "invalid key management",
        53: "invalid PMKID",
    },
    "reason": {
        14: "message integrity check failed",
        15: "the four-way handshake timed out, as with a wrong passphrase",
        16: "the group key handshake timed out",
        17: "the security parameters changed during the handshake",
        23: "802.1X authentication failed",
        24: "the cipher was rejected",
    },
}

_FAILURE_REASONS = tuple(_FAILURES_BY_CODE["reason"])
_FIELDS = ("wlan.fixed.status_code", "eap.code")
# `{fields}` becomes a table of `_FIELDS`.
_FAILURES = f"""
-- The frames of joining or leaving a network, with their codes as numbers.
WITH frames AS (
    SELECT frame, time, protocols, "wlan.bssid"[1] AS access_point,
        if(src_mac = access_point, dst_mac, src_mac) AS station,
        TRY_CAST("wlan.fc.type_subtype"[1] AS INTEGER) AS kind,
        TRY_CAST(extra."wlan.fixed.status_code"[1] AS INTEGER) AS status,
        TRY_CAST("wlan.fixed.reason_code"[1] AS INTEGER) AS reason,
        TRY_CAST("wlan_rsna_eapol.keydes.msgnr"[1] AS INTEGER) AS step, TRY_CAST(extra."eap.code"[1] AS INTEGER) AS eap
    FROM details JOIN packets USING (frame) LEFT JOIN {{fields}} extra USING (frame)
    -- Frames that were damaged in the air hold arbitrary codes.
    ANTI JOIN expert_errors USING (frame)
    WHERE access_point NOT NULL AND station NOT NULL AND coalesce(status, reason, step, eap) NOT NULL
),
-- How far each station got with each access point. `step` is a message's number in the four-way handshake. The access
-- point sends message 3 only if the key was right, and until then the station keeps repeating message 2.
stations AS (
    SELECT station, access_point, bool_or(contains(protocols, ':wps')) AS used_wps,
        coalesce(bool_or(step >= 3), false) AS key_was_accepted,
        max(time) FILTER (step = 2) - min(time) FILTER (step = 2) AS repeating_s,
        coalesce(bool_or(reason IN {_FAILURE_REASONS}), false) AS has_failure_reason
    FROM frames GROUP BY ALL
),
-- The last time that each station authenticated and associated, with any access point.
successes AS (
    SELECT station, max(frame) FILTER (step >= 3 OR eap = {_EAP_SUCCESS}) AS authenticated_frame,
        max(frame) FILTER (kind IN {_ASSOCIATION_RESPONSES} AND status = 0) AS associated_frame
    FROM frames GROUP BY ALL
),
-- Each frame that shows a failure, with the `sign` by which it does.
failures AS (
    SELECT *, CASE
        WHEN kind IN {(*_ASSOCIATION_RESPONSES, _AUTHENTICATION)} AND status NOT IN {_ROUTINE_STATUSES} THEN 'status'
        WHEN kind IN {_DISCONNECTIONS} AND reason IN {_FAILURE_REASONS} THEN 'reason'
        -- A disconnection has given the reason, so the two signs below would only repeat it.
        WHEN has_failure_reason THEN NULL
        -- WPS ends with an EAP failure even when it works.
        WHEN eap = {_EAP_FAILURE} AND NOT used_wps THEN 'eap'
        WHEN step = 2 AND NOT key_was_accepted AND repeating_s >= {_MIN_RETRY_S} THEN 'handshake' END AS sign
    FROM frames JOIN stations USING (station, access_point) JOIN successes USING (station)
    WHERE sign NOT NULL
)
SELECT station, access_point, sign, coalesce(status, reason) AS code, count(*) AS count,
    coalesce(max(if(sign = 'status', associated_frame, authenticated_frame)) > max(frame), false) AS joined_later,
    earliest(frame) AS frames, min(time) AS time
FROM failures GROUP BY 1, 2, 3, 4 ORDER BY time
"""
_FILTERS = {
    "status": "wlan.fixed.status_code != 0",
    "reason": "wlan.fixed.reason_code",
    "eap": f"eap.code == {_EAP_FAILURE}",
    "handshake": "eapol",
}


@dataclass(frozen=True, kw_only=True)
class _Failures(EvidenceRow):
    station: str
    access_point: str
    sign: str
    """What shows the failure: a key of `_FILTERS`."""
    code: int | None
    count: int
    joined_later: bool
    """Whether the station then joined any access point. Some refuse a station only to steer it to another."""


@check(NETWORK_CHECKS, "wifi_authentication", order=4, kinds=["protocol_error"])
def wifi_authentication(packets: NetworkContext) -> Iterator[Finding]:
    index = packets.index
    if "wlan" not in index.summary.protocols:
        packets.require_ip()  # with neither Wi-Fi nor IP, the check is listed as not run, rather than as clean
        return
    # These frames are readable without the key, and so without any IP traffic.
    for row in index.select(_Failures, _FAILURES.format(fields=extra_fields_table(index, _FIELDS))):
        summary = f"The Wi-Fi station {row.station} failed to authenticate with {row.access_point}: {_describe(row)}."
        severity: Severity = "medium"
        if row.joined_later:
            severity = "low"
            summary += " It joined later."
        confidence: Confidence = "likely" if row.sign == "handshake" else "confirmed"
        display_filter = f"wlan.bssid == {row.access_point} && {_FILTERS[row.sign]}"
        evidence = frames_as_evidence(row.frames, display_filter, code=row.code, count=row.count)
        hosts = [row.station, row.access_point]
        yield Finding("protocol_error", severity, confidence, summary, evidence, hosts=hosts, time=row.time)


def _describe(row: _Failures) -> str:
    if row.sign == "eap":
        return f"802.1X rejected it {times(row.count)}"
    if row.sign == "handshake":
        return f"the four-way handshake stopped at its second message {times(row.count)}, as with a wrong passphrase"
    meaning = _FAILURES_BY_CODE[row.sign].get(row.code or 0, "refused")
    return f"{meaning} ({row.sign} {row.code}, {times(row.count)})"
