import pytest

from tests.cases.intrusion import DOMAIN, PROGRAM_SHA256, SERVER_ADDRESS, URL
from tests.cases.reading import report_of


@pytest.mark.tshark
def test_an_incident_is_joined_in_time_order(intrusion):
    capsift, made = intrusion
    report = report_of(capsift, "intrusion")
    events = next(finding for finding in report["findings"] if finding["kind"] == "beacon")["events"]
    assert " ".join(event["kind"] for event in events) == (
        "look-up connection request file connection handshake certificate connection"
    )
    assert [event["frame"] for event in events] == sorted(event["frame"] for event in events)
    assert {indicator["type"]: indicator["value"] for indicator in report["indicators"]} == {
        "ipv4": SERVER_ADDRESS,
        "domain": DOMAIN,
        "url": URL,
        "file_sha256": PROGRAM_SHA256,
        "certificate_sha256": made.certificate_sha256,
    }
    assert all(each["frame"] and each["first_seen"] <= each["last_seen"] for each in report["indicators"])
