import pytest

from tests.cases.intrusion import DOMAIN, PASSWORD, PROGRAM_SHA256, SERVER_ADDRESS, TOKEN, URL, VICTIM
from tests.cases.reading import report_of, stored_bytes


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "Give a hypothesis"),
        ({"finding": "x"}, "needs evidence"),
        ({"finding": "x", "indexes": [3]}, "There is no request 3"),
        ({"finding": "x", "frames": [1]}, "no packets"),
        ({"finding": "x", "indexes": [0], "mitre": 'T1"; sid:1'}, "ATT&CK"),
        ({"finding": "x", "indexes": [0], "indicators": ["unseen.example"]}, "does not show"),
        (
            {"finding": "x", "indexes": [2], "indicators": ["https://cdn.badhost.example/tool.bin?key=Zx81Qw0Lp3"]},
            "no secret",
        ),
        ({"hypothesis": "x", "finding": "y"}, "does not go with"),
        ({"hypothesis": "x", "cites": ["F9"]}, "no entry F9"),
        ({"id": "K1", "status": "refuted"}, "Only findings and hypotheses"),
        ({"note": "x" * 10_001}, "at most 10000"),
    ],
)
def test_what_the_capture_lacks_is_refused(capsift, case, private_home, arguments, message):
    before = stored_bytes(private_home)
    assert message in capsift.error("update_case", case, **arguments)
    assert stored_bytes(private_home) == before


@pytest.mark.tshark
def test_packet_evidence_is_checked(intrusion):
    capsift, made = intrusion
    case = capsift.investigate(made.path, case="evidence")["case"]

    def refusal(**evidence):
        return capsift.error("update_case", case, finding="x", **evidence)

    assert "There is no frame 99999" in refusal(frames=[99999])
    assert "matches no packet" in refusal(filter="icmp")
    assert "does not match frame 5" in refusal(filter="dns", frames=[1, 5])
    assert "is internal" in refusal(frames=[1], indicators=[VICTIM])
    named = [SERVER_ADDRESS, DOMAIN.upper(), URL, PROGRAM_SHA256, made.certificate_sha256]
    added = capsift.update_case(case, finding=f"{PASSWORD} and {TOKEN}", filter="dns", indicators=named)["entry"]
    assert added["evidence"]["frames"] == [1, 2]
    assert added["summary"].count("<REDACTED") == 2
    types = [indicator["type"] for indicator in report_of(capsift, case)["indicators"]]
    assert types == ["ipv4", "domain", "url", "file_sha256", "certificate_sha256"]
