import pytest

from capsift.cases import wireshark_mcp_steps
from tests.cases.intrusion import DOMAIN
from tests.cases.playbooks import write_playbook
from tests.cases.reading import steps_of


def test_every_tool_of_wireshark_mcp_maps_to_a_valid_call(capsift):
    write_playbook("steps:\n" + "".join(f"- tool: wireshark_{name}\n" for name in wireshark_mcp_steps.CALLS))
    assert "mine" in capsift.investigate()["playbooks"]


@pytest.mark.tshark
def test_a_playbook_of_wireshark_mcp_runs(intrusion, private_home):
    capsift, made = intrusion
    tools = "detect_beaconing extract_fingerprints carve_files enrich_metadata build_evidence_chain".split()
    write_playbook(
        "name: hunt\ntriggers:\n  - {anomaly_type: beacon, min_confidence: 0.7}\nreport: {include: [iocs]}\nsteps:\n"
        + "".join(f"  - {{tool: wireshark_{tool}, description: x, on_finding: escalate}}\n" for tool in tools),
        folder=private_home / ".wireshark-mcp" / "playbooks",
    )
    reply = capsift.investigate(made.path, "hunt", "theirs")
    assert [status for _, status in steps_of(reply)] == ["done"] * 5
    assert [finding["kind"] for finding in reply["findings"]] == ["beacon"]
    assert "malware_c2" in reply["next_playbooks"]
    assert DOMAIN in capsift.investigate(case="theirs", show="S5")["entry"]["reply"]["rows"][0]


def test_its_triggers_are_its_own_words(capsift):
    write_playbook("triggers: [{anomaly_type: exfiltration}]\nsteps: [{tool: wireshark_detect_exfiltration}]")
    assert "mine" in capsift.investigate()["playbooks"]
