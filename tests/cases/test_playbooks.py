import pytest

from capsift import progress
from capsift.cases import wireshark_mcp
from capsift.cases.investigation import Investigation
from capsift.settings import config_dir
from lab.make_pcap import make_pcap
from tests.cases.intrusion import DOMAIN, PATH, SERVER_ADDRESS, URL
from tests.cases.reading import report_of, steps_of, stored_bytes, whole_report
from tests.support.files import SESSION_HAR, entry, truth, write_har
from tests.support.lab import leaks

BUNDLED = {"triage", "malware_c2", "lateral_movement", "data_exfil", "initial_access", "slow_network", "login_failure"}


def write_playbook(text, name="mine.yaml", folder=None, encoding="utf-8"):
    folder = folder or config_dir() / "playbooks"
    folder.mkdir(parents=True, exist_ok=True)
    (folder / name).write_bytes(text.encode(encoding))
    return folder / name


def test_the_bundled_playbooks_load(capsift):
    listing = capsift.investigate()
    assert (set(listing["playbooks"]), listing.get("problems")) == (BUNDLED, None)


@pytest.mark.parametrize("playbook", sorted(BUNDLED))
def test_no_bundled_step_fails_without_packets(capsift, har, playbook):
    assert {status for _, status in steps_of(capsift.investigate(har, playbook))} <= {"done", "skipped"}


def test_login_failure_on_a_recording(capsift, private_home):
    reply = capsift.investigate(SESSION_HAR, "login_failure")
    assert {status for _, status in steps_of(reply)} == {"done"}
    assert any("token_expired" in finding["summary"] for finding in reply["findings"])
    traced = next(step["id"] for step in reply["run"]["steps"] if step["tool"] == "trace_request")
    assert capsift.investigate(case=reply["case"], show=traced)["entry"]["reply"]["chain"]
    assert not leaks(stored_bytes(private_home).decode("latin-1"), truth())
    assert not leaks(whole_report(capsift, reply["case"], "html"), truth())


def test_login_failure_on_a_charles_session(capsift, har, tmp_path):
    session = capsift.export_session(har, tmp_path / "session.chlsj")["path"]
    reply = capsift.investigate(session, "login_failure")
    assert [finding["kind"] for finding in reply["findings"]] == ["failed_requests"]
    assert ("inputs", "done") in steps_of(reply)


def test_steps_branch_on_findings(capsift, har):
    write_playbook(
        """
        steps:
          - {id: look, tool: diagnose, keep: failed_requests, on_finding: read}
          - {id: passed, tool: list_endpoints}
          - {id: read, tool: get_request, for_each: failed_requests, arguments: {index: $index}}
          - {id: absent, tool: token_map, when: expired_jwt}
          - {id: otherwise, tool: cookie_map, unless: failed_requests}
          - {id: packets, tool: list_packets, needs: packets}
          - {id: again, tool: diagnose, on_finding: stop}
          - {id: never, tool: list_requests}
        """
    )
    reply = capsift.investigate(har, "mine")
    assert [step for step, status in steps_of(reply) if status == "done"] == ["look", "read", "again"]
    read = capsift.investigate(case=reply["case"], show="S3")["entry"]
    assert (read["arguments"], read["reply"]["status"]) == ({"index": 1}, 401)
    gaps = " ".join(report_of(capsift, reply["case"])["not_examined"])
    assert [step for step in ("passed", "absent", "otherwise", "packets", "never") if f"Step {step}" in gaps] == [
        "passed",
        "packets",
        "never",
    ]


def test_a_step_takes_its_values_from_a_packet_finding(intrusion):
    capsift, made = intrusion
    write_playbook(
        """
        steps:
          - {tool: detect_threats, arguments: {checks: beacon}}
          - {tool: list_packets, for_each: beacon, arguments: {filter: $filter, around: $frame}}
          - {tool: get_request, for_each: beacon, arguments: {index: $index}}
        """
    )
    assert steps_of(capsift.investigate(made.path, "mine", "values")) == [
        ("1", "done"),
        ("2", "done"),
        ("3", "skipped"),
    ]
    listed = capsift.investigate(case="values", show="S2")["entry"]
    assert SERVER_ADDRESS in listed["arguments"]["filter"]
    assert listed["reply"]["total"] > 200


def test_a_failed_step_is_shown_as_failed_and_the_rest_runs(capsift, har):
    write_playbook("steps: [{tool: list_packets}, {tool: token_map, when: beacon}, {tool: list_requests}]")
    reply = capsift.investigate(har, "mine")
    assert steps_of(reply) == [("1", "failed"), ("2", "skipped"), ("3", "done")]
    text = capsift.generate_report(reply["case"])["report"]
    assert "1 step failed" in text
    assert "Step 1 (list_packets) failed: UnsupportedFormat" in text
    assert "but an earlier step failed" in text


def test_steps_keep_to_toolsets_and_allowed_folders(capsift, har, tmp_path_factory):
    outside = tmp_path_factory.mktemp("outside") / "list.txt"
    outside.write_text("badhost.example")
    write_playbook(
        f"steps: [{{tool: token_map}}, {{tool: get_request, arguments: {{index: 0, proto_file: '{outside}'}}}}]"
    )
    confined = capsift.with_settings(toolsets=("cases", "http"), allowed_dirs=(str(har.parent),))
    first, second = confined.investigate(har, "mine")["run"]["steps"]
    assert "--toolsets" in first["detail"]
    assert "outside the allowed folders" in second["detail"]


def test_running_again_keeps_ids_and_verdicts(capsift, har):
    case = capsift.investigate(har, "login_failure")["case"]
    capsift.update_case(case, id="F1", status="refuted")
    assert [(f["id"], f["status"]) for f in capsift.investigate(har, "login_failure")["findings"]] == [
        ("F1", "refuted")
    ]
    assert len(report_of(capsift, case)["runs"]) == 1


def test_every_page_of_findings_is_taken(capsift, tmp_path):
    har = write_har(tmp_path, *(entry(f"https://h{n}.test/api", status=404, at=n * 60) for n in range(205)))
    reply = capsift.investigate(har, "login_failure")
    assert reply["total"] == 200
    assert any("5 more findings than a case takes" in note for note in reply["coverage"])
    assert any("195 further findings were not followed up" in note for note in reply["coverage"])
    following = capsift.investigate(har, "login_failure", offset=reply["next_offset"])
    assert following["findings"][0]["id"] == f"F{reply['next_offset'] + 1}"
    assert "no entry R2" in capsift.error("investigate", har, show="R2")


def test_a_cancelled_run_keeps_its_steps_and_says_what_is_left(capsift, har, case, monkeypatch):
    job, add_result = progress.Job(), Investigation.add_result
    monkeypatch.setattr(Investigation, "add_result", lambda *arguments: (add_result(*arguments), job.cancel())[0])
    with job.active(), pytest.raises(progress.Cancelled):
        capsift.investigate(har, "login_failure")
    reply = capsift.investigate(case=case)
    assert steps_of(reply)[:2] == [("causes", "done"), ("inputs", "not run")]
    assert reply["findings"]
    assert any("did not finish" in note for note in reply["coverage"])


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
        ("diagnose", "Expected `object`"),
    ],
)
def test_a_bad_playbook_names_its_file_and_step(capsift, har, step, message):
    file = write_playbook(f"steps:\n- {{id: first, tool: diagnose}}\n- {step}")
    error = capsift.error("investigate", har, "mine")
    assert f"{file} is not valid: step 2: " in error
    assert message in error


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("steps: [\n  a: b: c", "not YAML at line 2"),
        ("steps: !!python/name:os.getcwd", "not YAML"),
        ("", "must be a mapping"),
        ("steps: []", "between 1 and 100"),
        ("version: 2\nstages: []", "Upgrade capsift"),
    ],
)
def test_a_broken_playbook_is_not_replaced_by_the_bundled_one(capsift, har, text, message):
    write_playbook(text, "login_failure.yaml")
    assert message in capsift.error("investigate", har, "login_failure")
    listing = capsift.investigate()
    assert (set(listing["playbooks"]), len(listing["problems"])) == (BUNDLED - {"login_failure"}, 1)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_playbook_saved_on_windows(capsift, encoding):
    write_playbook(
        "name: hunt\r\ndescription: Überblick\r\nsteps:\r\n  - tool: diagnose\r\n", "A.YML", encoding=encoding
    )
    assert capsift.investigate()["playbooks"]["hunt"] == "Überblick"


def test_every_tool_of_wireshark_mcp_maps_to_a_valid_call(capsift):
    write_playbook("steps:\n" + "".join(f"- tool: wireshark_{name}\n" for name in wireshark_mcp.CALLS))
    assert "mine" in capsift.investigate()["playbooks"]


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


@pytest.mark.parametrize(
    ("listed", "indicator"),
    [(f"http://{DOMAIN}{PATH}", URL), ("badhost.example",) * 2, ("203.0.113.0/24", SERVER_ADDRESS)],
)
def test_a_match_of_a_list_gives_what_matched_and_no_more(intrusion, tmp_path, listed, indicator):
    capsift, made = intrusion
    (tmp_path / "bad.txt").write_text(listed)
    write_playbook(
        f"steps: [{{tool: detect_threats, arguments: {{checks: threat_list, lists: '{tmp_path / 'bad.txt'}'}}}}]"
    )
    case = capsift.investigate(made.path, "mine", f"list-{len(listed)}")["case"]
    assert [each["value"] for each in report_of(capsift, case)["indicators"]] == [indicator]


def test_triage_finds_every_planted_event_and_the_capture_names_its_case(capsift, tmp_path):
    make_pcap(40, capture := tmp_path / "office.pcap")
    kinds = {finding["kind"] for finding in capsift.investigate(capture, "triage")["findings"]}
    assert kinds >= {
        "beacon",
        "dns_tunnel",
        "port_scan",
        "cleartext_login",
        "packet_loss",
        "slow_server",
        "zero_window",
    }
    assert capsift.generate_report("office")["findings"] >= 7
