import pytest

from tests.cases.playbooks import write_playbook


@pytest.mark.parametrize(
    ("step", "message"),
    [
        ("{tool: list_request}", "Did you mean list_requests?"),
        ("{tool: replay_request, arguments: {index: 0}}", "not a tool that only reads"),
        ("{tool: open_capture}", "not a tool that only reads"),
        ("{tool: investigate}", "not a tool that only reads"),
        ("{tool: token_map, arguments: {reveal: true}}", "takes no reveal"),
        ("{tool: extract_files, arguments: {directory: out}}", "takes no directory"),
        ("{tool: detect_threats, arguments: {urlhaus: true}}", "takes no urlhaus"),
        ("{tool: diagnose, arguments: {capture: other.har}}", "takes no capture"),
        ("{tool: list_requests, arguments: {hots: x}}", "Did you mean host?"),
        ("{tool: get_request}", "needs index"),
        ("{tool: get_request, arguments: {index: $index}}", "needs for_each"),
        ("{tool: get_request, for_each: any, arguments: {index: $idx}}", "no variable $idx"),
        ("{tool: diagnose, on_finding: first}", "a later step"),
        ("{tool: diagnose, id: first}", "no other step has"),
        ("{tool: diagnose, wen: beacon}", "unknown field `wen`"),
        ("{tool: wireshark_editcap_trim}", "no read-only counterpart"),
        ("{tool: diagnose, keep: [beacon, cleartext_logn]}", "keep names cleartext_logn, which is not a kind"),
        ("{tool: diagnose, when: beacons}", "Did you mean beacon?"),
        ("{tool: diagnose, unless: [portscan]}", "Did you mean port_scan?"),
        ("{tool: diagnose, for_each: zzz}", "Choose from any, arp_spoofing"),
        ("diagnose", "Expected `object`"),
    ],
)
def test_a_bad_playbook_names_its_file_and_step(capsift, har, step, message):
    file = write_playbook(f"steps:\n- {{id: first, tool: diagnose}}\n- {step}")
    error = capsift.error("investigate", har, "mine")
    assert f"{file} is not valid: step 2: " in error
    assert message in error


def test_an_unknown_trigger_is_refused(capsift, har):
    write_playbook("triggers: [analyst_finding, yara_match, dns_tunel]\nsteps: [{tool: diagnose}]")
    error = capsift.error("investigate", har, "mine")
    assert "triggers names dns_tunel" in error
    assert "Did you mean dns_tunnel?" in error
