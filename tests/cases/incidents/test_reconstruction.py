import pytest

from capsift.cases.incidents.packet_index_rows import ConnectionRow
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


@pytest.mark.parametrize(
    ("server_name", "domain"),
    [("c2.test:8080", "c2.test"), ("203.0.113.9", ""), ("[2001:db8::9]:8080", ""), (None, "")],
)
def test_an_address_in_the_host_header_is_not_the_name_of_the_server(server_name, domain):
    fields = dict.fromkeys(ConnectionRow._fields) | {"server_name": server_name}
    assert ConnectionRow(**fields).server_domain == domain
