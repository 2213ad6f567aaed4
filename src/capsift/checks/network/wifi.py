"""Wi-Fi stations that failed to authenticate or to associate."""

from collections.abc import Iterator

from capsift.checks.evidence import frames_as_evidence
from capsift.checks.findings import Confidence, Finding, Severity
from capsift.checks.registry import NETWORK_CHECKS, check
from capsift.wording import times

from .context import NetworkContext
from .wifi_failures_query import EAP_FAILURE, FAILURE_REASONS, Failures, find_failures

# A failure's `sign` says what shows it: the `status` code of a refusal, the `reason` code of a disconnection, an `eap`
# failure, or a `handshake` that is stuck. Only the first two have a code to explain.
_CODE_MEANINGS_BY_SIGN: dict[str, dict[int, str]] = {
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
    "reason": FAILURE_REASONS,
}

_FILTER_BY_SIGN = {
    "status": "wlan.fixed.status_code != 0",
    "reason": "wlan.fixed.reason_code",
    "eap": f"eap.code == {EAP_FAILURE}",
    "handshake": "eapol",
}


@check(NETWORK_CHECKS, "wifi_authentication", order=4, kinds=["protocol_error"])
def wifi_authentication(packets: NetworkContext) -> Iterator[Finding]:
    if "wlan" not in packets.index.summary.protocols:
        packets.require_ip()  # with neither Wi-Fi nor IP, the check is listed as not run, rather than as clean
        return
    for row in find_failures(packets.index):
        yield _finding(row)


def _finding(row: Failures) -> Finding:
    summary = f"The Wi-Fi station {row.station} failed to authenticate with {row.access_point}: {_describe(row)}."
    severity: Severity = "medium"
    if row.joined_later:
        severity = "low"
        summary += " It joined later."
    confidence: Confidence = "likely" if row.sign == "handshake" else "confirmed"
    display_filter = f"wlan.bssid == {row.access_point} && {_FILTER_BY_SIGN[row.sign]}"
    evidence = frames_as_evidence(row.frames, display_filter, code=row.code, count=row.count)
    hosts = [row.station, row.access_point]
    return Finding("protocol_error", severity, confidence, summary, evidence, hosts=hosts, time=row.time)


def _describe(row: Failures) -> str:
    if row.sign == "eap":
        return f"802.1X rejected it {times(row.count)}"
    if row.sign == "handshake":
        return f"the four-way handshake stopped at its second message {times(row.count)}, as with a wrong passphrase"
    meaning = _CODE_MEANINGS_BY_SIGN[row.sign].get(row.code or 0, "refused")
    return f"{meaning} ({row.sign} {row.code}, {times(row.count)})"
